{-# LANGUAGE AllowAmbiguousTypes #-}
{-# LANGUAGE ConstraintKinds #-}
{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE RankNTypes #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

-- | Formulas beside fused loops on Storable and Unboxed vectors, and beside C.
module Formulas (Case (..), Jobs (..), cases) where

import Control.Monad (unless)
import Data.Bits (unsafeShiftR, xor, (.&.), (.|.))
import Data.Int (Int16, Int32, Int64)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S
import qualified Data.Vector.Unboxed as U
import Data.Word (Word8)
import Foreign (FunPtr, Ptr, castPtr, sizeOf)
import Foreign.C (CString, withCString)

import Pinfold.Vector
import Pinfold.Vector.Expression (Expr)
import qualified Pinfold.Vector.Expression as E
import qualified Pinfold.Vector.Mutable as Mutable
import Timing

-- | In 'fresh' and 'inPlace' each call applies the lambda anew; in 'appliedOnce' none does.
data Jobs = Jobs {fresh, appliedOnce, storable, unboxed, inPlace, cLoop :: Job}

-- | A name, the bytes of an input's element, and the jobs for so many elements.
data Case = Case String Int (Int -> IO Jobs)

-- | Two scalars and three vectors.
data Arguments v a = Arguments !a !a !(v a) !(v a) !(v a)

type Rule a b = a -> a -> a -> a -> a -> b

cases :: [Case]
cases =
  concat [forAny @Word8 "Word8", forAny @Int16 "Int16", forAny @Int32 "Int32", forAny @Int64 "Int64"]
    ++ concat [forAny @Float "Float", forFloats @Float "Float", forAny @Double "Double", forFloats @Double "Double"]
    ++ [ writing @Int16 @Float "gain Int16" (\_ _ x y _ -> E.convert x * 0.5 + E.convert y * 0.25) (\_ _ x y _ -> fromIntegral x * 0.5 + fromIntegral y * 0.25)
       , writing @Word8 "bits Word8" (\a _ x y z -> (x `E.xor` y) E..&. E.shiftR z 1 E..|. a) (\a _ x y z -> (x `xor` y) .&. unsafeShiftR z 1 .|. a)
       , summing @Int16 @Int64 "wide Int16" (\_ _ x y _ -> E.convert x * E.convert y) (\_ _ x y _ -> fromIntegral x * fromIntegral y)
       ]

type Sample a = (E.Element a, U.Unbox a, Real a)

forAny :: forall a. Sample a => String -> [Case]
forAny element =
  [ writing @a ("linear " ++ element) linear linear
  , writing @a ("cubic " ++ element) cubic cubic
  , writing @a ("clamp " ++ element) (\a _ x y z -> E.clamp a 90 (x * y - z)) (\a _ x y z -> min 90 (max (x * y - z) a))
  , writing @a ("choice " ++ element) (\_ _ x y z -> E.select (x E.< y) (x + z) (y - z)) (\_ _ x y z -> if x < y then x + z else y - z)
  , writing @a ("blend " ++ element) blend blend
  , summing @a ("distance " ++ element) distance distance
  , summing @a ("overlap " ++ element) (\_ _ x y z -> E.min x y * z) (\_ _ x y z -> min x y * z)
  ]
  where
    linear, cubic, blend, distance :: Num b => Rule b b
    linear a b x y z = a * x + b * y - z
    cubic a b x _ _ = ((a * x + b) * x + a) * x + b
    blend _ _ x y z = x + (y - x) * z
    distance _ _ x y _ = let d = x - y in d * d
{-# INLINE forAny #-}

forFloats :: forall a. (Sample a, E.FloatingElement a, Floating a) => String -> [Case]
forFloats element = [writing @a ("norm " ++ element) norm norm, writing @a ("logistic " ++ element) logistic logistic]
  where
    norm, logistic :: Floating b => Rule b b
    norm a _ x y z = sqrt (x * x + y * y) / (z + a)
    logistic _ _ x y z = y / (1 + exp (z - x))
{-# INLINE forFloats #-}

arguments :: (G.Vector v a, Sample a) => Int -> Arguments v a
arguments count = Arguments 3 5 (input 1) (input 2) (input 3)
  where
    input seed = G.convert (U.map fromIntegral (noise 4 seed count))
{-# INLINE arguments #-}

writing :: forall a b. (Sample a, Sample b) => String -> Rule (Expr a) (Expr b) -> Rule a b -> Case
writing name ours theirs = Case name (sizeOf (0 :: a)) $ \count -> do
  let !v = arguments count :: Arguments AVector a
      formula (Arguments a b _ _ _) = ours (E.constant a) (E.constant b)
      new it@(Arguments _ _ x y z) = E.zipWith3 (formula it) x y z :: AVector b
      prepared = E.zipWith3 (formula v) :: AVector a -> AVector a -> AVector a -> AVector b
      fused :: (G.Vector v a, G.Vector v b) => Arguments v a -> v b
      fused (Arguments a b x y z) = G.generate (G.length x) (\at -> theirs a b (G.unsafeIndex x at) (G.unsafeIndex y at) (G.unsafeIndex z at))
      {-# INLINE fused #-}
  out <- M.new count
  loop <- inC name out v
  fromC <- loop 1 >> G.freeze out
  agree name (G.toList (G.take 200 (fromC :: AVector b))) (G.toList (new v))
  pure $ Jobs (pureJob new v) (pureJob (\(Arguments _ _ x y z) -> prepared x y z) v)
    (pureJob (fused @S.Vector) $! arguments count) (pureJob (fused @U.Vector) $! arguments count)
    (ioJob (\it@(Arguments _ _ x y z) -> E.zipWith3Into (formula it) out x y z) v) loop
{-# INLINE writing #-}

summing :: forall a b. (Sample a, Sample b) => String -> Rule (Expr a) (Expr b) -> Rule a b -> Case
summing name ours theirs = Case name (sizeOf (0 :: a)) $ \count -> do
  let !v = arguments count :: Arguments AVector a
      rule (Arguments a b _ _ z) x y = ours (E.constant a) (E.constant b) x y (E.each z)
      total it@(Arguments _ _ x y _) = E.sumZipWith (rule it) x y
      prepared = E.sumZipWith (rule v) :: AVector a -> AVector a -> b
      fused :: G.Vector v a => Arguments v a -> b
      fused (Arguments a b x y z) = G.ifoldl' (\sofar at p -> sofar + theirs a b p (G.unsafeIndex y at) (G.unsafeIndex z at)) 0 x
      {-# INLINE fused #-}
  out <- M.new 1
  loop <- inC name out v
  fromC <- loop 1 >> M.read out 0
  unless (count > 100000) (agree name [fromC] [total v])
  pure $ Jobs (pureJob total v) (pureJob (\(Arguments _ _ x y _) -> prepared x y) v)
    (pureJob (fused @S.Vector) $! arguments count) (pureJob (fused @U.Vector) $! arguments count) (pureJob total v) loop
{-# INLINE summing #-}

agree :: Real b => String -> [b] -> [b] -> IO ()
agree name fromC ours = unless (and (zipWith isNear (map toRational fromC) (map toRational ours))) (fail (name ++ " disagrees with C"))
  where
    isNear x y = abs (x - y) <= abs x / 100000

inC :: E.Element a => String -> Mutable.AIOVector b -> Arguments AVector a -> IO Job
inC name out (Arguments _ _ x y z) = do
  loop <- withCString name findFormula
  pure $ \times -> Mutable.withPtr out $ \o -> withPtr x $ \p -> withPtr y $ \q -> withPtr z $ \r ->
    actionJob (runLoop loop (castPtr o) p q r (G.length x)) times

type Loop a = Ptr a -> Ptr a -> Ptr a -> Ptr a -> Int -> IO ()

foreign import ccall unsafe "find_formula" findFormula :: CString -> IO (FunPtr (Loop a))
foreign import ccall unsafe "dynamic" runLoop :: FunPtr (Loop a) -> Loop a
