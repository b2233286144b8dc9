-- | Mixes two tracks of 16-bit samples, limits and smooths the mix, and reports its peak.
--
-- usage: Audio [LEFT RIGHT OUTPUT], which are raw mono files. With none, it mixes two tones.
module Main (main) where

import Data.Int (Int16)
import qualified Data.Vector.Generic as G
import Pinfold.Vector (AVector, hGetVector, hPutVector)
import qualified Pinfold.Vector.Expression as E
import System.Environment (getArgs)
import System.Exit (die)
import System.IO

-- | A low-pass filter: a triangle whose taps add up to 1.
taps :: [Float]
taps = [fromIntegral (min n (32 - n)) / 256 | n <- [1 .. 31 :: Int]]

-- | What the filter must remember of earlier samples, and the loudest so far.
data State = State !(AVector Float) !Float

process :: State -> AVector Int16 -> AVector Int16 -> (State, AVector Int16)
process (State history peak) left right = (State (G.force (G.drop (G.length mixed) signal)) louder, samples)
  where
    mixed = E.zipWith (\l r -> E.clamp (-1) 1 (E.convert l * (0.9 / 32768) + E.convert r * (0.6 / 32768))) left right
    signal = history <> mixed
    smooth = E.vector (foldl1 (+) [E.constant tap * E.each (G.drop at signal) | (at, tap) <- zip [0 ..] taps]) :: AVector Float
    louder = max peak (E.maximum (abs (E.each smooth)))
    samples = E.map (\x -> E.convert (x * 32767)) smooth

{- HLINT ignore process "Use sum" -}

main :: IO ()
main = do
  paths <- getArgs
  State _ peak <- case paths of
    [] -> pure (fst (process silence (tone 440) (tone 660)))
    [left, right, output] ->
      withBinaryFile left ReadMode $ \l -> withBinaryFile right ReadMode $ \r -> withBinaryFile output WriteMode (stream silence l r)
    _ -> die "usage: Audio [LEFT RIGHT OUTPUT]"
  putStrLn ("peak " ++ show peak)
  where
    silence = State (G.replicate (length taps - 1) 0) 0
    tone hertz = E.map (\n -> E.convert (20000 * sin (n * (2 * pi * hertz / 48000)))) (G.enumFromN 0 48000 :: AVector Double)

stream :: State -> Handle -> Handle -> Handle -> IO State
stream state left right output = do
  (l, r) <- (,) <$> hGetVector left 16384 <*> hGetVector right 16384
  let (next, samples) = process state l r
  if G.null l || G.null r then pure state else hPutVector output samples >> (stream $! next) left right output
