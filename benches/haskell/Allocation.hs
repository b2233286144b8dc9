{-# LANGUAGE BangPatterns #-}
{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}

-- | What single calls of the Haskell allocator cost, beside their peers. Whole programs are in programs/.
--
-- usage: Allocation [drop|first|kinds|others]...
--
-- Each setting of the runtime gets a process of its own, in which the allocators take turns.
module Main (main) where

import Control.Exception (try)
import Control.Monad
import Control.Monad.ST (RealWorld)
import Data.List (transpose)
import Data.Proxy (Proxy (..))
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Mutable as Boxed
import qualified Data.Vector.Storable.Mutable as Storable
import Foreign
import Foreign.C
import GHC.Clock (getMonotonicTimeNSec)
import GHC.ForeignPtr (mallocPlainForeignPtrAlignedBytes, unsafeWithForeignPtr)
import Pinfold.ForeignPtr
import Pinfold.Handle
import Pinfold.Vector (MVector)
import System.Environment (getArgs, getExecutablePath)
import System.Exit (die)
import System.Process (readProcess)
import Text.Printf (printf)

type Allocator = Int -> Int -> IO (ForeignPtr Word8)

foreign import ccall unsafe "posix_memalign" c_memalign :: Ptr (Ptr a) -> CSize -> CSize -> IO CInt

memalign :: Allocator
memalign size align = alloca $ \result -> do
  failure <- c_memalign result (fromIntegral align) (fromIntegral size)
  when (failure /= 0) (die "posix_memalign failed")
  peek result >>= newForeignPtr finalizerFree

dropping :: Allocator -> Int -> Int -> Int -> IO ()
dropping allocate = \ !size !align count -> replicateM_ count $ allocate size align >>= (`unsafeWithForeignPtr` (`poke` 1))
{-# INLINE dropping #-}

{- HLINT ignore "Redundant lambda" -}

filled :: Allocator -> Allocator
filled allocate size align = do
  buffer <- allocate size align
  buffer <$ unsafeWithForeignPtr buffer (\bytes -> fillBytes bytes 1 size)
{-# INLINE filled #-}

-- | pinfold's first. Each is compiled with its allocator inlined, as in a user's loop.
droppers :: [Int -> Int -> Int -> IO ()]
droppers = [dropping mallocPlainAlignedForeignPtrBytes, dropping mallocPlainForeignPtrAlignedBytes, dropping memalign]
{-# NOINLINE droppers #-}

-- | Passes so many filled vectors of some size through a queue, whose width is a power of two.
queueing :: forall v. M.MVector v Word8 => Proxy v -> Int -> Int -> Int -> IO ()
queueing _ = \ !width !size count -> do
  queue <- Boxed.new width
  forM_ [1 .. count] $ \n -> (M.replicate size 1 :: IO (v RealWorld Word8)) >>= Boxed.unsafeWrite queue (n .&. (width - 1))
{-# INLINE queueing #-}

kinds :: [(Kind, Int -> Int -> Int -> IO ())]
kinds =
  [ (Locked, queueing (Proxy @(MVector 'Locked 64)))
  , (CudaHost, queueing (Proxy @(MVector 'CudaHost 64)))
  , (Contiguous, queueing (Proxy @(MVector 'Contiguous 64)))
  ]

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

-- | Round sizes and odd ones, each with an alignment.
inputs :: [(Int, Int)]
inputs = [(size, 64) | size <- take 8 (iterate (* 4) 64)] ++ [(size, 32) | size <- [88, 330, 1500, 3900, 9000, 41000, 300000, 777777]]

-- | What one child process prints.
measure :: [String] -> IO [[Double]]
measure ["first", who] = pure . pure <$> timed (filled (named who) (512 * 2 ^ (20 :: Int)) 64)
measure ["others"] = forM others $ \(_, size, ours, peer) -> race [(`replicateM_` ours size), (`replicateM_` peer size)]
measure ["drop"] = forM inputs $ \(size, align) ->
  (fromIntegral size :) <$> race [run size align | run <- take (if size <= 4096 then 3 else 2) droppers]
measure ["kind", name] = forM ((,) <$> [1, 512] <*> [64, 256, 1500, 6000]) $ \(width, size) -> do
  let runs = [run | (kind, run) <- kinds, show kind == name] ++ [queueing (Proxy @Storable.MVector)]
  (map fromIntegral [width, size] ++) <$> race [run width size | run <- runs]
measure _ = die "unknown measurement"

-- | The rest of the interface: what is compared, a size, and one step of each.
others :: [(String, Int, Int -> IO (), Int -> IO ())]
others = do
  (what, ours, peer) <-
    [ ("zeroed, base and fillBytes", \size -> callocKindAlignedForeignPtrBytes Aligned size 64 >>= touchForeignPtr, \size -> filled mallocPlainForeignPtrAlignedBytes size 64 >>= touchForeignPtr)
    , ("scoped, allocaBytesAligned", \size -> allocaKindAlignedBytes Aligned size 64 mark, \size -> allocaBytesAligned size 64 mark)
    , ("Locked, posix_memalign and mlock", \size -> mallocKindAlignedForeignPtrBytes Locked size 64 >>= touchForeignPtr, \size -> memalign size 64 >>= (`withForeignPtr` lockOnce size))
    , ("a handle for C, a stable pointer", sharing (mallocKindAlignedForeignPtrBytes Aligned), pinning)
    , ("the same on a plain buffer", sharing mallocPlainAlignedForeignPtrBytes, pinning)
    ]
  [(what, size, ours, peer) | size <- [200, 70000, 3000000]]
  where
    sharing allocate size = allocate size (64 :: Int) >>= (`toHandle` size) >>= releaseHandle
    pinning size = mallocPlainForeignPtrAlignedBytes size 64 >>= newStablePtr >>= freeStablePtr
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

table :: String -> [[Double]] -> IO ()
table title rows = putStrLn title >> forM_ rows (\row -> mapM_ (printf " %10.1f") row >> putStrLn "")

summary :: String -> String -> [Double] -> IO ()
summary what peer ratios =
  printf "speed-up | Haskell, %s | %s | %.2f | worst %.2f\n" what peer (exp (sum (map log ratios) / fromIntegral (length ratios))) (minimum ratios)

comparisons :: [(String, IO ())]
comparisons = [("drop", compareDrops), ("first", compareFirstFills), ("kinds", mapM_ (compareKind . fst) kinds), ("others", compareOthers)]

compareDrops, compareFirstFills, compareOthers :: IO ()
compareDrops = do
  rows <- fmap concat . forM (sequence [["-A1m", "-A4m"], ["-N1", "-N2"]]) $ \flags -> do
    rows <- child flags ["drop"]
    rows <$ table (unwords flags ++ ": size, then ns for pinfold, base, posix_memalign") rows
  summary "allocate and drop" "base" [base / ours | _ : ours : base : _ <- rows]
  summary "the same up to 4 KiB" "posix_memalign" [peer / ours | [_, ours, _, peer] <- rows]
compareFirstFills = do
  [ours, base] <- forM ["pinfold", "base"] $ \who -> minimum . concat . concat <$> replicateM 3 (child [] ["first", who])
  printf "first fill of 512 MiB: pinfold %.0f ms, base %.0f ms\n" (ours / 1e6) (base / 1e6)
  summary "first fill of 512 MiB" "base" [base / ours]
compareOthers = do
  putStrLn "pinfold's and its peer: size, then ns for each"
  rows <- child ["-A4m"] ["others"]
  forM_ (zip others rows) $ \((what, size, _, _), row) -> printf "%-34s %8d" what size >> mapM_ (printf " %10.1f") row >> putStrLn ""

compareKind :: Kind -> IO ()
compareKind kind = try (allocaKindAlignedBytes kind 1 1 (const (pure ()))) >>= either skip (const measured)
  where
    skip failure = putStrLn ("skipped " ++ show kind ++ ": " ++ errorMessage failure)
    measured = do
      rows <- child [] ["kind", show kind]
      table (show kind ++ ": queue width and size, then ns for pinfold, Storable") rows
      summary ("small collected " ++ show kind ++ " vectors") "Storable" [peer / ours | [_, _, ours, peer] <- rows]

main :: IO ()
main = do
  arguments <- getArgs
  case (arguments, mapM (`lookup` comparisons) arguments) of
    ("child" : rest, _) -> measure rest >>= print
    ([], _) -> mapM_ snd comparisons
    (_, Just chosen) -> sequence_ chosen
    _ -> die "usage: Allocation [drop|first|kinds|others]..."
