{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE RankNTypes #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

-- | Each kernel beside Storable and Unboxed vectors, and beside a C loop.
module Kernels (Jobs (..), Family (..), families) where

import Control.Monad (unless)
import Data.Bits (Bits, xor, (.&.), (.|.))
import Data.Int (Int16, Int32, Int64)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S
import qualified Data.Vector.Unboxed as U
import Data.Word (Word8)
import Foreign (FunPtr, Ptr, sizeOf)
import Foreign.C (CString, withCString)

import Pinfold.Vector
import qualified Pinfold.Vector.Kernels as K
import qualified Pinfold.Vector.Mutable as Mutable
import Timing

type V = Vector 'Aligned 64

type MV = Mutable.IOVector 'Aligned 64

data Jobs = Jobs {fresh, storable, unboxed, inPlace, cLoop :: Job}

-- | The kernels of one element type: their names, and their jobs on inputs of so many bytes.
data Family = Family {kernelNames :: [String], jobsAt :: Int -> [IO Jobs]}

data Arguments v a = Arguments {factor :: !a, x, y, z :: !(v a)}

-- | The same numbers in each type of vector, and room for a result.
data Inputs a = Inputs (Arguments V a) (Arguments S.Vector a) (Arguments U.Vector a) (V a)

data Case a = Case String (String -> Inputs a -> IO Jobs)

families :: [Family]
families =
  [ family "Word8" (bitwise @Word8 ++ arithmetic)
  , family "Int16" (bitwise @Int16 ++ arithmetic)
  , family "Int32" (bitwise @Int32 ++ arithmetic)
  , family "Int64" (bitwise @Int64 ++ arithmetic)
  , family "Float" (arithmetic @Float)
  , family "Double" (arithmetic @Double)
  ]

family :: forall a. (K.Element a, U.Unbox a, Num a) => String -> [Case a] -> Family
family typeName cases = Family names $ \bytes ->
  let input seed = G.map fromIntegral (noise 4 seed (bytes `div` sizeOf (0 :: a))) :: U.Vector a
      (us, vs, ws) = (input 1, input 2, input 3)
      arguments :: G.Vector v a => Arguments v a
      arguments = Arguments 3 (G.convert us) (G.convert vs) (G.convert ws)
      inputs = Inputs arguments arguments arguments (G.replicate (G.length us) 0)
   in [jobs name inputs | (name, Case _ jobs) <- zip names cases]
  where
    names = [name ++ " " ++ typeName | Case name _ <- cases]
{-# INLINE family #-}

bitwise :: (K.IntegralElement a, U.Unbox a, Bits a) => [Case a]
bitwise =
  [ zipped "xor" K.xor K.xorInto xor
  , zipped "and" K.and K.andInto (.&.)
  , zipped "or" K.or K.orInto (.|.)
  ]
{-# INLINE bitwise #-}

arithmetic :: (K.Element a, U.Unbox a, Num a, Ord a) => [Case a]
arithmetic =
  [ zipped "add" K.add K.addInto (+)
  , zipped "sub" K.sub K.subInto (-)
  , zipped "mul" K.mul K.mulInto (*)
  , zipped "min" K.min K.minInto min
  , zipped "max" K.max K.maxInto max
  , writing
      "scale"
      (\a -> K.scale (factor a) (x a))
      (\out a -> K.scaleInto out (factor a) (x a))
      (\a -> G.map (factor a *) (x a))
  , writing
      "mulAdd"
      (\a -> K.mulAdd (x a) (y a) (z a))
      (\out a -> K.mulAddInto out (x a) (y a) (z a))
      (\a -> G.zipWith3 (\p q r -> p * q + r) (x a) (y a) (z a))
  , totalling "sum" (K.sum . x) (G.sum . x)
  , totalling "dot" (\a -> K.dot (x a) (y a)) (\a -> G.sum (G.zipWith (*) (x a) (y a)))
  ]
{-# INLINE arithmetic #-}

zipped ::
  (K.Element a, U.Unbox a, Eq a) =>
  String -> (V a -> V a -> V a) -> (MV a -> V a -> V a -> IO ()) -> (a -> a -> a) -> Case a
zipped name ours into rule =
  writing name (\a -> ours (x a) (y a)) (\out a -> into out (x a) (y a)) (\a -> G.zipWith rule (x a) (y a))
{-# INLINE zipped #-}

writing ::
  (K.Element a, U.Unbox a, Eq a) =>
  String ->
  (Arguments V a -> V a) ->
  (MV a -> Arguments V a -> IO ()) ->
  (forall v. G.Vector v a => Arguments v a -> v a) ->
  Case a
writing name ours into theirs = Case name $ \fullName (Inputs v s u scratch) -> do
  out <- G.unsafeThaw scratch
  loop <- inC fullName out v
  loop 1
  fromC <- G.freeze out
  unless (fromC == ours v) (fail (fullName ++ " disagrees with C"))
  pure (Jobs (pureJob ours v) (pureJob theirs s) (pureJob theirs u) (actionJob (into out v)) loop)
{-# INLINE writing #-}

totalling ::
  (K.Element a, U.Unbox a) =>
  String -> (Arguments V a -> a) -> (forall v. G.Vector v a => Arguments v a -> a) -> Case a
totalling name ours theirs = Case name $ \fullName (Inputs v s u scratch) -> do
  out <- G.unsafeThaw scratch
  Jobs (pureJob ours v) (pureJob theirs s) (pureJob theirs u) (pureJob ours v) <$> inC fullName out v
{-# INLINE totalling #-}

inC :: K.Element a => String -> MV a -> Arguments V a -> IO Job
inC name out a = do
  loop <- withCString name findLoop
  pure $ \times ->
    Mutable.withPtr out $ \o -> withPtr (x a) $ \p -> withPtr (y a) $ \q -> withPtr (z a) $ \r ->
      actionJob (runLoop loop o p q r (M.length out)) times

type Loop a = Ptr a -> Ptr a -> Ptr a -> Ptr a -> Int -> IO ()

foreign import ccall unsafe "find_loop" findLoop :: CString -> IO (FunPtr (Loop a))
foreign import ccall unsafe "dynamic" runLoop :: FunPtr (Loop a) -> Loop a
