{-# LANGUAGE MagicHash #-}

-- | An expression's tree, without its Haskell type.
module Pinfold.Vector.Expression.Node
  ( Node (..)
  , Code
  , argument
  , constantOf
  , captured
  , again
  , unary
  , binary
  , ternary
  , converted
  , typeOf
  , hashOf
  ) where

import Data.Bits (unsafeShiftL, unsafeShiftR, xor, (.&.), (.|.))
import Data.Word (Word64)
import Foreign.ForeignPtr (ForeignPtr)
import Foreign.ForeignPtr.Unsafe (unsafeForeignPtrToPtr)
import Foreign.Ptr (minusPtr, nullPtr)
import GHC.Exts (Int (..), tagToEnum#)
import Pinfold.Vector.Kernels.Call (Operation)
import Pinfold.Vector.Kernels.Element (ElementType)

-- | @decode@ in @src/kernels/expression/formula.rs@ gives the layout.
type Code = Int

-- | An operation has a code and a hash of the whole tree.
data Node
  = Argument !Code
  | Constant !Code !Word64
  | -- | A vector's length and memory.
    Captured !Code !Int !(ForeignPtr ())
  | Unary !Code !Int !Node
  | Binary !Code !Int !Node !Node
  | Ternary !Code !Int !Node !Node !Node

code :: Int -> ElementType -> Code
code tag element = tag .|. fromEnum element `unsafeShiftL` 8
{-# INLINE code #-}

-- | An element of the call's first, second or third vector.
argument :: Int -> ElementType -> Node
argument number element = Argument (code 255 element .|. number `unsafeShiftL` 12)
{-# INLINE argument #-}

captured :: ElementType -> Int -> ForeignPtr () -> Node
captured = Captured . code 254
{-# INLINE captured #-}

constantOf :: ElementType -> Word64 -> Node
constantOf = Constant . code 253
{-# INLINE constantOf #-}

-- | The code for a second use of what the code at this place gave.
again :: Int -> Code
again place = 252 .|. place `unsafeShiftL` 12

converted :: ElementType -> Node -> Node
converted element x
  | typeOf x == element = x
  | otherwise = Unary (code 251 element) (mix (code 251 element) (hashOf x)) x

-- | Each takes the type of its result.
unary :: Operation -> ElementType -> Node -> Node
unary operation element x = Unary own (mix own (hashOf x)) x
  where
    own = code (fromEnum operation) element
{-# INLINE unary #-}

binary :: Operation -> ElementType -> Node -> Node -> Node
binary operation element x y = Binary own (own `mix` hashOf x `mix` hashOf y) x y
  where
    own = code (fromEnum operation) element
{-# INLINE binary #-}

ternary :: Operation -> ElementType -> Node -> Node -> Node -> Node
ternary operation element x y z = Ternary own (own `mix` hashOf x `mix` hashOf y `mix` hashOf z) x y z
  where
    own = code (fromEnum operation) element

mix :: Int -> Int -> Int
mix x y = (x `xor` y `xor` (y `unsafeShiftR` 29)) * 0x2545F4914F6CDD1D
{-# INLINE mix #-}

hashOf :: Node -> Int
hashOf node = case node of
  Argument own -> own
  Constant _ bits -> fromIntegral bits
  Captured _ _ memory -> unsafeForeignPtrToPtr memory `minusPtr` nullPtr
  Unary _ hash _ -> hash
  Binary _ hash _ _ -> hash
  Ternary _ hash _ _ _ -> hash

typeOf :: Node -> ElementType
typeOf node = case own `unsafeShiftR` 8 .&. 15 of I# number -> tagToEnum# number
  where
    own = case node of
      Argument it -> it
      Constant it _ -> it
      Captured it _ _ -> it
      Unary it _ _ -> it
      Binary it _ _ _ -> it
      Ternary it _ _ _ _ -> it
