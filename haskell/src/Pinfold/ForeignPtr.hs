-- | Buffers of any kind and alignment that the garbage collector frees.
--
-- As with base's allocator, memory is not reused while any Haskell code can reach it, finalizers
-- included, and nobody has to call @performGC@. Size comes before alignment, which is a power of
-- two up to 1 GiB. Failures are 'PinfoldError's.
module Pinfold.ForeignPtr
  ( -- * Freed by the collector
    mallocPlainAlignedForeignPtrBytes
  , mallocKindAlignedForeignPtrBytes
  , callocKindAlignedForeignPtrBytes

    -- * Freed at once
  , allocaKindAlignedBytes

    -- * Which buffer is this?
  , Info (..)
  , Origin (..)
  , lookupAddress
  , isOfKind

    -- * Re-exports
  , Kind (..)
  , PinfoldError (..)
  ) where

import Foreign.ForeignPtr (ForeignPtr)
import Foreign.Ptr (Ptr)
import Pinfold.Internal.Allocate
import Pinfold.Internal.Error
import Pinfold.Internal.Kind
import Pinfold.Internal.Lookup
import Pinfold.Internal.Request
import Pinfold.Internal.Scoped

-- | O(1). Uninitialised 'Aligned' memory: a drop-in for base's
-- 'GHC.ForeignPtr.mallocPlainForeignPtrAlignedBytes'.
--
-- Up to 128 KiB, the buffer may share a block with others or lie on GHC's heap. Functions that take
-- a bare address, such as 'lookupAddress' and 'Pinfold.Cuda.fill', then do not find it.
--
-- >>> import Foreign
-- >>> buffer <- mallocPlainAlignedForeignPtrBytes 1000 64 :: IO (ForeignPtr Word8)
-- >>> withForeignPtr buffer $ \p -> pure (p == alignPtr p 64)
-- True
mallocPlainAlignedForeignPtrBytes :: Int -> Int -> IO (ForeignPtr a)
mallocPlainAlignedForeignPtrBytes = allocatePlain
{-# INLINE mallocPlainAlignedForeignPtrBytes #-}

-- | O(1). Uninitialised memory of any kind, with exact bounds at any size. At a limit it collects
-- before it fails.
mallocKindAlignedForeignPtrBytes :: Kind -> Int -> Int -> IO (ForeignPtr a)
mallocKindAlignedForeignPtrBytes = allocateExact . wishFor Exact
{-# INLINE mallocKindAlignedForeignPtrBytes #-}

-- | O(size). The same, zeroed. Pages fresh from the OS are not written again.
callocKindAlignedForeignPtrBytes :: Kind -> Int -> Int -> IO (ForeignPtr a)
callocKindAlignedForeignPtrBytes = allocateExact . zeroed . wishFor Exact
{-# INLINE callocKindAlignedForeignPtrBytes #-}

-- | O(1). Lends uninitialised memory to an action, and frees it when the action ends in any way.
--
-- >>> import Foreign
-- >>> allocaKindAlignedBytes Locked 8 8 $ \p -> poke p (42 :: Word64) >> peek p
-- 42
allocaKindAlignedBytes :: Kind -> Int -> Int -> (Ptr a -> IO b) -> IO b
allocaKindAlignedBytes = withScoped . wishFor Exact
{-# INLINE allocaKindAlignedBytes #-}
