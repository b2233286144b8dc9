-- | The core's errors as exceptions.
module Pinfold.Internal.Error
  ( PinfoldError (..)
  , Status (..)
  , CError
  , tryCore
  , callCore
  , arrayBytes
  , timeOrNever
  ) where

import Control.Exception (Exception (..), throwIO)
import Data.Bits ((.|.))
import Data.Int (Int64)
import Foreign.C.Types (CInt (..))
import Foreign.Marshal.Alloc (allocaBytesAligned)
import Foreign.Ptr (Ptr, plusPtr)
import Foreign.Storable (peekByteOff)
import GHC.Foreign (peekCString)
import GHC.IO.Encoding.Failure (CodingFailureMode (..))
import GHC.IO.Encoding.UTF8 (mkUTF8)
import Pinfold.Internal.Layout
import Pinfold.Internal.Pure (uninterrupted)
import System.IO.Unsafe (unsafeDupablePerformIO)

-- | Why a call failed: C's @pinfold_status@, without success.
data Status
  = -- | The alignment is no power of two, or is above 1 GiB.
    InvalidAlignment
  | -- | The size is negative, overflows, or is beyond any address space.
    InvalidSize
  | -- | The number names no kind of memory.
    UnknownKind
  | -- | Another argument is wrong; the message says which.
    InvalidArgument
  | -- | The limit that the program set for this kind is reached.
    LimitReached
  | -- | The OS or the driver has no more memory to give.
    OutOfMemory
  | -- | The OS's limit on locked memory is reached.
    LockLimit
  | -- | No live buffer holds the address.
    NotFound
  | -- | The range runs past the end of its buffer.
    OutOfRange
  | -- | The process lacks a privilege.
    PermissionDenied
  | -- | This machine, as it is set up, cannot do what was asked.
    Unsupported
  | -- | CUDA cannot be used: no driver, a stub or old one, no device, or a forked child.
    CudaUnavailable
  | -- | A CUDA call failed.
    CudaFailed
  | -- | The buffer's pages are gone, with a CUDA context or across a fork, or a child could not lock them.
    MemoryLost
  | -- | A fault in pinfold itself.
    Internal
  | -- | A wait for a deleter or a device gave up. The work goes on in the background.
    TimedOut
  deriving (Eq, Ord, Show, Enum, Bounded)

-- | What every function of this package throws.
data PinfoldError = PinfoldError
  { errorStatus :: !Status
  , errorMessage :: String
  -- ^ The cause and, where there is one, the remedy.
  }
  deriving (Eq)

instance Show PinfoldError where
  show (PinfoldError status message) = "pinfold: " ++ message ++ " (" ++ show status ++ ")"

instance Exception PinfoldError

-- | @pinfold_error@.
data CError

-- | Runs a call that takes a @pinfold_error *@. A thunk may make it, even if the import is @safe@.
tryCore :: (Ptr CError -> IO a) -> IO (Either PinfoldError a)
tryCore call = allocaBytesAligned errorBytes 8 $ \cError -> do
  result <- uninterrupted (call cError)
  status <- peekByteOff cError errorStatusAt :: IO CInt
  if status == 0
    then pure (Right result)
    else do
      message <- peekCString (mkUTF8 TransliterateCodingFailure) (cError `plusPtr` errorMessageAt)
      pure (Left (PinfoldError (toEnum (fromIntegral status - 1)) message))

-- | 'tryCore', throwing the error.
callCore :: (Ptr CError -> IO a) -> IO a
callCore call = tryCore call >>= either throwIO pure

-- | The bytes in so many elements of this size. Throws for a negative length or an overflow.
-- It is pure so that it does not make its caller lazy: see "Pinfold.Internal.Pure".
arrayBytes :: Int -> Int -> Int
arrayBytes count each
  | (fromIntegral (count .|. each) :: Word) < 2147483648 = count * each
  | otherwise = checkedBytes count each
{-# INLINE arrayBytes #-}

checkedBytes :: Int -> Int -> Int
checkedBytes count each = unsafeDupablePerformIO (count * each <$ callCore (c_checkArray count each))
{-# NOINLINE checkedBytes #-}

-- | A time in milliseconds as the core takes it. The text names it in an error.
timeOrNever :: String -> Maybe Int -> IO Int64
timeOrNever name milliseconds
  | any (< 0) milliseconds = throwIO (PinfoldError InvalidArgument ("the " ++ name ++ " is negative; Nothing turns it off"))
  | otherwise = pure (maybe (-1) fromIntegral milliseconds)

foreign import ccall unsafe "pinfold_hs_check_array"
  c_checkArray :: Int -> Int -> Ptr CError -> IO CInt
