{-# LANGUAGE DataKinds #-}

-- | Pinfold.Cuda, on the fake driver or a real one.
module Main (main) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import qualified Data.ByteString as B
import Data.IORef
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Storable as S
import qualified Driver
import Foreign hiding (void)
import qualified Foreign.Concurrent as Concurrent
import Pinfold
import Pinfold.Cuda
import Pinfold.ForeignPtr
import Pinfold.Vector (Vector)
import System.Exit (die)
import System.Mem (performMajorGC)

size = 65536

check name condition = unless condition (die ("failed: " ++ name))

refused name status action =
  try action >>= check name . either ((== status) . errorStatus) (const False)

filled :: Kind -> Word8 -> IO (ForeignPtr Word8)
filled kind byte = do
  buffer <- mallocKindAlignedForeignPtrBytes kind size 64
  buffer <$ withForeignPtr buffer (\host -> fillBytes host byte size)

holds :: Ptr Word8 -> Word8 -> IO Bool
holds device byte = allocaKindAlignedBytes Aligned size 1 $ \host ->
  copy host device size >> all (== byte) <$> peekArray size host

balanced kind = trim kind >> getStats kind >>= check "all goes back" . (== 0) . heldBytes

-- | The buffer dies while its upload waits, and its like are made and overwritten.
deadDuringACopy kind stream queue = do
  device <- Driver.deviceAlloc size
  gate <- Driver.closeGate stream
  () <- filled kind 1 >>= queue stream device
  replicateM_ 3 $ performMajorGC >> getStats kind >> replicateM_ 100 (filled kind 2)
  Driver.openGate gate
  Driver.synchronize stream
  holds device 1 >>= check "the device got what was written"
  balanced kind

unmarked, lent, lentAndInterrupted, lentByAnotherThread, copied :: Stream -> Ptr Word8 -> ForeignPtr Word8 -> IO ()
unmarked stream device buffer = withForeignPtr buffer (Driver.upload stream device size)
lent stream device buffer = withForeignPtrOnStream stream buffer (Driver.upload stream device size)
copied stream device buffer = withForeignPtr buffer $ \host -> copyAsync stream device host size
lentAndInterrupted stream device buffer =
  handle (check "the exception passes" . (== ThreadKilled)) . withForeignPtrOnStream stream buffer $ \host ->
    Driver.upload stream device size host >> myThreadId >>= killThread
lentByAnotherThread stream device buffer = do
  done <- newEmptyMVar
  _ <- forkFinally (withForeignPtrOnStream stream buffer (\host -> Driver.start >> Driver.upload stream device size host)) (putMVar done)
  takeMVar done >>= either throwIO pure

pipelineUnderALimit stream = do
  device <- Driver.deviceAlloc (200 * size)
  setLimit CudaHost (16 * size)
  forM_ [0 .. 199] $ \i -> filled CudaHost (fromIntegral i) >>= lent stream (device `plusPtr` (i * size))
  Driver.synchronize stream
  forM_ [0, 7 .. 199] $ \i -> holds (device `plusPtr` (i * size)) (fromIntegral i) >>= check "each batch arrives"
  setLimit CudaHost maxBound

questions stream = do
  device <- Driver.deviceAlloc 256 :: IO (Ptr Word8)
  lookupAddress (device `plusPtr` 9) >>= check "lookup" . (== Just (Info (castPtr device) 256 CudaDevice))
  refused "a fill past the end" OutOfRange (fill device 0 257)
  refused "a negative size" InvalidSize (fill device 0 (-1))
  refused "an absent device" InvalidArgument (chooseDevice (2 ^ (32 :: Int)) CurrentContext)
  refused "a negative timeout" InvalidArgument (setTimeout (Just (-1)))
  allocaKindAlignedBytes CudaWriteCombined 256 1 $ \host -> do
    atomicsSafe host >>= check "atomics on write-combined memory" . not
    fill device 5 256
    address <- deviceAddress host
    Driver.upload stream address 256 device >> Driver.synchronize stream
    peek host >>= check "the device address" . (== 5)
  ran <- newIORef False
  notOurs <- newForeignPtr_ device
  refused "another's CUDA memory" InvalidArgument (withForeignPtrOnStream stream notOurs (const (writeIORef ran True)))
  readIORef ran >>= check "the action does not run" . not

-- | Memory that the core does not know is kept until the stream has passed its mark.
anyPointer stream = do
  isFinalized <- newIORef False
  gate <- Driver.closeGate stream
  small <- mallocPlainAlignedForeignPtrBytes 100 64
  Concurrent.addForeignPtrFinalizer small (writeIORef isFinalized True)
  withForeignPtrOnStream stream small $ \host -> refused "a bare address" NotFound (fill host 0 8)
  trim Aligned
  readIORef isFinalized >>= check "the stream keeps the pointer" . not
  Driver.openGate gate >> Driver.synchronize stream
  replicateM_ 2 (trim Aligned)
  readIORef isFinalized >>= check "and then lets go of it"

inPlace stream = do
  device <- Driver.deviceAlloc size
  plain <- mallocForeignPtrBytes size
  withForeignPtr plain (\host -> fillBytes host 3 size)
  outcome <- try . withPageLocked plain size $ lent stream device plain
  case outcome of
    Left failure | errorStatus failure == Unsupported -> putStrLn "skipped page-locking: it needs a device that can register memory"
    Left failure -> throwIO failure
    Right () -> withForeignPtr plain $ \host -> do
      fillBytes host 4 size
      holds device 3 >>= check "unlocking waits for the stream"
      refused "it is unlocked" NotFound (deviceAddress host)
      pageLock nullFunPtr nullPtr host size >>= lent stream device
      Driver.synchronize stream
      holds device 4 >>= check "a page-locked pointer"
      trim CudaHost
      refused "the collector unlocks it" NotFound (deviceAddress host)

transfers stream = forM_ [0, 1, 1000, 3000001] $ \count -> do
  device <- Driver.deviceAlloc (8 * count + 8)
  let numbers = S.enumFromN 1 count :: S.Vector Int64
      bytes = B.pack (take count (cycle [0 .. 250]))
  uploadVector stream device numbers
  ours <- downloadVector stream device count :: IO (Vector 'Aligned 64 Int64)
  check "a vector comes back" (G.convert ours == numbers)
  mutable <- S.thaw (S.map negate numbers)
  uploadVector stream device (G.reverse ours) >> downloadInto stream mutable device
  S.freeze mutable >>= check "a mutable vector is filled" . (== S.reverse numbers)
  uploadBytes stream device bytes
  downloadBytes stream device count >>= check "a byte string comes back" . (== bytes)
  refused "a download past the end" OutOfRange (downloadVector stream device (count + 2) :: IO (S.Vector Int64))
  refused "a negative count" InvalidSize (downloadBytes stream device (-1))

heldAtTheCap stream = do
  setTimeout (Just 200)
  gate <- Driver.closeGate stream
  refused "a producer beside a stuck stream" TimedOut $
    replicateM_ 500 (mallocKindAlignedForeignPtrBytes CudaHost 8000000 64 :: IO (ForeignPtr ()))
  Driver.openGate gate >> setTimeout Nothing >> balanced CudaHost

main = do
  chooseDevice 0 CurrentContext
  Driver.start
  stream <- Driver.newStream
  let deadDuringCopies queues =
        sequence_ [deadDuringACopy kind on queue | kind <- [CudaHost, CudaWriteCombined], on <- [stream, defaultStream], queue <- queues]
  _ <- filled CudaHost 0
  deadDuringCopies [unmarked, copied]
  heldAtTheCap stream
  forM_ [False, True] $ \marksEverything -> do
    setMarksEverything marksEverything
    pipelineUnderALimit stream
    transfers stream
    questions stream
    anyPointer stream
    inPlace stream
  deadDuringCopies [lent, copied, lentAndInterrupted, lentByAnotherThread]
