{-# LANGUAGE DefaultSignatures #-}
{-# LANGUAGE ExistentialQuantification #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

-- | Random expressions, each beside the plain Haskell that it must equal.
module Terms (Term (..), Sample, AnyType (..), anyType, term, condition) where

import Data.Bits
import Data.Int
import Data.Proxy (Proxy (..))
import qualified Data.Vector.Storable as S
import Data.Word
import GHC.Float (double2Float, float2Double)
import Test.QuickCheck hiding ((.&.))

import Pinfold.Vector.Expression (Expr)
import qualified Pinfold.Vector.Expression as E

data Term a = Term {text :: String, expression :: Expr a, valueAt :: Int -> a}

instance Show (Term a) where show = text

-- | How a value passes from one type to another.
data Exact = Whole Integer | Real Double

class (E.Element a, Num a, Ord a, Show a) => Sample a where
  anyValue :: Gen a
  default anyValue :: (Bounded a, Integral a) => Gen a
  anyValue = anyInteger

  toExact :: a -> Exact
  default toExact :: Integral a => a -> Exact
  toExact = Whole . toInteger

  fromExact :: Exact -> a
  default fromExact :: (Bounded a, Integral a) => Exact -> a
  fromExact = integerFrom

  -- | The operations that only this sort of type has, given a generator of operands.
  special :: Gen (Term a) -> [Gen (Term a)]
  default special :: (E.IntegralElement a, Bounded a, Integral a, Bits a) => Gen (Term a) -> [Gen (Term a)]
  special = integerOperations

data AnyType = forall a. Sample a => AnyType String (Proxy a)

anyType :: Gen AnyType
anyType =
  elements
    [ AnyType "Word8" (Proxy @Word8), AnyType "Word16" (Proxy @Word16), AnyType "Word32" (Proxy @Word32), AnyType "Word64" (Proxy @Word64)
    , AnyType "Int8" (Proxy @Int8), AnyType "Int16" (Proxy @Int16), AnyType "Int32" (Proxy @Int32), AnyType "Int64" (Proxy @Int64)
    , AnyType "Float" (Proxy @Float), AnyType "Double" (Proxy @Double), AnyType "Float" (Proxy @Float), AnyType "Double" (Proxy @Double)
    ]

unary :: String -> (Expr a -> Expr b) -> (a -> b) -> Gen (Term a) -> Gen (Term b)
unary name ours theirs = fmap $ \(Term a x f) -> Term (name ++ "(" ++ a ++ ")") (ours x) ((theirs $!) . f)

-- | Now and then both operands are one value, as after a @let@.
binary :: String -> (Expr a -> Expr a -> Expr b) -> (a -> a -> b) -> Gen (Term a) -> Gen (Term b)
binary name ours theirs operand = do
  left@(Term a x f) <- operand
  Term b y g <- frequency [(1, pure left), (5, operand)]
  pure (Term ("(" ++ a ++ " " ++ name ++ " " ++ b ++ ")") (ours x y) (\at -> (theirs $! f at) $! g at))

-- | An expression of some depth over vectors of this length.
term :: forall a. Sample a => Int -> Int -> Gen (Term a)
term count depth
  | depth == 0 = frequency [(3, input), (1, (\c -> Term (show c) (E.constant c) (const c)) <$> anyValue)]
  | otherwise = frequency [(1, term count 0), (6, oneof common), (2, conversion), (1, selection), (4, oneof (special operand))]
  where
    operand = term count (depth - 1) :: Gen (Term a)
    -- A long vector repeats its values, which is quicker to draw.
    input = do
      (skipped, values) <- (,) <$> choose (0, 3) <*> vectorOf 97 anyValue
      let v = S.drop skipped (S.fromListN (skipped + count) (cycle values))
      pure (Term ("input" ++ show (take 3 values)) (E.each v) (v S.!))
    common =
      [binary "+" (+) (+) operand, binary "-" (-) (-) operand, binary "*" (*) (*) operand, binary "*" (*) (*) operand]
        ++ [binary "min" E.min min operand, binary "max" E.max max operand]
        ++ [unary "negate" negate negate operand, unary "abs" abs abs operand, unary "signum" signum signum operand]
    conversion = anyType >>= \(AnyType name (_ :: Proxy b)) -> unary ("from" ++ name) E.convert (fromExact . toExact) (term @b count (depth - 1))
    selection = do
      (Term c p holds, Term a x f, Term b y g) <- (,,) <$> condition count (depth - 1) <*> operand <*> operand
      pure (Term (unwords ["(if", c, "then", a, "else", b ++ ")"]) (E.select p x y) (\at -> if holds at then f at else g at))

condition :: Int -> Int -> Gen (Term Bool)
condition count depth = frequency ((3, comparison) : [(1, combination) | depth > 0, combination <- combinations])
  where
    comparison = anyType >>= \(AnyType _ (_ :: Proxy b)) ->
      oneof [binary name ours theirs (term @b count depth) | (name, ours, theirs) <- relations]
    relations :: Sample b => [(String, Expr b -> Expr b -> Expr Bool, b -> b -> Bool)]
    relations = [("==", (E.==), (==)), ("/=", (E./=), (/=)), ("<", (E.<), (<)), ("<=", (E.<=), (<=)), (">", (E.>), (>)), (">=", (E.>=), (>=))]
    operand = condition count (depth - 1)
    combinations = [unary "not" E.not not operand, lazily "&&" (E.&&) (&&), lazily "||" (E.||) (||)]
    lazily name ours theirs =
      (\(Term a x f) (Term b y g) -> Term (unwords [a, name, b]) (ours x y) (\at -> theirs (f at) (g at))) <$> operand <*> operand

anyInteger :: (Bounded a, Integral a) => Gen a
anyInteger = frequency [(30, arbitraryBoundedIntegral), (20, fromInteger <$> choose (1, 9)), (3, elements [minBound, maxBound, 0, negate 1])]

saturated :: forall a. (Bounded a, Integral a) => Integer -> a
saturated = fromInteger . max (toInteger (minBound :: a)) . min (toInteger (maxBound :: a))

integerFrom :: (Bounded a, Integral a) => Exact -> a
integerFrom (Whole n) = fromInteger n
integerFrom (Real x) = if isNaN x then 0 else saturated (truncate x)

integerOperations :: (E.IntegralElement a, Bounded a, Integral a, Bits a) => Gen (Term a) -> [Gen (Term a)]
integerOperations operand =
  [binary name ours theirs operand | (name, ours, theirs) <- binaries]
    ++ [unary "complement" E.complement complement operand, unary "popCount" E.popCount (fromIntegral . popCount) operand]
    ++ [bits >>= \n -> unary (name ++ show n) (`ours` n) (`theirs` n) operand | (name, ours, theirs) <- [("shiftL", E.shiftL, shiftL), ("shiftR", E.shiftR, shiftR)]]
  where
    bits = oneof [choose (0, 9), choose (0, 70)]
    widely rule x y = saturated (rule (toInteger x) (toInteger y))
    binaries =
      [("quot", E.quot, quot), ("rem", E.rem, rem), ("div", E.div, div), ("mod", E.mod, mod)]
        ++ [("and", (E..&.), (.&.)), ("or", (E..|.), (.|.)), ("xor", E.xor, xor)]
        ++ [("addSaturating", E.addSaturating, widely (+)), ("subSaturating", E.subSaturating, widely (-))]

anyFloat :: RealFloat a => Gen a
anyFloat =
  frequency
    [ (60, encodeFloat <$> choose (-99999999, 99999999) <*> choose (-30, 45))
    , (30, (/ 2) . fromInteger <$> choose (-9, 9))
    , (4, elements [0, -0, encodeFloat 3 (-149), encodeFloat 1 31, encodeFloat (-1) 63])
    , (1, elements [0 / 0, 1 / 0, -1 / 0])
    ]

floatOperations :: (E.FloatingElement a, RealFloat a) => Gen (Term a) -> [Gen (Term a)]
floatOperations operand =
  [binary "/" (/) (/) operand, binary "**" (**) (**) operand, unary "sqrt" sqrt sqrt operand]
    ++ [unary name ours (whole theirs) operand | (name, ours, theirs) <- roundings]
    ++ [oneof [unary ("libm" ++ show n) ours theirs operand | (n, ours, theirs) <- zip3 [0 :: Int ..] libm libm]]
  where
    libm :: Floating b => [b -> b]
    libm = [sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh]
    roundings = [("round", E.round, round), ("floor", E.floor, floor), ("ceiling", E.ceiling, ceiling), ("truncate", E.truncate, truncate)]
    whole rule x
      | isNaN x || abs x > 1e16 = x
      | otherwise = abs (fromInteger (rule x)) * (if x < 0 || isNegativeZero x then -1 else 1)

galois :: Word8 -> Word8 -> Word8
galois x y = fromIntegral (foldr reduce (foldr xor 0 [fromIntegral x `shiftL` n | n <- [0 .. 7], testBit y n]) [0 .. 6])
  where
    reduce n rest = if testBit rest (8 + n) then rest `xor` shiftL 0x11D n else rest :: Int

instance Sample Float where
  anyValue = anyFloat
  toExact = Real . float2Double
  fromExact (Whole n) = fromRational (toRational n)
  fromExact (Real x) = double2Float x
  special = floatOperations

instance Sample Double where
  anyValue = anyFloat
  toExact = Real
  fromExact (Whole n) = fromRational (toRational n)
  fromExact (Real x) = x
  special = floatOperations

instance Sample Word8 where
  special operand = replicate 4 (binary "galoisMul" E.galoisMul galois operand) ++ integerOperations operand

instance Sample Word16
instance Sample Word32
instance Sample Word64
instance Sample Int8
instance Sample Int16
instance Sample Int32
instance Sample Int64
