{-# LANGUAGE DataKinds #-}

module Main (main) where

import Control.Exception (bracket_, evaluate)
import qualified Data.Vector.Generic as G
import Test.QuickCheck

import Harness
import Pinfold (Kind (Locked), Status (LimitReached), setLimit)
import Suite (tests)

main = runTests (tests ++ fusion)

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
