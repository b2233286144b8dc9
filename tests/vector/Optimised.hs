{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE DataKinds #-}

module Main (main) where

import Control.Exception (bracket_, evaluate)
import qualified Data.Vector.Generic as G
import Test.QuickCheck

import Harness
import Pinfold (Kind (..), Status (LimitReached), setLimit)
import Pinfold.Vector (Vector)
import qualified Pinfold.Vector.Expression as E
import qualified Pinfold.Vector.Kernels as K
import Suite (tests)

main = runTests (tests ++ fusion ++ strictness)

-- | The limit has no room for one of the pipeline's vectors.
fusion :: [Test]
fusion =
  [ ("a pipeline fuses", once . ioProperty $ (=== 1000000000000) <$> limited (G.sum (odds 2000000)))
  , ("its vector would not fit", once (throwsStatus LimitReached (limited (odds 2000001))))
  ]
  where
    limited = bracket_ (setLimit Locked (4 * 1024 * 1024)) (setLimit Locked maxBound) . evaluate

odds :: Int -> V Int
odds count = G.filter odd (G.map (+ 1) (G.generate count id))
{-# INLINE odds #-}

type Doubles = Vector 'Aligned 64 Double

-- | Neither loop says that it is strict in its sum. If GHC misses that, each step's vector is kept.
strictness :: [Test]
strictness =
  [ ("a loop of maps is strict", fitsInTwelveVectors (byMaps 100))
  , ("a loop of kernels is strict", fitsInTwelveVectors (byKernels 100))
  , ("a loop of formulas is strict", fitsInTwelveVectors (byFormulas 100))
  ]
  where
    fitsInTwelveVectors loop = once . ioProperty . bracket_ (setLimit Aligned (12 * 8 * count)) (setLimit Aligned maxBound) $
      (=== 101) <$> evaluate (loop (G.replicate count 0) (G.replicate count 1))
    count = 200000

byMaps, byKernels, byFormulas :: Int -> Doubles -> Doubles -> Double
byMaps 0 running term = G.last running + G.last term
byMaps left running term = let !next = G.map abs term in byMaps (left - 1) (G.imap (\i x -> x + G.unsafeIndex next i) running) next
byKernels 0 running term = G.last running + G.last term
byKernels left running term = let !next = K.scale 1 term in byKernels (left - 1) (K.add running next) next
byFormulas 0 running term = G.last running + G.last term
byFormulas left running term = let !next = E.map abs term in byFormulas (left - 1) (E.zipWith (+) running next) next
