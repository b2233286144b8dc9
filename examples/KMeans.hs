-- | Sorts points of 128 dimensions into clusters.
--
-- usage: KMeans [FILE], which has a byte for each coordinate and by default is this program
module Main (main) where

import Control.Monad (forM_, replicateM)
import Control.Monad.ST (runST)
import Data.Maybe (listToMaybe)
import qualified Data.Vector as Boxed
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Unboxed as U
import Data.Word (Word8)
import Pinfold.Vector (AVector, hGetVector)
import qualified Pinfold.Vector.Expression as E
import System.Environment (getArgs, getExecutablePath)
import System.IO
import Text.Printf (printf)

type Point = AVector Float

dimensions, clusters :: Int
dimensions = 128
clusters = 16

distance :: Point -> Point -> Float
distance = E.sumZipWith (\x y -> let d = x - y in d * d)

row :: AVector Float -> Int -> Point
row table n = G.slice (n * dimensions) dimensions table

-- | The nearest centre, and the square of the distance to it.
nearest :: Boxed.Vector Point -> Point -> (Int, Float)
nearest centres point = G.ifoldl' closer (0, 1 / 0) centres
  where
    closer best n centre = let d = distance point centre in if d < snd best then (n, d) else best

-- | Moves each centre to the mean of its points.
improve :: AVector Float -> Boxed.Vector Point -> Boxed.Vector Point
improve points centres = runST $ do
  sums <- Boxed.fromList <$> replicateM clusters (M.new dimensions)
  sizes <- M.new clusters
  let add = E.zipWithInto (+)
  forM_ [0 .. G.length points `quot` dimensions - 1] $ \n -> do
    let cluster = fst (nearest centres (row points n))
    add (sums G.! cluster) (sums G.! cluster) (row points n)
    M.modify sizes (+ 1) cluster
  let mean centre size total = if size == 0 then centre else E.map (/ E.constant size) (total :: Point)
  Boxed.zipWith3 mean centres <$> (G.convert <$> U.unsafeFreeze sizes) <*> traverse G.unsafeFreeze sums

main :: IO ()
main = do
  path <- maybe getExecutablePath pure . listToMaybe =<< getArgs
  bytes <- withBinaryFile path ReadMode (\file -> hFileSize file >>= hGetVector file . fromInteger) :: IO (AVector Word8)
  let points = E.map E.convert bytes
      count = G.length points `quot` dimensions
      centres = iterate (improve points) (G.generate clusters (\n -> row points (n * count `quot` clusters))) !! 10
      spread = sum [realToFrac (snd (nearest centres (row points n))) | n <- [0 .. count - 1]] / fromIntegral count :: Double
  printf "%d points in %d clusters; mean distance %.0f\n" count clusters (sqrt spread)
