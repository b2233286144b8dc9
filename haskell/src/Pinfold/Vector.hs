{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeFamilies #-}

-- | Vectors with a kind of memory and an alignment in their type. Work on them with
-- "Data.Vector.Generic", whose results keep both, and with "Pinfold.Vector.Kernels".
--
-- >>> let v = G.generate 4 fromIntegral :: Vector 'Aligned 64 Float
-- >>> G.map (* 2) v
-- [0.0,2.0,4.0,6.0]
--
-- Building a vector throws 'Pinfold.PinfoldError' if its memory cannot be had. An alignment that is
-- no power of two is a type error, or throws where it is known only at run time.
module Pinfold.Vector
  ( -- * Types
    Vector
  , MVector
  , AVector
  , Kind (..)
  , KnownKind (..)
  , KnownNat

    -- * Pointers
  , withPtr
  , withAligned
  , withOnStream
  , Stream (..)

    -- * Alignment
  , weaken
  , strengthen

    -- * Storable vectors
  , toStorable
  , fromStorable
  , newStorable

    -- * Byte strings
  , toByteString
  , fromByteString

    -- * Files and sockets
  , hGetVector
  , hPutVector

    -- * Raw memory
  , unsafeFromForeignPtr
  , unsafeCast
  ) where

import Control.Monad (when)
import Control.Monad.ST (runST)
import Data.ByteString (ByteString)
import qualified Data.ByteString.Internal as B
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S
import Data.Word (Word8)
import Foreign.ForeignPtr (ForeignPtr)
import Foreign.ForeignPtr.Unsafe (unsafeForeignPtrToPtr)
import Foreign.Ptr (Ptr)
import Foreign.Storable (Storable (sizeOf))
import GHC.TypeLits (KnownNat)
import System.IO (Handle, hGetBuf, hPutBuf)
import System.IO.Error (eofErrorType, ioeSetErrorString, mkIOError)

import Pinfold (Kind (..))
import Pinfold.Internal.Error (arrayBytes)
import Pinfold.Vector.Checks
import Pinfold.Vector.Memory (KnownKind (..), isAligned)
import Pinfold.Vector.Mutable (Stream (..), newStorable)
import qualified Pinfold.Vector.Mutable as Mutable
import Pinfold.Vector.Operand (frozen)
import Pinfold.Vector.Type

-- $setup
-- >>> :set -XDataKinds -XOverloadedStrings
-- >>> import qualified Data.Vector.Generic as G
-- >>> import qualified Data.Vector.Storable as S
-- >>> import Foreign

-- | The usual vector: ordinary memory, aligned to a cache line. It needs no language extension.
type AVector = Vector 'Aligned 64

-- | /O(1)/. Lends the address of the first element, for reading. A slice has element alignment only.
--
-- >>> withPtr (G.fromList [1, 2, 3] :: Vector 'Aligned 64 Int) (peekArray 3)
-- [1,2,3]
withPtr :: Storable a => Vector k n a -> (Ptr a -> IO b) -> IO b
withPtr = Mutable.withPtr . asMutable
{-# INLINE withPtr #-}

-- | /O(1)/, or /O(n)/ for a misaligned slice. Lends an @n@-aligned address, for reading. A misaligned
-- slice is lent as a temporary copy of the same kind.
--
-- >>> let v = G.fromList [1, 2, 3] :: Vector 'Aligned 64 Int
-- >>> withAligned (G.drop 1 v) (\p -> pure (ptrToWordPtr p `mod` 64 == 0))
-- True
withAligned ::
  forall k n a b. (KnownKind k, KnownAlignment n, Storable a) => Vector k n a -> (Ptr a -> IO b) -> IO b
withAligned v action
  | isAligned @n (address v) = withPtr v action
  | otherwise = do
      copy <- M.clone (asMutable v)
      Mutable.withPtr copy action
{-# INLINE withAligned #-}

-- | /O(1)/. 'withPtr' for an action that queues work on a CUDA stream. The vector may be dropped at
-- once: its memory is not reused until that work is done.
withOnStream :: Storable a => Stream -> Vector k n a -> (Ptr a -> IO b) -> IO b
withOnStream stream = Mutable.withOnStream stream . asMutable
{-# INLINE withOnStream #-}

-- | /O(1)/. Promises less alignment.
--
-- >>> weaken (G.fromList [1, 2] :: Vector 'Aligned 64 Int) :: Vector 'Aligned 16 Int
-- [1,2]
weaken :: AtMost m n => Vector k n a -> Vector k m a
weaken (Vector v) = Vector v
{-# INLINE weaken #-}

-- | /O(1)/. Promises another alignment, if the first element has it. To copy when it has not, use
-- @'fromStorable' . 'toStorable'@.
--
-- >>> let v = weaken (G.fromList [1, 2, 3] :: Vector 'Aligned 64 Int) :: Vector 'Aligned 8 Int
-- >>> map strengthen [v, G.drop 1 v] :: [Maybe (Vector 'Aligned 64 Int)]
-- [Just [1,2,3],Nothing]
strengthen :: forall m k n a. (KnownAlignment m, Storable a) => Vector k n a -> Maybe (Vector k m a)
strengthen v
  | isAligned @m (address v) = Just (Vector (toStorable v))
  | otherwise = Nothing
{-# INLINE strengthen #-}

-- | /O(1)/. The same memory as a Storable vector. What "Data.Vector.Storable" allocates from it, as
-- in @map@ or @force@, is on GHC's heap.
toStorable :: Vector k n a -> S.Vector a
toStorable (Vector v) = v
{-# INLINE toStorable #-}

-- | /O(1)/ if the memory has this kind and alignment already, and else an /O(n)/ copy. Any memory
-- counts as 'Aligned'.
--
-- >>> fromStorable (S.fromList [1, 2, 3]) :: Vector 'Aligned 4096 Int
-- [1,2,3]
fromStorable :: (KnownKind k, KnownAlignment n, Storable a) => S.Vector a -> Vector k n a
fromStorable storable = runST $ do
  source <- S.unsafeThaw storable
  G.unsafeFreeze =<< maybe (M.clone (MVector source)) pure (Mutable.viewStorable source)
{-# INLINE fromStorable #-}

-- | /O(1)/. The same memory as a byte string.
--
-- >>> toByteString (G.map succ (fromByteString "HAL") :: Vector 'Aligned 16 Word8)
-- "IBM"
toByteString :: Vector k n Word8 -> ByteString
toByteString (Vector v) = case S.unsafeToForeignPtr0 v of
  (memory, count) -> B.fromForeignPtr memory 0 count
{-# INLINE toByteString #-}

-- | Copies only when 'fromStorable' would.
fromByteString :: (KnownKind k, KnownAlignment n) => ByteString -> Vector k n Word8
fromByteString bytes = case B.toForeignPtr bytes of
  (memory, start, count) -> fromStorable (S.unsafeFromForeignPtr memory start count)
{-# INLINE fromByteString #-}

-- | /O(n)/. Reads so many elements, or fewer at the end of the file, straight into a vector. It throws
-- an end-of-file error if the file ends inside an element.
hGetVector :: forall k n a. (KnownKind k, KnownAlignment n, Storable a) => Handle -> Int -> IO (Vector k n a)
hGetVector handle count = do
  v <- M.unsafeNew count
  bytes <- Mutable.withPtr v (\to -> hGetBuf handle to (count * each))
  let (whole, extra) = if each == 0 then (count, 0) else bytes `quotRem` each
      cause = "the file ends " ++ show extra ++ " bytes into an element of " ++ show each
  when (extra /= 0) (ioError (mkIOError eofErrorType "hGetVector" (Just handle) Nothing `ioeSetErrorString` cause))
  G.unsafeFreeze (M.unsafeTake whole v)
  where
    each = sizeOf (undefined :: a)

-- | /O(n)/. Writes the elements' bytes, as they are in memory.
hPutVector :: forall k n a. Storable a => Handle -> Vector k n a -> IO ()
hPutVector handle v = withPtr v (\from -> hPutBuf handle from (S.length (toStorable v) * sizeOf (undefined :: a)))

-- | So many elements at a pointer, which nothing may write afterwards. Copies only when 'fromStorable' would.
unsafeFromForeignPtr :: (KnownKind k, KnownAlignment n, Storable a) => ForeignPtr a -> Int -> Vector k n a
unsafeFromForeignPtr memory count = arrayBytes count 1 `seq` fromStorable (S.unsafeFromForeignPtr0 memory count)
{-# INLINE unsafeFromForeignPtr #-}

-- | /O(1)/. The same bytes as elements of another type, as many as fit. The address must suit that type.
--
-- >>> unsafeCast (G.fromList [1, 0, 2, 0, 3] :: AVector Word8) :: AVector Word16
-- [1,2]
unsafeCast :: (Storable a, Storable b) => Vector k n a -> Vector k n b
unsafeCast (Vector v) = Vector (S.unsafeCast v)
{-# INLINE unsafeCast #-}

-- | The same memory, for code that only reads it.
asMutable :: Storable a => Vector k n a -> MVector k n s a
asMutable = MVector . frozen
{-# INLINE asMutable #-}

address :: Storable a => Vector k n a -> Ptr a
address = unsafeForeignPtrToPtr . fst . S.unsafeToForeignPtr0 . toStorable
{-# INLINE address #-}
