-- | The settings reach the core from Haskell.
module Main (main) where

import Control.Concurrent (threadDelay)
import Control.Exception (try)
import Control.Monad (unless, when)
import Pinfold
import System.Exit (die)
import System.Timeout (timeout)

check :: String -> Bool -> IO ()
check what isTrue = unless isTrue (die ("failed: " ++ what))

held :: IO Int
held = heldBytes <$> getStats Aligned

refusal :: IO () -> IO (Either Status ())
refusal action = either (Left . errorStatus) Right <$> try action

hugePageKiB :: IO Int
hugePageKiB = do
  figures <- map words . lines <$> readFile "/proc/self/smaps_rollup"
  pure $! sum [read kib | "AnonHugePages:" : kib : _ <- figures]

main :: IO ()
main = do
  let bytes = 64 * 1024 * 1024
      awaitEmpty = held >>= \now -> when (now > 0) (threadDelay 1000 >> awaitEmpty)
  setHugePages False
  setIdleReturn Aligned (Just 3)
  reserve Aligned bytes
  threadDelay 100000
  held >>= check "a reservation stays" . (>= bytes)
  hugePageKiB >>= check "it has no huge pages" . (< 32 * 1024)
  setIdleReturn Aligned Nothing
  reserve Aligned 0
  threadDelay 100000
  held >>= check "without idle return it stays cached" . (>= bytes)
  setIdleReturn Aligned (Just 3)
  timeout 60000000 awaitEmpty >>= check "with idle return it goes" . (== Just ())
  refusal (reserve Aligned (-1)) >>= check "a negative size" . (== Left InvalidSize)
  refusal (setIdleReturn Aligned (Just (-1))) >>= check "a negative time" . (== Left InvalidArgument)
