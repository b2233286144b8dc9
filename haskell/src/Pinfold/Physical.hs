-- | Physical addresses, for a NIC or any other device that is given them.
--
-- An address is given only for as long as it stays true: for a 'Pinfold.Contiguous' buffer's whole
-- life, and for any other buffer's during 'withPhysicalLayout'. Both need the @CAP_SYS_ADMIN@
-- capability, and otherwise throw 'Pinfold.PermissionDenied'.
module Pinfold.Physical (physicalAddress, PhysicalRun (..), withPhysicalLayout) where

import Control.Exception (bracket, evaluate)
import Data.Word (Word64)
import Foreign.C.Types (CInt (..))
import Foreign.Marshal.Alloc (alloca)
import Foreign.Ptr (Ptr)
import Foreign.Storable (peek, peekByteOff)
import Pinfold.Internal.Error
import Pinfold.Internal.Layout

-- | O(1). The physical address of a byte in a 'Pinfold.Contiguous' buffer. Keep the buffer alive,
-- as with @withForeignPtr@, for as long as a device has the address.
physicalAddress :: Ptr a -> IO Word64
physicalAddress address = alloca $ \physical -> callCore (c_physicalAddress address physical) >> peek physical

-- | Bytes that are adjacent in physical memory.
data PhysicalRun = PhysicalRun
  { runAddress :: !Word64
  -- ^ Never 0.
  , runSize :: !Int
  }
  deriving (Eq, Show)

-- | O(size). Gives an action the runs behind so many bytes of any buffer, in order, for a
-- scatter-gather list. Until it ends, the pages are resident and stay at those addresses.
--
-- > withPtr vector $ \data_ -> withPhysicalLayout data_ bytes sendAndWait
withPhysicalLayout :: Ptr a -> Int -> ([PhysicalRun] -> IO b) -> IO b
withPhysicalLayout address size action = do
  _ <- evaluate (arrayBytes size 1)
  bracket (callCore (c_new address size)) c_free $ \layout -> do
    count <- c_count layout
    runs <- c_runs layout
    let run at = PhysicalRun <$> peekByteOff runs (at + runAddressAt) <*> peekByteOff runs (at + runSizeAt)
    mapM (run . (* runBytes)) [0 .. count - 1] >>= action

data Layout

foreign import ccall safe "pinfold_physical_address" c_physicalAddress :: Ptr a -> Ptr Word64 -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_physical_layout_new" c_new :: Ptr a -> Int -> Ptr CError -> IO (Ptr Layout)
foreign import ccall safe "pinfold_physical_layout_free" c_free :: Ptr Layout -> IO ()
foreign import ccall unsafe "pinfold_physical_layout_count" c_count :: Ptr Layout -> IO Int
foreign import ccall unsafe "pinfold_physical_layout_runs" c_runs :: Ptr Layout -> IO (Ptr PhysicalRun)
