{-# LANGUAGE BangPatterns #-}
-- See 'Pinfold.Internal.Lifetime.withRoot'.
{-# OPTIONS_GHC -O2 #-}

-- | Getting a block from the core.
module Pinfold.Internal.Allocate (Contents (..), allocateCollected, allocateScoped, freeScoped) where

import Control.Monad (when)
import Foreign.ForeignPtr (ForeignPtr)
import Foreign.Marshal.Utils (fillBytes)
import Foreign.Ptr (nullPtr)
import Foreign.StablePtr (StablePtr)
import GHC.ForeignPtr (unsafeWithForeignPtr)
import GHC.Ptr (Ptr (..))
import Pinfold.Internal.Chunk
import Pinfold.Internal.Error
import Pinfold.Internal.Key
import Pinfold.Internal.Kind
import Pinfold.Internal.Lifetime
import Pinfold.Internal.Reclaim

data Contents = Uninitialised | Zeroed
  deriving (Eq, Enum)

-- | A buffer that the collector frees: the first of a new chunk, or a block of its own.
allocateCollected :: Contents -> Kind -> Int -> Int -> IO (ForeignPtr a)
allocateCollected !contents !kind !size !align = do
  chunk <- prepare kind
  isShared <- if kind == Aligned then shares chunk size align else pure False
  if isShared
    then quickly chunk 1 isChunk (inChunk chunk) $
      -- When memory is short, the buffer alone may still fit.
      tryCore (watchedCall c_allocateSafe chunk 1 isChunk) >>= either (const alone) (inChunk chunk)
    else alone
  where
    !cKind = toCKind kind
    !flags = fromEnum contents
    isChunk = 2
    watchedCall call !len !alignment !bits !cError = watched $ \root name -> call root name cKind len alignment bits cError
    {-# INLINE watchedCall #-}
    quickly len alignment bits found slowly = do
      made@(_, block) <- watchedCall c_allocate len alignment bits nullPtr
      if block /= nullPtr then found made else slowly
    alone = quickly size align flags own $ retrying kind size (tryCore (watchedCall c_allocateSafe size align flags)) >>= own
    own (Key key, Ptr address) = pure $! keyedPointer key address
    inChunk chunk (key, block) = do
      pointer <- startChunk key block chunk size align
      when (contents == Zeroed) $ unsafeWithForeignPtr pointer $ \address -> fillBytes address 0 size
      pure pointer
{-# NOINLINE allocateCollected #-}

-- | A block for 'freeScoped' to free. Call it with exceptions masked.
allocateScoped :: Kind -> Int -> Int -> IO (Ptr a)
allocateScoped kind size align = do
  block <- c_allocate noRoot 0 (toCKind kind) size align 0 nullPtr
  if block /= nullPtr
    then pure block
    else retrying kind size (tryCore (c_allocateSafe noRoot 0 (toCKind kind) size align 0))
{-# INLINE allocateScoped #-}

-- | Root, name, kind, size, alignment, flags, error.
type Allocate a = StablePtr Root -> Int -> CKind -> Int -> Int -> Int -> Ptr CError -> IO (Ptr a)

-- With no place for an error, the call gives null where it would have to wait.
foreign import ccall unsafe "pinfold_hs_allocate" c_allocate :: Allocate a
foreign import ccall safe "pinfold_hs_allocate" c_allocateSafe :: Allocate a
foreign import ccall unsafe "pinfold_hs_free" freeScoped :: Ptr a -> IO ()
