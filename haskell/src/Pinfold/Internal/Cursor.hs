{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | Cuts a range of addresses into buffers. @cbits/cursor.c@ says why it needs no lock.
module Pinfold.Internal.Cursor (Cursor, newCursor, advance) where

import Data.Primitive.ByteArray (MutableByteArray (..), newByteArray)
import GHC.Exts
import GHC.IO (IO (..), unIO)

newtype Cursor = Cursor (MutableByteArray RealWorld)

-- | A cursor through so many bytes, which only this capability can move.
newCursor :: Ptr a -> Int -> IO Cursor
newCursor base bytes = do
  state@(MutableByteArray array) <- newByteArray c_cursorBytes
  onThisThread $ \thread -> c_open array thread base bytes (c_largestInChunk bytes)
  pure (Cursor state)

-- | The address for a buffer of this size and alignment, or null.
advance :: Cursor -> Int -> Int -> IO (Ptr a)
advance (Cursor (MutableByteArray array)) size align = onThisThread $ \thread -> c_advance array thread size align
{-# INLINE advance #-}

onThisThread :: (ThreadId# -> IO a) -> IO a
onThisThread call = IO $ \s -> case myThreadId# s of (# s', thread #) -> unIO (call thread) s'
{-# INLINE onThisThread #-}

foreign import ccall unsafe "pinfold_hs_cursor_bytes" c_cursorBytes :: Int
foreign import ccall unsafe "pinfold_hs_largest_in_chunk" c_largestInChunk :: Int -> Int
foreign import ccall unsafe "pinfold_hs_open_cursor"
  c_open :: MutableByteArray# RealWorld -> ThreadId# -> Ptr a -> Int -> Int -> IO ()
foreign import ccall unsafe "pinfold_hs_advance_cursor"
  c_advance :: MutableByteArray# RealWorld -> ThreadId# -> Int -> Int -> IO (Ptr a)
