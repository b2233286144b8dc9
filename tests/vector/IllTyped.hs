{-# LANGUAGE DataKinds #-}
{-# OPTIONS_GHC -O0 -fdefer-type-errors -Wno-deferred-type-errors #-}

-- | Programs that must not compile.
module IllTyped (tests, Byte (..)) where

import Control.Exception (TypeError, evaluate, try)
import Control.Monad (void)
import Data.Coerce (coerce)
import Data.Either (isLeft)
import qualified Data.Vector.Generic as G
import Data.Word (Word8)
import Test.QuickCheck

import qualified Data.Vector.SIMD as SIMD
import Data.Vector.SIMD.Algorithms (unsafeXorSSE42)
import Harness (Test)
import Pinfold.Vector

tests :: [Test]
tests =
  [ ("coerce keeps the kind", refused coerceKind)
  , ("coerce keeps the alignment", refused coerceAlignment)
  , ("coerce keeps the element", refused coerceElement)
  , ("unsafeXorSSE42 wants A16", refused xorOfA8)
  ]

refused :: (() -> a) -> Property
refused program = once . ioProperty $ isLeft <$> (try (void (evaluate (program ()))) :: IO (Either TypeError ()))

newtype Byte = Byte Word8

bytes :: Vector 'Aligned 16 Word8
bytes = G.singleton 1

coerceKind :: () -> Vector 'Locked 16 Word8
coerceKind () = coerce bytes

coerceAlignment :: () -> Vector 'Aligned 64 Word8
coerceAlignment () = coerce bytes

coerceElement :: () -> Vector 'Aligned 16 Byte
coerceElement () = coerce bytes

xorOfA8 :: () -> SIMD.Vector SIMD.A8 Word8
xorOfA8 () = unsafeXorSSE42 v v
  where
    v = SIMD.fromPinfold bytes :: SIMD.Vector SIMD.A16 Word8
