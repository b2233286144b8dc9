-- | What works on this machine: the questions that @pinfold doctor@ asks. None changes a setting.
module Pinfold.Doctor
  ( -- * Trying it
    probe
  , probePhysicalAddresses

    -- * The OS
  , Machine (..)
  , Hugetlb (..)
  , getMachine

    -- * CUDA
  , CudaDriver (..)
  , Device (..)
  , getCudaDriver
  ) where

import Control.Exception (try)
import Control.Monad (mfilter, void)
import Foreign.C.String (peekCAString)
import Foreign.C.Types (CBool (..), CInt (..))
import Foreign.Marshal.Alloc (allocaBytesAligned)
import Foreign.Ptr (Ptr, plusPtr)
import Foreign.Storable (peekByteOff)
import Pinfold.Internal.Error
import Pinfold.Internal.Kind
import Pinfold.Internal.Layout

-- | Allocates, writes and frees a page of this kind. The error says why that fails and what to
-- change. A CUDA kind starts the driver.
--
-- >>> import Pinfold
-- >>> probe Aligned
-- Right ()
probe :: Kind -> IO (Either PinfoldError ())
probe kind = tryCore (void . c_probe (toCKind kind))

-- | Whether this process may use "Pinfold.Physical". The error names the privilege.
probePhysicalAddresses :: IO (Either PinfoldError ())
probePhysicalAddresses = tryCore (void . c_probePhysicalAddresses)

-- | What the OS offers this process. Sizes are in bytes.
data Machine = Machine
  { pageSize :: !Int
  , transparentHugePageSize :: !(Maybe Int)
  , transparentHugePageMode :: String
  -- ^ When page faults use them: @always@, @madvise@ or @never@.
  , hugetlb :: [Hugetlb]
  -- ^ From the smallest pages up.
  , lockLimit :: !(Maybe Int)
  -- ^ @RLIMIT_MEMLOCK@, if there is a limit.
  , lockLimitApplies :: !Bool
  -- ^ Whether a lock beyond the limit fails. With @CAP_IPC_LOCK@ it does not.
  , numaNodes :: !Int
  }
  deriving (Eq, Show)

-- | The hugetlb pages of one size.
data Hugetlb = Hugetlb
  { hugetlbPageSize :: !Int
  , totalPages :: !Int
  -- ^ How many are reserved.
  , freePages :: !Int
  -- ^ How many of those can still be had.
  }
  deriving (Eq, Show)

-- | Reads the machine's present settings.
getMachine :: IO Machine
getMachine = filled machineBytes c_getMachine $ \machine -> do
  let size = peekByteOff machine
      pages at = Hugetlb <$> size (at + hugetlbPageSizeAt) <*> size (at + totalPagesAt) <*> size (at + freePagesAt)
  count <- size hugetlbCountAt
  Machine
    <$> size pageSizeAt
    <*> (mfilter (> 0) . Just <$> size transparentSizeAt)
    <*> peekCAString (machine `plusPtr` transparentModeAt)
    <*> mapM pages (take count [hugetlbAt, hugetlbAt + hugetlbBytes ..])
    <*> (mfilter (>= 0) . Just <$> size lockLimitAt)
    <*> flag machine lockLimitAppliesAt
    <*> size numaNodesAt

-- | The CUDA driver.
data CudaDriver = CudaDriver
  { driverVersion :: !(Int, Int)
  -- ^ The newest driver API that it offers.
  , driverDevices :: [Device]
  -- ^ Those that this process can see, in the order of their numbers.
  }
  deriving (Eq, Show)

-- | A GPU.
data Device = Device
  { deviceName :: String
  , deviceMemoryBytes :: !Int
  , deviceComputeCapability :: !(Int, Int)
  , deviceIntegrated :: !Bool
  -- ^ Whether it shares the host's memory, as on a Jetson.
  , deviceCanRegister :: !Bool
  -- ^ Whether existing memory can be page-locked for it.
  , deviceAtomicsSafe :: !Bool
  -- ^ Whether CPU atomics are safe on 'Pinfold.CudaHost' memory. On write-combined memory they never are.
  }
  deriving (Eq, Show)

-- | Describes the driver and its devices, or says why CUDA cannot be used. It makes no context.
getCudaDriver :: IO (Either PinfoldError CudaDriver)
getCudaDriver = try . filled driverBytes c_getCudaDriver $ \driver -> do
  count <- peekByteOff driver deviceCountAt
  CudaDriver <$> version driver versionMajorAt versionMinorAt <*> mapM getDevice [0 .. count - 1]

getDevice :: CInt -> IO Device
getDevice ordinal = filled deviceBytes (c_getCudaDevice ordinal) $ \device ->
  Device
    <$> peekCAString (device `plusPtr` deviceNameAt)
    <*> peekByteOff device memoryBytesAt
    <*> version device computeMajorAt computeMinorAt
    <*> flag device integratedAt
    <*> flag device canRegisterAt
    <*> flag device atomicsSafeAt

-- | Has the core fill a struct of so many bytes, and reads it.
filled :: Int -> (Ptr a -> Ptr CError -> IO CInt) -> (Ptr a -> IO a) -> IO a
filled bytes fill readStruct = allocaBytesAligned bytes 8 $ \struct -> callCore (fill struct) >> readStruct struct

flag :: Ptr a -> Int -> IO Bool
flag struct at = (/= CBool 0) <$> peekByteOff struct at

version :: Ptr a -> Int -> Int -> IO (Int, Int)
version struct majorAt minorAt = (,) <$> number majorAt <*> number minorAt
  where
    number at = fromIntegral <$> (peekByteOff struct at :: IO CInt)

foreign import ccall safe "pinfold_probe" c_probe :: CKind -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_probe_physical_addresses" c_probePhysicalAddresses :: Ptr CError -> IO CInt
foreign import ccall safe "pinfold_get_machine" c_getMachine :: Ptr Machine -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_get_cuda_driver" c_getCudaDriver :: Ptr CudaDriver -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_get_cuda_device" c_getCudaDevice :: CInt -> Ptr Device -> Ptr CError -> IO CInt
