{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE MonoLocalBinds #-}

-- | examples/Audio.hs on Storable vectors.
module Main (main) where

import Data.Int (Int16)
import qualified Data.Vector.Storable as S
import GHC.Float (float2Int, int2Float)
import Plain
import System.Environment (getArgs)
import System.IO

taps :: S.Vector Float
taps = S.generate 31 (\n -> fromIntegral (min (n + 1) (31 - n)) / 256)

main :: IO ()
main = do
  [left, right, output] <- getArgs
  peak <- withBinaryFile left ReadMode $ \l -> withBinaryFile right ReadMode $ \r -> withBinaryFile output WriteMode $
    stream (S.replicate (S.length taps - 1) 0) 0 l r
  putStrLn ("peak " ++ show peak)

stream :: S.Vector Float -> Float -> Handle -> Handle -> Handle -> IO Float
stream !history !peak left right output = do
  l <- hGetVector (0 :: Int16) left 16384
  r <- hGetVector (0 :: Int16) right 16384
  let count = min (S.length l) (S.length r)
      sample v at = int2Float (fromIntegral (S.unsafeIndex v at))
      !weights = taps
      !signal = history <> S.generate count (\at -> min 1 (max (sample l at * (0.9 / 32768) + sample r at * (0.6 / 32768)) (-1)))
      filtered !at !n !total
        | n == S.length weights = total
        | otherwise = filtered at (n + 1) (total + S.unsafeIndex weights n * S.unsafeIndex signal (at + n))
      !smooth = S.generate count (\at -> filtered at 0 0)
  if count == 0
    then pure peak
    else do
      hPutVector output (S.map (\x -> fromIntegral (float2Int (x * 32767)) :: Int16) smooth)
      stream (S.force (S.drop count signal)) (S.foldl' (\loudest x -> max loudest (abs x)) peak smooth) left right output
