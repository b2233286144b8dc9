{-# LANGUAGE DataKinds #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

-- | Formulas against plain Haskell.
module Expression (tests) where

import Control.Exception (ArithException (..), evaluate, try)
import Data.Bifunctor (first)
import Data.Int
import Data.Proxy (Proxy)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.SIMD as SIMD
import qualified Data.Vector.Storable as S
import Data.Word
import Numeric (expm1, log1p)
import System.Mem (performMajorGC)
import Test.QuickCheck

import Generic (fresh)
import Harness
import Pinfold (Status (InvalidArgument))
import Pinfold.Vector
import Pinfold.Vector.Expression (Expr)
import qualified Pinfold.Vector.Expression as E
import qualified Pinfold.Vector.Kernels as K
import qualified Pinfold.Vector.Mutable as Mutable
import Terms

tests :: [Test]
tests =
  map (first ("formulas: " ++)) $
    [ ("random ones", withMaxSuccess 1500 randomFormulas)
    , ("random conditions", withMaxSuccess 200 randomConditions)
    , ("mixed inputs, to the shortest", property mixedInputs)
    , ("overlap", withMaxSuccess 60 overlapping)
    , ("captured values change the shape", property changingShapes)
    ]
      ++ map (fmap once) examples

-- | Around a line, a tile, and a run of the sum.
anyLength :: Gen Int
anyLength = frequency [(12, choose (0, 140)), (1, choose (250, 600)), (1, choose (2040, 2200)), (1, choose (4000, 4400))]

-- | Through 'show', which tells the zeroes apart and holds NaN equal to itself.
outcome :: Show a => a -> IO (Maybe String)
outcome value = either (\(_ :: ArithException) -> Nothing) Just <$> try (let shown = show value in shown <$ evaluate (length shown))

agrees :: Show a => String -> a -> a -> Property
agrees what ours theirs = counterexample what . ioProperty $ (===) <$> outcome ours <*> outcome theirs

randomFormulas :: Property
randomFormulas = forAllBlind anyType $ \(AnyType name (_ :: Proxy a)) -> forAll anyLength $ \count ->
  forAll (choose (1, 4) >>= term @a count) $ \(Term _ ours theirs) ->
    let size = G.replicate count 0 :: S.Vector Word8
        sized' = E.select (E.each size E.== 0) ours 0
        expected = S.generate count theirs
        extremes = (E.minimum sized', E.maximum sized', E.minIndex sized', E.maxIndex sized')
     in counterexample name . conjoin $
          [ agrees "fresh" (toStorable (E.map (const ours) size :: AVector a)) expected
          , agrees "in place" (S.create (M.new count >>= \out -> out <$ E.assign out ours)) expected
          , agrees "sum" (E.sumMap (const ours) size) (K.sum expected)
          ]
            ++ [agrees "extremes" extremes (expected `seq` (G.minimum expected, G.maximum expected, G.minIndex expected, G.maxIndex expected)) | count > 0]

randomConditions :: Property
randomConditions = forAll anyLength $ \count -> forAll (condition count 2) $ \(Term _ ours theirs) ->
  let size = G.replicate count 0 :: S.Vector Word8
   in agrees "count" (E.count (E.each size E.== 0 E.&& ours)) (length (filter theirs [0 .. count - 1]))

mixedInputs :: Slice Int16 -> [Int32] -> [Word8] -> Property
mixedInputs shorts ints bytes =
  E.zipWith3 (\x y z -> E.convert x * y - E.convert z) (sliced shorts :: V Int16) (S.fromList ints) (G.fromList bytes :: SIMD.Vector SIMD.A16 Word8)
    `fresh` zipWith3 (\x y z -> fromIntegral x * y - fromIntegral z) (model shorts) ints bytes

-- | The output and both inputs lie in one buffer, and one input is seen as bytes.
overlapping :: Property
overlapping = forAll ((,,) <$> start <*> start <*> start) $ \(o, x, y) -> forAll (elements [100, 15000]) $ \count -> forAll arbitrary $ \readsBytes -> ioProperty $ do
  let original = G.generate (count + 5000) (\n -> fromIntegral (n * n)) :: V Int32
      second = if readsBytes then G.map fromIntegral (G.drop y (unsafeCast original :: V Word8)) else G.drop y original
      written = G.take count (G.zipWith (\p q -> p * 3 - q) (G.drop x original) second)
  v <- G.thaw original
  let out = M.slice o count v
  if readsBytes
    then E.zipWithInto (\p q -> p * 3 - E.convert q) out (M.drop x v) (M.drop y (Mutable.unsafeCast v :: MV Word8))
    else E.zipWithInto (\p q -> p * 3 - q) out (M.drop x v) (M.drop y v)
  (== G.concat [G.take o original, written, G.drop (o + count) original]) <$> G.freeze v
  where
    start = elements [0, 0, 1, 17, 600, 5000]

changingShapes :: [Int32] -> Slice Int32 -> Property
changingShapes coefficients slice = E.map (polynomial E.constant) (sliced slice :: V Int32) `fresh` map (polynomial id) (model slice)
  where
    polynomial :: Num b => (Int32 -> b) -> b -> b
    polynomial lift x = foldr (\c rest -> if even c then lift c + x * rest else rest - lift c) 1 coefficients

examples :: [Test]
examples =
  [ ("a let is computed once", E.map (doubledAndSquared 20000) ints `fresh` map (doubledAndSquared 20000) (G.toList ints))
  , ("too large", throwsStatus InvalidArgument (evaluate (E.sumMap (doubledAndSquared 50000) ints)))
  , ("a long filter", E.vector (sum [E.constant tap * E.each (G.drop (fromIntegral tap) ramp) | tap <- [0 .. 2047]]) `fresh` filtered)
  , ("no vector", throwsStatus InvalidArgument (evaluate (E.sum (1 + 2 :: Expr Int))))
  , ("no minimum", throwsStatus InvalidArgument (evaluate (E.minimum (E.each (G.take 0 ints)))))
  , ("division by zero", throws DivideByZero (E.sumMap (7 `E.mod`) ints))
  , ("overflow", throws Overflow (E.sumMap (E.constant minBound `E.div`) (G.take 1 ints)))
  , ("a negative shift", throws Overflow (E.sumMap (`E.shiftL` (-1)) ints))
  , ("a wider sum", E.sumZipWith (\x y -> E.convert x * E.convert y) shorts shorts === (9000 * 30000 * 30000 :: Int))
  , ("exp and log", conjoin [abs (x / y - 1) < 3e-16 | (x, y) <- zip (G.toList (E.map exp reals <> E.map log reals :: AVector Double)) logs])
  , ("log1p and expm1", G.toList (E.map (\x -> log1p x + expm1 x) reals :: AVector Double) === map (\x -> log1p x + expm1 x) (G.toList reals))
  , ("a formula keeps the vectors that it captured", ioProperty keepsCaptured)
  ]
  where
    ints = G.fromList [-1, 0, 3] :: V Int32
    ramp = G.enumFromN 0 2100 :: V Int32
    filtered = [sum [tap * (at + tap) | tap <- [0 .. 2047]] | at <- [0 .. 52]]
    shorts = G.replicate 9000 30000 :: AVector Int16
    reals = G.generate 99 (\n -> 1.5 + 3.7 * fromIntegral n) :: AVector Double
    logs = map exp (G.toList reals) ++ map log (G.toList reals)
    throws expected value = ioProperty ((=== Left expected) <$> try (evaluate value))

-- | As a tree it would have 3^steps leaves.
doubledAndSquared :: Num a => Int -> a -> a
doubledAndSquared steps x = iterate (\y -> y * y + y) x !! steps

keepsCaptured :: IO Property
keepsCaptured = do
  let filledWith n = M.replicate 100000 n >>= G.unsafeFreeze :: IO (AVector Int32)
  weights <- filledWith 3
  let weigh = E.sumMap (* E.each weights) :: AVector Int32 -> Int32
  totals <- mapM (\n -> performMajorGC >> filledWith n >>= evaluate . weigh) [1 .. 5]
  pure (totals === map (* 300000) [1 .. 5])
