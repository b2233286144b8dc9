{-# LANGUAGE TemplateHaskell #-}

import Language.Haskell.TH.Syntax (lift, runIO)
import Total

main = do
  atRunTime <- total 100
  print ($(runIO (total 10) >>= lift) :: Int, atRunTime)
