{-# LANGUAGE DataKinds #-}
{-# LANGUAGE DefaultSignatures #-}
{-# LANGUAGE DerivingStrategies #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE GeneralizedNewtypeDeriving #-}
{-# LANGUAGE StandaloneDeriving #-}
{-# LANGUAGE TypeOperators #-}
{-# LANGUAGE UndecidableInstances #-}

-- | The element types that the kernels know.
module Pinfold.Vector.Kernels.Element
  ( Element (..)
  , IntegralElement
  , FloatingElement
  , ElementType (..)
  , signedLike
  ) where

import Control.Monad.ST (runST)
import Data.Complex (Complex)
import Data.Int (Int16, Int32, Int64, Int8)
import Data.Primitive (Prim, newByteArray, readByteArray, writeByteArray)
import Data.Word (Word16, Word32, Word64, Word8)
import Foreign.C.Types
import Foreign.Storable (Storable)
import GHC.TypeLits (ErrorMessage (..), TypeError)

-- | src/kernels/element.rs has the same list in the same order.
data ElementType = U8 | U16 | U32 | U64 | I8 | I16 | I32 | I64 | F32 | F64
  deriving stock (Eq, Enum)

-- | The signed integer of the same size.
signedLike :: ElementType -> ElementType
signedLike element = case element of
  U8 -> I8
  U16 -> I16
  U32 -> I32
  U64 -> I64
  F32 -> I32
  F64 -> I64
  signed -> signed

-- | Integers of a fixed size, 'Float', 'Double', and their C counterparts. A newtype over one of
-- them can derive this class.
class Storable a => Element a where
  -- | Ignores its argument.
  elementType :: a -> ElementType

  -- | An element crosses to Rust and back in the low bytes of a word.
  toBits :: a -> Word64
  default toBits :: Integral a => a -> Word64
  toBits = fromIntegral

  fromBits :: Word64 -> a
  default fromBits :: Integral a => Word64 -> a
  fromBits = fromIntegral

-- | The elements that have bitwise kernels.
class Element a => IntegralElement a

-- | The elements that formulas can divide and round.
class Element a => FloatingElement a

instance Element Word8 where elementType _ = U8
instance Element Word16 where elementType _ = U16
instance Element Word32 where elementType _ = U32
instance Element Word64 where elementType _ = U64
instance Element Word where elementType _ = U64
instance Element Int8 where elementType _ = I8
instance Element Int16 where elementType _ = I16
instance Element Int32 where elementType _ = I32
instance Element Int64 where elementType _ = I64
instance Element Int where elementType _ = I64

instance Element Float where
  elementType _ = F32
  toBits = fromIntegral . (reinterpret :: Float -> Word32)
  fromBits = (reinterpret :: Word32 -> Float) . fromIntegral

instance Element Double where
  elementType _ = F64
  toBits = reinterpret
  fromBits = reinterpret

-- | The same bits as another type. The casts in "GHC.Float" are calls, which cost more than this.
reinterpret :: (Prim a, Prim b) => a -> b
reinterpret value = runST $ do
  cell <- newByteArray 8
  writeByteArray cell 0 value
  readByteArray cell 0
{-# INLINE reinterpret #-}

deriving newtype instance Element CFloat
deriving newtype instance Element CDouble
deriving newtype instance Element CChar
deriving newtype instance Element CUChar
deriving newtype instance Element CShort
deriving newtype instance Element CUShort
deriving newtype instance Element CInt
deriving newtype instance Element CUInt
deriving newtype instance Element CLong
deriving newtype instance Element CULong

instance IntegralElement Word8
instance IntegralElement Word16
instance IntegralElement Word32
instance IntegralElement Word64
instance IntegralElement Word
instance IntegralElement Int8
instance IntegralElement Int16
instance IntegralElement Int32
instance IntegralElement Int64
instance IntegralElement Int
instance IntegralElement CChar
instance IntegralElement CUChar
instance IntegralElement CShort
instance IntegralElement CUShort
instance IntegralElement CInt
instance IntegralElement CUInt
instance IntegralElement CLong
instance IntegralElement CULong

instance FloatingElement Float
instance FloatingElement Double
instance FloatingElement CFloat
instance FloatingElement CDouble

-- The usual mistakes, with errors that say why. One instance for all other types would also be chosen
-- for a type variable that has the class from a pattern match.

type Unfit a why = 'ShowType a ':<>: 'Text why

type NoElement a = Unfit a " has no SIMD loops: an element is a fixed-size integer, Float, Double, or a newtype that derives Element."

type NotIntegral a = Unfit a " is no fixed-size integer, which this operation needs."

type NotFloating a = Unfit a " is not Float or Double, which this operation needs. Use convert first, or div or quot."

instance TypeError (NoElement Bool) => Element Bool where { elementType = undefined; toBits = undefined; fromBits = undefined }
instance TypeError (NoElement Char) => Element Char where { elementType = undefined; toBits = undefined; fromBits = undefined }
instance (Storable Integer, TypeError (NoElement Integer)) => Element Integer where { elementType = undefined; toBits = undefined; fromBits = undefined }
instance (Storable a, TypeError (NoElement (Complex a))) => Element (Complex a) where { elementType = undefined; toBits = undefined; fromBits = undefined }

instance TypeError (NotIntegral Float) => IntegralElement Float
instance TypeError (NotIntegral Double) => IntegralElement Double

instance TypeError (NotFloating Word8) => FloatingElement Word8
instance TypeError (NotFloating Word16) => FloatingElement Word16
instance TypeError (NotFloating Word32) => FloatingElement Word32
instance TypeError (NotFloating Word64) => FloatingElement Word64
instance TypeError (NotFloating Word) => FloatingElement Word
instance TypeError (NotFloating Int8) => FloatingElement Int8
instance TypeError (NotFloating Int16) => FloatingElement Int16
instance TypeError (NotFloating Int32) => FloatingElement Int32
instance TypeError (NotFloating Int64) => FloatingElement Int64
instance TypeError (NotFloating Int) => FloatingElement Int
