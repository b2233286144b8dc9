{-# LANGUAGE DataKinds #-}

-- | The mutable half of "Data.Vector.SIMD".
--
-- >>> import Data.Word (Word8)
-- >>> import Foreign (peekArray)
-- >>> v <- new 3 :: IO (IOVector A16 Word8)
-- >>> unsafeWith v (peekArray 3)
-- [0,0,0]
module Data.Vector.SIMD.Mutable
  ( MVector (MVector)
  , IOVector
  , STVector
  , new
  , unsafeWith
  , toStorable
  , toPinfold
  , fromPinfold
  , module Data.Vector.SIMD.Alignment
  ) where

import Control.Monad.Primitive (PrimMonad (PrimState), RealWorld)
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable.Mutable as SM
import Foreign.Ptr (Ptr)
import Foreign.Storable (Storable)

import Data.Vector.SIMD.Alignment
import Data.Vector.SIMD.Type (MVector (..))
import qualified Pinfold.Vector.Mutable as P

type IOVector o = MVector o RealWorld

type STVector o s = MVector o s

-- | A zeroed vector.
new :: (PrimMonad m, Storable a, Alignment o) => Int -> m (MVector o (PrimState m) a)
new = M.new
{-# INLINE new #-}

-- | Lends an aligned address, as 'P.withAligned' does.
unsafeWith :: (Storable a, Alignment o) => IOVector o a -> (Ptr a -> IO b) -> IO b
unsafeWith = P.withAligned . toPinfold
{-# INLINE unsafeWith #-}

-- | /O(1)/. The same memory as a Storable vector.
toStorable :: PrimMonad m => MVector o (PrimState m) a -> m (SM.MVector (PrimState m) a)
toStorable = pure . P.toStorable . toPinfold
{-# INLINE toStorable #-}

-- | /O(1)/.
toPinfold :: MVector o s a -> P.MVector 'P.Aligned (AlignmentBytes o) s a
toPinfold (Thawed v) = v

-- | /O(1)/.
fromPinfold :: P.MVector 'P.Aligned (AlignmentBytes o) s a -> MVector o s a
fromPinfold = Thawed
