-- | Passing buffers between Haskell and C, so that either side may outlive the other.
--
-- A @'Ptr' 'Buffer'@ is C's @pinfold_buffer *@.
--
-- >>> import Foreign
-- >>> import Pinfold.ForeignPtr
-- >>> original <- mallocPlainAlignedForeignPtrBytes 100 64 :: IO (ForeignPtr Word8)
-- >>> withHandle original 100 fromHandle >>= \(pointer, size) -> pure (pointer == original, size)
-- (True,100)
module Pinfold.Handle
  ( Buffer

    -- * To C
  , withHandle
  , toHandle
  , releaseHandle

    -- * From C
  , fromHandle
  , takeHandle
  ) where

import Control.Exception (bracket, finally, mask_)
import Foreign.ForeignPtr (withForeignPtr)
import Foreign.StablePtr (StablePtr, newStablePtr)
import GHC.ForeignPtr (ForeignPtr (..))
import GHC.Ptr (Ptr (..))
import Pinfold.Internal.Allocate (collectedWith)
import Pinfold.Internal.Error
import Pinfold.Internal.Group (CGroup, admit)
import Pinfold.Internal.Kind
import Pinfold.Internal.Request
import Pinfold.Internal.Startup (start)

-- | What a handle points to.
data Buffer

-- | O(1). Lends C a handle on so many bytes. C calls @pinfold_buffer_retain@ to keep it.
withHandle :: ForeignPtr a -> Int -> (Ptr Buffer -> IO b) -> IO b
withHandle pointer size = bracket (toHandle pointer size) releaseHandle

-- | O(1). A handle on so many bytes of any pointer, which stay valid until it is released.
--
-- For a buffer with exact bounds the size is checked, and the handle outlasts the Haskell runtime.
-- For any other pointer the size is trusted, and the handle keeps the pointer itself alive.
toHandle :: ForeignPtr a -> Int -> IO (Ptr Buffer)
toHandle pointer size = withForeignPtr pointer $ \address -> do
  start
  callCore $ \cError -> newStablePtr pointer >>= \root -> c_toHandle root address size cError

-- | O(1). Gives up one count.
foreign import ccall unsafe "pinfold_buffer_release" releaseHandle :: Ptr Buffer -> IO ()

-- | O(1). A handle's data and its size in bytes. The pointer has a count of its own, which the
-- collector releases; the caller's count is untouched.
fromHandle :: Ptr Buffer -> IO (ForeignPtr a, Int)
fromHandle handle = do
  Ptr address <- c_data handle
  size <- c_size handle
  ForeignPtr _ contents <- collectedWith addCount (Request (wishFor Unshared Aligned) size 1)
  pure (ForeignPtr address contents, size)
  where
    addCount _ group = tryCore $ \cError ->
      admit group (\core -> c_addHandle core handle cError) (const (pure Nothing)) (pure . Just)

-- | O(1). Like 'fromHandle', and gives up the caller's count, even on failure.
takeHandle :: Ptr Buffer -> IO (ForeignPtr a, Int)
takeHandle handle = mask_ (fromHandle handle `finally` releaseHandle handle)

foreign import ccall unsafe "pinfold_buffer_data" c_data :: Ptr Buffer -> IO (Ptr ())
foreign import ccall unsafe "pinfold_buffer_size" c_size :: Ptr Buffer -> IO Int
foreign import ccall unsafe "pinfold_hs_add_handle" c_addHandle :: Ptr CGroup -> Ptr Buffer -> Ptr CError -> IO Int
foreign import ccall unsafe "pinfold_hs_to_handle"
  c_toHandle :: StablePtr (ForeignPtr a) -> Ptr a -> Int -> Ptr CError -> IO (Ptr Buffer)
