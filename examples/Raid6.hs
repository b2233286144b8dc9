-- | Computes RAID-6's two parity blocks for each stripe of a file, loses two data blocks, and recovers them.
--
-- usage: Raid6 [FILE], which by default is this program
module Main (main) where

import Control.Monad (unless)
import Data.Bits (xor)
import Data.Maybe (listToMaybe)
import qualified Data.Vector.Generic as G
import Data.Word (Word8)
import Pinfold.Vector (AVector, hGetVector)
import Pinfold.Vector.Expression (Expr, constant, each, galoisMul)
import qualified Pinfold.Vector.Expression as E
import System.Environment (getArgs, getExecutablePath)
import System.Exit (die)
import System.IO

type Block = AVector Word8

disks, blockBytes :: Int
disks = 8
blockBytes = 16384

-- | P is the sum of the blocks. In Q, each block has first been multiplied by 2 to the power of its place.
parities :: [Expr Word8] -> (Expr Word8, Expr Word8)
parities blocks = (foldr1 E.xor blocks, foldr1 (\block later -> block `E.xor` galoisMul 2 later) blocks)

-- | The blocks at two places, from the others and the parities.
recover :: Int -> Int -> [Block] -> Block -> Block -> (Block, Block)
recover x y blocks p q = (first, E.zipWith E.xor both first)
  where
    (restP, restQ) = parities [if place == x || place == y then 0 else each block | (place, block) <- zip [0 ..] blocks]
    both = E.vector (each p `E.xor` restP) :: Block
    divisor = logarithm (power x `xor` power y)
    scaled by = galoisMul (constant (power (by - divisor)))
    first = E.vector (scaled y (each both) `E.xor` scaled 0 (each q `E.xor` restQ))

power :: Int -> Word8
power n = powers G.! (n `mod` 255)

logarithm :: Word8 -> Int
logarithm n = G.length (G.takeWhile (/= n) powers)

powers :: AVector Word8
powers = G.iterateN 255 (\n -> (2 * n) `xor` (if n >= 128 then 0x1D else 0)) 1

main :: IO ()
main = do
  path <- maybe getExecutablePath pure . listToMaybe =<< getArgs
  withBinaryFile path ReadMode (stripes 0 0)

stripes :: Int -> Word8 -> Handle -> IO ()
stripes count checksum file = do
  stripe <- hGetVector file (disks * blockBytes) :: IO Block
  let missing = disks * blockBytes - G.length stripe
      padded = if missing == 0 then stripe else stripe <> G.replicate missing 0
      blocks = [G.slice (place * blockBytes) blockBytes padded | place <- [0 .. disks - 1]]
      (p, q) = let (forP, forQ) = parities (map each blocks) in (E.vector forP, E.vector forQ)
      (x, y) = (count `mod` disks, (count + 3) `mod` disks)
      (first, second) = recover x y blocks p q
      wrong = E.maximum ((each first `E.xor` each (blocks !! x)) E..|. (each second `E.xor` each (blocks !! y)))
  if G.null stripe
    then putStrLn ("recovered two blocks in each of " ++ show count ++ " stripes; parity checksum " ++ show checksum)
    else do
      unless (wrong == 0) (die ("stripe " ++ show count ++ " was not recovered"))
      (stripes (count + 1) $! checksum + E.sumZipWith (+) p q) file
