-- | Buffers that are freed when an action ends.
module Pinfold.Internal.Scoped (withScoped) where

import Control.Exception (bracket)
import Foreign.Ptr (Ptr, nullPtr)
import Pinfold.Internal.Error
import Pinfold.Internal.Reclaim (retrying)
import Pinfold.Internal.Request

-- | Takes a size and an alignment.
withScoped :: Wish -> Int -> Int -> (Ptr a -> IO b) -> IO b
withScoped wish size align = bracket allocate c_free
  where
    allocate = do
      block <- c_allocate wish size align nullPtr
      if block /= nullPtr then pure block else allocateWaiting (Request wish size align)
{-# INLINE withScoped #-}

allocateWaiting :: Request -> IO (Ptr a)
allocateWaiting request = retrying request (tryCore (calling c_allocateWaiting request))

-- With no place for an error, the call gives null where it would have to wait.
foreign import ccall unsafe "pinfold_hs_allocate_scoped" c_allocate :: Wish -> Int -> Int -> Ptr CError -> IO (Ptr a)
foreign import ccall safe "pinfold_hs_allocate_scoped" c_allocateWaiting :: Wish -> Int -> Int -> Ptr CError -> IO (Ptr a)
foreign import ccall unsafe "pinfold_hs_free" c_free :: Ptr a -> IO ()
