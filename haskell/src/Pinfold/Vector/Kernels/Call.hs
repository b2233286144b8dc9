{-# LANGUAGE MagicHash #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE UnboxedTuples #-}

-- | Calls into the Rust kernels.
module Pinfold.Vector.Kernels.Call
  ( Operation (..)
  , shortest
  , writeApart
  , writeInPlace
  , total
  ) where

import Control.Exception (throw)
import Control.Monad (void, when)
import Data.Bits (finiteBitSize, unsafeShiftR, (.&.))
import Data.Vector.Storable.Mutable (MVector (..))
import Data.Word (Word32, Word64)
import Foreign.C.Types (CBool (..))
import Foreign.Ptr (Ptr)
import Foreign.Storable (sizeOf)
import GHC.Exts (State#)
import GHC.ForeignPtr (unsafeWithForeignPtr)

import Pinfold (PinfoldError (..), Status (OutOfMemory))
import Pinfold.Internal.Pure
import Pinfold.Vector.Kernels.Element (Element (..))

-- | src/kernels/operations.rs has the same list in the same order.
data Operation = Xor | And | Or | Add | Sub | Mul | Min | Max | Scale | MulAdd | Sum | Dot
  deriving (Enum)

-- | An operation, the bits of the factor for 'Scale', the output, and three inputs. An operation
-- with fewer inputs repeats one.
type Call s a r = Operation -> Word64 -> MVector s a -> MVector s a -> MVector s a -> MVector s a -> IO r

-- | Fills an output that overlaps no input and is no longer than any.
writeApart :: Element a => Call s a ()
writeApart operation factor out@(MVector count _) x y z =
  void (call apartUnsafe apartSafe count operation factor out x y z)
{-# INLINE writeApart #-}

-- | Writes as many elements as the shortest argument has.
writeInPlace :: Element a => Call s a ()
writeInPlace operation factor out@(MVector a _) x@(MVector b _) y@(MVector c _) z@(MVector d _) = do
  done <- call inPlaceUnsafe inPlaceSafe (shortest (shortest a b) (shortest c d)) operation factor out x y z
  when (done == 0) (throw noRoomToStage)
{-# INLINE writeInPlace #-}

noRoomToStage :: PinfoldError
noRoomToStage = PinfoldError OutOfMemory "no memory to stage a kernel whose arguments overlap"

-- | 'Sum' or 'Dot', over the shorter input.
total :: Element a => Operation -> MVector s a -> MVector s a -> IO a
total operation x@(MVector a _) y@(MVector b _) = do
  bits <- call apartUnsafe apartSafe (shortest a b) operation 0 x x y y
  pure $! fromBits bits
{-# INLINE total #-}

-- | 'min' of two lengths. With a branch, GHC would compile all that follows once for each side.
shortest :: Int -> Int -> Int
shortest a b = b + ((a - b) .&. ((a - b) `unsafeShiftR` (finiteBitSize a - 1)))
{-# INLINE shortest #-}

-- | Calls an entry point on so many elements, through its @unsafe@ or its @safe@ import.
call :: forall s a r. Element a => Entry a r -> Entry a r -> Int -> Call s a r
call quick patient count operation factor out x y z =
  with out $ \o -> with x $ \p -> with y $ \q -> with z $ \r ->
    if bytes < longCallBytes
      then quick o p q r bytes factor (code operation) element
      else reveal (patiently (patient o p q r bytes factor (code operation) element))
  where
    bytes = count * sizeOf (undefined :: a)
    element = code (elementType (undefined :: a))
    -- Right only because a kernel always returns.
    with (MVector _ memory) = unsafeWithForeignPtr memory
{-# INLINE call #-}

patiently :: IO r -> State# Hidden -> (# State# Hidden, r #)
patiently safeCall = hide (uninterrupted safeCall)
{-# NOINLINE patiently #-}

-- | From this size a call is @safe@, so that other threads can collect meanwhile. A shorter one is
-- over in tens of microseconds, whereas a @safe@ one may wait a time slice for its capability.
longCallBytes :: Int
longCallBytes = 1024 * 1024

code :: Enum e => e -> Word32
code = fromIntegral . fromEnum
{-# INLINE code #-}

type Entry a r = Ptr a -> Ptr a -> Ptr a -> Ptr a -> Int -> Word64 -> Word32 -> Word32 -> IO r

foreign import ccall unsafe "pinfold_hs_kernel" apartUnsafe :: Entry a Word64
foreign import ccall safe "pinfold_hs_kernel" apartSafe :: Entry a Word64
foreign import ccall unsafe "pinfold_hs_kernel_in_place" inPlaceUnsafe :: Entry a CBool
foreign import ccall safe "pinfold_hs_kernel_in_place" inPlaceSafe :: Entry a CBool
