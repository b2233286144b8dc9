{-# OPTIONS_GHC -fno-full-laziness #-}

-- | Times contenders in turns, so that a noisy machine treats them alike.
module Timing (Job, pureJob, actionJob, ioJob, race, geometricMean, headline, noise) where

import Control.Monad (replicateM, replicateM_)
import Data.Bits (shiftR)
import Data.List (sort, transpose)
import qualified Data.Vector.Unboxed as U
import GHC.Clock (getMonotonicTimeNSec)
import System.Mem (performMajorGC)
import Text.Printf (printf)

-- | Does its work so many times.
type Job = Int -> IO ()

pureJob :: (a -> b) -> a -> Job
pureJob function x = go
  where
    go 0 = pure ()
    go times = function x `seq` go (times - 1)
{-# NOINLINE pureJob #-}

actionJob :: IO a -> Job
actionJob action times = replicateM_ times action
{-# NOINLINE actionJob #-}

ioJob :: (a -> IO ()) -> a -> Job
ioJob action x = go
  where
    go 0 = pure ()
    go times = action x >> go (times - 1)
{-# NOINLINE ioJob #-}

-- | Nanoseconds for each job's work, as the median of so many batches.
race :: Int -> [Job] -> IO [Double]
race batches jobs = do
  performMajorGC
  counts <- mapM (calibrate 1) jobs
  rounds <- replicateM batches (sequence [timeEach job count | (job, count) <- zip jobs counts])
  pure [sort times !! (batches `div` 2) | times <- transpose rounds]

-- | A batch is long enough to take in the collections that its garbage causes.
calibrate :: Int -> Job -> IO Int
calibrate count job = do
  each <- timeEach job count
  if each * fromIntegral count >= batchNanoseconds / 4
    then (\warm -> ceiling (batchNanoseconds / warm)) <$> timeEach job count
    else calibrate (count * 4) job
  where
    batchNanoseconds = 5e6

timeEach :: Job -> Int -> IO Double
timeEach job count = do
  start <- getMonotonicTimeNSec
  job count
  end <- getMonotonicTimeNSec
  pure (fromIntegral (end - start) / fromIntegral count)

geometricMean :: [Double] -> Double
geometricMean ratios = exp (sum (map log ratios) / fromIntegral (length ratios))

headline :: String -> String -> [Double] -> IO ()
headline what peer ratios =
  printf "speed-up | Haskell, %s | %s | %.2f | worst %.2f\n" what peer (geometricMean ratios) (minimum ratios)

-- | Random numbers of so many bits, from a seed and a length.
noise :: Int -> Word -> Int -> U.Vector Int
noise bits seed count = U.map (fromIntegral . (`shiftR` (64 - bits))) (U.iterateN count next (next seed))
  where
    next state = state * 6364136223846793005 + 1442695040888963407
