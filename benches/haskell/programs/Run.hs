{-# LANGUAGE BangPatterns #-}

-- | Runs a generated program on one allocator, with a thread for each capability.
module Run (Allocator (..), run) where

import Control.Concurrent
import Control.Exception (SomeException, evaluate, throwIO, try)
import Control.Monad
import Data.IORef
import qualified Data.IntMap.Strict as IntMap
import qualified Data.Vector.Mutable as Boxed
import qualified Data.Vector.Unboxed as Unboxed
import Foreign hiding (void)
import GHC.Clock (getMonotonicTime)
import GHC.ForeignPtr (mallocPlainForeignPtrAlignedBytes, unsafeWithForeignPtr)
import Pinfold.ForeignPtr (mallocPlainAlignedForeignPtrBytes)
import Program
import System.Mem (performMajorGC)
import System.Mem.StableName (makeStableName)

data Allocator = Pinfold | Base
  deriving (Read, Show)

-- | Gives the seconds that it took, without setting up its neighbour.
run :: Allocator -> Program -> IO Double
run allocator program = do
  threads <- getNumCapabilities
  (nowAndThen, keepAlive) <- startNeighbour (neighbour program)
  performMajorGC
  start <- getMonotonicTime
  outcomes <- forM [0 .. threads - 1] $ \thread -> do
    outcome <- newEmptyMVar
    outcome <$ forkOn thread (try (mapM_ (work allocator nowAndThen thread threads) (phases program)) >>= putMVar outcome)
  mapM_ (takeMVar >=> either (\failure -> throwIO (failure :: SomeException)) pure) outcomes
  end <- getMonotonicTime
  (end - start) <$ keepAlive

-- | Gives what each thread does now and then, and an action that uses the neighbour's data.
startNeighbour :: Neighbour -> IO (IO (), IO ())
startNeighbour company = case company of
  None -> pure (pure (), pure ())
  -- An entry takes 80 bytes.
  SmallObjects megabytes -> keeping (evaluate (IntMap.fromDistinctAscList [(n, n) | n <- [1 .. megabytes * 12500]]))
  LargeObjects megabytes -> keeping (replicateM megabytes (Boxed.replicate 125000 ()))
  StableNames count -> keeping (replicateM count (newIORef () >>= \object -> (,) object <$> makeStableName object))
  BusyThread -> (,) (pure ()) . killThread <$> forkIO (compute 0)
  SlowFinalizers -> pure (newIORef () >>= \object -> void (mkWeakIORef object (threadDelay 500000)), pure ())
  where
    compute :: Int -> IO ()
    compute !n = evaluate (length (show n)) >> compute (n + 1)
    keeping make = (,) (pure ()) . freeStablePtr <$> (make >>= newStablePtr)

-- | Each allocator gets a loop of its own, as in a user's program.
work :: Allocator -> IO () -> Int -> Int -> Phase -> IO ()
work Pinfold = workWith mallocPlainAlignedForeignPtrBytes
work Base = workWith mallocPlainForeignPtrAlignedBytes

workWith :: (Int -> Int -> IO (ForeignPtr Word8)) -> IO () -> Int -> Int -> Phase -> IO ()
workWith allocate = \nowAndThen thread threads (Phase drawn lives allSteps allLive temporaries) -> do
  let !table = Unboxed.fromList (sizeTable drawn)
      !count = max 1 (allSteps `quot` threads)
      !live = max 1 (allLive `quot` threads)
      !stride = max 1 (count `quot` live)
      filled !n = do
        let size = Unboxed.unsafeIndex table ((n + 131 * thread) .&. 1023)
        buffer <- allocate size 64
        buffer <$ unsafeWithForeignPtr buffer (\bytes -> fillBytes bytes 1 size)
      {-# INLINE filled #-}
  kept <- Boxed.new live
  let keep place n = filled n >>= \ !buffer -> Boxed.unsafeWrite kept place buffer
      below limit n = ((mix n .&. 0xffffffff) * limit) `unsafeShiftR` 32
      -- The place goes round the kept buffers.
      step !end !n !place
        | n >= end = pure place
        | otherwise = do
            forM_ [1 .. temporaries] $ \k -> filled (n + 37 * k)
            case lives of
              Temporary -> void (filled n)
              Window -> when (place == 0) (Boxed.clear kept) >> keep place n
              Cache -> keep (below live n) n
              RareSurvivor -> if below stride n == 0 then keep (min (live - 1) (n `quot` stride)) n else void (filled n)
              _ -> keep place n
            step end (n + 1) (if place + 1 == live then 0 else place + 1)
      tenth place n = nowAndThen >> step (count * (n + 1) `quot` 10) (count * n `quot` 10) place
  foldM_ tenth 0 [0 .. 9]
  newStablePtr kept >>= freeStablePtr
{-# INLINE workWith #-}

{- HLINT ignore workWith "Redundant lambda" -}
