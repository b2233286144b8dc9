-- | Generated programs on pinfold's allocator and on base's, each run in a process of its own.
--
-- usage: Main [FIRST-SEED [COUNT [CAPABILITIES...]]]
module Main (main) where

import Control.Monad (forM, forM_, replicateM)
import Data.List (minimumBy, transpose)
import Data.Ord (comparing)
import Program
import Run
import System.Environment (getArgs, getExecutablePath)
import System.Exit (die)
import System.IO (BufferMode (..), hSetBuffering, stdout)
import System.Process (readProcess)
import Text.Printf (printf)
import Text.Read (readMaybe)

-- | Seconds, and peak resident megabytes.
type Cost = (Double, Double)

once :: Int -> Int -> (Allocator, [String]) -> IO Cost
once seed times (allocator, flags) = do
  self <- getExecutablePath
  read <$> readProcess self (["child", show allocator, show seed, show times, "+RTS"] ++ flags) ""

-- | The fastest of three runs of each, which take turns. The program is lengthened until base needs
-- about a fifth of a second, or the first page faults would be most of what is measured.
costs :: Int -> [(Allocator, [String])] -> IO [Cost]
costs seed contenders = do
  (seconds, _) <- once seed 1 (last contenders)
  map (minimumBy (comparing fst)) . transpose <$> replicateM 3 (mapM (once seed (max 1 (round (0.2 / seconds)))) contenders)

-- | Our speed over base's, and our peak over the most that it should be.
compareOn :: Int -> Int -> IO (Double, Double)
compareOn capabilities seed = do
  let program = generate seed
      flags = ("-N" ++ show capabilities) : runtimeFlags program
      -- On many capabilities, base's large buffers gain from a larger allowance.
      bases = [(Base, flags ++ more) | more <- [] : [["-AL32m"] | capabilities > 2, null (runtimeFlags program)]]
  (seconds, peak) : others <- costs seed ((Pinfold, flags) : bases)
  let (baseSeconds, basePeak) = minimumBy (comparing fst) others
      (speed, memory) = (baseSeconds / seconds, peak / (1.5 * basePeak + 16 * fromIntegral capabilities))
      verdict = concat ([" SLOW" | speed < 0.8] ++ [" FAT" | memory > 1])
  printf "%5d %5.0f %5.0f %6.2f %5.0f %5.0f  %s%s\n" seed (seconds * 1e3) (baseSeconds * 1e3) speed peak basePeak (describe program) verdict
  pure (speed, memory)

compareAll :: Int -> Int -> [Int] -> IO ()
compareAll first count capabilityCounts = forM_ capabilityCounts $ \capabilities -> do
  printf "-N%d: seed, ms for pinfold and base, speed-up, peak MB for pinfold and base\n" capabilities
  (speeds, memories) <- unzip <$> forM [first .. first + count - 1] (compareOn capabilities)
  let mean = exp (sum (map log speeds) / fromIntegral count)
  printf "speed-up | Haskell, generated programs at -N%d | base | %.2f | worst %.2f\n" capabilities mean (minimum speeds)
  printf "the fattest takes %.2f of 1.5 times base's peak plus 16 MB a capability\n" (maximum memories)

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  arguments <- getArgs
  case (arguments, mapM readMaybe arguments) of
    (["child", allocator, seed, times], _) -> do
      seconds <- run (read allocator) (lengthen (read times) (generate (read seed)))
      status <- map words . lines <$> readFile "/proc/self/status"
      print (seconds, sum [read kib * 1024 / 1e6 | "VmHWM:" : kib : _ <- status] :: Double)
    (_, Just []) -> compareAll 1000 60 [1, 2]
    (_, Just [first]) -> compareAll first 60 [1, 2]
    (_, Just [first, count]) | count > 0 -> compareAll first count [1, 2]
    (_, Just (first : count : capabilities)) | all (> 0) (count : capabilities) -> compareAll first count capabilities
    _ -> die "usage: Main [FIRST-SEED [COUNT [CAPABILITIES...]]]"
