-- | Programs drawn from a seed: what they allocate, how long it lives, and what else they do.
module Program (Program (..), Phase (..), Sizes (..), Lifetime (..), Neighbour (..), generate, lengthen, describe, sizeTable, mix) where

import Data.Bits (shiftR, xor)
import Data.List (intercalate)
import Data.Word (Word64)
import Text.Printf (printf)

data Program = Program {phases :: [Phase], neighbour :: Neighbour, runtimeFlags :: [String]}

-- | The counts are for the whole program, and its threads share them.
data Phase = Phase {sizes :: Sizes, lifetime :: Lifetime, steps :: Int, liveBuffers :: Int, temporariesPerStep :: Int}

-- | The smallest and the largest. Between them, each doubling is as likely as the next.
data Sizes = Sizes Int Int

data Lifetime
  = Temporary
  | -- | Each buffer replaces the oldest.
    Queue
  | -- | Buffers pile up, and are then dropped together.
    Window
  | -- | Each buffer replaces one at random.
    Cache
  | -- | One in hundreds lives to the end.
    RareSurvivor
  | Permanent
  deriving (Eq, Show, Enum, Bounded)

data Neighbour
  = None
  | -- | A heap of so many megabytes.
    SmallObjects Int
  | LargeObjects Int
  | BusyThread
  | -- | Now and then an object dies whose finalizer sleeps.
    SlowFinalizers
  | StableNames Int
  deriving (Show)

-- | Spreads the bits of a number, and gives one that is not negative.
mix :: Int -> Int
mix n = fromIntegral (stir 31 1 (stir 27 0x94D049BB133111EB (stir 30 0xBF58476D1CE4E5B9 start)) `shiftR` 1)
  where
    start = fromIntegral n * 0x9E3779B97F4A7C15 :: Word64
    stir by factor word = (word `xor` (word `shiftR` by)) * factor

-- | The draw with this number, from a seed.
draw :: Int -> Int -> Int
draw seed number = mix (mix seed + number)

between :: Int -> Int -> Int -> Int
between low high random = round (fromIntegral low * (fromIntegral high / fromIntegral low) ** fraction)
  where
    fraction = fromIntegral (random `mod` 100000) / 100000 :: Double

oneOf :: [a] -> Int -> a
oneOf choices random = choices !! (random `mod` length choices)

generate :: Int -> Program
generate seed = Program [phase count (draw seed n) | n <- [1 .. count]] company flags
  where
    count = oneOf [1, 1, 1, 1, 1, 1, 3] (draw seed 10)
    megabytes = between 20 160 (draw seed 11)
    company =
      oneOf
        [None, None, None, SmallObjects megabytes, LargeObjects megabytes, BusyThread, SlowFinalizers, StableNames (between 1000 30000 (draw seed 12))]
        (draw seed 13)
    flags = oneOf [[], [], ["-A64m"]] (draw seed 14)

-- | One of so many phases, which together take some tenths of a second.
phase :: Int -> Int -> Phase
phase count seed = Phase drawn lives stepCount (if lives == Permanent then stepCount else live) temporaries
  where
    anySize = between 48 (8 * 2 ^ (20 :: Int)) . draw seed
    drawn = oneOf [Sizes (anySize 1) (anySize 1), Sizes (min (anySize 1) (anySize 2)) (max (anySize 1) (anySize 2))] (draw seed 3)
    lives = oneOf [minBound ..] (draw seed 4)
    temporaries = if lives `elem` [Temporary, RareSurvivor] then 0 else oneOf [0, 0, 1, 6] (draw seed 5)
    table = sizeTable drawn
    mean = sum table `quot` length table
    -- A buffer costs about as much as filling 1,500 more bytes.
    within bytes = max 8 (bytes `quot` count `quot` (mean + 1500))
    stepCount = min (within (if lives == Permanent then 400000000 else maxBound)) (within 4000000000 `quot` (1 + temporaries))
    live = max 8 (min (stepCount `quot` if lives == RareSurvivor then 100 else 4) (between 200000 100000000 (draw seed 6) `quot` (mean + 100)))

-- | So many times the steps, with as much alive.
lengthen :: Int -> Program -> Program
lengthen times program = program {phases = map longer (phases program)}
  where
    longer part = if lifetime part == Permanent then part else part {steps = times * steps part}

-- | The sizes that a phase goes through, over and over.
sizeTable :: Sizes -> [Int]
sizeTable (Sizes low high) = [between low high (draw low n) | n <- [1 .. 1024]]

describe :: Program -> String
describe (Program parts company flags) = unwords (intercalate ", then " (map part parts) : filter (/= "None") [show company] ++ flags)
  where
    part (Phase (Sizes low high) lives _ live temporaries) =
      show lives
        ++ (if lives == Temporary then "" else printf " of %d" live)
        ++ printf " x %d" low
        ++ (if high == low then "" else printf "..%d" high)
        ++ " B"
        ++ (if temporaries == 0 then "" else printf " +%d temporary" temporaries)
