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
import Pinfold.Internal.Contents (finalizedCount)
import Pinfold.Internal.Error
import Pinfold.Internal.Lifetime (catchUp)
import Pinfold.Internal.Pure (uninterrupted)
import Pinfold.Internal.Request
import Pinfold.Internal.Openings (dropOpenings)
import Pinfold.Internal.Witness (afterNextCollection, isNonMoving)
import System.Mem (performMajorGC, performMinorGC)

data Progress = Progress
  { liveGroups :: !Int
  , steps :: !Int
  -- ^ It grows whenever memory is freed, or comes one collection nearer to that.
  }

progress :: IO Progress
progress = allocaArray 2 $ \counts -> do
  c_progress counts
  Progress <$> peekElemOff counts 0 <*> ((+) <$> peekElemOff counts 1 <*> finalizedCount)

-- | Comes first, because the non-moving collector is slow to give up what a major one promotes.
collectYoung :: IO ()
collectYoung = dropOpenings >> uninterrupted performMinorGC >> catchUp

-- | One major collection. If that frees nothing, the finalizers that it starts may be holding the
-- memory, so we wait for them, but only briefly.
-- It takes the number of such collections that have just been in vain.
collectOld :: Int -> IO ()
collectOld idleRounds = do
  before <- progress
  haveFinalizersRun <- newIORef False
  afterNextCollection (atomicWriteIORef haveFinalizersRun True)
  dropOpenings
  uninterrupted performMajorGC
  -- That collector marks in the background, and the core looks at witnesses only after a collection.
  if isNonMoving then nap (5000 * 4 ^ idleRounds) >> collectYoung else catchUp
  after <- progress
  let await napsLeft = do
        yield
        haveRun <- readIORef haveFinalizersRun
        unless (haveRun || napsLeft == 0) (nap 50 >> await (napsLeft - 1))
  when (steps after == steps before) (await (200 :: Int))
  where
    -- Unlike threadDelay, this is no interruptible operation.
    nap = void . uninterrupted . c_usleep

-- | Counts one more round in vain, or starts again if there has been progress.
idleRoundsAfter :: Progress -> Int -> IO Int
idleRoundsAfter before idleRounds = (\after -> if steps after == steps before then idleRounds + 1 else 0) <$> progress

-- | It takes two collections to free a block that a finalizer had.
reclaimAll :: IO ()
reclaimAll = catchUp >> collectYoung >> go (0 :: Int) (0 :: Int)
  where
    go rounds idleRounds = do
      before <- progress
      when (liveGroups before > 0 && idleRounds < 2 && rounds < 8) $ do
        collectOld idleRounds
        idleRoundsAfter before idleRounds >>= go (rounds + 1)

-- | Runs an allocation. While memory is short, collects and tries again.
retrying :: Request -> IO (Either PinfoldError a) -> IO a
retrying (Request wish size _) attempt = go (0 :: Int) (0 :: Int)
  where
    go rounds idleRounds = attempt >>= either (recover rounds idleRounds) pure
    recover rounds idleRounds failure = do
      before <- progress
      mayFit <- c_mayFitLater wish size
      let isShortage = errorStatus failure `elem` [LimitReached, OutOfMemory, LockLimit]
          -- Another thread's collection may have freed everything since the attempt.
          isHopeless = idleRounds > (if isNonMoving then 4 else 3) || rounds > 64 || liveGroups before == 0 && idleRounds > 0
      when (not isShortage || mayFit == 0 || isHopeless) (throwIO failure)
      if rounds == 0 then collectYoung else collectOld idleRounds
      idleRoundsAfter before idleRounds >>= go (rounds + 1)

foreign import ccall unsafe "pinfold_hs_progress" c_progress :: Ptr Int -> IO ()
foreign import ccall unsafe "pinfold_hs_may_fit_later" c_mayFitLater :: Wish -> Int -> IO CBool
foreign import ccall safe "usleep" c_usleep :: CUInt -> IO CInt
