-- | The collections that we ask for cost the program no more than base's allocator would.
module Pacing (scenarios) where

import Control.Concurrent
import Control.Monad
import Data.IORef
import Data.Primitive.Array (newArray, readArray, writeArray)
import Data.Word (Word32)
import GHC.ForeignPtr (mallocPlainForeignPtrAlignedBytes)
import GHC.Stats
import Harness
import Pinfold.ForeignPtr
import System.Mem

scenarios :: [(String, IO ())]
scenarios =
  [ ("nursery", noMoreThanBase gcs (ring 1000 500000 600))
  , ("large-objects", largeObjects)
  , ("kept-beside-temporaries", keptBesideTemporaries)
  , ("no-yield", noYield)
  ]

type Work = (Int -> Int -> IO Marked) -> IO ()

counting :: (RTSStats -> Word32) -> IO () -> IO Int
counting counter action = do
  performMajorGC
  before <- counter <$> getRTSStats
  action
  fromIntegral . subtract before . counter <$> getRTSStats

noMoreThanBase :: (RTSStats -> Word32) -> Work -> IO ()
noMoreThanBase counter work = do
  [ours, base] <- mapM (counting counter . work) [plain, markedBy mallocPlainForeignPtrAlignedBytes]
  unless (2 * ours <= 3 * base + 6) (error (show ours ++ " collections, against base's " ++ show base))

ring :: Int -> Int -> Int -> Work
ring width count size allocate = do
  kept <- newArray width undefined
  forM_ [1 .. count] $ \n -> allocate size n >>= writeArray kept (n `rem` width)
  forM_ [0 .. width - 1] (readArray kept >=> intact)

-- | The heap is one large object, which a major collection has to go through.
largeObjects = do
  table <- newArray (10 * mib) False
  noMoreThanBase major_gcs (ring 32 1000 mib)
  readArray table 0 >>= check . not

keptBesideTemporaries = do
  kept <- mapM (plain 4096) [1 .. 300]
  before <- live Aligned
  noMoreThanBase major_gcs $ \allocate -> forM_ [1 .. 2000] (allocate 500000)
  bound <- sharingBound
  live Aligned >>= check . (< before + 4 * bound)
  mapM_ intact kept

-- | A busy thread would take a whole time slice at each turn that it is given.
noYield = do
  turns <- newIORef (0 :: Int)
  neighbour <- forkOn 0 (forever (atomicModifyIORef' turns (\count -> (count + 1, ())) >> yield))
  done <- newEmptyMVar
  _ <- forkOn 0 $ do
    bound <- sharingBound
    counted <- newIORef 0
    made <- counting gcs $ do
      before <- readIORef turns
      replicateM_ (100 * bound `quot` mib) (mallocPlainAlignedForeignPtrBytes mib 64)
      readIORef turns >>= writeIORef counted . subtract before
    taken <- readIORef counted
    putMVar done (made, taken)
  (made, taken) <- takeMVar done
  unless (made >= 20 && 2 * taken < made) (error (show taken ++ " turns in " ++ show made ++ " collections"))
  killThread neighbour
