-- | Plain buffers on GHC's pinned heap, which alone can free part of what small buffers share.
module Pinfold.Internal.Heap (mayUseHeap, onHeap) where

import Data.Bits ((.&.))
import Data.Primitive.ByteArray
import Data.Word (Word32)
import Foreign.Ptr (minusPtr, nullPtr, plusPtr)
import Foreign.Storable (peek, peekByteOff)
import GHC.ForeignPtr (ForeignPtr (..))
import GHC.Ptr (Ptr (..))
import Pinfold.Internal.Contents (contentsKeepingArray)

-- | Whether the core's latest advice was the heap for this size and alignment, with no collection since.
mayUseHeap :: Int -> Int -> IO Bool
mayUseHeap size align = do
  largest <- peek permit
  if fromIntegral size <= largest && fromIntegral (align - 1) < largest && align .&. (align - 1) == 0
    then (==) <$> (peekByteOff permit 8 >>= peek) <*> (peekByteOff permit 16 :: IO Word32)
    else pure False
{-# INLINE mayUseHeap #-}

-- | GHC aligns an array by padding it within a block, which suits only small alignments.
onHeap :: Int -> Int -> IO (ForeignPtr a)
onHeap size align = do
  bytes@(MutableByteArray array) <-
    if align <= 512 then newAlignedPinnedByteArray size align else newPinnedByteArray (size + align)
  case nullPtr `plusPtr` ((mutableByteArrayContents bytes `minusPtr` nullPtr + align - 1) .&. negate align) of
    Ptr address -> pure (ForeignPtr address (contentsKeepingArray array))
{-# INLINE onHeap #-}

foreign import ccall "&pinfold_hs_heap_permit" permit :: Ptr Word
