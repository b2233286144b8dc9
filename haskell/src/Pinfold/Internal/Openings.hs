{-# LANGUAGE CPP #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | Where each capability puts its next buffers.
--
-- The openings are only a cache. A thread may move to another capability at any moment, and a write
-- may be lost, and either costs no more than a trip to the core.
module Pinfold.Internal.Openings (Opening (..), Category (..), chunkCategory, readOpening, writeOpening, dropOpenings, myCapability) where

{- Only its macros are wanted, not its C comments.
#include "DerivedConstants.h"
-}

import Control.Concurrent (getNumCapabilities)
import Data.IORef (IORef, newIORef, readIORef, writeIORef)
import Data.Primitive.SmallArray
import GHC.Exts
import GHC.IO (IO (..), unsafePerformIO)
import Pinfold.Internal.Cursor (Cursor)
import Pinfold.Internal.Group (Group, GroupKey)

data Opening
  = Empty
  | InChunk {-# UNPACK #-} !Cursor {-# UNPACK #-} !GroupKey
  | InGroup {-# UNPACK #-} !Group

-- | Which of a capability's openings. The core numbers those of groups: see @Wish::category@.
newtype Category = Category Int

chunkCategory :: Category
chunkCategory = Category (categories - 1)

categories :: Int
categories = 12

data Table = Table !Int {-# UNPACK #-} !(SmallMutableArray RealWorld Opening)

table :: IORef Table
table = unsafePerformIO (newTable 1 >>= newIORef)
{-# NOINLINE table #-}

newTable :: Int -> IO Table
newTable capabilities = newSmallArray (capabilities * categories) Empty >>= \openings -> pure $! Table capabilities openings

readOpening :: Category -> IO Opening
readOpening (Category category) = do
  Table capabilities openings <- readIORef table
  own <- myCapability
  if own < capabilities then readSmallArray openings (own * categories + category) else pure Empty
{-# INLINE readOpening #-}

writeOpening :: Category -> Opening -> IO ()
writeOpening (Category category) opening = do
  Table capabilities openings <- readIORef table
  own <- myCapability
  if own < capabilities
    then writeSmallArray openings (own * categories + category) $! opening
    else emptyOpenings (own + 1) >> writeOpening (Category category) opening

-- | Lets every capability's chunk and groups die with their buffers.
dropOpenings :: IO ()
dropOpenings = readIORef table >>= \(Table capabilities _) -> emptyOpenings capabilities

emptyOpenings :: Int -> IO ()
emptyOpenings atLeast = getNumCapabilities >>= newTable . max atLeast >>= writeIORef table

-- | @CurrentTSO->cap->no@, in two loads. 'threadCapability' costs as much as a whole allocation.
myCapability :: IO Int
myCapability = IO $ \s0 -> case myThreadId# s0 of
  -- An array's payload starts one word after its header.
  (# s1, thread #) -> case readAddrArray# (unsafeCoerce# thread) (unboxed (OFFSET_StgTSO_cap `quot` 8 - 1)) s1 of
    -- The number has 32 bits, and both platforms are little-endian.
    (# s2, cap #) -> case readIntOffAddr# (plusAddr# cap (unboxed OFFSET_Capability_no)) 0# s2 of
      (# s3, word #) -> (# s3, I# (andI# word 0xffffffff#) #)
{-# INLINE myCapability #-}

unboxed :: Int -> Int#
unboxed (I# n) = n
