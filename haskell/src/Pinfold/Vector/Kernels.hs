{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE MultiParamTypeClasses #-}
{-# LANGUAGE TypeFamilies #-}
{-# LANGUAGE TypeOperators #-}

-- | SIMD loops over vectors, all /O(n)/. They use the best of SSE2, AVX2, AVX-512 and NEON that the
-- CPU has, and give the same result on each. Import this module qualified.
--
-- >>> K.add (floats [1, 2, 3]) (floats [10, 20])
-- [11.0,22.0]
--
-- Every kernel takes any length and any slice, and stops at its shortest argument, like @zipWith@.
-- Integers wrap. Floating-point results follow IEEE 754, so NaN spreads, except in 'min' and 'max'.
-- With @-threaded@, a call on 1 MiB or more lets other threads run and collect.
module Pinfold.Vector.Kernels
  ( -- * Elements
    Element
  , IntegralElement

    -- * Into a fresh vector
  , xor
  , and
  , or
  , add
  , sub
  , mul
  , min
  , max
  , scale
  , mulAdd

    -- * Totals
  , sum
  , dot

    -- * In place
    -- $inPlace
  , Operand
  , xorInto
  , andInto
  , orInto
  , addInto
  , subInto
  , mulInto
  , minInto
  , maxInto
  , scaleInto
  , mulAddInto
  , sumM
  , dotM
  ) where

import Control.Monad.Primitive (PrimMonad (PrimState), unsafeIOToPrim)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable.Mutable as SM
import Data.Word (Word64)
import Foreign.Storable (Storable)
import GHC.TypeLits (KnownNat)
import System.IO.Unsafe (unsafeDupablePerformIO)
import Prelude hiding (and, max, min, or, sum)

import Pinfold.Vector.Kernels.Call
import Pinfold.Vector.Kernels.Element
import Pinfold.Vector.Memory (KnownKind)
import Pinfold.Vector.Mutable (toStorable)
import Pinfold.Vector.Type

-- $setup
-- >>> :set -XDataKinds
-- >>> import Data.Word (Word8)
-- >>> import qualified Data.Vector.Generic as G
-- >>> import qualified Data.Vector.Generic.Mutable as M
-- >>> import Pinfold.Vector
-- >>> import qualified Pinfold.Vector.Kernels as K
-- >>> let floats = G.fromList :: [Float] -> Vector 'Aligned 64 Float
-- >>> let bytes = G.fromList :: [Word8] -> Vector 'Aligned 64 Word8

-- | Bitwise.
--
-- >>> K.xor (bytes [1, 2, 255]) (bytes [3, 3, 3])
-- [2,1,252]
xor, and, or ::
  (KnownKind k, KnownNat n, IntegralElement a) => Vector k n a -> Vector k n a -> Vector k n a
xor x y = fresh Xor 0 x y y
and x y = fresh And 0 x y y
or x y = fresh Or 0 x y y
{-# INLINE xor #-}
{-# INLINE and #-}
{-# INLINE or #-}

-- | Element by element.
--
-- >>> K.mul (bytes [2, 16]) (bytes [3, 17])
-- [6,16]
add, sub, mul :: (KnownKind k, KnownNat n, Element a) => Vector k n a -> Vector k n a -> Vector k n a
add x y = fresh Add 0 x y y
sub x y = fresh Sub 0 x y y
mul x y = fresh Mul 0 x y y
{-# INLINE add #-}
{-# INLINE sub #-}
{-# INLINE mul #-}

-- | Element by element, exactly as in the Prelude: where either is NaN, 'min' gives the second and
-- 'max' the first.
--
-- >>> K.min (floats [1, 0 / 0, 1]) (floats [2, 2, 0 / 0])
-- [1.0,2.0,NaN]
min, max :: (KnownKind k, KnownNat n, Element a) => Vector k n a -> Vector k n a -> Vector k n a
min x y = fresh Min 0 x y y
max x y = fresh Max 0 x y y
{-# INLINE min #-}
{-# INLINE max #-}

-- | Multiplies each element by a factor.
--
-- >>> K.scale 0.5 (floats [2, 4])
-- [1.0,2.0]
scale :: (KnownKind k, KnownNat n, Element a) => a -> Vector k n a -> Vector k n a
scale factor x = fresh Scale (toBits factor) x x x
{-# INLINE scale #-}

-- | @x * y + z@, element by element. It rounds twice, as that expression does.
--
-- >>> K.mulAdd (floats [1, 2]) (floats [10, 10]) (floats [3, 4])
-- [13.0,24.0]
mulAdd ::
  (KnownKind k, KnownNat n, Element a) =>
  Vector k n a -> Vector k n a -> Vector k n a -> Vector k n a
mulAdd = fresh MulAdd 0
{-# INLINE mulAdd #-}

-- | The sum, in the element's own type.
--
-- >>> K.sum (floats [1, 2, 3])
-- 6.0
--
-- Under 64 bytes, elements are added from left to right. Longer vectors are dealt in turn to as many
-- as 64 running totals (32 for 'Double'), which are then added in pairs. So the last bits can differ
-- from a left fold's, but the order depends on the length alone, never on the CPU or the address.
sum :: Element a => Vector k n a -> a
sum x = unsafeDupablePerformIO (total Sum (elements x) (elements x))
{-# INLINE sum #-}

-- | The 'sum' of the 'mul', to the bit, with no vector between them.
--
-- >>> K.dot (floats [1, 2, 3]) (floats [4, 5, 6])
-- 32.0
dot :: Element a => Vector k n a -> Vector k n a -> a
dot x y = unsafeDupablePerformIO (total Dot (elements x) (elements y))
{-# INLINE dot #-}

-- $inPlace
-- Each kernel above has a form that writes to its first argument. That counts among the arguments
-- for the shortest length, and its elements past that length are left alone.
--
-- >>> v <- G.thaw (floats [1, 2, 3])
-- >>> K.addInto v v (floats [10, 20, 30])
-- >>> K.sumM v
-- 66.0
--
-- Arguments may overlap in any way: the result is as if all were read before any was written.
--
-- >>> v <- G.thaw (floats [1, 10, 100])
-- >>> K.addInto (M.tail v) (M.tail v) v
-- >>> G.freeze v :: IO (Vector 'Aligned 64 Float)
-- [1.0,11.0,110.0]

-- | What a kernel can read in state thread @s@: a 'Vector' or an 'MVector', of any kind and alignment.
class Operand s v where
  elements :: Storable a => v a -> SM.MVector s a

instance Operand s (Vector k n) where
  elements = toStorable . asMutable
  {-# INLINE elements #-}

instance (s ~ t) => Operand s (MVector k n t) where
  elements = toStorable
  {-# INLINE elements #-}

xorInto, andInto, orInto ::
  (PrimMonad m, IntegralElement a, Operand (PrimState m) x, Operand (PrimState m) y) =>
  MVector k n (PrimState m) a -> x a -> y a -> m ()
xorInto out x y = into Xor 0 out x y y
andInto out x y = into And 0 out x y y
orInto out x y = into Or 0 out x y y
{-# INLINE xorInto #-}
{-# INLINE andInto #-}
{-# INLINE orInto #-}

addInto, subInto, mulInto, minInto, maxInto ::
  (PrimMonad m, Element a, Operand (PrimState m) x, Operand (PrimState m) y) =>
  MVector k n (PrimState m) a -> x a -> y a -> m ()
addInto out x y = into Add 0 out x y y
subInto out x y = into Sub 0 out x y y
mulInto out x y = into Mul 0 out x y y
minInto out x y = into Min 0 out x y y
maxInto out x y = into Max 0 out x y y
{-# INLINE addInto #-}
{-# INLINE subInto #-}
{-# INLINE mulInto #-}
{-# INLINE minInto #-}
{-# INLINE maxInto #-}

scaleInto ::
  (PrimMonad m, Element a, Operand (PrimState m) x) =>
  MVector k n (PrimState m) a -> a -> x a -> m ()
scaleInto out factor x = into Scale (toBits factor) out x x x
{-# INLINE scaleInto #-}

mulAddInto ::
  (PrimMonad m, Element a, Operand (PrimState m) x, Operand (PrimState m) y, Operand (PrimState m) z) =>
  MVector k n (PrimState m) a -> x a -> y a -> z a -> m ()
mulAddInto = into MulAdd 0
{-# INLINE mulAddInto #-}

-- | 'sum' of a mutable vector.
sumM :: (PrimMonad m, Element a) => MVector k n (PrimState m) a -> m a
sumM x = unsafeIOToPrim (total Sum (toStorable x) (toStorable x))
{-# INLINE sumM #-}

-- | 'dot' of a mutable vector and any other.
dotM :: (PrimMonad m, Element a, Operand (PrimState m) y) => MVector k n (PrimState m) a -> y a -> m a
dotM x y = unsafeIOToPrim (total Dot (toStorable x) (elements y))
{-# INLINE dotM #-}

into ::
  (PrimMonad m, Element a, Operand (PrimState m) x, Operand (PrimState m) y, Operand (PrimState m) z) =>
  Operation -> Word64 -> MVector k n (PrimState m) a -> x a -> y a -> z a -> m ()
into operation factor out x y z =
  unsafeIOToPrim (writeInPlace operation factor (toStorable out) (elements x) (elements y) (elements z))
{-# INLINE into #-}

fresh ::
  (KnownKind k, KnownNat n, Element a) =>
  Operation -> Word64 -> Vector k n a -> Vector k n a -> Vector k n a -> Vector k n a
fresh operation factor x y z = unsafeDupablePerformIO $ do
  out <- M.unsafeNew (G.basicLength x `shortest` G.basicLength y `shortest` G.basicLength z)
  writeApart operation factor (toStorable out) (elements x) (elements y) (elements z)
  G.unsafeFreeze out
{-# INLINE fresh #-}
