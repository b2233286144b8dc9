{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | Calls into the core's evaluator.
module Pinfold.Vector.Expression.Run (Goal (..), Arguments (..), lengthOf, writeTo, totalOf) where

import Control.Exception (ArithException (..), throw)
import Control.Monad (when)
import Control.Monad.Primitive (touch)
import Data.Primitive.ByteArray
import Data.Vector.Storable.Mutable (MVector (..))
import Data.Word (Word32, Word64)
import Foreign.Ptr (Ptr, castPtr)
import GHC.Exts (RealWorld)
import GHC.ForeignPtr (ForeignPtr, unsafeWithForeignPtr)
import Pinfold.Internal.Error
import Pinfold.Internal.Pure
import Pinfold.Vector.Expression.Formula
import Pinfold.Vector.Kernels.Call (patiently, shortest)

-- | @src/kernels/expression/program.rs@ has the same list in the same order.
data Goal = WriteApart | WriteInPlace | Sum | Minimum | Maximum | MinIndex | MaxIndex
  deriving (Enum)

-- | The length of the shortest of the call's vectors, and their memory. Fewer than three repeat one.
data Arguments = Arguments !Int !(ForeignPtr ()) !(ForeignPtr ()) !(ForeignPtr ())

-- | How many elements a formula gives.
lengthOf :: Formula -> Arguments -> Int
lengthOf formula (Arguments count _ _ _)
  | both == maxBound = endless
  | otherwise = both
  where
    both = shortest count (capturedLength formula)
{-# INLINE lengthOf #-}

endless :: a
endless = throw (PinfoldError InvalidArgument "an expression that reads no vector has no length")
{-# NOINLINE endless #-}

-- | Fills an output that is no longer than any input.
writeTo :: Goal -> Formula -> Arguments -> MVector s a -> IO ()
writeTo goal formula@(Formula (ByteArray bytes) _) arguments (MVector count memory) =
  unsafeWithForeignPtr memory $ \out -> calling goal formula arguments count (c_write bytes (castPtr out)) $
    \call -> pinned formula (\copy -> call (c_evaluate copy (castPtr out)))
{-# INLINE writeTo #-}

-- | The bits of a total over so many elements.
totalOf :: Goal -> Formula -> Arguments -> Int -> IO Word64
totalOf goal formula@(Formula (ByteArray bytes) _) arguments count = do
  result@(MutableByteArray cell) <- newByteArray 8
  calling goal formula arguments count (c_total bytes cell) $ \call -> pinned formula $ \copy -> do
    fixed <- newPinnedByteArray 8
    call (c_evaluate copy (castPtr (mutableByteArrayContents fixed))) <* copyMutableByteArray result 0 fixed 0 8
  readByteArray result 0
{-# INLINE totalOf #-}

-- | The evaluator, given its formula and its output.
type Entry = Ptr () -> Ptr () -> Ptr () -> Int -> Word32 -> IO Int

-- | Takes an @unsafe@ entry for short work, and for long work a way to call a @safe@ one.
calling :: Goal -> Formula -> Arguments -> Int -> Entry -> ((Entry -> IO Int) -> IO Int) -> IO ()
calling goal formula@(Formula _ tree) (Arguments _ x y z) count quick patient =
  unsafeWithForeignPtr x $ \p -> unsafeWithForeignPtr y $ \q -> unsafeWithForeignPtr z $ \r -> do
    let call entry = entry p q r count (fromIntegral (fromEnum goal))
    fault <- if count * termCount formula < longCallWork then call quick else reveal (patiently (patient call))
    touch tree
    when (fault /= 0) (failWith fault)
{-# INLINE calling #-}

-- | From so many elements times terms, a call lets other threads collect meanwhile.
longCallWork :: Int
longCallWork = 2000000

-- | The collector may move a formula during a @safe@ call.
pinned :: Formula -> (Ptr () -> IO a) -> IO a
pinned (Formula bytes _) use = do
  copy <- newPinnedByteArray (sizeofByteArray bytes)
  copyByteArray copy 0 bytes 0 (sizeofByteArray bytes)
  use (castPtr (mutableByteArrayContents copy)) <* touch copy

-- | The numbers are those of @Fault@ in @src/kernels/expression/evaluate.rs@.
failWith :: Int -> a
failWith 1 = throw Overflow
failWith 2 = throw DivideByZero
failWith _ = throw (PinfoldError OutOfMemory "no memory to evaluate an expression")
{-# NOINLINE failWith #-}

foreign import ccall unsafe "pinfold_hs_evaluate" c_write :: ByteArray# -> Ptr () -> Entry
foreign import ccall unsafe "pinfold_hs_evaluate" c_total :: ByteArray# -> MutableByteArray# RealWorld -> Entry
foreign import ccall safe "pinfold_hs_evaluate" c_evaluate :: Ptr () -> Ptr () -> Entry
