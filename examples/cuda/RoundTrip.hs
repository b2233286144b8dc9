{-# LANGUAGE DataKinds #-}

-- | Sends a vector to the GPU and back through 'CudaHost' memory. Link it with @-lcuda@.
module Main (main) where

import Control.Monad (unless)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Driver
import Pinfold (Kind (CudaHost))
import Pinfold.Cuda (copyAsync)
import Pinfold.Vector (Vector, withOnStream)
import qualified Pinfold.Vector.Mutable as Mutable
import System.Exit (die)

main :: IO ()
main = do
  let count = 4194304
      size = 4 * count
      input = G.generate count fromIntegral :: Vector 'CudaHost 64 Float
  Driver.start
  stream <- Driver.newStream
  device <- Driver.deviceAlloc size

  -- This is the last use of input. Its memory is reused only after the stream has read it.
  withOnStream stream input (Driver.upload stream device size)

  output <- M.new count
  Mutable.withPtr output $ \host -> copyAsync stream host device size
  Driver.synchronize stream
  result <- G.unsafeFreeze output :: IO (Vector 'CudaHost 64 Float)
  unless (G.all (== 0) (G.imap (\i x -> x - fromIntegral i) result)) (die "a number came back changed")
  putStrLn ("Haskell: " ++ show count ++ " floats went to the GPU and back")
