{-# LANGUAGE MagicHash #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE UnboxedTuples #-}

-- | Calls into the Rust kernels.
module Pinfold.Vector.Kernels.Call
  ( Operation (..)
  , shortest
  , patiently
  , writeApart
  , writeInPlace
  , total
  ) where

import Control.Exception (throw)
import Control.Monad (void, when)
import Data.Bits (finiteBitSize, unsafeShiftR, (.&.))
import Data.Maybe (isJust)
import Data.Vector.Storable.Mutable (MVector (..))
import Data.Word (Word64)
import Foreign.Ptr (Ptr)
import Foreign.Storable (sizeOf)
import GHC.Exts (State#)
import GHC.ForeignPtr (unsafeWithForeignPtr)

import Pinfold (PinfoldError (..), Status (OutOfMemory))
import Pinfold.Internal.Pure
import Pinfold.Vector.Kernels.Element (Element (..))

-- | src/kernels/operations.rs has the same list in the same order.
data Operation
  = Sum | Dot
  | Negate | Abs | Signum | Sqrt | Exp | Log | Round | Floor | Ceiling | Truncate | PopCount
  | ShiftLeft | ShiftRight | Libm
  | Xor | And | Or | Add | Sub | Mul | Min | Max | Divide | Power | Quot | Rem | Div | Mod
  | SaturatingAdd | SaturatingSub | GaloisMul | Equal | Less | AtMost
  | MulAdd | Select
  deriving (Enum)

-- | An operation, any constant that stands for its second input, the output, and three inputs. An
-- operation with fewer inputs repeats one.
type Call s a r = Operation -> Maybe a -> MVector s a -> MVector s a -> MVector s a -> MVector s a -> IO r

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
  bits <- call totalUnsafe totalSafe (shortest a b) operation Nothing x x y y
  pure $! fromBits bits
{-# INLINE total #-}

-- | 'min' of two lengths. With a branch, GHC would compile all that follows once for each side.
shortest :: Int -> Int -> Int
shortest a b = b + ((a - b) .&. ((a - b) `unsafeShiftR` (finiteBitSize a - 1)))
{-# INLINE shortest #-}

-- | Calls an entry point on so many elements, through its @unsafe@ or its @safe@ import.
call :: forall s a. Element a => Entry a -> Entry a -> Int -> Call s a Word64
call quick patient count operation factor out x y z =
  with out $ \o -> with x $ \p -> with y $ \q -> with z $ \r ->
    let enter entry = entry o p q r count choice (maybe 0 toBits factor)
     in if count * sizeOf (undefined :: a) < longCallBytes then enter quick else reveal (patiently (enter patient))
  where
    -- @Choice@ in src/kernels/ffi.rs.
    choice = fromEnum operation + 256 * fromEnum (elementType (undefined :: a)) + 65536 * fromEnum (isJust factor)
    -- Right only because a kernel always returns.
    with (MVector _ memory) = unsafeWithForeignPtr memory
{-# INLINE call #-}

-- | Makes a @safe@ call fit for pure code.
patiently :: IO r -> State# Hidden -> (# State# Hidden, r #)
patiently safeCall = hide (uninterrupted safeCall)
{-# NOINLINE patiently #-}

-- | From this size a call is @safe@, so that other threads can collect meanwhile. A shorter one is
-- over in tens of microseconds, whereas a @safe@ one may wait a time slice for its capability.
longCallBytes :: Int
longCallBytes = 1024 * 1024

type Entry a = Ptr a -> Ptr a -> Ptr a -> Ptr a -> Int -> Int -> Word64 -> IO Word64

foreign import ccall unsafe "pinfold_hs_kernel" apartUnsafe :: Entry a
foreign import ccall safe "pinfold_hs_kernel" apartSafe :: Entry a
foreign import ccall unsafe "pinfold_hs_kernel_in_place" inPlaceUnsafe :: Entry a
foreign import ccall safe "pinfold_hs_kernel_in_place" inPlaceSafe :: Entry a
foreign import ccall unsafe "pinfold_hs_kernel_total" totalUnsafe :: Entry a
foreign import ccall safe "pinfold_hs_kernel_total" totalSafe :: Entry a
