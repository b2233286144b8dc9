{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE DataKinds #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

-- | Every kernel at every element type, against lists.
module Kernels (tests) where

import Control.Concurrent (forkIO, newEmptyMVar, putMVar, takeMVar, yield)
import Control.Monad (when)
import Control.Monad.ST (runST)
import Data.Bits (Bits, xor, (.&.), (.|.))
import Data.Int
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S
import Data.Word
import Foreign.C.Types
import System.Mem (performMinorGC)
import Test.QuickCheck hiding ((.&.))

import Generic (fresh)
import Harness
import Pinfold.Vector
import qualified Pinfold.Vector.Kernels as K
import Pinfold.Vector.Mutable (IOVector)

tests :: [Test]
tests =
  concat
    [ integral @Word8 "Word8", integral @Word16 "Word16", integral @Word32 "Word32"
    , integral @Word64 "Word64", integral @Word "Word"
    , integral @Int8 "Int8", integral @Int16 "Int16", integral @Int32 "Int32"
    , integral @Int64 "Int64", integral @Int "Int"
    , integral @CChar "CChar", integral @CUInt "CUInt", integral @CLong "CLong"
    , floating @Float "Float", floating @Double "Double", floating @CDouble "CDouble"
    ]
    ++ [ ("results keep kind and alignment", property $ \s -> K.scale 2 (sliced s) `fresh` map (* 2) (model s))
       , ("in place in ST, across kinds", once inPlaceInST)
       , ("mixed kinds and Storable vectors", once mixedInputs)
       , ("a long floating sum stays accurate", once (abs (K.sum (G.replicate 30000000 0.1 :: AVector Float) - 3e6) < 3))
       , ("long calls", once longCalls)
       , ("a long call lets a collection through", once (ioProperty collectsDuringCall))
       ]

-- | A kernel into a fresh vector, in place, and on one element.
data Kernel a = Kernel String (V a -> V a -> V a -> V a) (MV a -> MV a -> MV a -> MV a -> IO ()) (a -> a -> a -> a)

-- | Kernels with fewer than three inputs get the others through this, which cuts to the shortest.
binary :: K.Element a => String -> (V a -> V a -> V a) -> (MV a -> MV a -> MV a -> IO ()) -> (a -> a -> a) -> Kernel a
binary name pure' inPlace rule =
  Kernel name (\x y z -> pure' x (G.take (G.length z) y)) (\o x y z -> inPlace o x (M.take (M.length z) y)) (\x y _ -> rule x y)

arithmetic :: (K.Element a, Num a, Ord a) => a -> [Kernel a]
arithmetic factor =
  [ binary "add" K.add K.addInto (+)
  , binary "sub" K.sub K.subInto (-)
  , binary "mul" K.mul K.mulInto (*)
  , binary "min" K.min K.minInto min
  , binary "max" K.max K.maxInto max
  , binary "scale" (\x y -> K.scale factor (G.take (G.length y) x)) (\o x y -> K.scaleInto o factor (M.take (M.length y) x)) (\x _ -> factor * x)
  , Kernel "mulAdd" K.mulAdd K.mulAddInto (\x y z -> x * y + z)
  ]

integral :: forall a. (K.IntegralElement a, Bits a, Bounded a, Integral a, Show a) => String -> [Test]
integral name = totals name element : map (matchesModel name element) (bitwise ++ arithmetic (-3))
  where
    element = arbitraryBoundedIntegral :: Gen a
    bitwise = [binary "xor" K.xor K.xorInto xor, binary "and" K.and K.andInto (.&.), binary "or" K.or K.orInto (.|.)]
{-# NOINLINE integral #-}

floating :: forall a. (K.Element a, RealFloat a, Show a) => String -> [Test]
floating name =
  totals name (fromInteger <$> choose (-99, 99) :: Gen a)
    : ("dot is the sum of mul, " ++ name, forAll (slices element) $ \s -> let v = sliced s :: V a in show (K.dot v v) === show (K.sum (K.mul v v)))
    : ("NaN spreads through sum, " ++ name, forAll (slices ordinary) $ \s -> isNaN (K.sum (G.snoc (sliced s :: V a) (0 / 0))))
    : map (matchesModel name element) (arithmetic (-0.3))
  where
    ordinary = realToFrac <$> (arbitrary :: Gen Double) :: Gen a
    element = frequency [(60, ordinary), (1, elements [0 / 0, 1 / 0, -1 / 0]), (9, elements [0, -0])]
{-# NOINLINE floating #-}

slices :: Gen a -> Gen (Slice a)
slices element = Slice <$> resize 9 (listOf element) <*> scale (* 3) (listOf element) <*> resize 3 (listOf element)

-- | Compares through 'show', which tells the zeroes apart and holds NaN equal to itself.
matchesModel :: forall a. (K.Element a, Show a) => String -> Gen a -> Kernel a -> Test
matchesModel typeName element (Kernel name pure' inPlace rule) =
  (name ++ ", " ++ typeName, withMaxSuccess 30 (intoFresh .&&. overlapping))
  where
    intoFresh = forAll (vectorOf 3 (slices element)) $ \inputs ->
      let on f = f (head inputs) (inputs !! 1) (last inputs)
       in show (on (\x y z -> pure' (sliced x) (sliced y) (sliced z)))
            === show (on (\x y z -> zipWith3 rule (model x) (model y) (model z)))
    overlapping = forAll (scale (* 3) (listOf element)) $ \xs ->
      forAll ((,,,) <$> start <*> start <*> start <*> start) $ \(o, x, y, z) -> ioProperty $ do
        v <- G.thaw (G.fromList xs :: V a)
        inPlace (M.drop o v) (M.drop x v) (M.drop y v) (M.drop z v)
        let written = take (length xs - o) (zipWith3 rule (drop x xs) (drop y xs) (drop z xs))
        result <- G.freeze v :: IO (V a)
        pure (show result === show (take o xs ++ written ++ drop (o + length written) xs))
    start = elements [0, 0, 1, 2, 17]

totals :: forall a. (K.Element a, Num a, Eq a, Show a) => String -> Gen a -> Test
totals name element = (,) ("sum and dot, " ++ name) $
  forAll (slices element) $ \s -> forAll (slices element) $ \t -> ioProperty $ do
    let (x, y) = (sliced s, sliced t :: V a)
        expected = (sum (model s), sum (zipWith (*) (model s) (model t)))
    mutable <- G.thaw x
    inPlace <- (,) <$> K.sumM mutable <*> K.dotM mutable y
    pure ((K.sum x, K.dot x y) === expected .&&. inPlace === expected)

inPlaceInST :: Property
inPlaceInST = G.toList result === [11, 22, 3]
  where
    result :: Vector 'Aligned 16 Int
    result = runST $ do
      v <- G.thaw (G.fromList [1, 2, 3] `asTypeOf` result)
      K.addInto v v (G.fromList [10, 20] :: V Int)
      G.unsafeFreeze v

-- | The types that are not written down must follow from the others.
mixedInputs :: Property
mixedInputs =
  conjoin
    [ K.mulAdd aligned locked stock `fresh` [14, 45]
    , (K.dot locked stock, K.sum stock) === (14, 9)
    , G.toList (K.add aligned (G.fromList [1, 1])) === [11, 21]
    , K.dot aligned (K.scale 2 (fromStorable stock)) === 280
    , S.modify (\out -> K.addInto out out locked) stock === S.fromList [5, 7]
    ]
  where
    aligned = G.fromList [10, 20] :: Vector 'Aligned 16 Int32
    locked = G.fromList [1, 2] :: V Int32
    stock = S.fromList [4, 5]

-- | Long enough for the @safe@ imports.
longCalls :: Property
longCalls = K.sub (G.tail v) v == G.replicate (count - 1) 1 .&&. K.sum v === sum xs .&&. K.dot v v === sum (map (^ (2 :: Int)) xs)
  where
    count = 200003
    xs = take count [0 ..]
    v = G.fromList xs :: Vector 'Aligned 64 Int

-- | Looks for a collection that starts after a kernel has begun to write and ends before it is done.
collectsDuringCall :: IO Bool
collectsDuringCall = do
  v <- M.new (64 * 1024 * 1024) :: IO (IOVector 'Aligned 64 Word8)
  ones <- M.replicate (M.length v) 1 `asTypeOf` pure v
  let attempt round' = do
        done <- newEmptyMVar
        _ <- forkIO (K.addInto v v ones >> putMVar done ())
        let awaitStart = M.read v 4096 >>= \seen -> when (seen /= round') (yield >> awaitStart)
        awaitStart
        performMinorGC
        unfinished <- (/= round') <$> M.read v (M.length v - 1)
        takeMVar done
        if unfinished || round' == maxBound then pure unfinished else attempt (round' + 1)
  attempt 1
