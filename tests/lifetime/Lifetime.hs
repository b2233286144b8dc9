-- | The lifetime protocol. @suite.mk@ runs this under many settings of the runtime.
--
-- usage: Lifetime [GROUP or SCENARIO]...
module Main (main) where

import Control.Monad
import Harness
import qualified Interface
import qualified Pacing
import Pinfold
import qualified Reclaiming
import qualified Safety
import System.Environment (getArgs)
import System.IO

main = do
  hSetBuffering stdout NoBuffering
  wanted <- getArgs
  let prompt = if isNonMoving == 0 then Reclaiming.scenarios ++ Pacing.scenarios else []
      groups = [("reclaiming", Reclaiming.evenWhenLate ++ prompt), ("interface", Interface.scenarios), ("safety", Safety.scenarios)]
      chosen = [scenario | (group, all') <- groups, scenario@(name, _) <- all', null wanted || any (`elem` wanted) [group, name]]
  check (not (null chosen))
  forM_ chosen $ \(name, scenario) -> do
    putStr (name ++ " ") >> scenario
    when (isNonMoving == 0) $ forM_ [Aligned, Locked] $ \kind -> do
      eventually (trim kind >> (== 0) . liveBytes <$> getStats kind)
      getStats kind >>= \stats -> check (heldBytes stats == 0 && invalidFrees stats == 0)
  putStrLn (if isNonMoving == 0 then "" else "(skipped: prompt reclaiming, which the non-moving collector does not promise)")
