{-# LANGUAGE FlexibleContexts #-}

-- | Using buffers with CUDA streams and device memory.
--
-- Streams and device pointers come from whichever binding you use. Allocate with
-- 'Pinfold.CudaHost' or 'Pinfold.CudaWriteCombined'; nothing here needs a bound thread, changes the
-- current context or breaks a graph capture. Failures are 'PinfoldError's.
--
-- A buffer of those kinds is not reused until the work that was queued before its death is done.
module Pinfold.Cuda
  ( -- * Streams
    Stream (..)
  , defaultStream

    -- * Uploads and downloads
    -- $transfers
  , uploadVector
  , downloadVector
  , downloadInto
  , uploadBytes
  , downloadBytes
  , upload
  , download

    -- * Marks
  , withForeignPtrOnStream
  , recordStream
  , setMarksEverything
  , setTimeout

    -- * Checked fills and copies
  , fill
  , copy
  , copyAsync

    -- * Questions about a buffer
  , deviceAddress
  , atomicsSafe

    -- * Page-locking in place
  , withPageLocked
  , pageLock

    -- * Device and context
  , ContextChoice (..)
  , chooseDevice
  ) where

import Control.Concurrent (rtsSupportsBoundThreads, runInBoundThread)
import Control.Exception (bracket, evaluate, mask, mask_, onException, throwIO)
import Control.Monad (void, when, (>=>))
import Control.Monad.ST (RealWorld)
import Data.ByteString (ByteString)
import Data.ByteString.Internal (create)
import Data.ByteString.Unsafe (unsafeUseAsCStringLen)
import Data.Int (Int64)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable.Mutable as SM
import Data.Word (Word32, Word8)
import Foreign.C.Types (CBool (..), CInt (..))
import Foreign.ForeignPtr (FinalizerEnvPtr, ForeignPtr, withForeignPtr)
import Foreign.Marshal.Alloc (alloca)
import Foreign.Marshal.Utils (fromBool)
import Foreign.Ptr (Ptr, castPtr, nullFunPtr, nullPtr, plusPtr)
import Foreign.Storable (Storable, peek, sizeOf)
import Pinfold.Handle
import Pinfold.Internal.Error
import Pinfold.Vector.Operand

-- | A @CUstream@ or @cudaStream_t@.
newtype Stream = Stream (Ptr ())
  deriving (Eq, Ord, Show)

-- | The legacy default stream of the current context, or else of the primary one.
defaultStream :: Stream
defaultStream = Stream nullPtr

-- $transfers
-- These take any host memory, and stage large copies on several threads. Each comes after the work
-- on the stream. When an upload returns its source may be reused, and when a download returns its data
-- is there. They throw unless the device's range lies in one allocation, and on a capturing stream.

-- | O(n). Copies a vector, pinfold's or a Storable one and mutable or not, to device memory.
uploadVector :: (Operand RealWorld v, Storable a) => Stream -> Ptr a -> v a -> IO ()
uploadVector stream to vector = withBytes (elements vector) (upload stream to)

-- | O(n). A new vector of so many elements from device memory.
downloadVector :: (G.Vector v a, Output RealWorld (G.Mutable v RealWorld), Storable a) => Stream -> Ptr a -> Int -> IO (v a)
downloadVector stream from count = do
  _ <- evaluate (arrayBytes count (sizeAt from))
  vector <- M.unsafeNew count
  downloadInto stream vector from
  G.unsafeFreeze vector

-- | O(n). Fills a mutable vector from device memory.
downloadInto :: (Output RealWorld v, Storable a) => Stream -> v a -> Ptr a -> IO ()
downloadInto stream vector from = withBytes (elements vector) (\to -> download stream to from)

withBytes :: Storable a => SM.IOVector a -> (Ptr a -> Int -> IO ()) -> IO ()
withBytes vector use = SM.unsafeWith vector $ \address -> use address (SM.length vector * sizeAt address)

sizeAt :: Storable a => Ptr a -> Int
sizeAt = sizeOf . (undefined :: Ptr a -> a)

-- | O(n). Copies a byte string to device memory.
uploadBytes :: Stream -> Ptr a -> ByteString -> IO ()
uploadBytes stream to bytes = unsafeUseAsCStringLen bytes $ \(from, size) -> upload stream to (castPtr from) size

-- | O(size). So many bytes of device memory.
downloadBytes :: Stream -> Ptr a -> Int -> IO ByteString
downloadBytes stream from size = evaluate (arrayBytes size 1) >> create size (\to -> download stream to (castPtr from) size)

-- | O(size). Copies so many bytes to the first pointer, which is the device's, from the second.
upload :: Stream -> Ptr a -> Ptr a -> Int -> IO ()
upload stream to from size = checked size (c_upload to from size stream)

-- | O(size). Copies so many bytes to the first pointer from the second, which is the device's.
download :: Stream -> Ptr a -> Ptr a -> Int -> IO ()
download stream to from size = checked size (c_download to from size stream)

-- | Declares that the program marks every buffer that may die while a device still uses it. Then only
-- marks delay reuse, and a kernel that never ends holds back only its own buffers. Call it before the
-- first CUDA allocation.
setMarksEverything :: Bool -> IO ()
setMarksEverything = void . callCore . c_setMarksEverything . fromBool

-- | For how many milliseconds an allocation or a trim waits for a device that finishes nothing, before
-- it throws 'TimedOut'. The default is 5 minutes, and 'Nothing' waits for ever.
setTimeout :: Maybe Int -> IO ()
setTimeout = timeOrNever "timeout" >=> void . callCore . c_setTimeout

-- | O(1). 'withForeignPtr' for an action that queues work on the stream. However the action ends,
-- the buffer is not reused until that work is done, even if the collector finds it dead first.
--
-- It takes any pointer but one to CUDA memory that is not pinfold's, for which it throws before the
-- action runs.
withForeignPtrOnStream :: Stream -> ForeignPtr a -> (Ptr a -> IO b) -> IO b
withForeignPtrOnStream stream pointer action = onOneThread stream . withForeignPtr pointer $ \address -> do
  known <- tryCore (c_checkMarkable address)
  case known of
    Left failure | errorStatus failure /= NotFound -> throwIO failure
    _ -> pure ()
  -- The handle makes any address known to the core, and the mark then keeps the handle.
  withHandle pointer 0 $ \_ -> mask $ \restore -> do
    result <- restore (action address) `onException` tryCore (c_recordStream address stream)
    result <$ recordStream stream address

-- | A default stream depends on the OS thread, which an unbound thread may change between calls.
onOneThread :: Stream -> IO a -> IO a
onOneThread (Stream handle)
  | rtsSupportsBoundThreads && handle <= nullPtr `plusPtr` 2 = runInBoundThread
  | otherwise = id

-- | O(1). Marks the live buffer around an address as in use on the stream, up to the work queued
-- so far. On a stream that is capturing, the buffer is kept for as long as the graph.
recordStream :: Stream -> Ptr a -> IO ()
recordStream stream address = void (callCore (c_recordStream address stream))

-- | O(size). Sets so many bytes of host or device memory. Throws 'NotFound' or 'OutOfRange'
-- unless they all lie in one live buffer with exact bounds, which a small one from
-- 'Pinfold.ForeignPtr.mallocPlainAlignedForeignPtrBytes' or an 'Pinfold.Aligned' vector is not.
--
-- >>> import Foreign
-- >>> import Pinfold.ForeignPtr
-- >>> allocaKindAlignedBytes Aligned 8 8 $ \p -> fill p 7 8 >> peek (p :: Ptr Word8)
-- 7
fill :: Ptr a -> Word8 -> Int -> IO ()
fill to byte size = checked size (c_fill to (fromIntegral byte) size)

-- | O(size). Copies so many bytes to the first pointer from the second, with the checks of 'fill'.
copy :: Ptr a -> Ptr a -> Int -> IO ()
copy to from size = checked size (c_copy to from size)

-- | O(1). Queues a 'copy' on the stream and marks its ends, so a plain 'withForeignPtr' around it
-- is enough.
copyAsync :: Stream -> Ptr a -> Ptr a -> Int -> IO ()
copyAsync stream to from size = checked size (c_copyAsync to from size stream)

checked :: Int -> (Ptr CError -> IO CInt) -> IO ()
checked size call = evaluate (arrayBytes size 1) >> void (callCore call)

-- | O(1). The address at which kernels reach this byte. It need not be the host's.
deviceAddress :: Ptr a -> IO (Ptr a)
deviceAddress = answer . c_deviceAddress

-- | O(1). Whether the CPU may use atomic instructions on the buffer. It may not on device memory,
-- on write-combined memory, or on CUDA host memory on Tegra before Xavier.
atomicsSafe :: Ptr a -> IO Bool
atomicsSafe = fmap (/= 0) . answer . c_atomicsSafe

answer :: Storable a => (Ptr a -> Ptr CError -> IO CInt) -> IO a
answer question = alloca $ \place -> callCore (question place) >> peek place

-- | O(size). Page-locks so many bytes of any memory, such as a mapped file, during an action.
-- Afterwards it waits for the work on the devices, and for any handles on them.
withPageLocked :: ForeignPtr a -> Int -> IO b -> IO b
withPageLocked pointer size action = withForeignPtr pointer $ \address ->
  bracket (callCore (c_pageLock address size nullFunPtr nullPtr)) (callCore . c_pageUnlock) (const action)

-- | O(size). Like 'Foreign.ForeignPtr.newForeignPtrEnv', and page-locks so many bytes. When the
-- pointer is dead, a later trim, page lock or CUDA allocation unlocks them. A background thread then runs the
-- finalizer, which may be 'nullFunPtr'. On failure the memory is still the caller's.
pageLock :: FinalizerEnvPtr env a -> Ptr env -> Ptr a -> Int -> IO (ForeignPtr a)
pageLock finalizer environment address size =
  mask_ (callCore (c_pageLock address size finalizer environment) >>= fmap fst . takeHandle)

-- | Which context pinfold's page-locked memory belongs to. Every context can use it either way.
data ContextChoice
  = -- | The one that is current for the first OS thread to allocate. If that thread has none on the
    -- device, the device's primary context.
    CurrentContext
  | -- | The device's primary context.
    PrimaryContext
  deriving (Eq, Show, Enum, Bounded)

-- | Chooses the device and the context that CUDA memory belongs to, before the first is allocated.
-- The default is 'CurrentContext' on the current device, or on device 0.
chooseDevice :: Int -> ContextChoice -> IO ()
chooseDevice device choice = do
  when (fromIntegral ordinal /= device) . throwIO . PinfoldError InvalidArgument $
    "there is no CUDA device " ++ show device
  void (callCore (c_choose ordinal (fromIntegral (fromEnum choice))))
  where
    ordinal = fromIntegral device :: CInt

-- Any driver call can wait behind another thread's, so all of these are safe.
foreign import ccall safe "pinfold_hs_check_markable" c_checkMarkable :: Ptr a -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_record_stream" c_recordStream :: Ptr a -> Stream -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_fill" c_fill :: Ptr a -> CInt -> Int -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_copy" c_copy :: Ptr a -> Ptr a -> Int -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_copy_async" c_copyAsync :: Ptr a -> Ptr a -> Int -> Stream -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_device_address" c_deviceAddress :: Ptr a -> Ptr (Ptr a) -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_atomics_safe" c_atomicsSafe :: Ptr a -> Ptr CBool -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_buffer_page_lock"
  c_pageLock :: Ptr a -> Int -> FinalizerEnvPtr env a -> Ptr env -> Ptr CError -> IO (Ptr Buffer)
foreign import ccall safe "pinfold_buffer_page_unlock" c_pageUnlock :: Ptr Buffer -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_cuda_choose" c_choose :: CInt -> Word32 -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_upload" c_upload :: Ptr a -> Ptr a -> Int -> Stream -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_download" c_download :: Ptr a -> Ptr a -> Int -> Stream -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_cuda_set_marks_everything" c_setMarksEverything :: CBool -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_cuda_set_timeout" c_setTimeout :: Int64 -> Ptr CError -> IO CInt
