{-# LANGUAGE DataKinds #-}

-- hmatrix, and the BLAS under it, compute on pinfold vectors where they lie.
import Control.Monad (unless)
import qualified Data.Vector.Generic as Generic
import qualified Data.Vector.Storable as Storable
import qualified Data.Vector.Storable.Mutable as Mutable
import Numeric.LinearAlgebra (flatten, konst, reshape, (#>), (<.>))
import Pinfold (Kind (Aligned, Locked))
import Pinfold.Vector (Vector, newStorable, toStorable, withPtr)
import System.Exit (die)

check what holds = do
  unless holds (die ("FAILED: " ++ what))
  putStrLn ("ok: " ++ what)

main = do
  let ours = Generic.generate 6 fromIntegral :: Vector 'Aligned 64 Double
      matrix = reshape 3 (toStorable ours)
  check "a matrix times a vector" (Storable.toList (matrix #> konst 1 3) == [3, 12])
  check "the matrix lies in our buffer" =<< withPtr ours (\address -> Storable.unsafeWith (flatten matrix) (pure . (== address)))

  locked <- newStorable Locked 100 4096
  Mutable.set locked (2 :: Double)
  frozen <- Storable.unsafeFreeze locked
  check "a dot product in locked memory" (frozen <.> frozen == 400)
