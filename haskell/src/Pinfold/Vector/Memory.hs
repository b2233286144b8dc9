{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE DataKinds #-}
{-# LANGUAGE KindSignatures #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

-- | What the kind and alignment in a vector's type ask of its memory.
module Pinfold.Vector.Memory
  ( KnownKind (..)
  , allocateWith
  , allocate
  , withRoom
  , isAligned
  , isSuitable
  ) where

import Control.Monad ((>=>))
import Data.Bits ((.&.))
import Data.Proxy (Proxy (..))
import qualified Data.Vector.Storable.Mutable as SM
import Foreign.ForeignPtr (ForeignPtr, newForeignPtr_)
import Foreign.Ptr (Ptr, minusPtr, nullPtr)
import Foreign.Storable (Storable (alignment, sizeOf))
import GHC.TypeLits (KnownNat, natVal)

import Pinfold (Kind (..))
import Pinfold.ForeignPtr (isOfKind, mallocKindAlignedForeignPtrBytes, mallocPlainAlignedForeignPtrBytes)
import Pinfold.Internal.Error (arrayBytes)
import Pinfold.Internal.Request (Need (Exact), Wish, wishFor)
import Pinfold.Internal.Scoped (withScoped)

-- | The kinds of memory, as types. Code that is polymorphic in the kind asks for this, as code that
-- is polymorphic in the alignment asks for 'KnownNat'.
class KnownKind (k :: Kind) where
  kindVal :: proxy k -> Kind

instance KnownKind 'Aligned where kindVal _ = Aligned
instance KnownKind 'Locked where kindVal _ = Locked
instance KnownKind 'CudaHost where kindVal _ = CudaHost
instance KnownKind 'CudaWriteCombined where kindVal _ = CudaWriteCombined
instance KnownKind 'Contiguous where kindVal _ = Contiguous

-- | Room for elements, from a function that takes a size and an alignment.
allocateWith ::
  forall a s. Storable a => (Int -> Int -> IO (ForeignPtr a)) -> Int -> Int -> IO (SM.MVector s a)
allocateWith allocator count wanted =
  SM.MVector count <$> allocator (bytesIn @a count) (elementAlignment @a wanted)
{-# INLINE allocateWith #-}

-- | Uninitialised room for elements.
allocate :: forall k n a s. (KnownKind k, KnownNat n, Storable a) => Int -> IO (SM.MVector s a)
allocate count = allocateWith allocator count (alignmentVal @n)
  where
    allocator = case kindVal (Proxy @k) of
      Aligned -> mallocPlainAlignedForeignPtrBytes
      kind -> mallocKindAlignedForeignPtrBytes kind
{-# INLINE allocate #-}

-- | Lends room for elements, changing the wish for it as given, and frees it afterwards.
withRoom ::
  forall k n a b. (KnownKind k, KnownNat n, Storable a) => (Wish -> Wish) -> Int -> (SM.IOVector a -> IO b) -> IO b
withRoom change count action =
  withScoped (change (wishFor Exact (kindVal (Proxy @k)))) (bytesIn @a count) (elementAlignment @a (alignmentVal @n)) $
    newForeignPtr_ >=> action . SM.MVector count
{-# INLINE withRoom #-}

bytesIn :: forall a. Storable a => Int -> Int
bytesIn count = arrayBytes count (sizeOf (undefined :: a))
{-# INLINE bytesIn #-}

-- | No address suits a bad alignment, so callers go on to allocate, which reports it.
isAligned :: forall n a. (KnownNat n, Storable a) => Ptr a -> Bool
isAligned address = isPowerOfTwo needed && (address `minusPtr` nullPtr) .&. (needed - 1) == 0
  where
    needed = elementAlignment @a (alignmentVal @n)
{-# INLINE isAligned #-}

-- | Whether a fresh vector could have started here. Anyone's memory is as good as 'Aligned'.
isSuitable :: forall k n a. (KnownKind k, KnownNat n, Storable a) => Ptr a -> IO Bool
isSuitable address
  | address == nullPtr || not (isAligned @n address) = pure False
  | otherwise = case kindVal (Proxy @k) of
      Aligned -> pure True
      kind -> isOfKind kind address
{-# INLINE isSuitable #-}

-- | Saturates, so that a huge number cannot wrap round to a good one.
alignmentVal :: forall n. KnownNat n => Int
alignmentVal = fromInteger (min (natVal (Proxy @n)) (toInteger (maxBound :: Int)))
{-# INLINE alignmentVal #-}

-- | Raises an alignment to the element's own. A bad one is left for the allocator to refuse.
elementAlignment :: forall a. Storable a => Int -> Int
elementAlignment wanted
  | isPowerOfTwo wanted = max wanted (alignment (undefined :: a))
  | otherwise = wanted
{-# INLINE elementAlignment #-}

isPowerOfTwo :: Int -> Bool
isPowerOfTwo n = n > 0 && n .&. (n - 1) == 0
{-# INLINE isPowerOfTwo #-}
