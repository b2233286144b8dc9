{-# LANGUAGE DataKinds #-}

-- | The interface of the vector-simd package, on pinfold's 'P.Aligned' vectors. Every length and
-- slice is accepted, and all of "Data.Vector.Generic" works. Import this module qualified.
--
-- >>> import qualified Data.Vector.SIMD as SIMD
-- >>> let v = fromListN 3 [1, 2, 3] :: Vector A16 Int
-- >>> toList (SIMD.zipWith (+) v v)
-- [2,4,6]
module Data.Vector.SIMD
  ( Vector
  , fromListN
  , length
  , toList
  , zipWith
  , unsafeWith
  , unsafeFreeze
  , toStorable
  , toPinfold
  , fromPinfold
  , module Data.Vector.SIMD.Alignment
  ) where

import Control.Monad.Primitive (PrimMonad (PrimState))
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Storable as S
import Foreign.Ptr (Ptr)
import Foreign.Storable (Storable)
import Prelude hiding (length, zipWith)

import Data.Vector.SIMD.Alignment
import Data.Vector.SIMD.Type (MVector, Vector (..))
import qualified Pinfold.Vector as P

-- | /O(n)/. At most this many elements of a list.
fromListN :: (Storable a, Alignment o) => Int -> [a] -> Vector o a
fromListN = G.fromListN
{-# INLINE fromListN #-}

-- | /O(1)/.
length :: (Storable a, Alignment o) => Vector o a -> Int
length = G.length
{-# INLINE length #-}

-- | /O(n)/.
toList :: (Storable a, Alignment o) => Vector o a -> [a]
toList = G.toList
{-# INLINE toList #-}

-- | /O(n)/. As long as the shorter input.
zipWith ::
  (Storable a, Storable b, Storable c, Alignment o) =>
  (a -> b -> c) -> Vector o a -> Vector o b -> Vector o c
zipWith = G.zipWith
{-# INLINE zipWith #-}

-- | Lends an aligned address for reading, as 'P.withAligned' does.
unsafeWith :: (Storable a, Alignment o) => Vector o a -> (Ptr a -> IO b) -> IO b
unsafeWith = P.withAligned . toPinfold
{-# INLINE unsafeWith #-}

-- | /O(1)/. The mutable vector must not be written afterwards.
unsafeFreeze :: (Storable a, PrimMonad m, Alignment o) => MVector o (PrimState m) a -> m (Vector o a)
unsafeFreeze = G.unsafeFreeze
{-# INLINE unsafeFreeze #-}

-- | /O(1)/. The same memory as a Storable vector.
toStorable :: Vector o a -> S.Vector a
toStorable = P.toStorable . toPinfold

-- | /O(1)/. The way to "Pinfold.Vector.Kernels".
--
-- >>> import qualified Pinfold.Vector.Kernels as K
-- >>> K.sum (toPinfold (fromListN 3 [1, 2, 3] :: Vector A32 Float))
-- 6.0
toPinfold :: Vector o a -> P.Vector 'P.Aligned (AlignmentBytes o) a
toPinfold (Frozen v) = v

-- | /O(1)/.
fromPinfold :: P.Vector 'P.Aligned (AlignmentBytes o) a -> Vector o a
fromPinfold = Frozen
