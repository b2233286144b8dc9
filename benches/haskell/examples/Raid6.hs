{-# LANGUAGE BangPatterns #-}

-- | examples/Raid6.hs on Storable vectors, with fused loops and a table for each factor.
module Main (main) where

import Control.Monad (unless)
import Data.Bits (unsafeShiftR, xor, (.&.))
import qualified Data.Vector.Storable as S
import Data.Word (Word8)
import Plain
import System.Environment (getArgs)
import System.Exit (die)
import System.IO

type Block = S.Vector Word8

disks, blockBytes :: Int
disks = 8
blockBytes = 16384

double :: Word8 -> Word8
double n = (n + n) `xor` (negate (n `unsafeShiftR` 7) .&. 0x1D)

-- | One loop with no bounds checks.
zipBytes :: (Word8 -> Word8 -> Word8) -> Block -> Block -> Block
zipBytes rule = \ !x !y -> S.generate blockBytes (\at -> rule (S.unsafeIndex x at) (S.unsafeIndex y at))
{-# INLINE zipBytes #-}

{- HLINT ignore zipBytes "Redundant lambda" -}

parities :: [Block] -> (Block, Block)
parities blocks = (foldr1 (zipBytes xor) blocks, foldr1 (zipBytes (\byte later -> byte `xor` double later)) blocks)

recover :: Int -> Int -> [Block] -> Block -> Block -> (Block, Block)
recover x y blocks p q = (first, zipBytes xor both first)
  where
    (restP, restQ) = parities [if place == x || place == y then zeroes else block | (place, block) <- zip [0 ..] blocks]
    zeroes = S.replicate blockBytes 0
    both = zipBytes xor p restP
    divisor = logarithms S.! fromIntegral (power x `xor` power y)
    table by = S.generate 256 (\n -> if n == 0 then 0 else power (logarithms S.! n + by - divisor))
    !forBoth = table y
    !forQ = table 0
    first = zipBytes (\b r -> S.unsafeIndex forBoth (fromIntegral b) `xor` S.unsafeIndex forQ (fromIntegral r)) both (zipBytes xor q restQ)

power :: Int -> Word8
power n = powers S.! (n `mod` 255)

powers :: S.Vector Word8
powers = S.iterateN 255 double 1

logarithms :: S.Vector Int
logarithms = S.replicate 256 0 S.// [(fromIntegral (power n), n) | n <- [0 .. 254]]

main :: IO ()
main = getArgs >>= mapM_ (\path -> withBinaryFile path ReadMode (next 0 0))

next :: Int -> Word8 -> Handle -> IO ()
next !count !checksum file = hGetVector 0 file (disks * blockBytes) >>= \stripe ->
  if S.null stripe
    then putStrLn ("recovered two blocks in each of " ++ show count ++ " stripes; parity checksum " ++ show checksum)
    else do
      let whole = if S.length stripe == disks * blockBytes then stripe else stripe <> S.replicate (disks * blockBytes - S.length stripe) 0
          blocks = [S.slice at blockBytes whole | at <- [0, blockBytes .. S.length whole - 1]]
          (p, q) = parities blocks
          (x, y) = (count `mod` disks, (count + 3) `mod` disks)
      unless (recover x y blocks p q == (blocks !! x, blocks !! y)) (die "a stripe was not recovered")
      next (count + 1) (checksum + S.sum p + S.sum q) file
