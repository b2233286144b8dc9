{-# LANGUAGE DataKinds #-}

-- | A pure value whose thread is killed inside a foreign call is right when it is demanded again.
module Interrupted (tests) where

import Control.Concurrent
import Control.Exception (bracket_, evaluate)
import Control.Monad (replicateM_, void)
import qualified Data.ByteString as B
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.SIMD as SIMD
import Data.Vector.SIMD.Algorithms (unsafeXorSSE42)
import qualified Data.Vector.Storable as S
import Data.Word (Word8)
import GHC.Conc (BlockReason (..), ThreadStatus (..), threadStatus)
import System.Mem (performMajorGC)
import Test.QuickCheck

import Harness (Test)
import Pinfold (Stats (heldBytes), getStats, setLimit, trim)
import Pinfold.Vector
import qualified Pinfold.Vector.Expression as E
import qualified Pinfold.Vector.Kernels as K

type Ints = Vector 'Aligned 64 Int

count :: Int
count = 500000

tests :: [Test]
tests = [("interrupted " ++ name, once (ioProperty test)) | (name, test) <- kernels ++ allocations]

kernels, allocations :: [(String, IO Property)]
kernels =
  [(name, onVector (\v -> G.last (kernel v v)) (\n -> model n n)) | (name, kernel, model) <- binary]
    ++ [ ("scale", onVector (G.last . K.scale 3) (* 3))
       , ("mulAdd", onVector (\v -> G.last (K.mulAdd v v v)) (\n -> n * n + n))
       , ("sum", onVector K.sum (* count))
       , ("dot", onVector (\v -> K.dot v v) (\n -> n * n * count))
       , ("a formula", onVector (\v -> G.last (E.zipWith (\x y -> 2 * x + y) v v :: Ints)) (* 3))
       , ("a formula's sum", onVector (E.sumMap (\x -> 2 * x + 1)) (\n -> (2 * n + 1) * count))
       , ("a formula's maximum", onVector (\v -> E.maximum (2 * E.each v + 1)) (\n -> 2 * n + 1))
       , ("addInto", onVector (\v -> G.last (G.modify (\out -> K.addInto out v v) v)) (* 2))
       , ("unsafeXorSSE42", onVector (\v -> G.last (unsafeXorSSE42 (simd v) (simd v) :: SIMD.Vector SIMD.A16 Int)) (const 0))
       ]
  where
    binary :: [(String, Ints -> Ints -> Ints, Int -> Int -> Int)]
    binary =
      [ ("xor", K.xor, \_ _ -> 0), ("and", K.and, const), ("or", K.or, const), ("add", K.add, (+))
      , ("sub", K.sub, (-)), ("mul", K.mul, (*)), ("min", K.min, min), ("max", K.max, max)
      ]
    simd v = SIMD.fromPinfold (weaken (v :: Ints)) :: SIMD.Vector SIMD.A16 Int
    onVector :: (Ints -> Int) -> (Int -> Int) -> IO Property
    onVector compute = resumes (fmap (Box . compute) . filled)
allocations =
  [ ("replicate", fromTheOs $ \n -> G.replicate (4 * count) (fromIntegral n))
  , ("fromStorable", fromTheOs $ \n -> fromStorable (S.replicate (4 * count) (fromIntegral n)))
  , ("fromByteString", fromTheOs $ \n -> fromByteString (B.replicate (4 * count) (fromIntegral n)))
  , ("at a limit", bracket_ (trim Aligned >> limitToOneMore) (setLimit Aligned maxBound) (resumes behindOldGarbage id))
  ]
  where
    fromTheOs :: (Int -> Vector 'Locked 64 Word8) -> IO Property
    fromTheOs make = resumes (\n -> Box (fromIntegral (lastOf (make n))) <$ trim Locked) (`mod` 256)
    limitToOneMore = getStats Aligned >>= setLimit Aligned . (+ 12 * count) . heldBytes
    behindOldGarbage n = do
      garbage <- filled 0
      replicateM_ 2 performMajorGC >> withPtr garbage (const (pure (Box (lastOf (G.replicate count n :: Ints)))))

filled :: Int -> IO Ints
filled n = M.replicate count n >>= G.unsafeFreeze

-- | Keeps fusion from skipping the vector.
lastOf :: G.Vector v a => v a -> a
lastOf = G.last
{-# NOINLINE lastOf #-}

-- | Holds a thunk.
data Box = Box Int

{- HLINT ignore Box "Use newtype instead of data" -}

-- | Tries fresh thunks until three have been interrupted, and compares each with its right value.
resumes :: (Int -> IO Box) -> (Int -> Int) -> IO Property
resumes make expected = go 1 (0 :: Int)
  where
    go n hits
      | hits == 3 = pure (property True)
      | n > 5000 = pure (counterexample "too few calls were interrupted" False)
      | otherwise = do
          Box thunk <- make n
          wasHit <- interrupt thunk
          if thunk == expected n then go (n + 1) (hits + fromEnum wasHit) else pure (thunk === expected n)

-- | Kills each thread that is in a foreign call for the thunk, and says whether there was one.
interrupt :: Int -> IO Bool
interrupt thunk = forkIO (void (evaluate thunk)) >>= watch
  where
    watch victim = do
      status <- yield >> threadStatus victim
      case status of
        ThreadBlocked BlockedOnForeignCall -> True <$ (killThread victim >> interrupt thunk)
        _ | status `elem` [ThreadFinished, ThreadDied] -> pure False
        _ -> watch victim
