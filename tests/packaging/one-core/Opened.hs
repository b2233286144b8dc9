import Foreign
import Plugin
import System.Environment (getArgs)
import System.Posix.DynamicLinker

foreign import ccall "dynamic" asAlloc :: FunPtr (Int -> IO (Ptr ())) -> Int -> IO (Ptr ())

foreign import ccall "dynamic" asFree :: FunPtr (Ptr () -> IO ()) -> Ptr () -> IO ()

foreign import ccall "dynamic" asLiveBytes :: FunPtr (IO Int) -> IO Int

foreign import ccall "dynamic" asSizeAt :: FunPtr (Ptr () -> IO Int) -> Ptr () -> IO Int

main = do
  [path] <- getArgs
  library <- dlopen path [RTLD_NOW, RTLD_LOCAL]
  let find convert name = convert <$> dlsym library ("plugin_" ++ name)
  sharesOneCore =<< Plugin <$> find asAlloc "alloc" <*> find asFree "free" <*> find asLiveBytes "live_bytes" <*> find asSizeAt "size_at"
