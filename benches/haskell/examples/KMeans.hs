{-# LANGUAGE BangPatterns #-}

-- | examples/KMeans.hs on Storable vectors.
module Main (main) where

import Control.Monad (forM_)
import Control.Monad.ST (runST)
import qualified Data.Vector.Storable as S
import qualified Data.Vector.Storable.Mutable as M
import Data.Word (Word8)
import GHC.Float (float2Double, int2Float)
import Plain
import System.Environment (getArgs)
import System.IO
import Text.Printf (printf)

-- | Points, one after another.
type Table = S.Vector Float

-- | The nearest of 16 centres to a point, and the square of the distance to it.
nearest :: Table -> Table -> Int -> (Int, Float)
nearest !centres !points !n = go 0 0 (1 / 0)
  where
    go 16 !best !least = (best, least)
    go c best least = let d = distance c 0 0 in if d < least then go (c + 1) c d else go (c + 1) best least
    distance !_ 128 !total = total
    distance c at total = let d = S.unsafeIndex points (128 * n + at) - S.unsafeIndex centres (128 * c + at) in distance c (at + 1) (total + d * d)

improve :: Table -> Table -> Table
improve points centres = runST $ do
  (sums, sizes) <- (,) <$> M.new (16 * 128) <*> M.new 16
  forM_ [0 .. S.length points `quot` 128 - 1] $ \n -> do
    let !cluster = fst (nearest centres points n)
    S.imapM_ (\at x -> M.unsafeModify sums (+ x) (128 * cluster + at)) (S.slice (128 * n) 128 points)
    M.modify sizes (+ 1) cluster
  counted <- S.unsafeFreeze sizes
  S.imap (\at total -> let size = counted S.! (at `quot` 128) in if size == 0 then centres S.! at else total / size) <$> S.unsafeFreeze sums

main :: IO ()
main = do
  [path] <- getArgs
  points <- S.map (int2Float . fromIntegral) <$> withBinaryFile path ReadMode (\file -> hFileSize file >>= hGetVector (0 :: Word8) file . fromInteger)
  let count = S.length points `quot` 128
      centres = iterate (improve points) (S.concat [S.slice (128 * (n * count `quot` 16)) 128 points | n <- [0 .. 15]]) !! 10
  printf "%d points in 16 clusters; mean distance %.0f\n" count (sqrt (sum [float2Double (snd (nearest centres points n)) | n <- [0 .. count - 1]] / fromIntegral count))
