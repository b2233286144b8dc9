{-# LANGUAGE BangPatterns #-}

-- | The Haskell allocator beside base's and beside @posix_memalign@ with a finalizer.
--
-- usage: Allocation [usual|odd] [drop|fill|first|survive|others]
--
-- Each setting of the runtime gets a process of its own, in which the allocators take turns.
module Main (main) where

import Control.Exception (evaluate)
import Control.Monad
import Data.List (transpose)
import qualified Data.Vector.Mutable as Boxed
import Foreign
import Foreign.C
import GHC.Clock (getMonotonicTimeNSec)
import GHC.ForeignPtr (mallocPlainForeignPtrAlignedBytes, unsafeWithForeignPtr)
import Pinfold.ForeignPtr
import Pinfold.Handle
import System.Environment (getArgs, getExecutablePath)
import System.Exit (die)
import System.Mem (performMajorGC, performMinorGC)
import System.Process (readProcess)
import Text.Printf (printf)

type Allocator = Int -> Int -> IO (ForeignPtr Word8)

foreign import ccall unsafe "posix_memalign" c_memalign :: Ptr (Ptr a) -> CSize -> CSize -> IO CInt

memalign :: Allocator
memalign size align = alloca $ \result -> do
  failure <- c_memalign result (fromIntegral align) (fromIntegral size)
  when (failure /= 0) (die "posix_memalign failed")
  peek result >>= newForeignPtr finalizerFree

-- | Does some work so many times, on buffers of this size and alignment.
type Work = Allocator -> Int -> Int -> Int -> IO ()

dropping, filling, chaining, queueing :: Work
dropping allocate = \ !size !align count -> replicateM_ count $ allocate size align >>= (`unsafeWithForeignPtr` (`poke` 1))
{-# INLINE dropping #-}
filling allocate = \ !size !align count -> replicateM_ count (filled allocate size align)
{-# INLINE filling #-}
chaining allocate = \ !size !align count ->
  let go 0 _ = pure ()
      go left !previous = do
        next <- allocate size align
        unsafeWithForeignPtr next $ \to -> unsafeWithForeignPtr previous $ \from -> copyBytes to from size
        go (left - 1 :: Int) next
   in filled allocate size align >>= go count
{-# INLINE chaining #-}
-- Each buffer lives while 16 MiB more are allocated, so all grow old.
queueing allocate = \ !size !align count -> do
  let width = 1 + 2 ^ (24 :: Int) `quot` size
  queue <- Boxed.new width
  forM_ [1 .. count] $ \n -> filled allocate size align >>= Boxed.write queue (n `rem` width)
{-# INLINE queueing #-}

{- HLINT ignore "Redundant lambda" -}

filled :: Allocator -> Allocator
filled allocate size align = do
  buffer <- allocate size align
  buffer <$ unsafeWithForeignPtr buffer (\bytes -> fillBytes bytes 1 size)
{-# INLINE filled #-}

-- | pinfold's first. Each is compiled with its allocator inlined, as in a user's loop.
contenders :: String -> [Int -> Int -> Int -> IO ()]
contenders work = case work of
  "queue" -> [queueing mallocPlainAlignedForeignPtrBytes, queueing mallocPlainForeignPtrAlignedBytes]
  "drop" -> [dropping mallocPlainAlignedForeignPtrBytes, dropping mallocPlainForeignPtrAlignedBytes, dropping memalign]
  "fill" -> [filling mallocPlainAlignedForeignPtrBytes, filling mallocPlainForeignPtrAlignedBytes]
  _ -> [chaining mallocPlainAlignedForeignPtrBytes, chaining mallocPlainForeignPtrAlignedBytes]
{-# NOINLINE contenders #-}

timed :: IO a -> IO Double
timed action = do
  start <- getMonotonicTimeNSec
  end <- action >> getMonotonicTimeNSec
  pure (fromIntegral (end - start))

-- | Nanoseconds for one step: the best of three rounds of about 20 ms, collections included.
race :: [Int -> IO ()] -> IO [Double]
race runs = do
  counts <- mapM (calibrate 8) runs
  map minimum . transpose <$> replicateM 3 (zipWithM (\run count -> (/ fromIntegral count) <$> timed (run count)) runs counts)
  where
    calibrate count run = do
      spent <- min <$> timed (run count) <*> timed (run count)
      if spent < 4e6 then calibrate (count * 4) run else pure (max 8 (round (fromIntegral count * 2e7 / spent)))

-- | Sizes up to 16 MiB, and an alignment.
inputs :: String -> ([Int], Int)
inputs "usual" = (take 10 (iterate (* 4) 64), 64)
inputs _ = ([88, 330, 1500, 3900, 9000, 41000, 300000, 777777, 3110400, 12441600], 32)

-- | What one child process prints.
measure :: [String] -> IO [[Double]]
measure ["first", who] = pure . pure <$> timed (filled (named who) (512 * 2 ^ (20 :: Int)) 64)
measure ["survive", who, sizeText, alignText] = do
  let (size, align) = (read sizeText, read alignText)
      step kept n = filled (named who) size align >>= \ !buffer -> pure $! if n `rem` 100 == 0 then buffer : kept else kept
  kept <- foldM step [] [1 .. 2 ^ (30 :: Int) `quot` size]
  status <- map words . lines <$> readFile "/proc/self/status"
  [[read kib * 1024 / 1e6] | "VmHWM:" : kib : _ <- status] <$ (evaluate (length status) >> mapM_ touchForeignPtr kept)
measure ["minor", who] = do
  kept <- foldM (\kept _ -> named who 600 64 >>= \ !buffer -> pure (buffer : kept)) [] [1 .. 1000000 :: Int]
  replicateM_ 3 performMajorGC
  race [(`replicateM_` performMinorGC)] >>= \times -> [times] <$ mapM_ touchForeignPtr kept
measure ["others"] = forM others $ \(_, size, ours, peer) -> race [(`replicateM_` ours size), (`replicateM_` peer size)]
measure ["queue", who, sizeText] = do
  let (size, count) = (read sizeText, 2 ^ (30 :: Int) `quot` size)
  spent <- timed ((contenders "queue" !! fromEnum (who == "base")) size 64 count)
  pure [[spent / fromIntegral count]]
measure [work, set, ballast] = do
  -- 40 bytes a cell.
  let heap = [1000 .. read ballast * 25000 :: Int]
      (sizes, align) = inputs set
  _ <- evaluate (sum heap) <* performMajorGC
  rows <- forM (filter (\size -> work /= "drop" || size <= 2 ^ (20 :: Int)) sizes) $ \size ->
    (fromIntegral size :) <$> race [run size align | run <- take (if size <= 4096 then 3 else 2) (contenders work)]
  rows <$ evaluate (length heap)
measure _ = die "unknown measurement"

-- | The rest of the interface: what is compared, a size, and one step of each.
others :: [(String, Int, Int -> IO (), Int -> IO ())]
others = do
  (what, ours, peer) <-
    [ ("zeroed, base and fillBytes", \size -> callocKindAlignedForeignPtrBytes Aligned size 64 >>= touchForeignPtr, \size -> filled mallocPlainForeignPtrAlignedBytes size 64 >>= touchForeignPtr)
    , ("scoped, allocaBytesAligned", \size -> allocaKindAlignedBytes Aligned size 64 mark, \size -> allocaBytesAligned size 64 mark)
    , ("Locked, posix_memalign and mlock", \size -> mallocKindAlignedForeignPtrBytes Locked size 64 >>= touchForeignPtr, \size -> memalign size 64 >>= (`withForeignPtr` lockOnce size))
    , ("a handle for C, a stable pointer", \size -> mallocPlainAlignedForeignPtrBytes size 64 >>= (`toHandle` size) >>= releaseHandle, \size -> mallocPlainForeignPtrAlignedBytes size 64 >>= newStablePtr >>= freeStablePtr)
    ]
  [(what, size, ours, peer) | size <- [200, 70000, 3000000]]
  where
    mark bytes = poke bytes (1 :: Word8)
    lockOnce size bytes = throwErrnoIfMinus1_ "mlock" (c_mlock bytes size) >> throwErrnoIfMinus1_ "munlock" (c_munlock bytes size)

foreign import ccall unsafe "mlock" c_mlock :: Ptr a -> Int -> IO CInt
foreign import ccall unsafe "munlock" c_munlock :: Ptr a -> Int -> IO CInt

named :: String -> Allocator
named who = if who == "pinfold" then mallocPlainAlignedForeignPtrBytes else mallocPlainForeignPtrAlignedBytes

child :: [String] -> [String] -> IO [[Double]]
child flags arguments = do
  self <- getExecutablePath
  read <$> readProcess self ("child" : arguments ++ "+RTS" : flags) ""

table :: String -> String -> Int -> [String] -> IO [[Double]]
table set work ballast flags = do
  rows <- child flags [work, set, show ballast]
  printf "%s, %s, %d MB heap: size, then ns for pinfold, base%s\n" work (unwords flags) ballast (if work == "drop" then ", posix_memalign" else "")
  forM_ rows $ \row -> printf "%10.0f" (head row) >> mapM_ (printf " %10.1f") (tail row) >> putStrLn ""
  pure rows

summary :: String -> String -> [Double] -> IO ()
summary what peer ratios =
  printf "speed-up | Haskell, %s | %s | %.2f | worst %.2f\n" what peer (exp (sum (map log ratios) / fromIntegral (length ratios))) (minimum ratios)

compareOn :: String -> String -> IO ()
compareOn set "drop" = do
  rows <- concat <$> mapM (table set "drop" 0) (sequence [["-A1m", "-A4m"], ["-N1", "-N2"]])
  summary (set ++ " inputs, allocate and drop") "base" [base / ours | _ : ours : base : _ <- rows]
  summary (set ++ " inputs, the same up to 4 KiB") "posix_memalign" [peer / ours | [_, ours, _, peer] <- rows]
compareOn set "fill" = forM_ ["fill", "chain"] $ \work -> do
  rows <- concat <$> sequence [table set work 0 ["-A1m"], table set work 0 ["-A4m"], table set work 500 ["-A4m"]]
  summary (set ++ " inputs, allocate and " ++ if work == "fill" then "fill" else "copy") "base" [base / ours | [_, ours, base] <- rows]
compareOn "usual" "first" = do
  [ours, base] <- forM ["pinfold", "base"] $ \who -> minimum . concat . concat <$> replicateM 3 (child [] ["first", who])
  printf "first fill of 512 MiB: pinfold %.0f ms, base %.0f ms\n" (ours / 1e6) (base / 1e6)
  summary "first fill of 512 MiB" "base" [base / ours]
compareOn "usual" "others" = do
  putStrLn "pinfold's and its peer: size, then ns for each"
  rows <- child ["-A4m"] ["others"]
  forM_ (zip others rows) $ \((what, size, _, _), row) -> printf "%-34s %8d" what size >> mapM_ (printf " %10.1f") row >> putStrLn ""
  forM_ [200, 1500, 70000, 3000000 :: Int] $ \size -> do
    [[[ours]], [[base]]] <- forM ["pinfold", "base"] $ \who -> child ["-A4m"] ["queue", who, show size]
    printf "%-34s %8d %10.1f %10.1f\n" "1 GiB through a 16 MiB queue, base" size ours base
  [[[ours]], [[base]]] <- forM ["pinfold", "base"] $ \who -> child ["-A4m"] ["minor", who]
  printf "a minor collection beside a million live buffers: pinfold %.1f us, base %.1f us\n" (ours / 1e3) (base / 1e3)
compareOn _ part | part /= "survive" = pure ()
compareOn set _ = do
  putStrLn "1 in 100 of 1 GiB survives: size, then peak RSS in MB for pinfold, base"
  let (sizes, align) = inputs set
  forM_ sizes $ \size -> do
    [[[ours]], [[base]]] <- forM ["pinfold", "base"] $ \who -> child ["-A4m"] ["survive", who, show size, show align]
    printf "%10d %10.0f %10.0f\n" size ours base

main :: IO ()
main = do
  arguments <- getArgs
  let (sets, parts) = (["usual", "odd"], ["drop", "fill", "first", "survive", "others"])
      chosen options = case filter (`elem` arguments) options of [] -> options; some -> some
  case arguments of
    "child" : rest -> measure rest >>= print
    _ | all (`elem` sets ++ parts) arguments -> sequence_ (compareOn <$> chosen sets <*> chosen parts)
    _ -> die "usage: Allocation [usual|odd] [drop|fill|first|survive|others]"
