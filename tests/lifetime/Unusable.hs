{-# LANGUAGE DataKinds #-}

-- | Where the runtime fails the check at start-up, plain memory works and the rest fails at once.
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

foreign import ccall "choose_fault" chooseFault :: CString -> IO ()

main = do
  [fault] <- getArgs
  newCString fault >>= chooseFault
  refuses Unsupported "large objects" (marked Locked 100 1)
  kept <- zipWithM plain [0, 100, 5000, 3 * mib] [1 ..]
  inParallel 2 $ \_ -> forM_ [1 .. 1000] $ \n -> mapM_ (\size -> plain size n >>= intact) [100, 50000, mib]
  check (G.sum (G.force (G.enumFromN 1 100000) :: Vector 'Aligned 4096 Int) == 5000050000)
  allocaKindAlignedBytes Locked 8 8 $ \word -> poke word (7 :: Int) >> peek word >>= check . (== 7)
  refuses InvalidAlignment "power of two" (mallocPlainAlignedForeignPtrBytes 8 3)
  refuses OutOfMemory "out of memory" (mallocPlainAlignedForeignPtrBytes (bit 45) 8)
  trim Aligned >> mapM_ intact kept
  residentBytes >>= check . (< 200 * mib)
