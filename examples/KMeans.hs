-- | Sorts points of 128 dimensions into clusters.
--
-- usage: KMeans [FILE], which has a byte for each coordinate and by default is this program
module Main (main) where

import Control.Monad (forM_, replicateM)
import Control.Monad.ST (runST)
import Data.Int (Int32)
import Data.List (foldl1')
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

-- | Some points, one after another, and again as a vector for each dimension. One formula over
-- those measures all the points at once.
data Batch = Batch (AVector Word8) [AVector Word8]

dimensions, clusters, batchBytes :: Int
dimensions = 128
clusters = 16
batchBytes = 5000 * dimensions

batchOf :: AVector Word8 -> Batch
batchOf bytes = Batch bytes (map column [0 .. dimensions - 1])
  where
    column d = G.generate (G.length bytes `quot` dimensions) (\n -> bytes G.! (n * dimensions + d)) :: AVector Word8

row :: AVector Word8 -> Int -> AVector Word8
row bytes n = G.slice (n * dimensions) dimensions bytes

-- | For each point, a centre's number and the square of the distance to it.
type Nearest = (AVector Int32, AVector Float)

nearest :: Boxed.Vector Point -> Batch -> Nearest
nearest centres (Batch _ columns) = foldl1' closer [(G.replicate (G.length far) n, far) | (n, far) <- zip [0 ..] (map distances (G.toList centres))]
  where
    distances :: Point -> AVector Float
    distances centre = E.vector (foldl1' (+) [let d = E.convert (E.each column) - E.constant c in d * d | (column, c) <- zip columns (G.toList centre)])
    closer :: Nearest -> Nearest -> Nearest
    closer (best, least) (next, far) =
      (E.zipWith (E.select (E.each far E.< E.each least)) next best, E.zipWith E.min least far)

-- | Moves each centre to the mean of its points.
improve :: [Batch] -> Boxed.Vector Point -> Boxed.Vector Point
improve batches centres = runST $ do
  sums <- Boxed.fromList <$> replicateM clusters (M.new dimensions)
  sizes <- M.new clusters
  let add = E.zipWithInto (\total byte -> total + E.convert byte)
  forM_ batches $ \batch@(Batch bytes _) -> flip G.imapM_ (fst (nearest centres batch)) $ \n label -> do
    let total = sums G.! fromIntegral label
    add total total (row bytes n)
    M.modify sizes (+ 1) (fromIntegral label)
  let mean :: Point -> Float -> Point -> Point
      mean centre size total = if size == 0 then centre else E.map (/ E.constant size) total
  Boxed.zipWith3 mean centres <$> (G.convert <$> U.unsafeFreeze sizes) <*> traverse G.unsafeFreeze sums

main :: IO ()
main = do
  path <- maybe getExecutablePath pure . listToMaybe =<< getArgs
  bytes <- withBinaryFile path ReadMode (\file -> hFileSize file >>= hGetVector file . fromInteger)
  let count = G.length bytes `quot` dimensions
      batches = [batchOf (G.take batchBytes (G.drop at bytes)) | at <- [0, batchBytes .. count * dimensions - 1]]
      centres = iterate (improve batches) (G.generate clusters (\n -> E.map E.convert (row bytes (n * count `quot` clusters)))) !! 10
      spread = sum [E.sumMap E.convert (snd (nearest centres batch)) | batch <- batches] / fromIntegral count :: Double
  printf "%d points in %d clusters; mean distance %.0f\n" count clusters (sqrt spread)
