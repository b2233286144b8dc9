{-# LANGUAGE LambdaCase #-}
-- Two pairs of steps below must have no allocation between them, which takes the optimiser.
{-# OPTIONS_GHC -O2 #-}

-- | Frees a block when Haskell can no longer reach it.
module Pinfold.Internal.Lifetime (Root, noRoot, watched, prepare, catchUp) where

import Control.Concurrent (forkIO, threadDelay, yield)
import Control.Exception (evaluate, throwIO)
import Control.Monad (unless, void, when)
import Data.Bits (shiftR, (.&.))
import Data.IORef (IORef, atomicWriteIORef, newIORef, readIORef)
import Data.Word (Word32)
import Foreign.C.Types (CBool (..))
import Foreign.Marshal.Array (allocaArray)
import Foreign.Ptr (Ptr, nullPtr)
import Foreign.StablePtr (StablePtr, castPtrToStablePtr, deRefStablePtr, newStablePtr)
import Foreign.Storable (peekElemOff)
import Pinfold.Internal.Chunk (dropChunks, dropOwnChunk)
import Pinfold.Internal.Error
import Pinfold.Internal.Key
import Pinfold.Internal.Kind
import System.IO.Error (tryIOError)
import System.IO.Unsafe (unsafePerformIO)
import System.Mem (performMajorGC, performMinorGC)
import System.Mem.StableName (hashStableName)
import System.Mem.Weak (Weak, deRefWeak)

{- Note [Lifetimes]
~~~~~~~~~~~~~~~~~~~
Each block has a key that all pointers into it keep alive. A weak pointer to the key cannot say
when to free the block: it dies even when another object's finalizer can still reach the key, and
keep it. The runtime clears a stable name's entry only after it has marked from finalizers. So the
key points to a named witness, and the core (src/ghc) frees the block when that entry is null.

Every collection scans the whole name table, so names must be few. A block's life has three stages.

  young    It has a name, and a plain weak pointer to its key. Most blocks die here.
  tenured  After two collections the name is dropped, and the key gets a finalizer.
  dying    The finalizer gives the key a new witness, whose name alone may free the block. When
           many keys die together, a batch of them shares one.

Witnesses are always fresh, because under the non-moving collector the name of a promoted object
can die too soon. Before GHC 9.6 that collector keeps a promoted weak pointer's key alive for ever,
so there a block has no weak pointer, and keeps its first name.

Another capability's makeStableName may be reallocating the table while the core reads it. The core
copies it with a call that cannot fault. We then make a name ourselves, which waits for the table's
lock, and the core trusts its copy only if the table has not moved.

No step here needs a lock or a mask. Each foreign call takes the core from one sound state to the
next, so a thread may be killed, or abandoned by unsafeDupablePerformIO or STM, between any two.
-}

-- | What the core keeps alive for a name: the name itself, and for a young block the way to its key.
data Root = Root !Name !(Maybe (Weak Key))

noRoot :: StablePtr Root
noRoot = castPtrToStablePtr nullPtr

-- | Makes a key, and has a foreign call tie it to a block. The call takes over the root.
watched :: (StablePtr Root -> Int -> IO a) -> IO (Key, a)
watched tie = do
  (witness, name) <- newWitness
  key <- newKey witness
  weak <- if c_finalizesOldKeys /= 0 then Just <$> weakKey key else pure Nothing
  result <- withRoot (Root name weak) tie
  pure (key, result)
{-# INLINE watched #-}

-- | Nothing is allocated between making the stable pointer and the call, so it cannot leak.
withRoot :: Root -> (StablePtr Root -> Int -> IO a) -> IO a
withRoot root@(Root name _) call = do
  number <- evaluate (hashStableName name)
  pointer <- newStablePtr root
  call pointer number
{-# INLINE withRoot #-}

-- | Before an allocation: frees what has died, collects if it is time, and gives the chunk size.
prepare :: Kind -> IO Int
prepare kind = follow (toCKind kind) 1

-- | Frees what has died, without collecting.
catchUp :: IO ()
catchUp = void (follow noKind 0)

noKind :: CKind
noKind = maxBound

-- | Does as the core advises, until it says to go ahead.
follow :: CKind -> CBool -> IO Int
follow kind mayCollect = do
  none <- evaluate started
  advice <- c_advise kind mayCollect
  let argument = advice `shiftR` 3
      again step = step >> follow kind mayCollect
  case advice .&. 7 of
    0 -> pure argument
    1 -> again (newWitness >> c_sweep (fromIntegral argument))
    2 -> again (tenure none)
    3 -> again (collect performMinorGC)
    4 -> again (collect performMajorGC)
    5 -> again (afterNextCollection janitor >> c_janitorArmed argument)
    _ -> throwIO (PinfoldError Unsupported unreadable)
  where
    collect gc = dropOwnChunk >> gc >> yield
    unreadable =
      "cannot read GHC's stable name table: with more than one capability that takes "
        ++ "process_vm_readv, which this process may not call; permit it, or run with +RTS -N1"

-- | Trades the next survivor's name for a finalizer.
tenure :: StablePtr Root -> IO ()
tenure none = do
  -- A collection between these two could let another capability free the root.
  Root name weak <- c_offer none >>= deRefStablePtr
  let number = hashStableName name
  traverse deRefWeak weak >>= \case
    Nothing -> pure ()
    Just Nothing -> c_settle number 0
    Just (Just key) -> do
      (token, bytes) <- allocaArray 2 $ \item -> do
        c_offeredItem number item
        (,) <$> peekElemOff item 0 <*> peekElemOff item 1
      onDeath key (adopt key token bytes)
      c_settle number 1
      touch key
  -- Or its number could be given to another.
  touch name

-- | A tenured key's finalizer.
adopt :: Key -> Int -> Int -> IO ()
adopt key token bytes = do
  batch <- readIORef newestBatch >>= maybe (pure Nothing) deRefWeak
  joined <- maybe (pure False) (\(witness, name) -> under witness (c_adopt noRoot (hashStableName name))) batch
  touch batch
  unless joined $ do
    fresh@(witness, name) <- newWitness
    adopted <- under witness (\t b -> withRoot (Root name Nothing) (\root number -> c_adopt root number t b))
    if adopted
      then weakWitness witness fresh >>= atomicWriteIORef newestBatch . Just
      else onDeath key (adopt key token bytes)
  -- For the janitor's sake.
  catchUp
  where
    under witness call = do
      setWitness key witness
      answer <- call token bytes
      (answer /= 0) <$ touch key

newestBatch :: IORef (Maybe (Weak (Witness, Name)))
newestBatch = unsafePerformIO (newIORef Nothing)
{-# NOINLINE newestBatch #-}

-- | Frees dead blocks for a program that has stopped allocating. It runs only after a collection,
-- and only while blocks have names, so it does not keep an idle program awake.
janitor :: IO ()
janitor = void . forkIO $ do
  -- The runtime's timer fails while it shuts down.
  _ <- tryIOError (threadDelay 100000)
  dropChunks
  c_janitorWoke
  void (follow noKind 1)

-- | Connects the core to the runtime, and checks that names behave as Note [Lifetimes] says.
-- The value is the root that stands for no survivor.
started :: StablePtr Root
started = unsafePerformIO $ do
  c_connect
  check (8 :: Int)
  (_, name) <- newWitness
  newStablePtr (Root name Nothing)
  where
    -- Other threads' collections can promote the witness and spoil a try.
    check triesLeft = do
      (witness, name) <- newWitness
      before <- c_isDead (hashStableName name)
      touch witness
      performMinorGC
      after <- c_isDead (hashStableName name)
      touch name
      -- A table that cannot be read has a message of its own.
      when ((before, after) /= (0, 1) && (before, after) /= (-1, -1)) $
        if triesLeft > 0 then check (triesLeft - 1) else throwIO (PinfoldError Unsupported unlike)
    unlike = "this GHC's stable name table does not behave as pinfold needs; use GHC 9.0 to 9.6"
{-# NOINLINE started #-}

foreign import ccall unsafe "pinfold_hs_connect" c_connect :: IO ()
foreign import ccall unsafe "pinfold_hs_is_dead" c_isDead :: Int -> IO Int
foreign import ccall unsafe "pinfold_hs_advise" c_advise :: CKind -> CBool -> IO Int
foreign import ccall unsafe "pinfold_hs_sweep" c_sweep :: Word32 -> IO ()
foreign import ccall unsafe "pinfold_hs_janitor_armed" c_janitorArmed :: Int -> IO ()
foreign import ccall unsafe "pinfold_hs_janitor_woke" c_janitorWoke :: IO ()
foreign import ccall unsafe "pinfold_hs_offer" c_offer :: StablePtr Root -> IO (StablePtr Root)
foreign import ccall unsafe "pinfold_hs_offered_item" c_offeredItem :: Int -> Ptr Int -> IO ()
foreign import ccall unsafe "pinfold_hs_settle" c_settle :: Int -> CBool -> IO ()
foreign import ccall unsafe "pinfold_hs_adopt" c_adopt :: StablePtr Root -> Int -> Int -> Int -> IO CBool
foreign import ccall unsafe "pinfold_hs_finalizes_old_keys" c_finalizesOldKeys :: CBool
