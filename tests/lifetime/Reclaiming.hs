-- | Dropped buffers are freed in time, though the program never asks for a collection.
module Reclaiming (scenarios, evenWhenLate) where

import Control.Concurrent
import Control.Monad
import Data.IORef
import Foreign (newForeignPtr_, withForeignPtr)
import qualified Foreign.Concurrent as Concurrent
import GHC.Stats
import Harness
import Pinfold
import System.Mem

-- | These hold under the non-moving collector too.
evenWhenLate :: [(String, IO ())]
evenWhenLate =
  [ ("limit", underLimit (256 * mib) (forM_ [1 .. 100] (marked Aligned (16 * mib) >=> intact)))
  , ("ring", underLimit (256 * mib) (window plain 32 2000 mib (pure ())))
  , ("queue", forM_ [plain, marked Aligned] $ \allocate -> underLimit (256 * mib) (window allocate 200 30000 40000 (pure ())))
  ]

scenarios :: [(String, IO ())]
scenarios =
  [ ("limit-old", oldBuffersUnderLimit)
  , ("limit-full", fullLimit)
  , ("paced", paced)
  , ("survivors", survivors)
  , ("slow-finalizers", slowFinalizers)
  , ("with-finalizers", withFinalizers)
  , ("idle", idle)
  , ("few-witnesses", fewWitnesses)
  ]

-- | Allocates so many buffers, of which only the latest stay reachable.
window :: (Int -> Int -> IO Marked) -> Int -> Int -> Int -> IO () -> IO ()
window allocate width count size each = foldM step [] [1 .. count] >>= mapM_ intact
  where
    step recent n = do
      buffer <- allocate size n <* each
      let kept = take width (buffer : recent)
      length kept `seq` pure kept

oldBuffersUnderLimit = do
  underLimit (64 * mib) (inParallel 3 (const (window plain 4 40 (4 * mib) performMinorGC)))
  forM_ [plain, marked Aligned] $ \allocate -> underLimit mib (window allocate 300 5000 1000 (pure ()))

fullLimit = underLimit (8 * mib) $ do
  kept <- mapM (marked Aligned mib) [1 .. 8]
  refuses LimitReached "the limit is 8388608" (marked Aligned 64 0)
  refuses LimitReached "the limit is 8388608" (plain 64 0)
  refuses LimitReached "the limit is 8388608" (marked Aligned (9 * mib) 0)
  mapM_ intact kept
  marked Aligned (8 * mib) 0 >>= intact

paced = forM_ [(plain, 24, mib), (plain, 200, 40000), (marked Aligned, 200, 40000)] $ \(allocate, width, size) ->
  window allocate width (1500 * mib `quot` size) size (live Aligned >>= check . (< 300 * mib))

-- | Each step uses temporaries, and keeps a small result.
survivors = forM_ ((,) <$> [plain, marked Aligned] <*> [1024, 65536]) $ \(allocate, size) -> do
  bound <- sharingBound
  let steps = 2 * bound `quot` 262144
  kept <- forM [1 .. steps] $ \n -> replicateM_ (524288 `quot` size) (allocate size 0) >> allocate 64 n
  trim Aligned
  live Aligned >>= check . (<= bound + 64 * steps)
  mapM_ intact kept

-- | Objects die with the buffers, and their finalizers do not return until the end.
slowFinalizers = do
  gate <- newEmptyMVar
  let withObject size n = do
        object <- newIORef ()
        when (n `mod` 20 == 0) (void (mkWeakIORef object (readMVar gate)))
        buffer <- plain size n
        buffer <$ (performMinorGC >> readIORef object)
  underLimit (256 * mib) (window withObject 32 600 mib (pure ()))
  window withObject 32 600 mib (live Aligned >>= check . (< 256 * mib))
  putMVar gate ()

-- | Each finalizer runs once, on memory that is still its buffer's.
withFinalizers = do
  runs <- newIORef (0 :: Int)
  forM_ (take 2000 (randoms 5)) $ \random -> do
    Marked pointer size byte <- anyBuffer random
    address <- withForeignPtr pointer pure
    Concurrent.addForeignPtrFinalizer pointer $ do
      isWhole <- churn 3 >> newForeignPtr_ address >>= \bare -> isIntact (Marked bare size byte)
      when isWhole (atomicModifyIORef' runs (\count -> (count + 1, ())))
  eventually (trim Aligned >> (== 2000) <$> readIORef runs)

-- | Statistics would free the buffer themselves, so this watches the process instead.
idle = forM_ [0, 500000] $ \pause -> do
  before <- gcs <$> getRTSStats
  -- The threaded runtime collects during the longer pause, and so promotes the buffer.
  marked Aligned (100 * mib) 1 >>= \buffer -> threadDelay pause >> intact buffer
  isYoung <- (== before) . gcs <$> getRTSStats
  peak <- residentBytes
  replicateM_ 15 (performMinorGC >> threadDelay 20000)
  eventually ((if isYoung then performMinorGC else performMajorGC) >> threadDelay 20000 >> (< peak - 75 * mib) <$> residentBytes)

-- | Each witness is a large object of 4 KiB.
fewWitnesses = do
  let largeBytes = performMajorGC >> gcdetails_large_objects_bytes . gc <$> getRTSStats
  before <- largeBytes
  kept <- foldM (\kept n -> marked Aligned 600 n >>= \buffer -> pure (buffer : kept)) [] [1 .. 200000]
  largeBytes >>= check . (< before + 4000 * 4096)
  mapM_ intact kept
