-- | Host memory that stays put, for SIMD, GPUs and NICs.
--
-- This module has the kinds of memory and their controls. Buffers come from "Pinfold.ForeignPtr"
-- and "Pinfold.Vector", and pass to and from C through "Pinfold.Handle".
module Pinfold
  ( Kind (..)

    -- * Errors
  , PinfoldError (..)
  , Status (..)

    -- * Statistics and limits
  , Stats (..)
  , getStats
  , setLimit
  , trim

    -- * Settings
  , reserve
  , setIdleReturn
  , setHugePages
  , allowUnanchoredHugetlb
  ) where

import Control.Exception (throwIO)
import Control.Monad (void, when, (>=>))
import Data.Int (Int64)
import Foreign.C.Types (CBool (..), CInt (..))
import Foreign.Marshal.Alloc (allocaBytesAligned)
import Foreign.Marshal.Utils (fromBool)
import Foreign.Ptr (Ptr)
import Foreign.Storable (peekByteOff)
import Pinfold.Internal.Error
import Pinfold.Internal.Kind
import Pinfold.Internal.Layout
import Pinfold.Internal.Lifetime (catchUp)
import Pinfold.Internal.Reclaim (reclaimAll)

-- | One kind's counters, exact when no other thread is at work.
data Stats = Stats
  { liveBytes :: !Int
  -- ^ The buffers that the collector has not yet found dead. Small plain ones count by chunk,
  -- or not at all on GHC's heap.
  , heldBytes :: !Int
  -- ^ Memory in use or cached, which is what the limit caps.
  , peakHeldBytes :: !Int
  -- ^ The most that was ever held.
  , limitBytes :: !Int
  -- ^ The limit, or 'maxBound' for none.
  , invalidFrees :: !Int
  -- ^ Calls of C's @pinfold_free@ that were refused, of any kind or none.
  }
  deriving (Eq, Show)

-- | Reads the counters, without collecting.
getStats :: Kind -> IO Stats
getStats kind = allocaBytesAligned statsBytes 8 $ \stats -> do
  catchUp
  _ <- callCore (c_getStats (toCKind kind) stats)
  let field at = fromIntegral . min (fromIntegral (maxBound :: Int) :: Word) <$> peekByteOff stats at
  Stats <$> field liveBytesAt <*> field heldBytesAt <*> field peakHeldBytesAt <*> field limitBytesAt <*> field invalidFreesAt

-- | Caps 'heldBytes'; 'maxBound' lifts the cap. Buffers in use stay valid. An allocation that
-- meets the limit collects first, and throws 'LimitReached' only if that does not make room.
--
-- >>> setLimit Locked 65536
-- >>> limitBytes <$> getStats Locked
-- 65536
-- >>> setLimit Locked maxBound
setLimit :: Kind -> Int -> IO ()
setLimit kind bytes = do
  when (bytes < 0) . throwIO . PinfoldError InvalidSize $
    "limit " ++ show bytes ++ " is negative; maxBound lifts the limit"
  void (callCore (c_setLimit (toCKind kind) (if bytes == maxBound then maxBound else fromIntegral bytes)))
  held <- heldBytes <$> getStats kind
  when (held > bytes) (trim kind)

-- | Collects, then gives all of the kind that is unreachable or cached back to the OS, and ends any
-- 'reserve'. Giving back CUDA memory waits for the work on the devices. It throws 'TimedOut' if that
-- reaches its timeout, or a deleter makes no progress for two seconds.
trim :: Kind -> IO ()
trim kind = trimCore >> reclaimAll >> trimCore
  where
    -- It also waits for released handles to let go of the pointers that they keep.
    trimCore = void (callCore (c_trim (toCKind kind)))

-- | Gets so many bytes of free memory now and faults them in, so that later requests need not.
-- From then on, what the kind holds goes back only by 'trim', at a limit or when memory is short.
-- Reserving 0 bytes ends that.
--
-- >>> reserve Locked 65536
-- >>> (>= 65536) . heldBytes <$> getStats Locked
-- True
-- >>> reserve Locked 0
reserve :: Kind -> Int -> IO ()
reserve kind bytes = void (callCore (c_reserve (toCKind kind) (fromIntegral bytes)))

-- | Has the kind's unused memory go back to the OS within so many milliseconds, or with 'Nothing'
-- stay cached. The default is 3000 for 'Aligned' and 'Locked', and 15000 for 'Contiguous'. CUDA memory
-- never goes back for being idle.
setIdleReturn :: Kind -> Maybe Int -> IO ()
setIdleReturn kind = timeOrNever "idle time" >=> void . callCore . c_setIdleReturn (toCKind kind)

-- | Allows or forbids transparent huge pages for the memory that any kind but 'Contiguous' gets
-- from now on. They are allowed by default.
setHugePages :: Bool -> IO ()
setHugePages = c_setHugePages . fromBool

-- | Lets 'Contiguous' memory be hugetlb pages that io_uring could not hold in place, which is an
-- error by default. Such a page keeps its physical address only until the kernel migrates it.
allowUnanchoredHugetlb :: Bool -> IO ()
allowUnanchoredHugetlb = c_allowUnanchoredHugetlb . fromBool

foreign import ccall safe "pinfold_get_stats" c_getStats :: CKind -> Ptr Stats -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_set_limit" c_setLimit :: CKind -> Word -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_trim" c_trim :: CKind -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_reserve" c_reserve :: CKind -> Word -> Ptr CError -> IO CInt
foreign import ccall safe "pinfold_set_idle_return" c_setIdleReturn :: CKind -> Int64 -> Ptr CError -> IO CInt
foreign import ccall unsafe "pinfold_set_huge_pages" c_setHugePages :: CBool -> IO ()
foreign import ccall unsafe "pinfold_allow_unanchored_hugetlb" c_allowUnanchoredHugetlb :: CBool -> IO ()
