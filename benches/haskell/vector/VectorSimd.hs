-- | @unsafeXorSSE42@ beside vector-simd's way: @posix_memalign@, a finalizer and an SSE loop.
module VectorSimd (jobs) where

import Control.Monad (when)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Storable as S
import Foreign
import Foreign.C (CInt (..))
import GHC.ForeignPtr (unsafeWithForeignPtr)
import System.IO.Unsafe (unsafeDupablePerformIO)

import Data.Vector.SIMD (A16, Vector, toStorable)
import Data.Vector.SIMD.Algorithms (unsafeXorSSE42)
import Timing

-- | Ours and theirs, on a multiple of 16 bytes.
jobs :: Int -> [Job]
jobs bytes = [pureJob ours (x, y), pureJob (uncurry theirs) (toStorable x, toStorable y)]
  where
    (x, y) = (G.replicate bytes 1, G.replicate bytes 2)

ours :: (Vector A16 Word8, Vector A16 Word8) -> Vector A16 Word8
ours (x, y) = unsafeXorSSE42 x y

theirs :: S.Vector Word8 -> S.Vector Word8 -> S.Vector Word8
theirs x y = unsafeDupablePerformIO $ do
  out <- alloca $ \slot -> do
    failure <- posixMemalign slot 16 bytes
    when (failure /= 0) (fail "posix_memalign")
    peek slot
  with' x $ \p -> with' y $ \q -> xorBy16 out p q bytes
  (`S.unsafeFromForeignPtr0` bytes) <$> newForeignPtr finalizerFree out
  where
    bytes = S.length x
    with' = unsafeWithForeignPtr . fst . S.unsafeToForeignPtr0

foreign import ccall unsafe "posix_memalign" posixMemalign :: Ptr (Ptr a) -> Int -> Int -> IO CInt
foreign import ccall unsafe "xor_by_16" xorBy16 :: Ptr a -> Ptr a -> Ptr a -> Int -> IO ()
