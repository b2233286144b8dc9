module Plugin (Plugin (Plugin), sharesOneCore) where

import Control.Monad (unless)
import Foreign hiding (free)
import Pinfold (Kind (Aligned), getStats, liveBytes)
import Pinfold.ForeignPtr (mallocPlainAlignedForeignPtrBytes)
import System.Exit (die)

-- | The functions of plugin.c.
data Plugin = Plugin (Int -> IO (Ptr ())) (Ptr () -> IO ()) (IO Int) (Ptr () -> IO Int)

foreign import ccall "pinfold_alloc" ownAlloc :: Word32 -> Int -> Int -> Ptr () -> IO (Ptr ())

foreign import ccall "pinfold_free" ownFree :: Ptr () -> IO ()

sharesOneCore (Plugin alloc free live sizeAt) = do
  theirs <- alloc size
  expect "Haskell counts the library's buffer" size . liveBytes =<< getStats Aligned
  ownFree theirs
  expect "the program frees the library's buffer" 0 =<< live
  ownAlloc 0 size 64 nullPtr >>= free
  expect "the library frees the program's buffer" 0 . liveBytes =<< getStats Aligned
  ours <- mallocPlainAlignedForeignPtrBytes size 64
  expect "the library looks up a Haskell buffer" size =<< withForeignPtr ours (sizeAt . (`plusPtr` 100))
  where
    size = 4 * 1024 * 1024
    expect what expected actual = do
      unless (actual == expected) $ die (what ++ ": expected " ++ show expected ++ ", got " ++ show actual)
      putStrLn ("ok: " ++ what)
