-- 'bump' is inlined here, and needs the optimiser.
{-# OPTIONS_GHC -O2 #-}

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

import Control.Exception (bracket)
import Foreign.ForeignPtr (ForeignPtr)
import Foreign.Marshal.Utils (fillBytes)
import Foreign.Ptr (Ptr)
import GHC.ForeignPtr (unsafeWithForeignPtr)
import Pinfold.Internal.Allocate
import Pinfold.Internal.Chunk (bump)
import Pinfold.Internal.Error
import Pinfold.Internal.Kind
import Pinfold.Internal.Lookup

-- | O(1). Uninitialised 'Aligned' memory: a drop-in for base's
-- 'GHC.ForeignPtr.mallocPlainForeignPtrAlignedBytes'.
--
-- >>> import Foreign
-- >>> buffer <- mallocPlainAlignedForeignPtrBytes 1000 64 :: IO (ForeignPtr Word8)
-- >>> withForeignPtr buffer $ \p -> pure (p == alignPtr p 64)
-- True
mallocPlainAlignedForeignPtrBytes :: Int -> Int -> IO (ForeignPtr a)
mallocPlainAlignedForeignPtrBytes = mallocKindAlignedForeignPtrBytes Aligned
{-# INLINE mallocPlainAlignedForeignPtrBytes #-}

-- | O(1). Uninitialised memory of any kind. At a limit it collects before it fails.
mallocKindAlignedForeignPtrBytes :: Kind -> Int -> Int -> IO (ForeignPtr a)
mallocKindAlignedForeignPtrBytes = allocate Uninitialised pure
{-# INLINE mallocKindAlignedForeignPtrBytes #-}

-- | O(size). Zeroed memory of any kind. Pages fresh from the OS are not written again.
callocKindAlignedForeignPtrBytes :: Kind -> Int -> Int -> IO (ForeignPtr a)
callocKindAlignedForeignPtrBytes kind size = allocate Zeroed clear kind size
  where
    clear pointer = pointer <$ unsafeWithForeignPtr pointer (\address -> fillBytes address 0 size)
{-# INLINE callocKindAlignedForeignPtrBytes #-}

allocate :: Contents -> (ForeignPtr a -> IO (ForeignPtr a)) -> Kind -> Int -> Int -> IO (ForeignPtr a)
allocate contents afterBump kind size align = case kind of
  Aligned -> bump size align afterBump (allocateCollected contents Aligned size align)
  _ -> allocateCollected contents kind size align
{-# INLINE allocate #-}

-- | O(1). Lends uninitialised memory to an action, and frees it when the action ends in any way.
--
-- >>> import Foreign
-- >>> allocaKindAlignedBytes Locked 8 8 $ \p -> poke p (42 :: Word64) >> peek p
-- 42
allocaKindAlignedBytes :: Kind -> Int -> Int -> (Ptr a -> IO b) -> IO b
allocaKindAlignedBytes kind size align = bracket (allocateScoped kind size align) freeScoped
{-# INLINE allocaKindAlignedBytes #-}
