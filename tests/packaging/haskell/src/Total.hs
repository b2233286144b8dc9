module Total (total) where

import Foreign
import Pinfold.ForeignPtr
import System.Mem (performGC)

-- | The sum of 1 to n, by way of a pinfold buffer that outlives a collection.
total :: Int -> IO Int
total n = do
  buffer <- mallocPlainAlignedForeignPtrBytes (n * sizeOf n) 64
  withForeignPtr buffer (`pokeArray` [1 .. n])
  performGC
  sum <$> withForeignPtr buffer (peekArray n)
