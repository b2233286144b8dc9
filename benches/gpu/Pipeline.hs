-- | Batches that are allocated, filled, uploaded asynchronously and dropped, from Haskell.
--
-- The peers are at their best: freed by hand right after the upload, never left to the collector.
module Main (main) where

import Control.Exception (IOException, try)
import Control.Monad
import Data.List (sort, transpose)
import qualified Driver
import Foreign
import Foreign.C.Types
import GHC.Clock (getMonotonicTime)
import Pinfold
import Pinfold.Cuda
import Pinfold.ForeignPtr
import System.Posix.DynamicLinker
import Text.Printf (printf)

data Contender = Contender {name :: String, batch :: Int -> IO (), held :: IO Int, empty :: IO ()}

ours :: Stream -> Ptr Word8 -> [Contender]
ours stream device =
  [ contender "pinfold, collected" $ \size -> do
      buffer <- mallocKindAlignedForeignPtrBytes CudaHost size 256
      withForeignPtr buffer $ \host -> send size host
  , contender "pinfold, scoped" $ \size -> allocaKindAlignedBytes CudaHost size 256 (send size)
  ]
  where
    contender label run = Contender label run (heldBytes <$> getStats CudaHost) (trim CudaHost)
    send size host = fillBytes host 1 size >> Driver.upload stream device size host

driver :: Stream -> Ptr Word8 -> Contender
driver stream device = Contender "cuMemHostAlloc" run (pure 0) (pure ())
  where
    run size = alloca $ \place -> do
      0 <- cuMemHostAlloc place size 0
      host <- peek place
      fillBytes host 1 size >> Driver.upload stream device size host
      0 <- cuMemFreeHost host
      pure ()

pytorch :: Stream -> Ptr Word8 -> IO [Contender]
pytorch stream device = try (dlopen "libtorch_peer.so" [RTLD_NOW]) >>= either absent present
  where
    absent :: IOException -> IO [Contender]
    absent _ = [] <$ putStrLn "skipped PyTorch: libtorch_peer.so is not there"
    present library = do
      dlsym library "torch_start" >>= callAction
      allocate <- callAllocate <$> dlsym library "torch_alloc"
      record <- callRecord <$> dlsym library "torch_record"
      release <- callRelease <$> dlsym library "torch_free"
      let run size = alloca $ \place -> do
            host <- allocate size place
            block <- peek place
            fillBytes host 1 size >> Driver.upload stream device size host
            record host block stream >> release block
      fmap pure $ Contender "PyTorch" run <$> (callHeld <$> dlsym library "torch_held") <*> (callAction <$> dlsym library "torch_trim")

-- | Log-uniform from @least@ to 256 times that.
sizes :: Int -> Int -> Int -> [Int]
sizes least count seed = take count . map scale . tail $ iterate step (fromIntegral seed :: Word64)
  where
    step x = x * 6364136223846793005 + 1442695040888963407
    scale x = truncate (fromIntegral least * 2 ** (fromIntegral (x `shiftR` 40) / 2097152) :: Double)

-- | Microseconds a batch, and the bytes held afterwards.
timeRun :: Stream -> Contender -> [Int] -> IO (Double, Int)
timeRun stream contender batches = do
  start <- sum batches `seq` getMonotonicTime
  mapM_ (batch contender) batches
  Driver.synchronize stream
  end <- getMonotonicTime
  (,) ((end - start) * 1e6 / fromIntegral (length batches)) <$> held contender

median :: [Double] -> Double
median values = sort values !! (length values `div` 2)

main :: IO ()
main = do
  Driver.start
  stream <- Driver.newStream
  device <- Driver.deviceAlloc (64 * mib)
  peers <- pytorch stream device
  mapM_ (`batch` 1) (ours stream device)
  printf "\npipeline from Haskell, us a batch\n%18s %20s %12s %9s %9s\n" "batches" "" "empty cache" "warm" "MiB held"
  forM_ [("256 B to 64 KiB", 256, 8192), ("4 KiB to 1 MiB", 4096, 4096), ("256 KiB to 64 MiB", 262144, 128)] $ \(load, least, count) -> do
    let run contender = timeRun stream contender . sizes least count
        pass seed contender = do
          empty contender
          (cold, _) <- run contender seed
          (warm, bytes) <- run contender (seed + 100)
          pure (cold, warm, fromIntegral bytes / fromIntegral mib)
        report contender (colds, warms, helds) =
          printf "%18s %20s %12.2f %9.2f %9.1f\n" (load :: String) (name contender) (median colds) (median warms) (median helds)
        contenders = ours stream device ++ peers
    -- They take turns, so that the machine's drift falls on all alike.
    passes <- forM [1 .. 5] $ \seed -> mapM (pass seed) contenders
    zipWithM_ report contenders (map unzip3 (transpose passes))
    pass 1 (driver stream device) >>= report (driver stream device) . unzip3 . pure
  printf "\nallocate and drop from Haskell, ns\n%10s %10s %9s\n" "bytes" "collected" "scoped"
  forM_ [256, 5000, 307200, mib] $ \size -> do
    let timed action = do
          [_, start, end] <- replicateM 3 (getMonotonicTime <* replicateM_ 20000 action)
          pure ((end - start) * 1e9 / 20000)
    collected <- timed (mallocKindAlignedForeignPtrBytes CudaHost size 256 :: IO (ForeignPtr ()))
    scoped <- timed (allocaKindAlignedBytes CudaHost size 256 pure :: IO (Ptr ()))
    printf "%10d %10.0f %9.0f\n" size collected scoped
  where
    mib = 1048576 :: Int

foreign import ccall "cuMemHostAlloc" cuMemHostAlloc :: Ptr (Ptr Word8) -> Int -> CUInt -> IO CInt
foreign import ccall "cuMemFreeHost" cuMemFreeHost :: Ptr Word8 -> IO CInt
foreign import ccall "dynamic" callAction :: FunPtr (IO ()) -> IO ()
foreign import ccall "dynamic" callHeld :: FunPtr (IO Int) -> IO Int
foreign import ccall "dynamic" callAllocate :: FunPtr (Int -> Ptr (Ptr ()) -> IO (Ptr Word8)) -> Int -> Ptr (Ptr ()) -> IO (Ptr Word8)
foreign import ccall "dynamic" callRecord :: FunPtr (Ptr Word8 -> Ptr () -> Stream -> IO ()) -> Ptr Word8 -> Ptr () -> Stream -> IO ()
foreign import ccall "dynamic" callRelease :: FunPtr (Ptr () -> IO ()) -> Ptr () -> IO ()
