{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE RankNTypes #-}

-- | The same generic code on pinfold's vectors and on Storable ones.
module Generic (cases) where

import qualified Data.Vector.Algorithms.Intro as Intro
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S

import Pinfold.Vector
import Timing

-- | Names, and pinfold's and Storable's job on an input of so many bytes.
cases :: [(String, Int -> [Job])]
cases =
  [ on "index" (\v -> G.foldl' (\total i -> total + v G.! i) 0 v `seq` v)
  , on "generate" (\v -> G.generate (G.length v) (* 3))
  , on "map" (G.map (+ 1))
  , on "fold" (\v -> G.foldl' (\hash i -> hash * 31 + i) 0 v `seq` v)
  , on "sort" (G.modify (Intro.sortBy compare))
  , on "grow" (\v -> G.create (G.unsafeThaw v >>= (`M.grow` G.length v)))
  ]

on :: String -> (forall v. G.Vector v Int => v Int -> v Int) -> (String, Int -> [Job])
on name work = (name, jobs)
  where
    jobs bytes =
      let indices = G.map (`mod` (bytes `div` 8)) (noise 32 1 (bytes `div` 8))
       in [ pureJob work (G.convert indices :: Vector 'Aligned 64 Int)
          , pureJob work (G.convert indices :: S.Vector Int)
          ]
{-# INLINE on #-}
