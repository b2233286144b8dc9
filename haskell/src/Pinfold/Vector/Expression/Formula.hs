{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE MonoLocalBinds #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE UnboxedTuples #-}
-- That optimisation would rebuild nodes, which are told apart by address.
{-# OPTIONS_GHC -fno-spec-constr #-}

-- | Writes a tree out for the core. @src/kernels/expression/formula.rs@ reads it.
module Pinfold.Vector.Expression.Formula (Formula (..), formulaOf, termCount, capturedLength) where

import Control.Exception (throw)
import Control.Monad ((>=>))
import Data.Bits (unsafeShiftR, (.&.))
import Data.Primitive.ByteArray
import Data.Primitive.SmallArray
import Data.Word (Word32)
import GHC.Exts (Int (..), Int#, State#, isTrue#, reallyUnsafePtrEquality#)
import GHC.ST (ST (..), runST)
import Pinfold.Internal.Error
import Pinfold.Vector.Expression.Node

-- | The tree keeps the captured vectors alive.
data Formula = Formula !ByteArray Node

-- | The words of the header.
capacityAt, codesAt, shortestAt, headerWords :: Int
capacityAt = 0
codesAt = 1
shortestAt = 2
headerWords = 3

termCount :: Formula -> Int
termCount (Formula bytes _) = indexByteArray bytes codesAt

-- | The length of its shortest captured vector, or 'maxBound' if it has none.
capturedLength :: Formula -> Int
capturedLength (Formula bytes _) = indexByteArray bytes shortestAt

mostTerms :: Int
mostTerms = 131072

-- | Nobody knows the size beforehand, since parts may be shared. Few formulas need a second try.
formulaOf :: Node -> Formula
formulaOf !root = runST (attempt 16 4 (larger 256))
  where
    attempt :: Int -> Int -> ST s Formula -> ST s Formula
    attempt capacity bucketCount tooSmall = do
      bytes <- newByteArray (8 * headerWords + 12 * capacity)
      writeByteArray bytes capacityAt capacity
      writeByteArray bytes shortestAt (maxBound :: Int)
      buckets <- newSmallArray bucketCount Unseen
      codes <- placed (write bytes capacity buckets root) 0
      writeByteArray bytes codesAt codes
      if codes <= capacity then unsafeFreezeByteArray bytes >>= \done -> pure $! Formula done root else tooSmall
    {-# INLINE attempt #-}
    larger :: Int -> ST s Formula
    larger capacity
      | capacity <= mostTerms = attempt capacity (capacity `quot` 4) (larger (8 * capacity))
      | otherwise =
          throw . PinfoldError InvalidArgument $
            "an expression has more than " ++ show mostTerms ++ " operations and operands; compute it in parts"
{-# NOINLINE formulaOf #-}

-- | Operations that have been written, with the places of their codes.
data Seen = Unseen | Seen !Node !Int !Seen

-- | Writes codes from one place on, and gives the next. One beyond the capacity says that they did not fit.
type Writer s = Int# -> State# s -> (# State# s, Int# #)

placed :: Writer s -> Int -> ST s Int
placed writer (I# place) = ST $ \s -> case writer place s of (# s', next #) -> (# s', I# next #)
{-# INLINE placed #-}

-- | An operation that is the very object that was written before is only referred to. That is how a
-- @let@ is seen. Missing one costs time but changes no result.
write :: forall s. MutableByteArray s -> Int -> SmallMutableArray s Seen -> Node -> Writer s
write !bytes !capacity !buckets = go
  where
    go :: Node -> Writer s
    go !node start s = case step node (I# start) of ST run -> case run s of (# s', I# next #) -> (# s', next #)

    step :: Node -> Int -> ST s Int
    step node place
      | place >= capacity = pure (capacity + 1)
      | otherwise = case node of
          Argument code -> emit code place
          Constant code _ -> withCell code
          Captured code count _ -> do
            readByteArray bytes shortestAt >>= writeByteArray bytes shortestAt . min count
            withCell code
          Unary code hash x -> once code hash (placed (go x))
          Binary code hash x y -> once code hash (placed (go x) >=> placed (go y))
          Ternary code hash x y z -> once code hash (placed (go x) >=> placed (go y) >=> placed (go z))
      where
        withCell code = writeByteArray bytes (headerWords + place) (hashOf node) >> emit code place
        {-# INLINE withCell #-}
        once code hash inputs = do
          let !bucket = hash `unsafeShiftR` 40 .&. (sizeofSmallMutableArray buckets - 1)
          before <- placeIn node <$> readSmallArray buckets bucket
          if before >= 0
            then emit (again before) place
            else do
              own <- inputs place
              readSmallArray buckets bucket >>= \others -> writeSmallArray buckets bucket $! Seen node own others
              if own >= capacity then pure (capacity + 1) else emit code own
        {-# INLINE once #-}
    {-# INLINE step #-}

    emit :: Code -> Int -> ST s Int
    emit code place = (place + 1) <$ writeByteArray bytes (2 * (headerWords + capacity) + place) (fromIntegral code :: Word32)
    {-# INLINE emit #-}

placeIn :: Node -> Seen -> Int
placeIn !_ Unseen = -1
placeIn node (Seen other place rest) = if isTrue# (reallyUnsafePtrEquality# node other) then place else placeIn node rest
