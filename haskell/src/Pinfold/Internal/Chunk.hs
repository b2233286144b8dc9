{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE CPP #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
-- Unoptimised code would allocate where it must not.
{-# OPTIONS_GHC -O2 #-}

-- | Small @Aligned@ buffers share a block: each capability bumps a cursor through its own.
--
-- The runtime switches threads only at a heap check or a call. There is neither between reading
-- the capability's number and writing its slot, not even a branch, which could begin with a heap
-- check. So no lock is needed, and an exception finds the slot whole.
module Pinfold.Internal.Chunk (bump, shares, startChunk, dropChunks, dropOwnChunk) where

{- Only its macros are wanted, not its C comments.
#include "DerivedConstants.h"
-}

import Data.Bits ((.&.), (.|.))
import GHC.Exts
import GHC.ForeignPtr (ForeignPtr)
import GHC.IO (IO (..), unIO, unsafePerformIO)
import Pinfold.Internal.Key

-- | Word 0 is the room that one buffer may take. Each capability has a cursor and an end on a cache
-- line of its own, and a key. In place of a key, the array of words means that there is no chunk.
data Chunks = Chunks (MutableByteArray# RealWorld) (MutableArrayArray# RealWorld)

-- | Capabilities from this one up share a slot, whose chunk ends at 0. One less than a power of two.
lastSlot :: Int
lastSlot = 1023

chunks :: Chunks
chunks = unsafePerformIO $ do
  let !(I# count) = lastSlot + 1
      !size = cursorAt count *# 8#
  made <- IO $ \s0 -> case newByteArray# size s0 of
    (# s1, slots #) -> case newArrayArray# count (setByteArray# slots 0# size 0# s1) of
      (# s2, keys #) -> (# s2, Chunks slots keys #)
  made <$ dropAll made
{-# NOINLINE chunks #-}

cursorAt, endAt :: Int# -> Int#
cursorAt capability = capability *# 16# +# 16#
endAt capability = capability *# 16# +# 17#

-- | This capability's slot: @CurrentTSO->cap->no@, in two loads.
-- 'threadCapability' costs as much as a whole allocation.
myCapability :: State# RealWorld -> (# State# RealWorld, Int# #)
myCapability s0 = case myThreadId# s0 of
  -- An array's payload starts one word after its header.
  (# s1, thread #) -> case readAddrArray# (unsafeCoerce# thread) (unboxed (OFFSET_StgTSO_cap `quot` 8 - 1)) s1 of
    -- The number has 32 bits, and both platforms are little-endian.
    (# s2, cap #) -> case readIntOffAddr# (plusAddr# cap (unboxed OFFSET_Capability_no)) 0# s2 of
      (# s3, word #) -> case andI# word 0xffffffff# of
        number -> (# s3, orI# number (negateInt# (number ># unboxed lastSlot)) `andI#` unboxed lastSlot #)
{-# INLINE myCapability #-}

unboxed :: Int -> Int#
unboxed (I# n) = n

-- | Whether such a request is valid, and takes at most @room@ bytes, a power of two or 0.
fitsIn :: Int -> Int -> Int -> Bool
fitsIn room size align =
  (fromIntegral ((occupied size - 1) .|. (align - 1)) :: Word) < fromIntegral room && align .&. (align - 1) == 0
{-# INLINE fitsIn #-}

-- | An empty buffer takes one byte, so that it has an address of its own.
occupied :: Int -> Int
occupied (I# size) = I# (size +# (size ==# 0#))
{-# INLINE occupied #-}

-- | A buffer from this capability's chunk, or else from the fallback.
bump :: Int -> Int -> (ForeignPtr a -> IO b) -> IO b -> IO b
bump size align@(I# align') found (IO fallback) = IO $ \s0 -> case (chunks, occupied size) of
  (Chunks slots keys, I# size') -> case readIntArray# slots 0# s0 of
    (# s1, room #)
      | not (fitsIn (I# room) size align) -> fallback s1
      | (# s2, capability #) <- myCapability s1
      , (# s3, cursor #) <- readIntArray# slots (cursorAt capability) s2
      , (# s4, end #) <- readIntArray# slots (endAt capability) s3
      , (# s5, key #) <- readMutableByteArrayArray# keys capability s4
      , start <- andI# (cursor +# (align' -# 1#)) (negateInt# align')
      , -- Running past the end only marks the chunk as spent.
        s6 <- writeIntArray# slots (cursorAt capability) (start +# size') s5 ->
          if isTrue# (start +# size' <=# end) && not (isTrue# (sameMutableByteArray# key slots))
            then unIO (found (keyedPointer (unsafeCoerce# key) (int2Addr# start))) s6
            else fallback s6
{-# INLINE bump #-}

-- | Whether the request belongs in a chunk of this size, which 'bump' is told for next time.
shares :: Int -> Int -> Int -> IO Bool
shares chunk size align = IO $ \s0 -> case (chunks, chunk `quot` 4) of
  (Chunks slots _, room@(I# room')) -> case readIntArray# slots 0# s0 of
    (# s1, before #) ->
      -- Every capability reads this word, so it is written only when it changes.
      case myCapability (if isTrue# (before ==# room') then s1 else writeIntArray# slots 0# room' s1) of
        (# s2, capability #) -> (# s2, fitsIn room size align && I# capability /= lastSlot #)

-- | Makes a fresh block this capability's chunk, and gives the first buffer from it.
startChunk :: Key -> Ptr () -> Int -> Int -> Int -> IO (ForeignPtr a)
startChunk (Key key) block@(Ptr base) (I# len) size align = IO $ \s0 ->
  case (chunks, alignUp block, occupied size) of
    (Chunks slots keys, Ptr start, I# size')
      | (# s1, capability #) <- myCapability s0
      , s2 <- writeIntArray# slots (cursorAt capability) (addr2Int# start +# size') s1
      , s3 <- writeIntArray# slots (endAt capability) ((addr2Int# base +# len) *# (capability /=# unboxed lastSlot)) s2
      , s4 <- writeMutableByteArrayArray# keys capability (unsafeCoerce# key) s3 ->
          (# s4, keyedPointer key start #)
  where
    alignUp (Ptr address) = case (I# (addr2Int# address) + align - 1) .&. negate align of
      I# aligned -> Ptr (int2Addr# aligned)
{-# NOINLINE startChunk #-}

-- | Lets every capability's chunk die. One that is bumping meanwhile has the key or sees none.
dropChunks :: IO ()
dropChunks = dropAll chunks

dropOwnChunk :: IO ()
dropOwnChunk = IO (\s -> case myCapability s of (# s', n #) -> (# s', I# n #)) >>= dropChunk chunks

dropAll :: Chunks -> IO ()
dropAll these = mapM_ (dropChunk these) [0 .. lastSlot]

dropChunk :: Chunks -> Int -> IO ()
dropChunk (Chunks slots keys) (I# capability) = IO $ \s ->
  (# writeMutableByteArrayArray# keys capability slots s, () #)
