{-# LANGUAGE DataKinds #-}

-- | "Data.Vector.Generic" and the instances, against lists.
module Generic (tests, holds, fresh) where

import Control.DeepSeq (force)
import Data.Functor.Identity (runIdentity)
import Data.Int (Int32)
import Data.List
import Data.List.NonEmpty (NonEmpty ((:|)))
import Data.Maybe (mapMaybe)
import Data.Semigroup (sconcat)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Unboxed as U
import qualified GHC.Exts as Exts
import Test.QuickCheck

import Harness
import Pinfold.ForeignPtr (isOfKind)
import Pinfold.Vector

-- | Has these elements, in memory of its kind, and can lend them aligned.
holds :: V Int32 -> [Int32] -> Property
holds v expected = ioProperty $ do
  ofKind <- withPtr v (isOfKind Locked)
  offset <- withAligned v (pure . offsetFrom 256)
  pure (G.toList v === expected .&&. (ofKind || null expected) .&&. offset === 0)
{-# NOINLINE holds #-}

-- | 'holds', from an aligned start.
fresh :: V Int32 -> [Int32] -> Property
fresh v expected = holds v expected .&&. ioProperty ((=== 0) . offsetFrom 256 <$> address v)
{-# NOINLINE fresh #-}

infix 1 `holds`, `fresh`

-- | A property of a slice and its model.
one :: (V Int32 -> [Int32] -> Property) -> Property
one law = property $ \slice -> law (sliced slice) (model slice)
{-# NOINLINE one #-}

two :: (V Int32 -> [Int32] -> V Int32 -> [Int32] -> Property) -> Property
two law = one (\v xs -> one (law v xs))

counted :: (Int -> V Int32 -> [Int32] -> Property) -> Property
counted law = property (one . law)

indexed :: (Int -> V Int32 -> [Int32] -> Property) -> Property
indexed law = one $ \v xs -> not (null xs) ==> forAll (choose (0, length xs - 1)) $ \i -> law i v xs

both :: (V Int32, V Int32) -> ([Int32], [Int32]) -> Property
both (v, w) (xs, ys) = holds v xs .&&. holds w ys

tests :: [Test]
tests = access ++ slices ++ construction ++ updates ++ maps ++ searches ++ folds ++ instances

access, slices, construction, updates, maps, searches, folds, instances :: [Test]
access =
  [ ("length", one $ \v xs -> (G.length v, G.null v) === (length xs, null xs))
  , ("index", indexed $ \i v xs -> [v G.! i, G.unsafeIndex v i] === replicate 2 (xs !! i))
  , ("!?", counted $ \i v xs -> v G.!? i === lookup i (zip [0 ..] xs))
  , ("indexM", indexed $ \i v xs -> runIdentity (G.indexM v i) === xs !! i)
  , ("head, last", indexed $ \_ v xs -> (G.head v, G.last v) === (head xs, last xs))
  ]
slices =
  [ ("slice", indexed $ \i v xs -> G.slice (i `div` 2) (i `div` 3) v `holds` take (i `div` 3) (drop (i `div` 2) xs))
  , ("take, drop", counted $ \n v xs -> both (G.take n v, G.drop n v) (splitAt n xs))
  , ("splitAt", counted $ \n v xs -> both (G.splitAt n v) (splitAt n xs))
  , ("init, tail", indexed $ \_ v xs -> both (G.init v, G.tail v) (init xs, tail xs))
  , ("uncons", one $ \v xs -> fmap (fmap G.toList) (G.uncons v) === uncons xs)
  , ("takeWhile, dropWhile", one $ \v xs -> both (G.takeWhile (< 9) v, G.dropWhile (< 9) v) (span (< 9) xs))
  , ("span", one $ \v xs -> both (G.span (< 9) v) (span (< 9) xs))
  , ("break", one $ \v xs -> both (G.break (< 0) v) (break (< 0) xs))
  ]
construction =
  [ ("empty", once (G.empty `fresh` []))
  , ("singleton", property $ \x -> G.singleton x `fresh` [x])
  , ("replicate", property $ \n x -> G.replicate n x `fresh` replicate n x)
  , ("generate", property $ \n -> G.generate n fromIntegral `fresh` take n [0 ..])
  , ("generateM", property $ \n -> ioProperty $ (`fresh` take n [0 ..]) <$> G.generateM n (pure . fromIntegral))
  , ("replicateM", property $ \n -> ioProperty $ (`fresh` replicate n 3) <$> G.replicateM n (pure 3))
  , ("iterateN", property $ \n -> G.iterateN n (* 3) 1 `fresh` take n (iterate (* 3) 1))
  , ("unfoldr", property $ \xs -> G.unfoldr uncons xs `fresh` xs)
  , ("unfoldrN", property $ \(NonNegative n) xs -> G.unfoldrN n uncons xs `fresh` take n xs)
  , ("constructN", property $ \(NonNegative n) -> G.constructN n (fromIntegral . G.length) `fresh` take n [0 ..])
  , ("constructrN", property $ \(NonNegative n) -> G.constructrN n (fromIntegral . G.length) `fresh` reverse (take n [0 ..]))
  , ("enumFromStepN", property $ \n -> G.enumFromStepN 1 2 n `fresh` take n [1, 3 ..])
  , ("enumFromTo", property $ \(Small n) -> G.enumFromTo 1 n `fresh` [1 .. n])
  , ("fromListN", property $ \(NonNegative n) xs -> G.fromListN n xs `fresh` take n xs)
  , ("create", property $ \(NonNegative n) -> G.create (M.new n) `fresh` replicate n 0)
  , ("cons, snoc", one $ \v xs -> (G.cons 1 v `fresh` 1 : xs) .&&. (G.snoc v 1 `fresh` xs ++ [1]))
  , ("++", two $ \v xs w ys -> v G.++ w `fresh` xs ++ ys)
  , ("concat", two $ \v xs w ys -> G.concat [v, w, v] `fresh` xs ++ ys ++ xs)
  , ("force", one $ \v xs -> G.force v `fresh` xs)
  , ("convert", property $ \xs -> G.convert (U.fromList xs) `fresh` xs)
  , ("thaw, freeze", one $ \v xs -> ioProperty ((`fresh` xs) <$> (G.freeze =<< G.thaw v)))
  ]
updates =
  [ ("//", indexed $ \i v xs -> v G.// [(i, 5)] `fresh` adjust i (const 5) xs)
  , ("update_", indexed $ \i v xs -> G.update_ v (G.singleton i) (G.singleton 5) `fresh` adjust i (const 5) xs)
  , ("accum", indexed $ \i v xs -> G.accum (+) v [(i, 1), (i, 2)] `fresh` adjust i (+ 3) xs)
  , ("modify", one $ \v xs -> G.modify (`M.set` 4) v `fresh` (4 <$ xs))
  , ("reverse", one $ \v xs -> G.reverse v `fresh` reverse xs)
  , ("backpermute", indexed $ \i v xs -> G.backpermute v (G.fromList [i, 0, i]) `fresh` map (xs !!) [i, 0, i])
  ]
  where
    adjust i f xs = [if at == i then f x else x | (at, x) <- zip [0 ..] xs]
maps =
  [ ("map", one $ \v xs -> G.map (* 3) v `fresh` map (* 3) xs)
  , ("map through another size", one $ \v xs -> G.map round (G.force (G.map toDouble v)) `fresh` xs)
  , ("imap", one $ \v xs -> G.imap ((+) . fromIntegral) v `fresh` zipWith (+) [0 ..] xs)
  , ("mapM", one $ \v xs -> ioProperty ((`fresh` map succ' xs) <$> G.mapM (pure . succ') v))
  , ("concatMap", one $ \v xs -> G.concatMap (G.replicate 2) v `fresh` concatMap (replicate 2) xs)
  , ("zipWith", two $ \v xs w ys -> G.zipWith (-) v w `fresh` zipWith (-) xs ys)
  , ("zipWith3", two $ \v xs w ys -> G.zipWith3 (\a b c -> a * b + c) v w v `fresh` zipWith (\a b -> a * b + a) xs ys)
  , ("scanl", one $ \v xs -> G.scanl' (+) 0 v `fresh` scanl (+) 0 xs)
  , ("prescanl", one $ \v xs -> G.prescanl (+) 0 v `fresh` init (scanl (+) 0 xs))
  , ("scanr", one $ \v xs -> G.scanr (+) 0 v `holds` scanr (+) 0 xs)
  , ("postscanr", one $ \v xs -> G.postscanr' (+) 0 v `holds` init (scanr (+) 0 xs))
  ]
  where
    toDouble = fromIntegral :: Int32 -> Double
    succ' = (+ 1)
searches =
  [ ("filter", one $ \v xs -> G.filter even v `fresh` filter even xs)
  , ("mapMaybe", one $ \v xs -> G.mapMaybe half v `fresh` mapMaybe half xs)
  , ("uniq", one $ \v xs -> G.uniq (G.map signum v) `fresh` map head (group (map signum xs)))
  , ("partition", one $ \v xs -> both (G.partition even v) (partition even xs))
  , ("unstablePartition", one $ \v xs -> both (sorted (G.unstablePartition even v)) (partition even (sort xs)))
  , ("elem, find", one $ \v xs -> (G.elem 1 v, G.find odd v) === (1 `elem` xs, find odd xs))
  , ("findIndices", one $ \v xs -> G.toList (G.findIndices odd v) === findIndices odd xs)
  ]
  where
    half x = if even x then Just (x `div` 2) else Nothing
    sorted (v, w) = (G.fromList (sort (G.toList v)), G.fromList (sort (G.toList w)))
folds =
  [ ("foldl'", one $ \v xs -> G.foldl' (-) 0 v === foldl' (-) 0 xs)
  , ("foldr", one $ \v xs -> G.foldr (-) 0 v === foldr (-) 0 xs)
  , ("foldM", one $ \v xs -> G.foldM (\a x -> Just (a + x)) 0 v === Just (sum xs))
  , ("sum, product", one $ \v xs -> (G.sum v, G.product v) === (sum xs, product xs))
  , ("minimum, maximum", indexed $ \_ v xs -> (G.minimum v, G.maximum v) === (minimum xs, maximum xs))
  , ("all, any", one $ \v xs -> (G.all even v, G.any even v) === (all even xs, any even xs))
  ]
instances =
  [ ("Eq, Ord", two $ \v xs w ys -> (v == w, v == G.force v, compare v w) === (xs == ys, True, compare xs ys))
  , ("Show", one $ \v xs -> show (Just v) === show (Just xs))
  , ("Read", property $ \xs -> read (show xs) `fresh` xs)
  , ("Semigroup", two $ \v xs w ys -> sconcat (v :| [w <> v]) `fresh` xs ++ ys ++ xs)
  , ("Monoid", one $ \v xs -> mconcat [v, mempty, v] `fresh` xs ++ xs)
  , ("IsList", one $ \v xs -> Exts.fromList (Exts.toList v) `fresh` xs)
  , ("NFData", one $ \v xs -> force v `holds` xs)
  ]
