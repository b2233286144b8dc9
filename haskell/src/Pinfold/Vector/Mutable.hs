{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeFamilies #-}

-- | Mutable vectors with a kind of memory and an alignment in their type. Import this module
-- qualified, and work on them with "Data.Vector.Generic.Mutable".
--
-- >>> v <- M.new 3 :: IO (IOVector 'Aligned 64 Int)
-- >>> M.write v 1 7
-- >>> G.freeze v :: IO (V.Vector 'Aligned 64 Int)
-- [0,7,0]
module Pinfold.Vector.Mutable
  ( -- * Types
    MVector
  , IOVector
  , STVector
  , AMVector
  , AIOVector
  , Kind (..)
  , KnownKind (..)
  , KnownNat

    -- * Freed at once
  , withNew
  , withUnsafeNew

    -- * Pointers
  , withPtr
  , withAligned
  , withOnStream
  , Stream (..)

    -- * Alignment
  , weaken
  , strengthen

    -- * Storable vectors
  , toStorable
  , viewStorable
  , newStorable
  , unsafeCast
  ) where

import Control.Exception (finally)
import Control.Monad.Primitive (RealWorld)
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable.Mutable as SM
import Foreign.ForeignPtr (withForeignPtr)
import Foreign.ForeignPtr.Unsafe (unsafeForeignPtrToPtr)
import Foreign.Ptr (Ptr)
import Foreign.Storable (Storable)
import GHC.ForeignPtr (unsafeWithForeignPtr)
import GHC.TypeLits (KnownNat)
import System.IO.Unsafe (unsafeDupablePerformIO)

import Pinfold (Kind (..))
import Pinfold.Cuda (Stream (..), withForeignPtrOnStream)
import Pinfold.ForeignPtr (callocKindAlignedForeignPtrBytes)
import Pinfold.Internal.Request (zeroed)
import Pinfold.Vector.Checks
import Pinfold.Vector.Memory
import Pinfold.Vector.Type (MVector (..))

-- $setup
-- >>> :set -XDataKinds
-- >>> import qualified Data.Vector.Generic as G
-- >>> import qualified Data.Vector.Generic.Mutable as M
-- >>> import qualified Data.Vector.Storable as S
-- >>> import qualified Pinfold.Vector as V
-- >>> import Foreign

type IOVector k n = MVector k n RealWorld

type STVector k n s = MVector k n s

-- | The mutable form of 'Pinfold.Vector.AVector'.
type AMVector = MVector 'Aligned 64

type AIOVector = AMVector RealWorld

-- | /O(n)/. Lends a zeroed vector of this length, and frees it when the action ends in any way. Under
-- a tight limit, that saves the collections that it would take to find the vector dead.
--
-- As with 'Foreign.Marshal.Alloc.alloca', nothing that shares its memory may be used afterwards: no
-- slice, and no result of @unsafeFreeze@. Work on a stream is safe if 'withOnStream' queued it.
--
-- >>> withNew 3 (\v -> M.write v 1 7 >> G.freeze v) :: IO (V.Vector 'Locked 64 Int)
-- [0,7,0]
withNew :: forall k n a b. (KnownKind k, KnownAlignment n, Storable a) => Int -> (IOVector k n a -> IO b) -> IO b
withNew count action = withRoom @k @n zeroed count (action . MVector)
{-# INLINE withNew #-}

-- | /O(1)/. 'withNew' with uninitialised elements.
withUnsafeNew :: forall k n a b. (KnownKind k, KnownAlignment n, Storable a) => Int -> (IOVector k n a -> IO b) -> IO b
withUnsafeNew count action = withRoom @k @n id count (action . MVector)
{-# INLINE withUnsafeNew #-}

-- | /O(1)/. Lends the address of the first element. A slice has element alignment only.
withPtr :: IOVector k n a -> (Ptr a -> IO b) -> IO b
withPtr (MVector (SM.MVector _ memory)) = withForeignPtr memory
{-# INLINE withPtr #-}

-- | /O(1)/, or /O(n)/ for a misaligned slice. Lends an @n@-aligned address. A misaligned slice is
-- lent as a temporary copy of the same kind, which is copied back when the action returns or throws.
--
-- >>> v <- M.new 3 :: IO (IOVector 'Aligned 64 Int)
-- >>> withAligned (M.drop 1 v) (\p -> poke p 7 >> pure (ptrToWordPtr p `mod` 64 == 0))
-- True
-- >>> M.read v 1
-- 7
withAligned ::
  forall k n a b. (KnownKind k, KnownAlignment n, Storable a) => IOVector k n a -> (Ptr a -> IO b) -> IO b
withAligned v action
  | isAligned @n (address v) = withPtr v action
  | otherwise = do
      copy <- M.clone v
      withPtr copy action `finally` M.unsafeCopy v copy
{-# INLINE withAligned #-}

-- | /O(1)/. 'withPtr' for an action that queues work on a CUDA stream. The vector may be dropped at
-- once: its memory is not reused until that work is done.
withOnStream :: Stream -> IOVector k n a -> (Ptr a -> IO b) -> IO b
withOnStream stream (MVector (SM.MVector count memory))
  -- An empty slice can lie just past its buffer, and has nothing to protect.
  | count == 0 = withForeignPtr memory
  | otherwise = withForeignPtrOnStream stream memory

-- | /O(1)/. Promises less alignment.
weaken :: AtMost m n => MVector k n s a -> MVector k m s a
weaken (MVector v) = MVector v
{-# INLINE weaken #-}

-- | /O(1)/. Promises another alignment, if the first element has it.
strengthen :: forall m k n s a. (KnownAlignment m, Storable a) => MVector k n s a -> Maybe (MVector k m s a)
strengthen v
  | isAligned @m (address v) = Just (MVector (toStorable v))
  | otherwise = Nothing
{-# INLINE strengthen #-}

-- | /O(1)/. The same memory as a Storable vector. What "Data.Vector.Storable.Mutable" allocates from
-- it, as in @grow@ or @clone@, is on GHC's heap.
toStorable :: MVector k n s a -> SM.MVector s a
toStorable (MVector v) = v
{-# INLINE toStorable #-}

-- | /O(1)/. The same memory, if it has this kind and alignment.
viewStorable ::
  forall k n s a. (KnownKind k, KnownAlignment n, Storable a) => SM.MVector s a -> Maybe (MVector k n s a)
viewStorable v@(SM.MVector _ memory)
  | unsafeDupablePerformIO (unsafeWithForeignPtr memory (isSuitable @k @n)) = Just (MVector v)
  | otherwise = Nothing
{-# INLINE viewStorable #-}

-- | A zeroed Storable vector of the given kind, length and alignment, for when those are known only
-- at run time. It has exact bounds at any size.
--
-- >>> S.freeze =<< newStorable Aligned 3 4096 :: IO (S.Vector Float)
-- [0.0,0.0,0.0]
newStorable :: Storable a => Kind -> Int -> Int -> IO (SM.IOVector a)
newStorable kind = allocateWith (callocKindAlignedForeignPtrBytes kind)
{-# INLINE newStorable #-}

-- | /O(1)/. The same bytes as elements of another type, as many as fit. The address must suit that type.
unsafeCast :: (Storable a, Storable b) => MVector k n s a -> MVector k n s b
unsafeCast (MVector v) = MVector (SM.unsafeCast v)
{-# INLINE unsafeCast #-}

address :: MVector k n s a -> Ptr a
address (MVector (SM.MVector _ memory)) = unsafeForeignPtrToPtr memory
