-- | Buffers that can tell whether they were overwritten, and the checks that the scenarios share.
module Harness where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.List (isInfixOf)
import Foreign
import Foreign.C.Types (CBool (..))
import GHC.Clock (getMonotonicTime)
import GHC.RTS.Flags (GCFlags (minAllocAreaSize), getGCFlags)
import GHC.Stack (HasCallStack)
import Pinfold
import Pinfold.ForeignPtr

check :: HasCallStack => Bool -> IO ()
check holds = unless holds (error "check failed")

-- | The action throws this status, with these words in its message.
refuses :: HasCallStack => Status -> String -> IO a -> IO ()
refuses status words' action = try action >>= either verify (const (error "no error was thrown"))
  where
    verify failure = unless (errorStatus failure == status && words' `isInfixOf` errorMessage failure) (error (show failure))

foreign import ccall "pinfold_hs_collects_concurrently" isNonMoving :: CBool

mib :: Int
mib = 1024 * 1024

-- | A buffer filled with one byte.
data Marked = Marked !(ForeignPtr Word8) !Int !Word8

-- | Takes a size and an alignment.
type Allocator = Int -> Int -> IO (ForeignPtr Word8)

-- | Each takes a size and a seed.
marked :: Kind -> Int -> Int -> IO Marked
marked = markedBy . mallocKindAlignedForeignPtrBytes

plain :: Int -> Int -> IO Marked
plain = markedBy mallocPlainAlignedForeignPtrBytes

markedBy :: Allocator -> Int -> Int -> IO Marked
markedBy allocate size seed = do
  let byte = fromIntegral (1 + seed `mod` 255)
  pointer <- allocate size 64
  withForeignPtr pointer $ \bytes -> fillBytes bytes byte size
  pure $! Marked pointer size byte

isIntact :: Marked -> IO Bool
isIntact (Marked pointer size byte) = withForeignPtr pointer $ \bytes ->
  all (== byte) <$> mapM (peekElemOff bytes) [at | size > 0, at <- [0, size `quot` 2, size - 1]]

intact :: HasCallStack => Marked -> IO ()
intact = isIntact >=> check

-- | A seeded stream of numbers that are not negative.
randoms :: Int -> [Int]
randoms = map ((.&. 0x3fffffff) . (`shiftR` 33)) . drop 1 . iterate (\x -> x * 6364136223846793005 + 1442695040888963407)

-- | Mostly plain buffers that may share a chunk, and some of every other sort.
anyBuffer :: Int -> IO Marked
anyBuffer random
  | random `mod` 37 == 0 = marked Locked (random `mod` 200) random
  | random `mod` 5 == 0 = marked Aligned size random
  | otherwise = plain size random
  where
    size = random `shiftR` 8 `mod` (if random `mod` 101 == 0 then 600000 else 64 `shiftL` (random `mod` 8))

live :: Kind -> IO Int
live kind = liveBytes <$> getStats kind

underLimit :: Int -> IO a -> IO a
underLimit limit action = setLimit Aligned limit *> action <* setLimit Aligned maxBound

-- | The most that docs/architecture.md lets chunks and shared groups hold.
sharingBound :: IO Int
sharingBound = do
  nursery <- (* 4096) . fromIntegral . minAllocAreaSize <$> getGCFlags
  (\capabilities -> 8 * mib * capabilities + nursery `quot` 2) <$> getNumCapabilities

-- | Runs an action while survivors hold all the memory that may be shared.
withSharingSpent :: IO a -> IO a
withSharingSpent action = do
  bound <- sharingBound
  survivors <- forM [0 .. bound `quot` 50000] $ \n -> plain 8 n <* plain 100000 n
  action <* mapM_ intact survivors

-- | Runs an action with small plain buffers in chunks, on GHC's heap, and in tracked groups.
inEveryPlace :: IO () -> IO ()
inEveryPlace action = action >> withSharingSpent action >> underLimit (1024 * mib) (withSharingSpent action)

-- | Overwrites whatever has been freed.
churn :: Int -> IO ()
churn count = mapM_ (anyBuffer >=> intact) (take count (randoms count))

-- | Runs the action on so many threads, and rethrows what any of them throws.
inParallel :: Int -> (Int -> IO ()) -> IO ()
inParallel count action = do
  outcomes <- forM [1 .. count] $ \n -> do
    outcome <- newEmptyMVar
    outcome <$ forkFinally (action n) (putMVar outcome)
  mapM_ (takeMVar >=> either throwIO pure) outcomes

-- | Waits up to a minute for the condition.
eventually :: HasCallStack => IO Bool -> IO ()
eventually condition = getMonotonicTime >>= go . (+ 60)
  where
    go end = condition >>= \holds -> unless holds (getMonotonicTime >>= check . (< end) >> threadDelay 10000 >> go end)

residentBytes :: IO Int
residentBytes = do
  status <- readFile "/proc/self/status"
  pure $! sum [read kib * 1024 | "VmRSS:" : kib : _ <- map words (lines status)]
