{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE MagicHash #-}
-- That optimisation would rebuild nodes, which are told apart by address.
{-# OPTIONS_GHC -fno-spec-constr #-}

-- | Writes a tree out for the core. @src/kernels/expression/formula.rs@ reads it.
module Pinfold.Vector.Expression.Formula (Formula (..), formulaOf, termCount, capturedLength) where

import Control.Exception (throw)
import Control.Monad (when)
import Control.Monad.ST (ST, runST)
import Data.Bits (unsafeShiftL, unsafeShiftR, (.&.), (.|.))
import Data.Primitive.ByteArray
import Data.Primitive.SmallArray
import Data.Word (Word32)
import GHC.Exts (isTrue#, reallyUnsafePtrEquality#)
import Pinfold.Internal.Error
import Pinfold.Vector.Expression.Node

-- | The tree keeps the captured vectors alive.
data Formula = Formula !ByteArray Node

-- | The words of the header.
capacityAt, codesAt, cellsAt, shortestAt, headerWords :: Int
capacityAt = 0
codesAt = 1
cellsAt = 2
shortestAt = 3
headerWords = 4

termCount :: Formula -> Int
termCount (Formula bytes _) = indexByteArray bytes codesAt

-- | The length of its shortest captured vector, or 'maxBound' if it has none.
capturedLength :: Formula -> Int
capturedLength (Formula bytes _) = indexByteArray bytes shortestAt

mostTerms :: Int
mostTerms = 131072

-- | Nobody knows the size beforehand, since parts may be shared. Few formulas need a second try.
formulaOf :: Node -> Formula
formulaOf !root = runST (attempt 16 (newSmallArray 4 Unseen) (larger 256))
  where
    attempt capacity newBuckets tooSmall = do
      bytes <- newByteArray (8 * headerWords + 12 * capacity)
      writeByteArray bytes capacityAt capacity
      writeByteArray bytes codesAt (0 :: Int)
      writeByteArray bytes cellsAt (0 :: Int)
      writeByteArray bytes shortestAt (maxBound :: Int)
      newBuckets >>= \buckets -> write bytes buckets root
      codes <- readByteArray bytes codesAt
      if codes <= capacity then (`Formula` root) <$> unsafeFreezeByteArray bytes else tooSmall
    {-# INLINE attempt #-}
    larger capacity
      | capacity <= mostTerms = attempt capacity (newSmallArray (capacity `quot` 4) Unseen) (larger (8 * capacity))
      | otherwise =
          throw . PinfoldError InvalidArgument $
            "an expression has more than " ++ show mostTerms ++ " operations and operands; compute it in parts"
{-# NOINLINE formulaOf #-}

-- | Operations that have been written, with the places of their codes.
data Seen = Unseen | Seen !Node !Int !Seen

-- | An operation that is the very object that was written before is only referred to. That is how a
-- @let@ is seen. Missing one costs time but changes no result.
write :: MutableByteArray s -> SmallMutableArray s Seen -> Node -> ST s ()
write bytes buckets = go
  where
    go !node = case node of
      Argument code -> emit code
      Constant code _ -> withCell code (hashOf node)
      Captured code count _ -> do
        readByteArray bytes shortestAt >>= writeByteArray bytes shortestAt . min count
        withCell code (hashOf node)
      Unary code hash x -> once node code hash (go x)
      Binary code hash x y -> once node code hash (go x >> go y)
      Ternary code hash x y z -> once node code hash (go x >> go y >> go z)

    once node code hash inputs = do
      let !bucket = hash `unsafeShiftR` 40 .&. (sizeofSmallMutableArray buckets - 1)
      place <- placeIn node <$> readSmallArray buckets bucket
      if place >= 0
        then emit (again place)
        else ifRoom $ \_ _ -> do
          () <- inputs
          own <- readByteArray bytes codesAt
          readSmallArray buckets bucket >>= \others -> writeSmallArray buckets bucket $! Seen node own others
          emit code
    {-# INLINE once #-}

    withCell code cell = ifRoom $ \_ _ -> do
      number <- readByteArray bytes cellsAt
      writeByteArray bytes cellsAt (number + 1)
      writeByteArray bytes (headerWords + number) (cell :: Int)
      emit (code .|. number `unsafeShiftL` 12)

    emit code = ifRoom $ \capacity place -> do
      writeByteArray bytes (2 * (headerWords + capacity) + place) (fromIntegral code :: Word32)
      writeByteArray bytes codesAt (place + 1)

    -- A count beyond the capacity says that the formula did not fit.
    ifRoom action = do
      capacity <- readByteArray bytes capacityAt
      place <- readByteArray bytes codesAt
      when (place >= capacity) (writeByteArray bytes codesAt (capacity + 1 :: Int))
      when (place < capacity) (action capacity place)
    {-# INLINE ifRoom #-}

placeIn :: Node -> Seen -> Int
placeIn !_ Unseen = -1
placeIn node (Seen other place rest) = if isTrue# (reallyUnsafePtrEquality# node other) then place else placeIn node rest
