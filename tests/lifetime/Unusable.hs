{-# LANGUAGE DataKinds #-}

-- | Where the runtime's names cannot be used, plain memory works and the rest fails at once.
--
-- usage: Unusable FAULT, which @unusable.c@ brings about
module Main (main) where

import Control.Monad
import qualified Data.Vector.Generic as G
import Foreign
import Foreign.C
import Harness
import Pinfold
import Pinfold.ForeignPtr
import Pinfold.Vector (Vector)
import System.Environment (getArgs)
import System.Exit

foreign import ccall "choose_fault" chooseFault :: CString -> IO CInt

main = do
  [fault] <- getArgs
  failed <- newCString fault >>= chooseFault
  when (failed /= 0) $ putStrLn "skipped: this kernel takes no seccomp filter" >> exitWith (ExitFailure 77)
  refuses Unsupported (if fault == "denied" then "process_vm_readv" else "stable names") (marked Locked 100 1)
  kept <- zipWithM plain [0, 100, 5000, 3 * mib] [1 ..]
  inParallel 2 $ \_ -> forM_ [1 .. 1000] $ \n -> mapM_ (\size -> plain size n >>= intact) [100, 50000, mib]
  check (G.sum (G.force (G.enumFromN 1 100000) :: Vector 'Aligned 4096 Int) == 5000050000)
  allocaKindAlignedBytes Locked 8 8 $ \word -> poke word (7 :: Int) >> peek word >>= check . (== 7)
  refuses InvalidAlignment "power of two" (mallocPlainAlignedForeignPtrBytes 8 3)
  refuses OutOfMemory "out of memory" (mallocPlainAlignedForeignPtrBytes (bit 45) 8)
  trim Aligned >> mapM_ intact kept
  residentBytes >>= check . (< 200 * mib)
