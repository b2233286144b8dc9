module Main (main) where

import Harness (runTests)
import Suite (tests)

main = runTests tests
