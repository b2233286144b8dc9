-- | Allocates a buffer of each kind, then drops a gigabyte and leaves it to the collector.
module Main (main) where

import Control.Exception (try)
import Control.Monad (forM_, replicateM_)
import Foreign
import Pinfold
import Pinfold.ForeignPtr

main :: IO ()
main = do
  putStrLn "From Haskell:"
  forM_ [minBound .. maxBound] $ \kind -> do
    outcome <- try (filled (mallocKindAlignedForeignPtrBytes kind) 40000)
    putStrLn $ "  " ++ show kind ++ ": " ++ either (("not here: " ++) . errorMessage) (("40000 bytes at " ++) . show) outcome
  replicateM_ 1024 (filled mallocPlainAlignedForeignPtrBytes (1024 * 1024))
  peak <- peakHeldBytes <$> getStats Aligned
  putStrLn $ "  1 GiB allocated and dropped, with at most " ++ show (peak `div` 1048576) ++ " MiB held"

filled :: (Int -> Int -> IO (ForeignPtr Word8)) -> Int -> IO (ForeignPtr Word8)
filled allocate size = do
  buffer <- allocate size 4096
  withForeignPtr buffer $ \bytes -> fillBytes bytes 1 size
  pure buffer
