-- | The kinds of memory.
module Pinfold.Internal.Kind (Kind (..), CKind, toCKind) where

import Data.Word (Word32)

-- | What a buffer promises. No kind ever moves, and a request never gets a weaker kind.
data Kind
  = -- | Ordinary memory, with huge pages behind large buffers.
    Aligned
  | -- | Resident and never swapped.
    Locked
  | -- | Page-locked for every CUDA context and mapped into the device.
    CudaHost
  | -- | The same but write-combined: slow to read, and unsafe for CPU atomics on Arm.
    CudaWriteCombined
  | -- | One run of physical memory that keeps its physical address.
    Contiguous
  deriving (Eq, Ord, Show, Read, Enum, Bounded)

-- | @pinfold_kind@.
type CKind = Word32

toCKind :: Kind -> CKind
toCKind = fromIntegral . fromEnum
