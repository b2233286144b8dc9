-- | The doctor's questions from Haskell, with the fake Jetson TX2 as the CUDA driver.
module Main (main) where

import Control.Monad (forM_, unless)
import Data.List (isInfixOf)
import Foreign.C.Types (CInt (..))
import Pinfold
import Pinfold.Doctor

foreign import ccall "getpagesize" systemPageSize :: CInt

check name holds = unless holds (fail name)

main = do
  probe CudaHost >>= check "a kind that works" . (== Right ())
  setLimit Locked 0
  probe Locked >>= check "a kind that does not" . either ((== LimitReached) . errorStatus) (const False)

  machine <- getMachine
  check "the page size" (pageSize machine == fromIntegral systemPageSize)
  check "the mode" (transparentHugePageMode machine `elem` ["always", "madvise", "never"])
  limits <- map words . lines <$> readFile "/proc/self/limits"
  check "the lock limit" ([soft | "Max" : "locked" : _ : soft : _ <- limits] == [maybe "unlimited" show (lockLimit machine)])
  forM_ (hugetlb machine) $ \pages -> do
    reserved <- readFile ("/sys/kernel/mm/hugepages/hugepages-" ++ show (hugetlbPageSize pages `div` 1024) ++ "kB/nr_hugepages")
    check "a reserve" (read reserved == totalPages pages)

  Right (CudaDriver (10, 2) [Device name bytes (6, 2) True False False]) <- getCudaDriver
  check "the board" ("X2" `isInfixOf` name && bytes > 0)
