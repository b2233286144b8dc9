import Foreign
import Plugin

foreign import ccall "plugin_alloc" cAlloc :: Int -> IO (Ptr ())

foreign import ccall "plugin_free" cFree :: Ptr () -> IO ()

foreign import ccall "plugin_live_bytes" cLiveBytes :: IO Int

foreign import ccall "plugin_size_at" cSizeAt :: Ptr () -> IO Int

main = sharesOneCore (Plugin cAlloc cFree cLiveBytes cSizeAt)
