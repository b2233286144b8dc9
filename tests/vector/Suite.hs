-- | The tests that hold at every level of optimisation.
module Suite (tests) where

import qualified Expression
import qualified Generic
import Harness (Test)
import qualified IllTyped
import qualified Interrupted
import qualified Kernels
import qualified Memory
import qualified Mutable
import qualified VectorSimd

tests :: [Test]
tests = concat [Generic.tests, Mutable.tests, Memory.tests, Kernels.tests, Expression.tests, Interrupted.tests, VectorSimd.tests, IllTyped.tests]
