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
import GHC.ForeignPtr (ForeignPtr (..), ForeignPtrContents (..), mallocPlainForeignPtrAlignedBytes)
import Harness
import Pinfold
import Pinfold.Cuda (copy, fill)
import Pinfold.ForeignPtr
import Pinfold.Handle
import Pinfold.Internal.Layout
import System.Mem

scenarios :: [(String, IO ())]
scenarios =
  [ ("layout", layout)
  , ("alignment", alignmentAndZeroing)
  , ("bad-input", inEveryPlace badInput)
  , ("plain-alignment", inEveryPlace plainAlignment)
  , ("bare-addresses", inEveryPlace bareAddresses)
  , ("no-foreign-array", inEveryPlace noForeignArray)
  , ("own-finalizers", inEveryPlace (mapM_ ownFinalizers [plain, marked Aligned]))
  , ("scoped", scoped)
  , ("handles", handles)
  , ("plain-handles", inEveryPlace plainHandles)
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
      lookupAddress bytes >>= check . (== Just (Info (castPtr bytes) size (Pool kind)))
    pure pointer
  check (nub buffers == buffers)
  lookupAddress nullPtr >>= check . null

plainAlignment = do
  buffers <- forM ((,) <$> [0, 0, 1, 63, 4000, 70000, 200000] <*> map bit [0 .. 18]) $ \(size, align) -> do
    buffer@(Marked pointer _ _) <- markedBy (\_ _ -> mallocPlainAlignedForeignPtrBytes size align) size (size + align)
    buffer <$ withForeignPtr pointer (\bytes -> check (bytes == alignPtr bytes align))
  mapM_ intact buffers
  let pointers = [pointer | Marked pointer _ _ <- buffers]
  check (nub pointers == pointers)

bareAddresses = do
  neighbours <- mapM (plain 100) [1 .. 20]
  exact@(Marked exactPointer _ _) <- marked Aligned 100 0
  withForeignPtr exactPointer $ \known -> do
    forM_ neighbours $ \(Marked pointer _ _) -> withForeignPtr pointer $ \bytes -> do
      forM_ [1, 100, 500] $ \size ->
        mapM_ (refuses NotFound "mallocKindAlignedForeignPtrBytes") [fill bytes 0 size, copy bytes known (min 100 size)]
      lookupAddress bytes >>= check . null
      isOfKind Aligned bytes >>= check . not
    refuses OutOfRange "400 bytes past" (fill known 0 500)
  Marked large _ _ <- plain 200000 0
  withForeignPtr large $ \bytes -> fill bytes 0 200000 >> refuses OutOfRange "1 byte past" (fill bytes 0 200001)
  mapM_ intact (exact : neighbours)

-- | Libraries take the array of a @MallocPtr@ or @PlainPtr@ for the buffer itself.
noForeignArray = forM_ [plain 1000 1, plain mib 1, marked Locked 1000 1] $ \allocate -> do
  buffer@(Marked (ForeignPtr _ contents) _ _) <- allocate
  check (case contents of PlainForeignPtr _ -> True; _ -> False)
  replicateM_ 2 (performMajorGC >> churn 1000)
  intact buffer

badInput = do
  churn 100
  forM_ [Aligned, Locked] $ \kind -> do
    let attempts size align = [void (mallocPlainAlignedForeignPtrBytes size align), void (mallocKindAlignedForeignPtrBytes kind size align), allocaKindAlignedBytes kind size align (const (pure ()))]
    forM_ [0, 3, 48, -64, minBound] $ mapM_ (refuses InvalidAlignment "power of two") . attempts 8
    forM_ [-1, minBound] $ \size -> mapM_ (refuses InvalidSize "negative") (attempts size 8)
    mapM_ (refuses InvalidSize "too large") (attempts maxBound 8)
    isLimited <- (/= maxBound) . limitBytes <$> getStats Aligned
    unless isLimited $ mapM_ (refuses OutOfMemory "out of memory") (attempts (2 ^ (45 :: Int)) 8)
    refuses InvalidSize "negative" (setLimit kind (-1))
  churn 100

ownFinalizers allocate = do
  runs <- newIORef []
  buffers@[Marked first _ _, Marked second _ _, _] <- mapM (allocate 16) [1, 2, 3]
  finalizeForeignPtr first
  forM_ [(first, 'a'), (second, 'b')] $ \(pointer, name) -> Concurrent.addForeignPtrFinalizer pointer (modifyIORef runs (name :))
  finalizeForeignPtr second
  readIORef runs >>= check . (== "b")
  trim Aligned >> churn 3000
  readIORef runs >>= check . (== "b")
  mapM_ intact buffers

scoped = do
  before <- live Locked
  allocaKindAlignedBytes Locked 5000 64 (const (live Locked)) >>= check . (== before + 5000)
  try (allocaKindAlignedBytes Locked 5000 64 (const (throwIO Overflow))) >>= check . (== (Left Overflow :: Either ArithException ()))
  live Locked >>= check . (== before)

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
  marked Locked 100 0 >>= \(Marked pointer _ _) -> refuses OutOfRange "1 byte past" (toHandle pointer 101)
  refuses InvalidArgument "NULL" (fromHandle nullPtr)

-- | A handle keeps any pointer's memory, whatever other handles cover.
plainHandles = forM_ [plain, markedBy mallocPlainForeignPtrAlignedBytes] $ \allocate -> forM_ [0, 24, 5000] $ \size -> do
  Marked original _ _ <- allocate size 6
  [part, whole] <- mapM (toHandle original) [size `quot` 2, size]
  releaseHandle part
  replicateM_ 2 (performMajorGC >> churn 1000)
  bufferData whole >>= \bytes -> fill bytes 8 size >> refuses (if size == 0 then NotFound else OutOfRange) "" (fill bytes 0 (size + 1))
  (pointer, size') <- takeHandle whole
  replicateM_ 2 (performMajorGC >> churn 1000)
  check (size' == size) >> intact (Marked pointer size 8)

deadlockIsStillDetected = do
  kept <- marked Aligned mib 1
  caught <- newEmptyMVar
  _ <- forkIO (try (newEmptyMVar >>= takeMVar) >>= putMVar caught)
  eventually (performMajorGC >> not <$> isEmptyMVar caught)
  takeMVar caught >>= either (\BlockedIndefinitelyOnMVar -> intact kept) (\() -> check False)
