{-# LANGUAGE RoleAnnotations #-}
{-# LANGUAGE ScopedTypeVariables #-}

-- | Expressions, and the operations that build them.
module Pinfold.Vector.Expression.Type where

import Control.Exception (ArithException (Overflow), throw)
import Data.Vector.Storable.Mutable (MVector (..))
import Data.Word (Word64, Word8)
import Foreign.ForeignPtr (castForeignPtr)
import Foreign.Storable (sizeOf)
import Numeric (Floating (..))
import Pinfold.Vector.Expression.Node
import Pinfold.Vector.Kernels.Call (Operation (..))
import Pinfold.Vector.Kernels.Element
import Pinfold.Vector.Operand
import Prelude hiding (ceiling, div, floor, max, min, mod, not, quot, rem, round, truncate, (&&), (/=), (<), (<=), (==), (>), (>=), (||))
import qualified Prelude

-- $setup
-- >>> import Data.Int
-- >>> import Data.Word
-- >>> import qualified Data.Vector.Generic as G
-- >>> import Pinfold.Vector
-- >>> import qualified Pinfold.Vector.Expression as E
-- >>> let floats = G.fromList :: [Float] -> AVector Float
-- >>> let bytes = G.fromList :: [Word8] -> AVector Word8

-- | A value of type @a@ at each index. It is 'Num' for every element, and 'Fractional' and 'Floating'
-- for 'Float' and 'Double'. An @Expr Bool@ is a condition.
newtype Expr a = Expr Node

type role Expr nominal

infixl 8 `shiftL`, `shiftR`
infixl 7 `quot`, `rem`, `div`, `mod`, .&., `galoisMul`
infixl 6 `xor`, `addSaturating`, `subSaturating`
infixl 5 .|.
infix 4 ==, /=, <, <=, >, >=
infixr 3 &&
infixr 2 ||

typeIn :: forall a. Element a => Expr a -> ElementType
typeIn _ = elementType (undefined :: a)
{-# INLINE typeIn #-}

lift1 :: Element a => Operation -> Expr a -> Expr a
lift1 operation it@(Expr x) = Expr (unary operation (typeIn it) x)
{-# INLINE lift1 #-}

lift2 :: Element a => Operation -> Expr a -> Expr a -> Expr a
lift2 operation it@(Expr x) (Expr y) = Expr (binary operation (typeIn it) x y)
{-# INLINE lift2 #-}

-- | Takes the bits that go with the element's type.
literal :: Element a => (ElementType -> Word64) -> Expr a
literal bits = it
  where
    it = Expr (constantOf (typeIn it) (bits (typeIn it)))
{-# INLINE literal #-}

-- | The same value at every index. A literal needs no 'constant'.
constant :: Element a => a -> Expr a
constant value = literal (const (toBits value))
{-# INLINE constant #-}

-- | A vector's elements. Through this, a formula can read any number of vectors, of any types.
each :: forall v a. (Input v, Element a) => v a -> Expr a
each v = case frozen v of
  MVector count memory -> Expr (captured (elementType (undefined :: a)) count (castForeignPtr memory))
{-# INLINE each #-}

-- | As 'fromIntegral', 'realToFrac' or 'Prelude.truncate' would. A floating value that is outside an
-- integer's range gives the nearest bound, and NaN gives 0.
--
-- >>> E.map E.convert (floats [-1.9, 300.5, 1e9]) :: AVector Int16
-- [-1,300,32767]
convert :: forall a b. (Element a, Element b) => Expr a -> Expr b
convert it@(Expr x) = typeIn it `seq` Expr (converted (elementType (undefined :: b)) x)
{-# INLINE convert #-}

instance Element a => Num (Expr a) where
  (+) = lift2 Add
  (-) = lift2 Sub
  (*) = lift2 Mul
  negate = lift1 Negate
  abs = lift1 Abs
  signum = lift1 Signum
  fromInteger n = literal (floatingBits (fromInteger n) (fromInteger n) (fromInteger n))
  {-# INLINE (+) #-}
  {-# INLINE (-) #-}
  {-# INLINE (*) #-}
  {-# INLINE fromInteger #-}

floatingBits :: Float -> Double -> Word64 -> ElementType -> Word64
floatingBits float _ _ F32 = toBits float
floatingBits _ double _ F64 = toBits double
floatingBits _ _ whole _ = whole
{-# INLINE floatingBits #-}

instance FloatingElement a => Fractional (Expr a) where
  (/) = lift2 Divide
  fromRational n = literal (floatingBits (fromRational n) (fromRational n) 0)
  {-# INLINE fromRational #-}

-- | 'sqrt', 'exp' and 'log' use SIMD. The others call the C library for each element, as Haskell's do.
instance FloatingElement a => Floating (Expr a) where
  pi = literal (floatingBits pi pi 0)
  sqrt = lift1 Sqrt
  exp = lift1 Exp
  log = lift1 Log
  (**) = lift2 Power
  sin = libm Sin
  cos = libm Cos
  tan = libm Tan
  asin = libm Asin
  acos = libm Acos
  atan = libm Atan
  sinh = libm Sinh
  cosh = libm Cosh
  tanh = libm Tanh
  asinh = libm Asinh
  acosh = libm Acosh
  atanh = libm Atanh
  log1p = libm Log1p
  expm1 = libm Expm1

-- | @LIBM@ in @src/kernels/elementary.rs@ has the same list in the same order.
data Libm = Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Log1p | Expm1
  deriving (Enum)

libm :: Element a => Libm -> Expr a -> Expr a
libm = withNumber Libm . fromEnum

withNumber :: Element a => Operation -> Int -> Expr a -> Expr a
withNumber operation number x = lift2 operation x (literal (const (fromIntegral number)))
{-# INLINE withNumber #-}

-- | As in the Prelude: where either is NaN, 'min' gives the second and 'max' the first.
min, max :: Element a => Expr a -> Expr a -> Expr a
min = lift2 Min
max = lift2 Max
{-# INLINE min #-}
{-# INLINE max #-}

-- | Keeps a value between a low and a high bound.
--
-- >>> E.map (E.clamp (-1) 1) (floats [-3, 0.5, 2]) :: AVector Float
-- [-1.0,0.5,1.0]
clamp :: Element a => Expr a -> Expr a -> Expr a -> Expr a
clamp low high x = min high (max x low)
{-# INLINE clamp #-}

-- | To a whole number of the same type, which 'convert' can make an integer. 'round' takes a half to
-- the even neighbour.
round, floor, ceiling, truncate :: FloatingElement a => Expr a -> Expr a
round = lift1 Round
floor = lift1 Floor
ceiling = lift1 Ceiling
truncate = lift1 Truncate

-- | As in the Prelude. A zero divisor throws 'Control.Exception.DivideByZero', and @minBound@ over -1
-- throws 'Overflow', unless a 'select' passes that value over.
quot, rem, div, mod :: IntegralElement a => Expr a -> Expr a -> Expr a
quot = lift2 Quot
rem = lift2 Rem
div = lift2 Div
mod = lift2 Mod

-- | They stop at the type's bounds, where @+@ and @-@ wrap.
--
-- >>> E.map (`E.addSaturating` 200) (bytes [1, 100]) :: AVector Word8
-- [201,255]
addSaturating, subSaturating :: IntegralElement a => Expr a -> Expr a -> Expr a
addSaturating = lift2 SaturatingAdd
subSaturating = lift2 SaturatingSub

(.&.), (.|.), xor :: IntegralElement a => Expr a -> Expr a -> Expr a
(.&.) = lift2 And
(.|.) = lift2 Or
xor = lift2 Xor

complement, popCount :: IntegralElement a => Expr a -> Expr a
complement x = x `xor` literal (const maxBound)
popCount = lift1 PopCount

-- | As in "Data.Bits": a shift by the whole width or more leaves zeroes, or copies of the sign.
shiftL, shiftR :: IntegralElement a => Expr a -> Int -> Expr a
shiftL x bits
  | bits Prelude.>= bitsIn x = x .&. 0
  | otherwise = shifted ShiftLeft bits x
shiftR x bits
  | bits Prelude.>= bitsIn x = shifted ShiftRight 1 (shifted ShiftRight (bitsIn x - 1) x)
  | otherwise = shifted ShiftRight bits x

shifted :: Element a => Operation -> Int -> Expr a -> Expr a
shifted operation bits = if bits Prelude.< 0 then throw Overflow else withNumber operation bits

bitsIn :: forall a. Element a => Expr a -> Int
bitsIn _ = 8 * sizeOf (undefined :: a)

-- | The product in RAID-6's GF(256), whose polynomial is 0x11D. Its sum is 'xor'.
--
-- >>> E.map (E.galoisMul 2) (bytes [1, 128]) :: AVector Word8
-- [2,29]
galoisMul :: Expr Word8 -> Expr Word8 -> Expr Word8
galoisMul = lift2 GaloisMul

-- | As in the Prelude: only '/=' holds for NaN, and the two zeroes are equal.
(==), (/=), (<), (<=), (>), (>=) :: Element a => Expr a -> Expr a -> Expr Bool
(==) = comparing Equal
(<) = comparing Less
(<=) = comparing AtMost
x /= y = not (x == y)
x > y = y < x
x >= y = y <= x

-- | A condition is a signed integer as wide as what was compared, with all its bits set or none.
comparing :: Element a => Operation -> Expr a -> Expr a -> Expr Bool
comparing operation it@(Expr x) (Expr y) = Expr (binary operation (signedLike (typeIn it)) x y)

(&&), (||) :: Expr Bool -> Expr Bool -> Expr Bool
x && y = select x y (like y 0)
x || y = select x (like y maxBound) y

not :: Expr Bool -> Expr Bool
not it@(Expr x) = case like it maxBound of Expr true -> Expr (binary Xor (typeOf x) x true)

like :: Expr Bool -> Word64 -> Expr Bool
like (Expr x) = Expr . constantOf (typeOf x)

-- | @if@, @then@ and @else@. Both branches are computed, but only the one that is taken can throw.
--
-- >>> E.map (\x -> E.select (x E.> 0) (100 `E.div` x) 0) (bytes [0, 7]) :: AVector Word8
-- [0,14]
select :: Expr Bool -> Expr a -> Expr a -> Expr a
select (Expr condition) (Expr x) (Expr y) =
  -- Only conditions can differ in their types.
  Expr (ternary Select (typeOf x) (converted (signedLike (typeOf x)) condition) x (converted (typeOf x) y))
