-- | Which buffer holds an address.
module Pinfold.Internal.Lookup (Info (..), Origin (..), lookupAddress, isOfKind) where

import Control.Exception (throwIO)
import Data.Word (Word32)
import Foreign.C.Types (CInt (..))
import Foreign.Marshal.Alloc (allocaBytesAligned)
import Foreign.Ptr (Ptr)
import Foreign.Storable (peekByteOff)
import Pinfold.Internal.Error
import Pinfold.Internal.Kind
import Pinfold.Internal.Layout

-- | Where a buffer came from.
data Origin
  = -- | It was allocated here.
    Pool Kind
  | -- | Never given: no lookup finds a small buffer that may share memory.
    Chunk
  | -- | It is foreign memory that a handle wraps.
    Wrapped
  | -- | It is device memory that someone allocated through CUDA.
    CudaDevice
  | -- | It is host memory that someone else allocated or registered through CUDA.
    ForeignCudaHost
  deriving (Eq, Show)

-- | A live buffer.
data Info = Info
  { infoBase :: !(Ptr ())
  , infoSize :: !Int
  -- ^ As requested.
  , infoOrigin :: !Origin
  }
  deriving (Eq, Show)

-- | O(1). The live buffer that holds an address, which may be anywhere inside it.
lookupAddress :: Ptr a -> IO (Maybe Info)
lookupAddress address = allocaBytesAligned infoBytes 8 $ \info -> do
  outcome <- tryCore (c_lookup address info)
  case outcome of
    Left failure | errorStatus failure == NotFound -> pure Nothing
    Left failure -> throwIO failure
    Right _ -> do
      origin <- toOrigin <$> peekByteOff info infoOriginAt <*> peekByteOff info infoKindAt
      Just <$> (Info <$> peekByteOff info infoBaseAt <*> peekByteOff info infoSizeAt <*> pure origin)

toOrigin :: Word32 -> CKind -> Origin
toOrigin origin kind = case origin of
  0 -> Pool (toEnum (fromIntegral kind))
  1 -> Chunk
  2 -> Wrapped
  3 -> CudaDevice
  _ -> ForeignCudaHost

-- | O(1). Whether the address is in a live buffer of this kind. It never asks CUDA.
isOfKind :: Kind -> Ptr a -> IO Bool
isOfKind kind address = (== fromEnum kind) <$> c_kindAt address

foreign import ccall safe "pinfold_lookup" c_lookup :: Ptr a -> Ptr Info -> Ptr CError -> IO CInt
foreign import ccall unsafe "pinfold_hs_kind_at" c_kindAt :: Ptr a -> IO Int
