-- | Connects the core to the runtime, and checks that the runtime behaves as the core assumes.
module Pinfold.Internal.Startup (start) where

import Control.Exception (evaluate)
import Control.Monad (unless)
import Data.IORef (newIORef, writeIORef)
import Data.Word (Word64, Word8)
import Foreign.C.Types (CBool (..))
import Foreign.ForeignPtr (FinalizerPtr, newForeignPtr)
import Foreign.Ptr (Ptr, nullPtr)
import Foreign.StablePtr (newStablePtr)
import Pinfold.Internal.Witness
import System.IO.Unsafe (unsafePerformIO)

-- | Only the first call does anything.
start :: IO ()
start = evaluate started

started :: ()
started = unsafePerformIO $ do
  c_connect
  -- The runtime runs the C finalizers of live pointers when it shuts down.
  _ <- newForeignPtr c_shutDown nullPtr >>= newStablePtr
  checkWitnesses (8 :: Int)
  where
    -- Other threads' collections can promote a witness, and so spoil a try.
    checkWitnesses triesLeft = do
      isRight <- witnessesBehave
      unless isRight (if triesLeft > 0 then checkWitnesses (triesLeft - 1) else c_distrustWitnesses)
{-# NOINLINE started #-}

-- | We can bring a collection about, and it frees a dropped witness, but not one that we hold, nor
-- one that only a finalizer holds.
witnessesBehave :: IO Bool
witnessesBehave = do
  (held, isHeldDead) <- watched
  (_, isDroppedDead) <- watched
  (entrusted, isEntrustedDead) <- watched
  rescued <- newIORef Nothing
  afterNextCollection (writeIORef rescued (Just entrusted))
  before <- collectionCount
  collectNow before
  after <- collectionCount
  deaths <- sequence [isHeldDead, isDroppedDead, isEntrustedDead]
  touch (held, rescued)
  pure (before /= after && deaths == [0, 1, 0])
  where
    watched = newWitness >>= \witness -> withPayload witness $ \payload -> (,) witness . c_isDead payload <$> c_stamp payload

foreign import ccall unsafe "pinfold_hs_connect" c_connect :: IO ()
foreign import ccall unsafe "&pinfold_hs_shut_down" c_shutDown :: FinalizerPtr ()
foreign import ccall unsafe "pinfold_hs_stamp" c_stamp :: Ptr Word8 -> IO Word64
foreign import ccall unsafe "pinfold_hs_is_dead" c_isDead :: Ptr Word8 -> Word64 -> IO CBool
foreign import ccall unsafe "pinfold_hs_distrust_witnesses" c_distrustWitnesses :: IO ()
