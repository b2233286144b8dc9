{-# LANGUAGE MagicHash #-}

-- | The half of a 'ForeignPtr' that keeps its memory alive and takes its finalizers.
--
-- base's constructors keep either a byte array or finalizers. Libraries read and even shrink the
-- array of a @MallocPtr@, so we use 'PlainForeignPtr', and tie the memory's owner to its variable.
module Pinfold.Internal.Contents (contentsKeepingKey, contentsKeepingArray, finalizedCount) where

import Control.Monad (void)
import Data.IORef (IORef, atomicModifyIORef', mkWeakIORef, newIORef, readIORef)
import Data.Primitive.ByteArray (MutableByteArray (..))
import GHC.Exts (MutVar#, MutableByteArray#, RealWorld, nullAddr#)
import GHC.ForeignPtr
import GHC.IORef (atomicSwapIORef)
import Pinfold.Internal.Key (Key (..))
import Pinfold.Internal.Witness (touch)
import System.IO.Unsafe (unsafeInterleaveIO, unsafePerformIO)

-- | Leave the result a thunk, which takes three words. It is forced only when someone adds or runs
-- a finalizer. Apply it anew for each pointer, so that each has finalizers of its own.
contentsKeepingKey :: MutVar# RealWorld [a] -> ForeignPtrContents
contentsKeepingKey key = contentsKeeping (Key key)
{-# NOINLINE contentsKeepingKey #-}

contentsKeepingArray :: MutableByteArray# RealWorld -> ForeignPtrContents
contentsKeepingArray array = contentsKeeping (MutableByteArray array)
{-# NOINLINE contentsKeepingArray #-}

contentsKeeping :: owner -> ForeignPtrContents
contentsKeeping owner = unsafePerformIO $ do
  variable <- newIORef NoFinalizers
  PlainForeignPtr variable <$ tie owner variable
{-# NOINLINE contentsKeeping #-}

-- | Keeps the owner for as long as the variable, through the finalizer of a weak pointer.
--
-- That finalizer also runs if another finalizer still has the variable. So it moves the owner into
-- the variable, as a thunk that ties the two again if base ever looks there.
tie :: owner -> IORef Finalizers -> IO ()
tie owner variable = void . mkWeakIORef variable $ do
  tiesAgain <- unsafeInterleaveIO (NoFinalizers <$ tie owner variable)
  displaced <- atomicSwapIORef variable tiesAgain >>= newIORef
  finalizeForeignPtr (ForeignPtr nullAddr# (PlainForeignPtr displaced))
  touch owner
  atomicModifyIORef' finalized (\count -> (count + 1, ()))

-- | How many such finalizers have run. Each leaves memory that a further collection may free.
finalizedCount :: IO Int
finalizedCount = readIORef finalized

finalized :: IORef Int
finalized = unsafePerformIO (newIORef 0)
{-# NOINLINE finalized #-}
