{-# LANGUAGE ConstraintKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE MonoLocalBinds #-}
{-# LANGUAGE ScopedTypeVariables #-}

-- | SIMD loops over vectors, all /O(n)/. They use the best of SSE2, AVX2, AVX-512 and NEON that the
-- CPU has, and give the same result on each. Import this module qualified.
--
-- >>> K.add (floats [1, 2, 3]) (floats [10, 20])
-- [11.0,22.0]
--
-- Every kernel takes any length and any slice, and stops at its shortest argument, like @zipWith@.
-- Integers wrap. Floating-point results follow IEEE 754, so NaN spreads, except in 'min' and 'max'.
-- For more than one operation, "Pinfold.Vector.Expression" saves passes over memory.
-- With @-threaded@, a call on 1 MiB or more lets other threads run and collect.
module Pinfold.Vector.Kernels
  ( -- * Elements
    Element
  , IntegralElement
  , Input
  , Beside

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
  , Output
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
import System.IO.Unsafe (unsafeDupablePerformIO)
import Prelude hiding (and, max, min, or, sum)

import Pinfold.Vector.Checks
import Pinfold.Vector.Kernels.Call
import Pinfold.Vector.Kernels.Element
import Pinfold.Vector.Memory (KnownKind)
import Pinfold.Vector.Operand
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

-- | An input for a result of type @Vector k n@. Where either type is not known, it is taken to be the
-- other, so a result needs an annotation only if its inputs differ or are not pinfold's.
type Beside k n v = (Input v, Alike v (Vector k n))

-- | Bitwise.
--
-- >>> K.xor (bytes [1, 2, 255]) (bytes [3, 3, 3])
-- [2,1,252]
xor, and, or ::
  (KnownKind k, KnownAlignment n, IntegralElement a, Beside k n u, Beside k n v) => u a -> v a -> Vector k n a
xor x y = fresh Xor Nothing x y y
and x y = fresh And Nothing x y y
or x y = fresh Or Nothing x y y
{-# INLINE xor #-}
{-# INLINE and #-}
{-# INLINE or #-}

-- | Element by element.
--
-- >>> K.mul (bytes [2, 16]) (bytes [3, 17])
-- [6,16]
add, sub, mul :: (KnownKind k, KnownAlignment n, Element a, Beside k n u, Beside k n v) => u a -> v a -> Vector k n a
add x y = fresh Add Nothing x y y
sub x y = fresh Sub Nothing x y y
mul x y = fresh Mul Nothing x y y
{-# INLINE add #-}
{-# INLINE sub #-}
{-# INLINE mul #-}

-- | Element by element, exactly as in the Prelude: where either is NaN, 'min' gives the second and
-- 'max' the first.
--
-- >>> K.min (floats [1, 0 / 0, 1]) (floats [2, 2, 0 / 0])
-- [1.0,2.0,NaN]
min, max :: (KnownKind k, KnownAlignment n, Element a, Beside k n u, Beside k n v) => u a -> v a -> Vector k n a
min x y = fresh Min Nothing x y y
max x y = fresh Max Nothing x y y
{-# INLINE min #-}
{-# INLINE max #-}

-- | Multiplies each element by a factor.
--
-- >>> K.scale 0.5 (floats [2, 4])
-- [1.0,2.0]
scale :: (KnownKind k, KnownAlignment n, Element a, Beside k n v) => a -> v a -> Vector k n a
scale factor x = fresh Mul (Just factor) x x x
{-# INLINE scale #-}

-- | @x * y + z@, element by element. It rounds twice, as that expression does.
--
-- >>> K.mulAdd (floats [1, 2]) (floats [10, 10]) (floats [3, 4])
-- [13.0,24.0]
mulAdd ::
  (KnownKind k, KnownAlignment n, Element a, Beside k n u, Beside k n v, Beside k n w) =>
  u a -> v a -> w a -> Vector k n a
mulAdd = fresh MulAdd Nothing
{-# INLINE mulAdd #-}

-- | The sum, in the element's own type.
--
-- >>> K.sum (floats [1, 2, 3])
-- 6.0
--
-- Under 64 bytes, elements are added from left to right. Longer vectors are dealt in turn to as many
-- as 64 running totals (32 for 'Double'), and the totals of each 8 KiB are added in pairs. So the last
-- bits can differ from a left fold's, and the error grows only with the logarithm of the length. The
-- order depends on the length alone, never on the CPU or the address.
sum :: (Element a, Input v) => v a -> a
sum x = unsafeDupablePerformIO (total Sum (frozen x) (frozen x))
{-# INLINE sum #-}

-- | The 'sum' of the 'mul', to the bit, with no vector between them.
--
-- >>> K.dot (floats [1, 2, 3]) (floats [4, 5, 6])
-- 32.0
dot :: (Element a, Input u, Input v, Alike u v) => u a -> v a -> a
dot x y = unsafeDupablePerformIO (total Dot (frozen x) (frozen y))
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

xorInto, andInto, orInto ::
  (PrimMonad m, IntegralElement a, Output (PrimState m) o, Operand (PrimState m) x, Operand (PrimState m) y) =>
  o a -> x a -> y a -> m ()
xorInto out x y = into Xor Nothing out x y y
andInto out x y = into And Nothing out x y y
orInto out x y = into Or Nothing out x y y
{-# INLINE xorInto #-}
{-# INLINE andInto #-}
{-# INLINE orInto #-}

addInto, subInto, mulInto, minInto, maxInto ::
  (PrimMonad m, Element a, Output (PrimState m) o, Operand (PrimState m) x, Operand (PrimState m) y) =>
  o a -> x a -> y a -> m ()
addInto out x y = into Add Nothing out x y y
subInto out x y = into Sub Nothing out x y y
mulInto out x y = into Mul Nothing out x y y
minInto out x y = into Min Nothing out x y y
maxInto out x y = into Max Nothing out x y y
{-# INLINE addInto #-}
{-# INLINE subInto #-}
{-# INLINE mulInto #-}
{-# INLINE minInto #-}
{-# INLINE maxInto #-}

scaleInto ::
  (PrimMonad m, Element a, Output (PrimState m) o, Operand (PrimState m) x) =>
  o a -> a -> x a -> m ()
scaleInto out factor x = into Mul (Just factor) out x x x
{-# INLINE scaleInto #-}

mulAddInto ::
  (PrimMonad m, Element a, Output (PrimState m) o, Operand (PrimState m) x, Operand (PrimState m) y, Operand (PrimState m) z) =>
  o a -> x a -> y a -> z a -> m ()
mulAddInto = into MulAdd Nothing
{-# INLINE mulAddInto #-}

-- | 'sum' of a mutable vector.
sumM :: forall m a o. (PrimMonad m, Element a, Output (PrimState m) o) => o a -> m a
sumM x = unsafeIOToPrim (total Sum (elements x :: SM.MVector (PrimState m) a) (elements x))
{-# INLINE sumM #-}

-- | 'dot' of a mutable vector and any other.
dotM :: forall m a o y. (PrimMonad m, Element a, Output (PrimState m) o, Operand (PrimState m) y) => o a -> y a -> m a
dotM x y = unsafeIOToPrim (total Dot (elements x :: SM.MVector (PrimState m) a) (elements y))
{-# INLINE dotM #-}

into ::
  forall m a o x y z.
  (PrimMonad m, Element a, Output (PrimState m) o, Operand (PrimState m) x, Operand (PrimState m) y, Operand (PrimState m) z) =>
  Operation -> Maybe a -> o a -> x a -> y a -> z a -> m ()
into operation factor out x y z =
  unsafeIOToPrim (writeInPlace operation factor (elements out :: SM.MVector (PrimState m) a) (elements x) (elements y) (elements z))
{-# INLINE into #-}

fresh ::
  (KnownKind k, KnownAlignment n, Element a, Input u, Input v, Input w) =>
  Operation -> Maybe a -> u a -> v a -> w a -> Vector k n a
fresh operation factor x y z = unsafeDupablePerformIO $ do
  let (p, q, r) = (frozen x, frozen y, frozen z)
  out@(MVector room) <- M.unsafeNew (SM.length p `shortest` SM.length q `shortest` SM.length r)
  writeApart operation factor room p q r
  G.unsafeFreeze out
{-# INLINE fresh #-}
