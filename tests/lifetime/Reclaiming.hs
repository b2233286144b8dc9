{-# LANGUAGE BangPatterns #-}

-- | Dropped buffers are freed in time, though the program never asks for a collection.
module Reclaiming (scenarios, evenWhenLate) where

import Control.Concurrent
import Control.Monad
import Data.IORef
import Harness
import Pinfold
import System.Mem
import System.Mem.StableName

-- | These hold under the non-moving collector too.
evenWhenLate :: [(String, IO ())]
evenWhenLate =
  [ ("limit", underLimit (256 * mib) (forM_ [1 .. 100] (marked Aligned (16 * mib) >=> intact)))
  , ("queue", window 200 30000 40000 (pure ()) >> getStats Aligned >>= check . (< 600 * mib) . liveBytes)
  ]

scenarios :: [(String, IO ())]
scenarios =
  [ ("limit-old", oldBuffersUnderLimit)
  , ("limit-full", fullLimit)
  , ("paced", paced)
  , ("survivors", survivors)
  , ("idle", idle)
  , ("few-names", fewNames)
  ]

underLimit :: Int -> IO () -> IO ()
underLimit limit action = setLimit Aligned limit >> action >> setLimit Aligned maxBound

-- | Allocates so many buffers, of which only the latest stay reachable.
window :: Int -> Int -> Int -> IO () -> IO ()
window width count size each = foldM step [] [1 .. count] >>= mapM_ intact
  where
    step recent n = do
      buffer <- marked Aligned size n <* each
      let kept = take width (buffer : recent)
      length kept `seq` pure kept

oldBuffersUnderLimit = do
  underLimit (64 * mib) (inParallel 3 (const (window 4 40 (4 * mib) performMinorGC)))
  underLimit mib (window 300 5000 1000 (pure ()))

fullLimit = underLimit (8 * mib) $ do
  kept <- mapM (marked Aligned mib) [1 .. 8]
  refuses LimitReached "the limit is 8388608" (marked Aligned 64 0)
  refuses LimitReached "the limit is 8388608" (marked Aligned (9 * mib) 0)
  mapM_ intact kept
  marked Aligned (8 * mib) 0 >>= intact

paced = window 24 1500 mib (getStats Aligned >>= check . (< 600 * mib) . liveBytes)

survivors = forM_ [1024, 16384] $ \size -> do
  let step !kept n = marked Aligned size n >>= \ !buffer -> pure (if n `mod` 100 == 0 then buffer : kept else kept)
  kept <- foldM step [] [1 .. 256 * mib `quot` size]
  trim Aligned
  getStats Aligned >>= check . (< 128 * mib) . liveBytes
  mapM_ intact kept

-- | Statistics would free the buffer themselves, so this watches the process instead.
idle = do
  marked Aligned (400 * mib) 1 >>= intact
  peak <- residentPages
  eventually (performMinorGC >> threadDelay 20000 >> (< peak - 300 * mib `quot` 65536) <$> residentPages)
  where
    residentPages = readFile "/proc/self/status" >>= \status -> pure $! head [read kib `quot` 64 | "VmRSS:" : kib : _ <- map words (lines status)] :: IO Int

-- | Minor collections scan the name table, and a fresh name's number shows how large that is.
fewNames = do
  largest <- newIORef 0
  let probe = newIORef () >>= makeStableName >>= \name -> modifyIORef' largest (max (hashStableName name))
      step !kept n = marked Aligned 600 n >>= \ !buffer -> (buffer : kept) <$ when (n `mod` 1000 == 0) probe
  foldM step [] [1 .. 200000] >>= mapM_ intact
  replicateM_ 3 (performMajorGC >> threadDelay 50000 >> probe)
  readIORef largest >>= check . (< 16384)
