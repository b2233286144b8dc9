{-# LANGUAGE DataKinds #-}

module Total (total) where

import qualified Data.Vector.Generic as Vector
import Foreign
import Pinfold (Kind (Aligned))
import Pinfold.ForeignPtr
import Pinfold.Vector (Vector)
import Pinfold.Vector.Kernels (dot)
import System.Mem (performGC)

-- | The sum of 1 to n, by way of a buffer that outlives a collection, and a kernel.
total :: Int -> IO Int
total n = do
  buffer <- mallocPlainAlignedForeignPtrBytes (n * sizeOf n) 64
  withForeignPtr buffer (`pokeArray` [1 .. n])
  performGC
  numbers <- withForeignPtr buffer (peekArray n)
  pure (dot (Vector.fromList numbers) (Vector.replicate n 1 :: Vector 'Aligned 64 Int))
