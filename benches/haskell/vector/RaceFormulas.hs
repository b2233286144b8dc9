-- | The formulas' comparisons in docs/vector-speed.md. Arguments keep only the rows whose names hold them all.
module Main (main) where

import Control.Monad (forM, unless)
import System.Environment (getArgs)
import System.IO
import System.Process
import Text.Printf (printf)

import Formulas
import Timing

-- | The bytes of each input.
sizes :: [Int]
sizes = [4096, 30008, 262144, 3000008, 67108864]

-- | Speed-ups for each size, and for short vectors.
data Row = Row {name :: String, overHaskell, overC, overNumexpr :: [Double], at128, at128Once, at16Once :: Double}

measure :: (String -> Int -> IO Double) -> Case -> IO Row
measure numexpr (Case title width jobsFor) = do
  (haskell, c, python) <- fmap unzip3 . forM sizes $ \bytes -> do
    jobs <- jobsFor (bytes `quot` width)
    [ours, viaStorable, viaUnboxed] <- race 3 [fresh jobs, storable jobs, unboxed jobs]
    [into, viaC] <- race 3 [inPlace jobs, cLoop jobs]
    viaNumexpr <- if bytes >= 262144 then numexpr title (bytes `quot` width) else pure 0
    pure (min viaStorable viaUnboxed / ours, viaC / into, viaNumexpr / into)
  [[anew, once, peer], [_, shortOnce, shortPeer]] <- forM [128, 16] $ \count -> do
    jobs <- jobsFor count
    race 5 [fresh jobs, appliedOnce jobs, unboxed jobs]
  let row = Row title haskell c (filter (> 0) python) (peer / anew) (peer / once) (shortPeer / shortOnce)
      cells format = concatMap (printf format) :: [Double] -> String
  printf "%-16s%s |%s |%s |%s\n" title (cells "%6.1f" haskell) (cells "%5.2f" c) (cells "%6.2f" [at128 row, at128Once row, at16Once row]) (cells "%5.1f" (overNumexpr row))
  pure row

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  filters <- getArgs
  (Just ask, Just answers, _, _) <- createProcess (proc "/usr/bin/python3" ["benches/haskell/vector/numexpr_peer.py"]) {std_in = CreatePipe, std_out = CreatePipe}
  let numexpr title count = hPutStrLn ask (title ++ " " ++ show count) >> hFlush ask >> read <$> hGetLine answers
  putStrLn ("Speed-ups at " ++ show sizes ++ " bytes over Haskell | over C | at 128 elements, the same applied once, 16 applied once | over numexpr")
  rows <- mapM (measure numexpr) [it | it@(Case title _ _) <- cases, all (`elem` words title) filters]
  let isSum row = any (`elem` words (name row)) ["distance", "overlap", "wide"]
      report what peer ratios = unless (null ratios) (headline ("formulas" ++ what) peer ratios)
  report "" "Storable or Unboxed" (concatMap overHaskell rows)
  report " on Double" "Storable or Unboxed" (concatMap overHaskell (filter (elem "Double" . words . name) rows))
  report " in place or summed" "C loop" (concatMap overC rows)
  report " in place" "C loop" (concatMap overC (filter (not . isSum) rows))
  report " from 256 KiB" "numexpr" (concatMap overNumexpr rows)
  report " on 128 elements" "Unboxed" (map at128 rows)
  report " on 128 elements, applied once" "Unboxed" (map at128Once rows)
  report " on 16 elements, applied once" "Unboxed" (map at16Once rows)
