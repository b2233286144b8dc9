{-# LANGUAGE DataKinds #-}

-- | 'withOnStream', against a CUDA driver.
module Main (main) where

import Control.Monad (forM_, replicateM, unless)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import Foreign
import Foreign.C (CInt (..), CUInt (..))
import System.Mem (performMajorGC)
import Test.QuickCheck

import Harness (runTests)
import Pinfold (getStats, trim)
import Pinfold.Cuda (copy, deviceAddress, setMarksEverything)
import Pinfold.ForeignPtr (allocaKindAlignedBytes)
import Pinfold.Vector
import qualified Pinfold.Vector.Mutable as Mutable

type Bytes = Vector 'CudaHost 64 Word8

type MutableBytes = Mutable.IOVector 'CudaHost 64 Word8

main = do
  succeeds (cuInit 0)
  succeeds . cuCtxSetCurrent =<< made (`cuDevicePrimaryCtxRetain` 0)
  stream <- Stream <$> made (`cuStreamCreate` nonBlocking)
  runTests . map (fmap (once . ioProperty)) $
    [ ("a dropped slice is kept with no mark", survivesDrop stream Mutable.withPtr)
    , ("a dropped slice is kept by its mark", setMarksEverything True >> survivesDrop stream (lendFrozen stream))
    , ("a dropped mutable slice is kept by its mark", survivesDrop stream (Mutable.withOnStream stream))
    , ("a program that declares marks needs them", not <$> survivesDrop stream Mutable.withPtr)
    , ("an empty slice at the end", M.new size >>= \v -> lendFrozen stream (M.drop size v) (\_ -> pure True))
    ]
  where
    nonBlocking = 1

lendFrozen :: Stream -> MutableBytes -> (Ptr Word8 -> IO b) -> IO b
lendFrozen stream v action = G.unsafeFreeze v >>= \frozen -> withOnStream stream (frozen :: Bytes) action

size :: Int
size = 100000

-- | Queues an upload behind a closed gate, and overwrites what the pool hands out before it opens.
survivesDrop :: Stream -> (MutableBytes -> (Ptr Word8 -> IO ()) -> IO ()) -> IO Bool
survivesDrop stream lend = do
  -- With few free blocks to choose from, the pool has to hand out the dropped one if it may.
  trim CudaHost
  device <- made (`cuMemAlloc` size)
  gate <- M.new 1 :: IO (Mutable.IOVector 'CudaHost 4 Word32)
  Mutable.withPtr gate $ \flag -> do
    onDevice <- deviceAddress flag
    succeeds (cuStreamWaitValue32 stream onDevice 1 0)
  -- Ends the gate's group, which would otherwise keep the vector alive.
  _ <- performMajorGC >> getStats CudaHost
  v <- M.replicate (size + 1) 7
  lend (M.tail v) $ \from -> succeeds (cuMemcpyHtoDAsync device from size stream)
  -- Each round holds more than all that was freed before it.
  forM_ [20, 60, 180] $ \count -> do
    performMajorGC
    replicateM count (M.replicate (size + 1) 0 :: IO MutableBytes) >>= mapM_ (`M.read` 0)
  M.write gate 0 1
  succeeds (cuStreamSynchronize stream)
  allocaKindAlignedBytes Aligned size 1 $ \to -> do
    copy to device size
    all (== 7) <$> peekArray size to

succeeds :: IO CInt -> IO ()
succeeds call = call >>= \code -> unless (code == 0) (fail ("CUDA error " ++ show code))

made :: Storable a => (Ptr a -> IO CInt) -> IO a
made call = alloca $ \place -> succeeds (call place) >> peek place

foreign import ccall cuInit :: CUInt -> IO CInt
foreign import ccall cuDevicePrimaryCtxRetain :: Ptr (Ptr ()) -> CInt -> IO CInt
foreign import ccall cuCtxSetCurrent :: Ptr () -> IO CInt
foreign import ccall cuStreamCreate :: Ptr (Ptr ()) -> CUInt -> IO CInt
foreign import ccall cuStreamSynchronize :: Stream -> IO CInt
foreign import ccall "cuStreamWaitValue32_v2" cuStreamWaitValue32 :: Stream -> Ptr Word32 -> Word32 -> CUInt -> IO CInt
foreign import ccall "cuMemAlloc_v2" cuMemAlloc :: Ptr (Ptr Word8) -> Int -> IO CInt
foreign import ccall "cuMemcpyHtoDAsync_v2" cuMemcpyHtoDAsync :: Ptr Word8 -> Ptr Word8 -> Int -> Stream -> IO CInt
