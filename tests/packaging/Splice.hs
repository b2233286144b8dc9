{-# LANGUAGE DataKinds #-}
{-# LANGUAGE TemplateHaskell #-}

-- | A splice that allocates, for the external interpreter to run.
module Main (main) where

import Control.Monad (unless)
import qualified Data.Vector.Generic as G
import Language.Haskell.TH.Syntax (lift)
import Pinfold.Vector

main = unless ($(lift (G.sum (G.force (G.enumFromN 1 100000) :: Vector 'Aligned 64 Int))) == (5000050000 :: Int)) (fail "a wrong sum")
