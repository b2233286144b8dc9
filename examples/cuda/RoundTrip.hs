-- | Sends numbers to the GPU and back through 'CudaHost' memory. Link it with @-lcuda@.
module Main (main) where

import Control.Monad (unless)
import qualified Driver
import Foreign
import Pinfold.Cuda
import Pinfold.ForeignPtr
import System.Exit (die)

main :: IO ()
main = do
  let numbers = map fromIntegral [1 .. count] :: [Float]
      count = 100000
      size = count * sizeOf (0 :: Float)
  input <- mallocKindAlignedForeignPtrBytes CudaHost size 64
  withForeignPtr input (`pokeArray` numbers)

  Driver.start
  stream <- Driver.newStream
  device <- Driver.deviceAlloc size

  -- This is the last use of input. Its memory is reused only after the stream has read it.
  withForeignPtrOnStream stream input (Driver.upload stream device size)

  output <- callocKindAlignedForeignPtrBytes CudaHost size 64
  result <- withForeignPtr output $ \host -> do
    copyAsync stream host device size
    Driver.synchronize stream
    peekArray count host
  unless (result == numbers) (die "a number came back changed")
  putStrLn ("Haskell: " ++ show count ++ " floats went to the GPU and back")
