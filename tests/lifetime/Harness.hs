-- | Buffers that can tell whether they were overwritten, and the checks that the scenarios share.
module Harness where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.List (isInfixOf)
import Foreign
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

mib :: Int
mib = 1024 * 1024

-- | A buffer filled with one byte.
data Marked = Marked !(ForeignPtr Word8) !Int !Word8

marked :: Kind -> Int -> Int -> IO Marked
marked kind size seed = do
  let byte = fromIntegral (1 + seed `mod` 255)
  pointer <- mallocKindAlignedForeignPtrBytes kind size 64
  withForeignPtr pointer $ \bytes -> fillBytes bytes byte size
  pure (Marked pointer size byte)

isIntact :: Marked -> IO Bool
isIntact (Marked pointer size byte) = withForeignPtr pointer $ \bytes ->
  all (== byte) <$> mapM (peekElemOff bytes) [at | size > 0, at <- [0, size `quot` 2, size - 1]]

intact :: HasCallStack => Marked -> IO ()
intact = isIntact >=> check

-- | A seeded stream of numbers that are not negative.
randoms :: Int -> [Int]
randoms = map ((.&. 0x3fffffff) . (`shiftR` 33)) . tail . iterate (\x -> x * 6364136223846793005 + 1442695040888963407)

-- | Mostly sizes that share a chunk, and some that never do.
anyBuffer :: Int -> IO Marked
anyBuffer random = marked (if random `mod` 37 == 0 then Locked else Aligned) size random
  where
    size
      | random `mod` 37 == 0 = random `mod` 200
      | otherwise = random `shiftR` 8 `mod` (if random `mod` 101 == 0 then 600000 else 64 `shiftL` (random `mod` 8))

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
eventually condition = go (6000 :: Int)
  where
    go left = condition >>= \holds -> unless holds (check (left > 0) >> threadDelay 10000 >> go (left - 1))
