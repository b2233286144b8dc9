-- | What the Haskell functions promise to one thread.
module Interface (scenarios) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Data.List (nub)
import Foreign hiding (void)
import Foreign.C.Types
import qualified Foreign.Concurrent as Concurrent
import Harness
import Pinfold
import Pinfold.ForeignPtr
import Pinfold.Handle
import Pinfold.Internal.Layout
import System.Mem

scenarios :: [(String, IO ())]
scenarios =
  [ ("layout", layout)
  , ("alignment", alignmentAndZeroing)
  , ("bad-input", badInput)
  , ("own-finalizers", ownFinalizers)
  , ("scoped", scoped)
  , ("handles", handles)
  , ("deadlock", deadlockIsStillDetected)
  ]

layout = do
  recorded <- map words . lines <$> readFile "tests/layout.txt"
  forM_ ours $ \(name, bytes) -> check ([name, show bytes] `elem` recorded)
  where
    struct name size fields = (name, size) : [(name ++ "." ++ field, at) | (field, at) <- fields]
    ours =
      struct "pinfold_error" errorBytes [("status", errorStatusAt), ("message", errorMessageAt)]
        ++ struct "pinfold_info" infoBytes [("base", infoBaseAt), ("size", infoSizeAt), ("origin", infoOriginAt), ("kind", infoKindAt)]
        ++ struct "pinfold_stats" statsBytes [("live_bytes", liveBytesAt), ("held_bytes", heldBytesAt), ("peak_held_bytes", peakHeldBytesAt)]
        ++ struct "pinfold_stats" statsBytes [("limit_bytes", limitBytesAt), ("invalid_frees", invalidFreesAt)]
        ++ struct "pinfold_physical_run" runBytes [("address", runAddressAt), ("size", runSizeAt)]
        ++ struct "pinfold_hugetlb" hugetlbBytes [("page_size", hugetlbPageSizeAt), ("total_pages", totalPagesAt), ("free_pages", freePagesAt)]
        ++ struct "pinfold_machine" machineBytes [("page_size", pageSizeAt), ("numa_nodes", numaNodesAt), ("hugetlb_count", hugetlbCountAt)]
        ++ struct "pinfold_machine" machineBytes [("transparent_huge_page_size", transparentSizeAt), ("transparent_huge_page_mode", transparentModeAt)]
        ++ struct "pinfold_machine" machineBytes [("lock_limit", lockLimitAt), ("lock_limit_applies", lockLimitAppliesAt), ("hugetlb", hugetlbAt)]
        ++ struct "pinfold_cuda_driver" driverBytes [("version_major", versionMajorAt), ("version_minor", versionMinorAt), ("device_count", deviceCountAt)]
        ++ struct "pinfold_cuda_device" deviceBytes [("name", deviceNameAt), ("memory_bytes", memoryBytesAt), ("integrated", integratedAt)]
        ++ struct "pinfold_cuda_device" deviceBytes [("compute_major", computeMajorAt), ("compute_minor", computeMinorAt)]
        ++ struct "pinfold_cuda_device" deviceBytes [("can_register", canRegisterAt), ("atomics_safe", atomicsSafeAt)]

alignmentAndZeroing = forM_ [Aligned, Locked] $ \kind -> do
  churn 3000
  buffers <- forM ((,) <$> [0, 0, 1, 63, 1000, 70000] <*> [1, 8, 64, 4096, 65536]) $ \(size, align) -> do
    pointer <- callocKindAlignedForeignPtrBytes kind size align
    withForeignPtr pointer $ \bytes -> do
      check (bytes == alignPtr bytes align)
      peekArray size bytes >>= check . all (== (0 :: Word8))
      info <- lookupAddress bytes
      check (null info && kind == Aligned || info == Just (Info (castPtr bytes) size (Pool kind)))
    pure pointer
  check (nub buffers == buffers)
  lookupAddress nullPtr >>= check . null

badInput = do
  churn 100
  forM_ [Aligned, Locked] $ \kind -> do
    let attempts size align = [void (mallocKindAlignedForeignPtrBytes kind size align), allocaKindAlignedBytes kind size align (const (pure ()))]
    forM_ [0, 3, 48, -64, minBound] $ mapM_ (refuses InvalidAlignment "power of two") . attempts 8
    forM_ [-1, minBound] $ \size -> mapM_ (refuses InvalidSize "negative") (attempts size 8)
    mapM_ (refuses InvalidSize "too large") (attempts maxBound 8)
    mapM_ (refuses OutOfMemory "out of memory") (attempts (2 ^ (45 :: Int)) 8)
    refuses InvalidSize "negative" (setLimit kind (-1))
  churn 100

ownFinalizers = do
  runs <- newIORef []
  buffers@[Marked first _ _, Marked second _ _, _] <- mapM (marked Aligned 16) [1, 2, 3]
  finalizeForeignPtr first
  forM_ [(first, 'a'), (second, 'b')] $ \(pointer, name) -> Concurrent.addForeignPtrFinalizer pointer (modifyIORef runs (name :))
  finalizeForeignPtr second
  readIORef runs >>= check . (== "b")
  trim Aligned >> churn 3000
  readIORef runs >>= check . (== "b")
  mapM_ intact buffers

scoped = do
  let live = liveBytes <$> getStats Locked
  before <- live
  allocaKindAlignedBytes Locked 5000 64 (const live) >>= check . (== before + 5000)
  try (allocaKindAlignedBytes Locked 5000 64 (const (throwIO Overflow))) >>= check . (== (Left Overflow :: Either ArithException ()))
  live >>= check . (== before)

foreign import ccall "pinfold_buffer_new" bufferNew :: Word32 -> CSize -> CSize -> Ptr () -> IO (Ptr Buffer)
foreign import ccall "pinfold_buffer_data" bufferData :: Ptr Buffer -> IO (Ptr Word8)

handles = do
  forM_ [0, 24, 5000, 3 * mib] $ \size -> do
    handle' <- marked Aligned size 6 >>= \(Marked pointer _ _) -> toHandle pointer size
    trim Aligned >> churn 1000
    (pointer, size') <- takeHandle handle'
    trim Aligned >> churn 1000
    check (size' == size) >> intact (Marked pointer size 7)
  -- Dropped handles are paced like other buffers.
  replicateM_ 200 $ do
    fromC <- bufferNew 0 (fromIntegral (4 * mib)) 64 nullPtr
    bufferData fromC >>= (`poke` 9)
    (pointer, _) <- takeHandle fromC
    withForeignPtr pointer peek >>= check . (== (9 :: Word8))
  getStats Aligned >>= check . (< 600 * mib) . liveBytes
  mallocForeignPtrBytes 8 >>= \theirs -> refuses NotFound "no such buffer" (toHandle theirs 8)
  marked Locked 100 0 >>= \(Marked pointer _ _) -> refuses OutOfRange "1 byte past" (toHandle pointer 101)
  refuses InvalidArgument "NULL" (fromHandle nullPtr)

deadlockIsStillDetected = do
  kept <- marked Aligned mib 1
  caught <- newEmptyMVar
  _ <- forkIO (try (newEmptyMVar >>= takeMVar) >>= putMVar caught)
  eventually (performMajorGC >> not <$> isEmptyMVar caught)
  takeMVar caught >>= either (\BlockedIndefinitelyOnMVar -> intact kept) (\() -> check False)
