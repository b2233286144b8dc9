-- | Memory is never reused while Haskell can reach it, whatever the runtime is doing.
module Safety (scenarios) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import Data.Primitive.ByteArray (newByteArray)
import Foreign (finalizeForeignPtr, peek, poke, withForeignPtr)
import Foreign.C.Types (CBool (..))
import qualified Foreign.Concurrent as Concurrent
import GHC.Conc
import Harness
import Pinfold
import Pinfold.ForeignPtr
import System.Exit
import System.IO.Unsafe (unsafeDupablePerformIO)
import System.Mem
import System.Mem.StableName
import System.Posix.Process
import System.Timeout (timeout)

scenarios :: [(String, IO ())]
scenarios =
  [ ("interrupted", interrupted)
  , ("growing", growing)
  , ("mixed-lifetimes", inParallel 4 (mixedLifetimes 30000))
  , ("past-the-budget", withSharingSpent (inParallel 4 (mixedLifetimes 10000)))
  , ("no-overlap", noOverlap)
  , ("finalizers", finalizers)
  , ("exceptions", exceptionStorm)
  , ("sparks", sparks)
  , ("stm", transactions)
  , -- GHC 9.0's debug runtime crashes in its own event log if it forks after gaining capabilities.
    ("fork", whereForkWorks forking)
  , ("fork-at-limit", whereForkWorks forkingAtALimit)
  , ("capabilities", changingCapabilities)
  , ("stable-names", stableNames)
  , ("shrinking-heap", shrinkingHeap)
  ]

-- | A thunk that allocates is interrupted at many points, and resumed each time. In a process that
-- runs only the safety tests, that covers the check at start-up too.
interrupted = do
  let buffers = map (unsafeDupablePerformIO . anyBuffer) (take 3000 (randoms 9))
      whole = foldr seq () buffers
      attempt n = do
        outcome <- newEmptyMVar
        _ <- forkFinally (setAllocationCounter (n `mod` 7 * 1000) >> enableAllocationLimit >> timeout 50 (evaluate whole)) (putMVar outcome)
        result <- takeMVar outcome
        case result of
          Right (Just ()) -> check (n > 0)
          Left failure | Nothing <- (fromException failure :: Maybe AllocationLimitExceeded) -> throwIO failure
          _ -> attempt (n + 1)
  attempt 0
  churn 3000 >> mapM_ intact buffers

growing = forM [0 .. 600] (\n -> plain (n * n `quot` 4) n <* when (n `mod` 50 == 0) performMinorGC) >>= mapM_ intact

-- | Keeps some buffers for a moment, some for a few collections, and some to the end.
mixedLifetimes :: Int -> Int -> IO ()
mixedLifetimes count seed = foldM step ([], []) (take count (randoms seed)) >>= \(recent, old) -> mapM_ intact (recent ++ old)
  where
    step (recent, old) random = do
      buffer <- anyBuffer random
      case random `quot` 1000 `mod` 1000 of
        0 -> (,) [] old <$ mapM_ intact recent
        1 -> pure (recent, buffer : old)
        n | n < 100 -> pure (buffer : recent, old)
        _ -> (recent, old) <$ intact buffer

-- | Threads that share a capability are switched at ever different points of an allocation.
noOverlap = inParallel 8 $ \thread -> do
  let step kept n = do
        pointer <- evaluate (length (replicate (n * thread `rem` 5) ())) >> mallocPlainAlignedForeignPtrBytes 8 8
        withForeignPtr pointer (`poke` (n * 8 + thread))
        pure ((n * 8 + thread, pointer) : kept)
  foldM step [] [1 .. 50000] >>= mapM_ (\(tag, pointer) -> withForeignPtr pointer peek >>= check . (== tag))

-- | Each buffer is reachable only from a finalizer, which reads it, keeps it or passes it on.
finalizers = do
  (kept, damaged) <- (,) <$> newIORef [] <*> newIORef False
  let change ref f = atomicModifyIORef' ref (\x -> (f x, ()))
      entrust buffer random = do
        owner <- newIORef ()
        _ <- mkWeakIORef owner $ do
          isIntact buffer >>= \good -> unless good (writeIORef damaged True)
          case random `mod` 8 of
            0 -> change kept (buffer :)
            n | n < 4 -> void (entrust buffer (random `quot` 8 + 5))
            _ -> pure ()
        pure owner
  inParallel 4 $ \thread -> forM_ [1 .. 6] $ \batch -> do
    owners <- forM (take 500 (randoms (thread * 100 + batch))) $ \random -> do
      buffer@(Marked pointer _ _) <- anyBuffer random
      -- Some have finalizers of their own, which must not end their lives.
      when (random `mod` 3 == 0) (Concurrent.addForeignPtrFinalizer pointer (pure ()))
      entrust buffer (random `quot` 64)
    -- Half the time the owners grow old first.
    when (even batch) (replicateM_ 3 (performMinorGC >> churn 10) >> mapM_ readIORef owners)
    churn 2000 >> performMajorGC
  replicateM_ 12 (performMajorGC >> yield >> churn 2000)
  saved <- readIORef kept
  forM_ saved $ \(Marked pointer _ _) -> finalizeForeignPtr pointer
  replicateM_ 3 (performMajorGC >> yield >> churn 2000)
  check (not (null saved)) >> mapM_ intact saved
  readIORef damaged >>= check . not

