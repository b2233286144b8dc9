-- | What is asked of the core's collector. @Wish@ in @src/ghc/exports/wish.rs@ is the other side.
module Pinfold.Internal.Request
  ( Request (..)
  , Wish (..)
  , Need (..)
  , wishFor
  , kindNumber
  , zeroed
  , withoutChunk
  , calling
  ) where

import Data.Bits (unsafeShiftL, (.&.), (.|.))
import Pinfold.Internal.Kind

-- | A wish, a size and an alignment.
data Request = Request !Wish !Int !Int

-- | A kind, a need and some flags, in one word.
newtype Wish = Wish Int

-- | What a caller needs of its buffer.
data Need
  = -- | Aligned memory from anywhere.
    Plain
  | -- | A block of the pool, with exact bounds.
    Exact
  | -- | The same, and no other buffer may keep it alive.
    Unshared
  deriving (Enum)

wishFor :: Need -> Kind -> Wish
wishFor need kind = Wish (fromEnum need `unsafeShiftL` 3 .|. fromEnum kind)
{-# INLINE wishFor #-}

kindNumber :: Wish -> Int
kindNumber (Wish bits) = bits .&. 7

zeroed, withoutChunk :: Wish -> Wish
zeroed (Wish bits) = Wish (bits .|. 32)
withoutChunk (Wish bits) = Wish (bits .|. 64)

-- | Passes a request to a foreign function.
calling :: (Wish -> Int -> Int -> a) -> Request -> a
calling function (Request wish size align) = function wish size align
{-# INLINE calling #-}
