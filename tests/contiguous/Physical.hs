{-# LANGUAGE DataKinds #-}

-- | Contiguous buffers and physical layouts from Haskell, against a reading of pagemap.
module Main (main) where

import Control.Exception (try)
import Control.Monad (forM_, replicateM_, unless, void, when)
import Data.Either (isLeft)
import Data.List (isInfixOf)
import Foreign hiding (void)
import Foreign.C.Error (eFAULT, getErrno)
import Pinfold
import Pinfold.Doctor
import Pinfold.ForeignPtr
import Pinfold.Physical
import qualified Pinfold.Vector as Vector
import qualified Data.Vector.Generic as Generic
import System.Exit (ExitCode (..), exitSuccess, exitWith)
import System.IO
import System.Mem (performGC)
import System.IO.Error (tryIOError)
import System.Posix (ProcessStatus (..), forkProcess, getEffectiveUserID, getProcessStatus, setUserID)

check name holds = unless holds (fail name)

refused status words' action = try (void action) >>= check (show status ++ ": " ++ words') . either matches (const False)
  where
    matches failure = errorStatus failure == status && words' `isInfixOf` errorMessage failure

fromPagemap :: Ptr a -> IO Word64
fromPagemap address = withBinaryFile "/proc/self/pagemap" ReadMode $ \pagemap -> alloca $ \entry -> do
  page <- fromIntegral . pageSize <$> getMachine
  let (number, offset) = fromIntegral (ptrToWordPtr address) `divMod` page
  hSeek pagemap AbsoluteSeek (8 * toInteger number)
  8 <- hGetBuf pagemap entry 8
  frame <- (.&. (bit 55 - 1)) <$> peek entry
  pure (frame * page + offset)

matchesPagemap address size = withPhysicalLayout address size $ \runs -> do
  performGC
  check "the runs add up" (sum (map runSize runs) == size)
  forM_ (zip runs (scanl (+) 0 (map runSize runs))) $ \(PhysicalRun start bytes, at) ->
    forM_ [0, bytes - 1] $ \inRun ->
      fromPagemap (address `plusPtr` (at + inRun)) >>= check "a run" . (== start + fromIntegral inRun)
  pure runs

inChild action = forkProcess (action >> exitSuccess) >>= getProcessStatus True False >>= check "the child" . (== Just (Exited ExitSuccess))

twoMiB = 2 * 1024 * 1024 :: Int

dropManyPages = replicateM_ 200 (mallocKindAlignedForeignPtrBytes Contiguous twoMiB 64 :: IO (ForeignPtr ()))

foreign import ccall unsafe "syscall" ioUringSetup :: Int -> Int -> Int -> IO Int

main = do
  user <- getEffectiveUserID
  modes <- mapM (tryIOError . readFile . ("/sys/kernel/mm/transparent_hugepage/" ++)) ["hpage_pmd_size", "enabled"]
  hasRing <- ioUringSetup 425 0 0 >> (== eFAULT) <$> getErrno
  let hasHugePages = case modes of
        [Right "2097152\n", Right enabled] -> "[never]" `notElem` words enabled
        _ -> False
  unless (user == 0 && hasHugePages && hasRing) $
    putStrLn "skipped: Contiguous memory needs root, huge pages and io_uring" >> exitWith (ExitFailure 77)
  sequence [probe Contiguous, probePhysicalAddresses] >>= \answers -> when (any isLeft answers) (fail (show answers))

  let ring = Generic.generate twoMiB fromIntegral :: Vector.Vector 'Contiguous 4096 Word8
  Vector.withPtr ring $ \address -> do
    start <- physicalAddress address
    matchesPagemap address twoMiB >>= check "one run" . (== [PhysicalRun start twoMiB])
    inChild $ do
      refused MemoryLost "fork" (physicalAddress address)
      setUserID 65534
      allocaKindAlignedBytes Contiguous 100 64 (refused PermissionDenied "CAP_SYS_ADMIN" . physicalAddress)
      probePhysicalAddresses >>= check "the probe" . isLeft
      -- The collector makes room under the lock limit.
      dropManyPages
    fromPagemap address >>= check "it stays put" . (== start)
    refused OutOfRange "past the end" (withPhysicalLayout address (twoMiB + 1) pure)
    refused InvalidSize "negative" (withPhysicalLayout address (-1) pure)

  forM_ [(kind, size) | kind <- [Aligned, Locked], size <- [100, 300000]] $ \(kind, size) -> do
    buffer <- mallocKindAlignedForeignPtrBytes kind size 64
    withForeignPtr buffer $ \address -> do
      void (matchesPagemap address size)
      refused InvalidArgument "withPhysicalLayout" (physicalAddress address)

  -- The collector makes room under a limit of four pages.
  setLimit Contiguous (4 * twoMiB)
  dropManyPages
  trim Contiguous
  getStats Contiguous >>= check "at most the vector is left" . (<= twoMiB) . heldBytes