exceptionStorm = inParallel 3 $ \thread -> forM_ (take 40 (randoms thread)) $ \random -> do
  kept <- anyBuffer random
  failure <- newEmptyMVar
  victim <- forkIO (handle (\(ErrorCall text) -> putMVar failure text) (forever (mixedLifetimes 1000 random >> yield)))
  _ <- timeout (random `mod` 500) (mixedLifetimes 3000 random >> when (random `mod` 16 == 0) (trim Aligned))
  killThread victim
  tryTakeMVar failure >>= mapM_ error
  intact kept

-- | Threads race to force the same thunks, and the runtime abandons the losers part-way.
sparks = forM_ [1 .. 10] $ \seed -> do
  let buffers = map (unsafeDupablePerformIO . anyBuffer) (take 3000 (randoms seed))
  _ <- evaluate (foldr par () buffers)
  inParallel 4 (const (mapM_ intact buffers))

-- | The runtime aborts an invalid transaction at any point, even with exceptions masked.
transactions = do
  shared <- newTVarIO []
  inParallel 4 $ \thread -> forM_ (take 150 (randoms thread)) $ \random -> do
    before <- atomically $ do
      before <- readTVar shared
      made <- unsafeIOToSTM (mapM anyBuffer (take 30 (randoms random)) <* when (random `mod` 4 == 0) yield)
      before <$ writeTVar shared made
    mapM_ intact before

-- | The early non-moving collector fails this now and then with base's buffers too.
changingCapabilities
  | not rtsSupportsBoundThreads || hasSoundCollector == 0 = putStrLn "\nskipped: changing capabilities, which this runtime cannot do safely"
  | otherwise = bracket (forkIO nudge) killThread $ \_ -> do
    original <- getNumCapabilities
    inParallel 4 $ \thread ->
      if thread == 1
        then forM_ (take 20 (randoms 1)) $ \random -> setNumCapabilities (1 + random `mod` 6) >> threadDelay 2000
        else mixedLifetimes 20000 thread
    setNumCapabilities original
  where
    -- GHC 9.0's scheduler can fall asleep inside setNumCapabilities. A collection wakes every capability.
    nudge = forever (threadDelay 200000 >> performMinorGC)

foreign import ccall "pinfold_hs_weak_pointers_die" hasSoundCollector :: CBool

-- | One thread makes stable names, which is safe only while no other capability makes any.
stableNames = inParallel 3 $ \thread ->
  if thread == 1
    then replicateM 20000 (newIORef () >>= \ref -> (,) ref <$> makeStableName ref) >>= check . all ((> 0) . hashStableName . snd)
    else mixedLifetimes 15000 thread

-- | Witnesses die among large arrays, and GHC gives that heap back. Its debug runtime then forbids reads.
shrinkingHeap = do
  kept <- anyBuffer 1
  forM [1 .. 300] (\n -> (,) <$> plain 200000 n <*> newByteArray 500000) >>= mapM_ (intact . fst)
  replicateM_ 8 performMajorGC
  churn 100 >> intact kept

-- | A child lacks the thread that marks concurrently, and hangs or aborts with base's buffers too.
whereForkWorks action
  | rtsSupportsBoundThreads && isNonMoving /= 0 = putStrLn "\nskipped: forking, which this runtime cannot do safely"
  | otherwise = action

forking = do
  inherited <- mapM anyBuffer (take 300 (randoms 3))
  inParallel 2 $ \thread ->
    if thread == 1
      then mixedLifetimes 10000 thread
      else replicateM_ 3 (inChild (mixedLifetimes 3000 4 >> trim Aligned >> mapM_ intact inherited))
  mapM_ intact inherited

-- | One thread keeps freeing the collector's records to make room, while another forks.
forkingAtALimit = live Aligned >>= \before -> underLimit (before + 32 * mib) $ do
  isDone <- newIORef False
  let atLimit = readIORef isDone >>= (`unless` (plain (12 * mib) 1 >>= intact >> yield >> atLimit))
  inParallel 2 $ \thread ->
    if thread == 1 then atLimit else replicateM_ 10 (inChild (plain 100 1 >>= intact)) `finally` writeIORef isDone True

inChild :: IO () -> IO ()
inChild action = do
  child <- forkProcess (action >> exitImmediately ExitSuccess)
  eventually $ getProcessStatus False False child >>= maybe (pure False) (\status -> True <$ unless (status == Exited ExitSuccess) (error (show status)))
