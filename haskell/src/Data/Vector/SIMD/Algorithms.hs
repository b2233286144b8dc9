{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE ScopedTypeVariables #-}

-- | The one kernel of the vector-simd package. "Pinfold.Vector.Kernels" has the others.
module Data.Vector.SIMD.Algorithms (unsafeXorSSE42) where

import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable.Mutable as SM
import Data.Word (Word8)
import Foreign.ForeignPtr (castForeignPtr)
import Foreign.Storable (Storable (sizeOf))
import System.IO.Unsafe (unsafeDupablePerformIO)

import Data.Vector.SIMD.Alignment (A16, AlignedToAtLeast3)
import Data.Vector.SIMD.Type (MVector (..), Vector)
import Pinfold.Vector.Kernels.Call (Operation (Xor), shortest, writeApart)

-- | /O(n)/. The exclusive or of the elements' bytes, as long as the shorter input. Despite its name it
-- is safe at any length and offset, and runs on any CPU.
--
-- >>> import Data.Vector.SIMD
-- >>> let ints = fromListN 2 :: [Int] -> Vector A16 Int
-- >>> toList (unsafeXorSSE42 (ints [1, 2]) (ints [3, 3]) :: Vector A32 Int)
-- [2,1]
unsafeXorSSE42 ::
  (Storable a, AlignedToAtLeast3 A16 o1 o2 o3) => Vector o1 a -> Vector o2 a -> Vector o3 a
unsafeXorSSE42 x y = unsafeDupablePerformIO $ do
  left <- G.unsafeThaw x
  right <- G.unsafeThaw y
  out <- M.unsafeNew (shortest (M.length left) (M.length right))
  writeApart Xor Nothing (bytes out) (bytes left) (bytes right) (bytes right)
  G.unsafeFreeze out
{-# INLINE unsafeXorSSE42 #-}

bytes :: forall o s a. Storable a => MVector o s a -> SM.MVector s Word8
bytes (MVector count memory) = SM.MVector (count * sizeOf (undefined :: a)) (castForeignPtr memory)
{-# INLINE bytes #-}
