-- | Collecting until all that is unreachable has been freed, for trim and for limits.
module Pinfold.Internal.Reclaim (reclaimAll, retrying) where

import Control.Concurrent (yield)
import Control.Exception (throwIO)
import Control.Monad (unless, void, when)
import Data.IORef (atomicWriteIORef, newIORef, readIORef)
import Foreign.C.Types (CBool (..), CInt (..), CUInt (..))
import Foreign.Marshal.Array (allocaArray)
import Foreign.Ptr (Ptr)
import Foreign.Storable (peekElemOff)
import Pinfold.Internal.Chunk (dropChunks)
import Pinfold.Internal.Error
import Pinfold.Internal.Key (afterNextCollection)
import Pinfold.Internal.Kind
import Pinfold.Internal.Lifetime (catchUp)
import System.Mem (performMajorGC, performMinorGC)

-- | Counts of blocks: not yet freed, freed, and whose finalizer has run.
data Progress = Progress {outstanding, released, finalized :: !Int}
  deriving (Eq)

progress :: IO Progress
progress = allocaArray 3 $ \counts -> do
  c_progress counts
  Progress <$> peekElemOff counts 0 <*> peekElemOff counts 1 <*> peekElemOff counts 2

-- | Comes first, because the non-moving collector is slow to give up what a major one promotes.
collectYoung :: IO ()
collectYoung = dropChunks >> performMinorGC >> catchUp

-- | One major collection, and the finalizers that it starts. A stuck one is waited for briefly.
collectOld :: IO ()
collectOld = do
  hasRun <- newIORef False
  afterNextCollection (atomicWriteIORef hasRun True)
  dropChunks
  performMajorGC
  when (c_collectsConcurrently /= 0) (nap 20000)
  let await napsLeft = do
        before <- finalized <$> progress
        yield
        isLast <- readIORef hasRun
        -- An earlier collection's finalizers may be running on another capability.
        nap 50
        isBusy <- (/= before) . finalized <$> progress
        if isBusy then await patience else unless (isLast || napsLeft == 0) (await (napsLeft - 1))
  await patience
  catchUp
  where
    patience = 500 :: Int
    -- Unlike threadDelay, this is no interruptible operation.
    nap = void . c_usleep

-- | It takes two collections to free an old block, or one that another finalizer had.
reclaimAll :: IO ()
reclaimAll = collectYoung >> go (0 :: Int)
  where
    go rounds = do
      before <- progress
      when (outstanding before > 0) $ do
        collectOld
        after <- progress
        when (rounds < 1 || rounds < 7 && finalized after /= finalized before) (go (rounds + 1))

-- | Runs an allocation of so many bytes. While memory is short, collects and tries again.
retrying :: Kind -> Int -> IO (Either PinfoldError a) -> IO a
retrying kind size attempt = go (0 :: Int) (0 :: Int)
  where
    go rounds idleRounds = attempt >>= either (recover rounds idleRounds) pure
    recover rounds idleRounds failure = do
      before <- progress
      mayFit <- c_mayFitLater (toCKind kind) size
      let isShortage = errorStatus failure `elem` [LimitReached, OutOfMemory, LockLimit]
          -- Another thread's collection may have freed everything since the attempt.
          isHopeless = idleRounds > 3 || rounds > 64 || rounds > 0 && outstanding before == 0 && idleRounds > 0
      when (not isShortage || mayFit == 0 || isHopeless) (throwIO failure)
      if rounds == 0 then collectYoung else collectOld
      after <- progress
      go (rounds + 1) (if (released after, finalized after) == (released before, finalized before) then idleRounds + 1 else 0)

foreign import ccall unsafe "pinfold_hs_progress" c_progress :: Ptr Int -> IO ()
foreign import ccall unsafe "pinfold_hs_may_fit_later" c_mayFitLater :: CKind -> Int -> IO CBool
foreign import ccall unsafe "pinfold_hs_collects_concurrently" c_collectsConcurrently :: CBool
foreign import ccall safe "usleep" c_usleep :: CUInt -> IO CInt
