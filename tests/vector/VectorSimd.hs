{-# OPTIONS_GHC -Wno-orphans #-}

-- | A user of vector-simd: no language extension, and instances of its own.
module VectorSimd (tests) where

import Control.DeepSeq (NFData (..))
import Data.Bits (xor)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S
import qualified Data.Vector.Storable.Mutable as SM
import Foreign (Storable, Word32, Word8, mallocForeignPtrArray, peekArray, poke, withForeignPtr)
import GHC.Float (castFloatToWord32)
import Test.QuickCheck

import Data.Vector.SIMD (A1, A16, A32, Alignment, Vector)
import qualified Data.Vector.SIMD as V
import Data.Vector.SIMD.Algorithms (unsafeXorSSE42)
import Data.Vector.SIMD.Mutable (IOVector, MVector (..))
import qualified Data.Vector.SIMD.Mutable as MV
import Harness (Slice (..), Test, offsetFrom, sliced)

instance (Storable a, Alignment o, Show a) => Show (Vector o a) where
  show = show . V.toList

instance (Storable a, Alignment o, Eq a) => Eq (Vector o a) where
  (==) = G.eq

instance NFData (Vector o a) where
  rnf = (`seq` ())

tests :: [Test]
tests =
  [ ("unsafeXorSSE42", property xorMatchesZipWith)
  , ("unsafeXorSSE42 is bytewise", property xorIsBytewise)
  , ("unsafeWith aligns a slice", property lendsAligned)
  , ("fromListN, length, toStorable", property fromListNAndBack)
  , ("new, the constructor and the mutable unsafeWith", once (ioProperty mutable))
  , ("the constructor wraps any memory", once (ioProperty wraps))
  ]

xorMatchesZipWith :: Slice Word8 -> Slice Word8 -> Property
xorMatchesZipWith s t = unsafeXorSSE42 x y === V.zipWith xor x y .&&. V.toList (V.zipWith xor x y) === zipWith xor (model s) (model t)
  where
    x, y :: Vector A16 Word8
    (x, y) = (sliced s, sliced t)

xorIsBytewise :: Slice Float -> Slice Float -> Property
xorIsBytewise s t = bits (V.toList result) === zipWith xor (bits (model s)) (bits (model t))
  where
    result = unsafeXorSSE42 (sliced s :: Vector A16 Float) (sliced t :: Vector A32 Float) :: Vector A32 Float
    bits = map (fromIntegral . toInteger . castFloatToWord32) :: [Float] -> [Word32]

lendsAligned :: Slice Word8 -> Property
lendsAligned s = ioProperty . V.unsafeWith (sliced s :: Vector A32 Word8) $ \pointer -> do
  seen <- peekArray (length (model s)) pointer
  pure ((offsetFrom 32 pointer, seen) === (0, model s))

fromListNAndBack :: [Int] -> Property
fromListNAndBack xs = (V.length v, V.toStorable v, V.fromPinfold (V.toPinfold v)) === (length xs, S.fromList xs, v)
  where
    v = V.fromListN (length xs) xs :: Vector A1 Int

mutable :: IO Property
mutable = do
  v@(MVector count memory) <- MV.new 4 :: IO (IOVector A16 Word8)
  withForeignPtr memory (`poke` 1)
  MV.unsafeWith (M.drop 1 v) (`poke` 2)
  storable <- MV.toStorable v
  SM.write storable 2 3
  frozen <- V.unsafeFreeze v
  pure ((count, V.toList frozen) === (4, [1, 2, 3, 0]))

wraps :: IO Property
wraps = do
  v <- MVector 3 <$> mallocForeignPtrArray 3 :: IO (IOVector A32 Word8)
  M.set v 9
  MV.unsafeWith v $ \pointer -> (\seen -> (offsetFrom 32 pointer, seen) === (0, [9, 9, 9])) <$> peekArray 3 pointer
