-- | The comparisons of docs/vector-speed.md. Arguments keep only the rows whose names hold them all.
module Main (main) where

import Control.Monad (forM, forM_, unless, when)
import Data.List (nub, transpose)
import System.Environment (getArgs)
import System.IO (BufferMode (LineBuffering), hSetBuffering, stdout)
import Text.Printf (printf)

import qualified Generic
import Kernels
import Timing
import qualified VectorSimd

-- | A name, and a ratio for each size.
type Row = (String, [Double])

-- | In bytes. Four are no multiple of a register.
sizes :: [Int]
sizes = [64, 200, 1024, 4104, 16384, 100008, 1048576, 5000008, 67108864]

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  filters <- getArgs
  let wanted name = all (`elem` words name) filters
  warmUp
  kernels (wanted . ("kernel " ++))
  when (wanted "vector-simd") vectorSimd
  generic (wanted . ("generic " ++))

-- | Lets the pool and GHC's heap grow to their working size, so that no row pays for that.
warmUp :: IO ()
warmUp = mapM_ ($ 1000000) (VectorSimd.jobs 1024)

kernels :: (String -> Bool) -> IO ()
kernels wanted = do
  rows <- fmap concat . forM families $ \(Family names jobsOf) -> do
    columns <- forM sizes $ \bytes ->
      sequence [compareKernel =<< jobs | (name, jobs) <- zip names (jobsOf bytes), wanted name]
    pure (zip (filter wanted names) (transpose columns))
  table "Fresh result: times as fast as the better of Storable and Unboxed" (map (fmap (map fst)) rows)
  table "In place: times as fast as a C loop" (map (fmap (map snd)) rows)
  unless (null rows) $ do
    let at chosen sized pick = [pick cell | (_, cells) <- chosen, (size, cell) <- zip sizes cells, sized size]
    putStrLn "\nFresh result, from 1 KiB: geometric mean for each kernel and each element"
    forM_ (nub (concat (transpose (map (words . fst) rows)))) $ \word ->
      printf "%-15s%9.1f\n" word (geometricMean (at (filter (elem word . words . fst) rows) (>= 1024) fst))
    headline "kernels, from 1 KiB" "Storable or Unboxed" (at rows (>= 1024) fst)
    headline "kernels, under 1 KiB" "Storable or Unboxed" (at rows (< 1024) fst)
    headline "kernels in place, from 16 KiB" "C loop" (at rows (>= 16384) snd)

compareKernel :: Jobs -> IO (Double, Double)
compareKernel jobs = do
  [ours, viaStorable, viaUnboxed] <- race 3 [fresh jobs, storable jobs, unboxed jobs]
  againstC <- speedUp 5 [inPlace jobs, cLoop jobs]
  pure (min viaStorable viaUnboxed / ours, againstC)

vectorSimd :: IO ()
vectorSimd = do
  ratios <- forM [1024, 4096] $ \bytes -> do
    [ours, theirs] <- race 21 (VectorSimd.jobs bytes)
    printf "xor of %d B: %.1f ns, and %.1f ns vector-simd's way\n" bytes ours theirs
    pure (theirs / ours)
  headline "xor of 1 and 4 KiB" "vector-simd's way" ratios

generic :: (String -> Bool) -> IO ()
generic wanted = do
  rows <- forM (filter (wanted . fst) Generic.cases) $ \(name, jobs) ->
    (,) name <$> forM sizes (\bytes -> speedUp (if bytes == last sizes then 3 else 15) (jobs bytes))
  table "Generic code: times as fast as on Storable vectors" rows
  unless (null rows) $ headline "generic vector code" "Storable" (concatMap snd rows)

speedUp :: Int -> [Job] -> IO Double
speedUp batches jobs = do
  [ours, theirs] <- race batches jobs
  pure (theirs / ours)

table :: String -> [Row] -> IO ()
table title rows = unless (null rows) $ do
  printf "\n%s\n%-15s%s\n" title "bytes" (concatMap (printf "%9d") sizes :: String)
  forM_ (rows ++ [("geometric mean", map geometricMean (transpose (map snd rows)))]) $ \(name, cells) ->
    printf "%-15s%s\n" name (concatMap (printf "%9.2f") cells :: String)
