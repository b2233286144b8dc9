-- | The few calls of the CUDA driver API that the Haskell example, tests and benchmark make.
module Driver (start, canRegister, newStream, deviceAlloc, upload, synchronize, Gate, closeGate, openGate) where

import Control.Monad (unless)
import Foreign
import Foreign.C.Types
import Pinfold.Cuda (Stream (..))

-- | Makes device 0's primary context current on this OS thread.
start :: IO ()
start = do
  call (cuInit 0)
  made (`cuDevicePrimaryCtxRetain` 0) >>= call . cuCtxSetCurrent

-- | Whether device 0 can page-lock existing memory.
canRegister :: IO Bool
canRegister = alloca $ \place -> call (cuDeviceGetAttribute place 99 0) >> (/= 0) <$> peek place

newStream :: IO Stream
newStream = Stream <$> made (`cuStreamCreate` 1)

deviceAlloc :: Int -> IO (Ptr a)
deviceAlloc size = made (`cuMemAlloc` size)

-- | Queues a copy of so many bytes to the device.
upload :: Stream -> Ptr a -> Int -> Ptr a -> IO ()
upload stream device size host = call (cuMemcpyAsync device host size stream)

synchronize :: Stream -> IO ()
synchronize = call . cuStreamSynchronize

-- | Holds a stream still until it is opened.
newtype Gate = Gate (Ptr Word32)

closeGate :: Stream -> IO Gate
closeGate stream = do
  flag <- made (\place -> cuMemHostAlloc place 4 2)
  poke flag 0
  address <- made (\place -> cuMemHostGetDevicePointer place flag 0)
  Gate flag <$ call (cuStreamWaitValue32 stream address 1 0)

openGate :: Gate -> IO ()
openGate (Gate flag) = poke flag 1

call :: IO CInt -> IO ()
call action = action >>= \code -> unless (code == 0) (fail ("CUDA error " ++ show code))

made :: (Ptr (Ptr a) -> IO CInt) -> IO (Ptr a)
made action = alloca $ \place -> call (action place) >> peek place

foreign import ccall "cuInit" cuInit :: CUInt -> IO CInt
foreign import ccall "cuDevicePrimaryCtxRetain" cuDevicePrimaryCtxRetain :: Ptr (Ptr ()) -> CInt -> IO CInt
foreign import ccall "cuCtxSetCurrent" cuCtxSetCurrent :: Ptr () -> IO CInt
foreign import ccall "cuStreamCreate" cuStreamCreate :: Ptr (Ptr ()) -> CUInt -> IO CInt
foreign import ccall "cuStreamSynchronize" cuStreamSynchronize :: Stream -> IO CInt
foreign import ccall "cuStreamWaitValue32_v2" cuStreamWaitValue32 :: Stream -> Ptr Word32 -> Word32 -> CUInt -> IO CInt
foreign import ccall "cuMemAlloc_v2" cuMemAlloc :: Ptr (Ptr a) -> Int -> IO CInt
foreign import ccall "cuMemHostAlloc" cuMemHostAlloc :: Ptr (Ptr a) -> Int -> CUInt -> IO CInt
foreign import ccall "cuMemHostGetDevicePointer_v2" cuMemHostGetDevicePointer :: Ptr (Ptr a) -> Ptr a -> CUInt -> IO CInt
foreign import ccall "cuMemcpyAsync" cuMemcpyAsync :: Ptr a -> Ptr a -> Int -> Stream -> IO CInt
foreign import ccall "cuDeviceGetAttribute" cuDeviceGetAttribute :: Ptr CInt -> CInt -> CInt -> IO CInt
