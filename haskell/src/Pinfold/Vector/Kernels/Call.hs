{-# LANGUAGE ScopedTypeVariables #-}

-- | Calls into the Rust kernels, on as many elements as the shortest argument has.
module Pinfold.Vector.Kernels.Call
  ( Operation (..)
  , write
  , total
  , totalOfProducts
  ) where

import Control.Exception (throwIO)
import Control.Monad (when)
import Data.Vector.Storable.Mutable (MVector (..))
import Data.Word (Word32, Word64)
import Foreign.C.Types (CBool (..))
import Foreign.Ptr (Ptr)
import Foreign.Storable (sizeOf)
import GHC.ForeignPtr (unsafeWithForeignPtr)

import Pinfold (PinfoldError (..), Status (OutOfMemory))
import Pinfold.Vector.Kernels.Element (Element (..))

-- | src/kernels/operations.rs has the same list in the same order.
data Operation = Xor | And | Or | Add | Sub | Mul | Min | Max | Scale | MulAdd
  deriving (Enum)

-- | From this size a call is @safe@, so that other threads can collect meanwhile. A shorter one takes
-- tens of microseconds at most, whereas a @safe@ call may wait a time slice to get its capability back.
longCallBytes :: Int
longCallBytes = 1024 * 1024

-- | Takes the bits of the factor for 'Scale', the output, and three inputs. An operation with fewer
-- inputs repeats one.
write ::
  forall s a.
  Element a =>
  Operation -> Word64 -> MVector s a -> MVector s a -> MVector s a -> MVector s a -> IO ()
write operation factor out x y z = do
  let bytes = min (min (size out) (size x)) (min (size y) (size z))
      call kernel =
        with out $ \o -> with x $ \p -> with y $ \q -> with z $ \r ->
          kernel o p q r bytes factor (code operation) (elementCode out)
      {-# INLINE call #-}
  done <- if bytes < longCallBytes then call writeShort else call writeLong
  when (done == 0) (throwIO noRoomToStage)
{-# INLINE write #-}

noRoomToStage :: PinfoldError
noRoomToStage = PinfoldError OutOfMemory "no memory to stage a kernel whose arguments overlap"

total :: Element a => MVector s a -> IO a
total x = fmap fromBits . with x $ \p ->
  if size x < longCallBytes
    then sumShort (elementCode x) p (size x)
    else sumLong (elementCode x) p (size x)
{-# INLINE total #-}

totalOfProducts :: Element a => MVector s a -> MVector s a -> IO a
totalOfProducts x y = fmap fromBits . with x $ \p -> with y $ \q ->
  if bytes < longCallBytes
    then dotShort (elementCode x) p q bytes
    else dotLong (elementCode x) p q bytes
  where
    bytes = min (size x) (size y)
{-# INLINE totalOfProducts #-}

-- | Right only because a kernel always returns.
with :: MVector s a -> (Ptr a -> IO b) -> IO b
with (MVector _ memory) = unsafeWithForeignPtr memory
{-# INLINE with #-}

size :: forall s a. Element a => MVector s a -> Int
size (MVector count _) = count * sizeOf (undefined :: a)
{-# INLINE size #-}

elementCode :: forall s a. Element a => MVector s a -> Word32
elementCode _ = code (elementType (undefined :: a))
{-# INLINE elementCode #-}

code :: Enum e => e -> Word32
code = fromIntegral . fromEnum
{-# INLINE code #-}

type Write a = Ptr a -> Ptr a -> Ptr a -> Ptr a -> Int -> Word64 -> Word32 -> Word32 -> IO CBool
type Sum a = Word32 -> Ptr a -> Int -> IO Word64
type Dot a = Word32 -> Ptr a -> Ptr a -> Int -> IO Word64

foreign import ccall unsafe "pinfold_hs_kernel_write" writeShort :: Write a
foreign import ccall safe "pinfold_hs_kernel_write" writeLong :: Write a
foreign import ccall unsafe "pinfold_hs_kernel_sum" sumShort :: Sum a
foreign import ccall safe "pinfold_hs_kernel_sum" sumLong :: Sum a
foreign import ccall unsafe "pinfold_hs_kernel_dot" dotShort :: Dot a
foreign import ccall safe "pinfold_hs_kernel_dot" dotLong :: Dot a
