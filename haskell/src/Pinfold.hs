-- | Host memory that stays put, for SIMD, GPUs and NICs.
module Pinfold (Kind (..)) where

-- | What a buffer promises.
data Kind = Aligned | Locked | CudaHost | CudaWriteCombined | Contiguous
  deriving (Eq, Ord, Show, Read, Enum, Bounded)
