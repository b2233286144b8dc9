{-# LANGUAGE BangPatterns #-}
-- See 'Pinfold.Internal.Lifetime.withRoot'.
{-# OPTIONS_GHC -O2 #-}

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
import Foreign.C.Types (CInt (..))
import Foreign.ForeignPtr (ForeignPtr, withForeignPtr)
import Foreign.StablePtr (StablePtr)
import GHC.Ptr (Ptr (..))
import Pinfold.Internal.Error
import Pinfold.Internal.Key
import Pinfold.Internal.Kind
import Pinfold.Internal.Lifetime

-- | What a handle points to.
data Buffer

-- | O(1). Lends C a handle on so many bytes. C calls @pinfold_buffer_retain@ to keep it.
withHandle :: ForeignPtr a -> Int -> (Ptr Buffer -> IO b) -> IO b
withHandle pointer size = bracket (toHandle pointer size) releaseHandle

-- | O(1). A handle on so many bytes, which stay valid until it is released, even after the
-- Haskell runtime has shut down. Throws 'NotFound' unless the memory is pinfold's or is wrapped.
toHandle :: ForeignPtr a -> Int -> IO (Ptr Buffer)
toHandle pointer size = withForeignPtr pointer $ \address -> callCore (c_share address size)

-- | O(1). Gives up one count.
foreign import ccall unsafe "pinfold_buffer_release" releaseHandle :: Ptr Buffer -> IO ()

-- | O(1). A handle's data and its size in bytes. The pointer has a count of its own, which the
-- collector releases; the caller's count is untouched.
fromHandle :: Ptr Buffer -> IO (ForeignPtr a, Int)
fromHandle !handle = do
  _ <- prepare Aligned
  (Key key, _) <- callCore $ \ !cError -> watched $ \root name -> c_watchHandle root name handle cError
  Ptr address <- c_data handle
  size <- c_size handle
  pure (keyedPointer key address, size)

-- | O(1). Like 'fromHandle', and gives up the caller's count, even on failure.
takeHandle :: Ptr Buffer -> IO (ForeignPtr a, Int)
takeHandle handle = mask_ (fromHandle handle `finally` releaseHandle handle)

foreign import ccall unsafe "pinfold_buffer_share" c_share :: Ptr a -> Int -> Ptr CError -> IO (Ptr Buffer)
foreign import ccall unsafe "pinfold_buffer_data" c_data :: Ptr Buffer -> IO (Ptr ())
foreign import ccall unsafe "pinfold_buffer_size" c_size :: Ptr Buffer -> IO Int
foreign import ccall unsafe "pinfold_hs_watch_handle"
  c_watchHandle :: StablePtr Root -> Int -> Ptr Buffer -> Ptr CError -> IO CInt
