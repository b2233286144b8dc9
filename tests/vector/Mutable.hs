{-# LANGUAGE DataKinds #-}

-- | "Data.Vector.Generic.Mutable" and vector-algorithms on slices, against lists.
module Mutable (tests) where

import Control.Exception (AsyncException (ThreadKilled), throwIO, try)
import Control.Monad (forM, when)
import Data.Int (Int32)
import Data.List (sort)
import qualified Data.Vector.Algorithms.AmericanFlag as AmericanFlag
import qualified Data.Vector.Algorithms.Heap as Heap
import qualified Data.Vector.Algorithms.Insertion as Insertion
import qualified Data.Vector.Algorithms.Intro as Intro
import qualified Data.Vector.Algorithms.Merge as Merge
import qualified Data.Vector.Algorithms.Radix as Radix
import qualified Data.Vector.Algorithms.Tim as Tim
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import Foreign (pokeArray)
import System.Mem (performMinorGC)
import Test.QuickCheck

import Generic (fresh, holds)
import Harness
import Pinfold.ForeignPtr (isOfKind)
import Pinfold.Vector (Vector)
import Pinfold.Vector.Mutable

-- | The action changes a slice as the function changes its model, and leaves its neighbours alone.
acts :: (MV Int32 -> IO ()) -> ([Int32] -> [Int32]) -> Property
acts action change = property $ \(Slice front middle back) -> ioProperty $ do
  whole <- G.thaw (G.fromList (front ++ middle ++ back) :: V Int32)
  action (M.slice (length front) (length middle) whole)
  (`holds` (front ++ change middle ++ back)) <$> G.freeze whole
{-# NOINLINE acts #-}

-- | The action makes a fresh vector from a slice.
makes :: (MV Int32 -> IO (MV Int32)) -> ([Int32] -> [Int32]) -> Property
makes action change = property $ \slice -> ioProperty $ do
  made <- action =<< G.unsafeThaw (sliced slice :: V Int32)
  (`fresh` change (model slice)) <$> G.unsafeFreeze made
{-# NOINLINE makes #-}

tests :: [Test]
tests =
  [ ("set", acts (`M.set` 7) (7 <$))
  , ("reverse", acts M.reverse reverse)
  , ("read, write", acts (\v -> mapM_ (M.modify v negate) [0 .. M.length v - 1]) (map negate))
  , ("move up", acts (\v -> M.move (M.drop 1 v) (M.take (M.length v - 1) v)) (\xs -> zipWith const (take 1 xs ++ xs) xs))
  , ("copy", acts (\v -> M.copy v =<< M.replicate (M.length v) 2) (2 <$))
  , ("clone", makes M.clone id)
  , ("grow", makes (`M.grow` 70) (++ replicate 70 0))
  , ("growFront", makes (`M.growFront` 3) (replicate 3 0 ++))
  , ("overlaps", once . ioProperty $ overlapsOnlyWhenSharing <$> M.new 4)
  , ("new zeroes used memory", once (ioProperty newZeroes))
  , ("growing vectors survive collections", once (ioProperty growingVectors))
  , ("withAligned copies back", acts (`fillAligned` pure ()) (zipWith const [1 ..]))
  , ("withAligned copies back on an exception", acts fillAndThrow (zipWith const [1 ..]))
  , ("introsort", acts Intro.sort sort)
  , ("merge sort", acts Merge.sort sort)
  , ("heapsort", acts Heap.sort sort)
  , ("timsort", acts Tim.sort sort)
  , ("insertion sort", acts Insertion.sort sort)
  , ("radix sort", acts Radix.sort sort)
  , ("American flag sort", acts AmericanFlag.sort sort)
  ]

overlapsOnlyWhenSharing :: MV Int32 -> Bool
overlapsOnlyWhenSharing v = M.overlaps (M.take 3 v) (M.drop 2 v) && not (uncurry M.overlaps (M.splitAt 2 v))

newZeroes :: IO Bool
newZeroes = fmap and . forM (concat (replicate 20 [10, 1000, 100000])) $ \count -> do
  v <- M.new count :: IO (IOVector 'Aligned 64 Int32)
  zeroed <- G.all (== 0) <$> (G.freeze v :: IO (Vector 'Aligned 64 Int32))
  M.set v (-1)
  performMinorGC
  pure zeroed

growingVectors :: IO Bool
growingVectors = do
  vectors <- forM [0, 7 .. 4000] $ \count -> do
    when (count `mod` 5 == 0) performMinorGC
    v <- M.generate count (+ count) :: IO (IOVector 'Aligned 16 Int)
    G.unsafeFreeze v :: IO (Vector 'Aligned 16 Int)
  pure (and [G.toList v == take (G.length v) [G.length v ..] | v <- vectors])

fillAligned :: MV Int32 -> IO () -> IO ()
fillAligned v andThen = withAligned v $ \pointer -> do
  ofKind <- isOfKind Locked pointer
  when (offsetFrom 256 pointer == 0 && ofKind) $ pokeArray pointer (take (M.length v) [1 ..])
  andThen

fillAndThrow :: MV Int32 -> IO ()
fillAndThrow v = do
  Left ThreadKilled <- try (fillAligned v (throwIO ThreadKilled))
  pure ()
