-- | Connects the core to the runtime, and checks that the runtime behaves as the core assumes.
module Pinfold.Internal.Startup (start) where

import Control.Exception (evaluate)
import Control.Monad (unless)
import Data.IORef (newIORef, writeIORef)
import Foreign.ForeignPtr (FinalizerPtr, newForeignPtr)
import Foreign.Ptr (nullPtr)
import Foreign.StablePtr (newStablePtr)
import Pinfold.Internal.Witness
import System.IO.Unsafe (unsafePerformIO)
import System.Mem.StableName (hashStableName)

-- | Only the first call does anything.
start :: IO ()
start = evaluate started

started :: ()
started = unsafePerformIO $ do
  c_connect
  -- The runtime runs the C finalizers of live pointers when it shuts down.
  _ <- newForeignPtr c_shutDown nullPtr >>= newStablePtr
  checkNames (8 :: Int)
  where
    -- Other threads' collections can promote a witness, and so spoil a try.
    checkNames triesLeft = do
      isRight <- namesBehave
      unless isRight (if triesLeft > 0 then checkNames (triesLeft - 1) else c_distrustNames)
{-# NOINLINE started #-}

-- | We can bring a collection about, and it clears the name of a dropped witness, but not that of
-- one that we hold, nor that of one that only a finalizer holds.
namesBehave :: IO Bool
namesBehave = do
  (held, heldName) <- newWitness
  (_, droppedName) <- newWitness
  (entrusted, entrustedName) <- newWitness
  rescued <- newIORef Nothing
  afterNextCollection (writeIORef rescued (Just entrusted))
  before <- collectionCount
  collectNow before
  after <- collectionCount
  let names = [heldName, droppedName, entrustedName]
  deaths <- mapM (c_isDead . hashStableName) names
  touch (held, rescued, names)
  pure (before /= after && deaths == [0, 1, 0])

foreign import ccall unsafe "pinfold_hs_connect" c_connect :: IO ()
foreign import ccall unsafe "&pinfold_hs_shut_down" c_shutDown :: FinalizerPtr ()
foreign import ccall unsafe "pinfold_hs_is_dead" c_isDead :: Int -> IO Int
foreign import ccall unsafe "pinfold_hs_distrust_names" c_distrustNames :: IO ()
