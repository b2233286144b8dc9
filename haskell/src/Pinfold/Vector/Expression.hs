{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE MonoLocalBinds #-}
{-# LANGUAGE ScopedTypeVariables #-}

-- | Whole formulas in one pass over memory, with the best SIMD instructions that the CPU has. Import
-- this module qualified.
--
-- >>> E.sumZipWith (\x y -> let d = x - y in d * d) (floats [1, 2]) (floats [4, 6])
-- 25.0
--
-- A formula stops at its shortest vector, and a value bound by @let@ is computed once. Its results
-- are those of the same Haskell formula, on every CPU, except that:
--
-- * @exp@ and @log@ may be one unit in the last place from the C library's;
-- * a floating sum is added in the order of 'Pinfold.Vector.Kernels.sum';
-- * 'convert' saturates a floating value that is outside an integer's range.
--
-- An expression may have 131,072 operations and operands. Where vectors are short, apply these
-- functions to their lambda once, outside the loop.
module Pinfold.Vector.Expression
  ( -- * Expressions
    Expr
  , constant
  , each
  , convert
  , Element
  , IntegralElement
  , FloatingElement
  , Input

    -- * Into a fresh vector
  , map
  , zipWith
  , zipWith3
  , vector

    -- * Into a mutable vector
    -- $inPlace
  , Operand
  , Output
  , mapInto
  , zipWithInto
  , zipWith3Into
  , assign

    -- * Totals
  , sumMap
  , sumZipWith
  , sum
  , count
  , minimum
  , maximum
  , minIndex
  , maxIndex

    -- * Arithmetic
  , min
  , max
  , clamp
  , quot
  , rem
  , div
  , mod
  , addSaturating
  , subSaturating
  , round
  , floor
  , ceiling
  , truncate
  , abs
  , sqrt
  , exp
  , log

    -- * Bits
  , (.&.)
  , (.|.)
  , xor
  , complement
  , shiftL
  , shiftR
  , popCount
  , galoisMul

    -- * Conditions
  , select
  , (==)
  , (/=)
  , (<)
  , (<=)
  , (>)
  , (>=)
  , (&&)
  , (||)
  , not
  ) where

import Control.Exception (throw)
import Control.Monad.Primitive (PrimMonad (PrimState), unsafeIOToPrim)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable.Mutable as SM
import Data.Word (Word64)
import GHC.Exts (nullAddr#)
import GHC.ForeignPtr (ForeignPtr (..), ForeignPtrContents (FinalPtr), castForeignPtr)
import System.IO.Unsafe (unsafeDupablePerformIO)
import Prelude (Bool, Int, abs, exp, fromIntegral, log, maxBound, negate, otherwise, sqrt, undefined, ($), (.))
import qualified Prelude

import Pinfold.Internal.Error
import Pinfold.Vector.Checks
import Pinfold.Vector.Expression.Formula
import Pinfold.Vector.Expression.Node (argument, converted)
import Pinfold.Vector.Expression.Run
import Pinfold.Vector.Expression.Type
import Pinfold.Vector.Kernels.Call (shortest)
import Pinfold.Vector.Kernels.Element
import Pinfold.Vector.Memory (KnownKind)
import Pinfold.Vector.Operand
import Pinfold.Vector.Type

-- $setup
-- >>> import Data.Int
-- >>> import qualified Data.Vector.Generic as G
-- >>> import Pinfold.Vector
-- >>> import qualified Pinfold.Vector.Expression as E
-- >>> let floats = G.fromList :: [Float] -> AVector Float
-- >>> let shorts = G.fromList :: [Int16] -> AVector Int16

-- Each function takes only its lambda on the left, so that a partial application keeps the formula.
{- HLINT ignore "Redundant lambda" -}

map :: (Element a, Element b, Input v, KnownKind k, KnownAlignment n) => (Expr a -> Expr b) -> v a -> Vector k n b
map rule = let it = formula (rule (nth 0)) in \x -> fresh it (three (frozen x) (frozen x) (frozen x))
{-# INLINE map #-}

-- |
-- >>> E.zipWith (\sample gain -> E.convert sample * gain * 0.5) (shorts [10, 20]) (floats [1, 3]) :: AVector Float
-- [5.0,30.0]
zipWith ::
  (Element a, Element b, Element c, Input v, Input w, KnownKind k, KnownAlignment n) =>
  (Expr a -> Expr b -> Expr c) -> v a -> w b -> Vector k n c
zipWith rule = let it = formula (rule (nth 0) (nth 1)) in \x y -> fresh it (three (frozen x) (frozen y) (frozen y))
{-# INLINE zipWith #-}

zipWith3 ::
  (Element a, Element b, Element c, Element d, Input u, Input v, Input w, KnownKind k, KnownAlignment n) =>
  (Expr a -> Expr b -> Expr c -> Expr d) -> u a -> v b -> w c -> Vector k n d
zipWith3 rule =
  let it = formula (rule (nth 0) (nth 1) (nth 2)) in \x y z -> fresh it (three (frozen x) (frozen y) (frozen z))
{-# INLINE zipWith3 #-}

-- | The values of an expression that reads its vectors through 'each'. This is a filter with two taps:
--
-- >>> let signal = floats [1, 2, 4, 8]
-- >>> E.vector (Prelude.sum [E.constant tap * E.each (G.drop at signal) | (at, tap) <- zip [0 ..] [1, 10]]) :: AVector Float
-- [21.0,42.0,84.0]
vector :: (Element a, KnownKind k, KnownAlignment n) => Expr a -> Vector k n a
vector it = fresh (formula it) none
{-# INLINE vector #-}

-- $inPlace
-- The output counts among the vectors for the shortest length, and its later elements are left alone.
-- It may overlap the inputs in any way: the result is as if all were read before any was written. If a
-- division throws, what was written is unspecified.
--
-- >>> v <- G.thaw (floats [1, 2, 3])
-- >>> E.zipWithInto (\x y -> 2 * x + y) v v (floats [10, 20])
-- >>> G.freeze v :: IO (AVector Float)
-- [12.0,24.0,3.0]

mapInto ::
  (PrimMonad m, Element a, Element b, Output (PrimState m) o, Operand (PrimState m) v) =>
  (Expr a -> Expr b) -> o b -> v a -> m ()
mapInto rule = let it = formula (rule (nth 0)) in \out x -> into it out x x x
{-# INLINE mapInto #-}

zipWithInto ::
  (PrimMonad m, Element a, Element b, Element c, Output (PrimState m) o, Operand (PrimState m) v, Operand (PrimState m) w) =>
  (Expr a -> Expr b -> Expr c) -> o c -> v a -> w b -> m ()
zipWithInto rule = let it = formula (rule (nth 0) (nth 1)) in \out x y -> into it out x y y
{-# INLINE zipWithInto #-}

zipWith3Into ::
  ( PrimMonad m, Element a, Element b, Element c, Element d
  , Output (PrimState m) o, Operand (PrimState m) u, Operand (PrimState m) v, Operand (PrimState m) w
  ) =>
  (Expr a -> Expr b -> Expr c -> Expr d) -> o d -> u a -> v b -> w c -> m ()
zipWith3Into rule = let it = formula (rule (nth 0) (nth 1) (nth 2)) in into it
{-# INLINE zipWith3Into #-}

-- | The in-place form of 'vector'.
assign :: (PrimMonad m, Element a, Output (PrimState m) o) => o a -> Expr a -> m ()
assign out it = into (formula it) out out out out
{-# INLINE assign #-}

-- | The sum is in the result's type, so 'convert' first to keep it from wrapping.
--
-- >>> E.sumMap E.convert (shorts [30000, 30000]) :: Int
-- 60000
sumMap :: (Element a, Element b, Input v) => (Expr a -> Expr b) -> v a -> b
sumMap rule = let it = formula (rule (nth 0)) in \x -> fromBits (total Sum it (three (frozen x) (frozen x) (frozen x)))
{-# INLINE sumMap #-}

sumZipWith :: (Element a, Element b, Element c, Input v, Input w) => (Expr a -> Expr b -> Expr c) -> v a -> w b -> c
sumZipWith rule =
  let it = formula (rule (nth 0) (nth 1)) in \x y -> fromBits (total Sum it (three (frozen x) (frozen y) (frozen y)))
{-# INLINE sumZipWith #-}

-- | This and the totals below take an expression that reads its vectors through 'each'.
sum :: Element a => Expr a -> a
sum it = fromBits (total Sum (formula it) none)
{-# INLINE sum #-}

-- | At how many indices a condition holds.
--
-- >>> E.count (E.each (floats [1, 5, 9]) E.> 2)
-- 2
count :: Expr Bool -> Int
count (Expr condition) = negate (sum (Expr (converted I64 condition)))

-- | As in "Data.Vector.Generic", with ties and NaN too. They throw if there are no elements.
--
-- >>> E.maximum (abs (E.each (floats [1, -5, 3])))
-- 5.0
minimum, maximum :: Element a => Expr a -> a
minimum = fromBits . extreme Minimum
maximum = fromBits . extreme Maximum
{-# INLINE minimum #-}
{-# INLINE maximum #-}

minIndex, maxIndex :: Expr a -> Int
minIndex = fromIntegral . extreme MinIndex
maxIndex = fromIntegral . extreme MaxIndex

extreme :: Goal -> Expr a -> Word64
extreme goal expression
  | lengthOf it none Prelude.> 0 = total goal it none
  | otherwise = throw (PinfoldError InvalidArgument "an empty vector has no minimum or maximum")
  where
    it = formula expression

nth :: forall a. Element a => Int -> Expr a
nth number = Expr (argument number (elementType (undefined :: a)))
{-# INLINE nth #-}

formula :: Expr a -> Formula
formula (Expr tree) = formulaOf tree
{-# INLINE formula #-}

three :: SM.MVector s a -> SM.MVector s b -> SM.MVector s c -> Arguments
three (SM.MVector a x) (SM.MVector b y) (SM.MVector c z) =
  Arguments (a `shortest` b `shortest` c) (castForeignPtr x) (castForeignPtr y) (castForeignPtr z)
{-# INLINE three #-}

none :: Arguments
none = let null = ForeignPtr nullAddr# FinalPtr in Arguments maxBound null null null

fresh :: (Element a, KnownKind k, KnownAlignment n) => Formula -> Arguments -> Vector k n a
fresh it arguments = unsafeDupablePerformIO $ do
  out <- M.unsafeNew (lengthOf it arguments)
  writeTo WriteApart it arguments (elements out)
  G.unsafeFreeze out
{-# INLINE fresh #-}

into ::
  forall m o u v w a b c d.
  ( PrimMonad m, Element a, Element b, Element c, Element d
  , Output (PrimState m) o, Operand (PrimState m) u, Operand (PrimState m) v, Operand (PrimState m) w
  ) =>
  Formula -> o d -> u a -> v b -> w c -> m ()
into it out x y z = case elements out :: SM.MVector (PrimState m) d of
  SM.MVector room memory ->
    unsafeIOToPrim (writeTo WriteInPlace it arguments (SM.MVector (room `shortest` lengthOf it arguments) memory))
  where
    arguments = three (elements x :: SM.MVector (PrimState m) a) (elements y) (elements z)
{-# INLINE into #-}

total :: Goal -> Formula -> Arguments -> Word64
total goal it arguments = unsafeDupablePerformIO (totalOf goal it arguments (lengthOf it arguments))
{-# INLINE total #-}
