-- | Frees memory when Haskell can no longer reach it.
module Pinfold.Internal.Lifetime (Placement (..), placementFor, openGroup, takesMore, catchUp) where

import Control.Concurrent (forkIO, threadDelay)
import Control.Monad (void)
import Data.Bits (unsafeShiftR, (.&.))
import Data.Foldable (for_)
import Data.Word (Word8)
import Foreign.C.Types (CBool (..))
import Foreign.Ptr (Ptr, nullPtr, plusPtr)
import Foreign.StablePtr (StablePtr, castPtrToStablePtr)
import Pinfold.Internal.Group
import Pinfold.Internal.Request
import Pinfold.Internal.Openings
import Pinfold.Internal.Startup (start)
import Pinfold.Internal.Witness
import System.IO.Error (tryIOError)

{- Note [Lifetimes]
~~~~~~~~~~~~~~~~~~~
A finalizer cannot say when to free a buffer: it runs even when another object's finalizer can still
reach the buffer and keep it, and it waits behind every other finalizer. The runtime frees a large
object's block only when nothing at all can reach that object. So each pointer keeps a *key* alive,
the key keeps a large object alive, its *witness*, and the core (src/ghc) frees the key's *group* of
blocks when it finds that the witness's block is free or holds something else.

Stable names would tell the same, but makeStableName uses its table after unlocking it, and crashes
if another capability makes that grow.

A witness takes 4 KiB and a lock of the runtime's, so only a large buffer is alone in its group. The
others are in one of these:

  a chunk          One block, which a cursor cuts into plain buffers.
  a shared group   Blocks with exact bounds, whose pointers all keep the group's key.
  a tracked group  The same, but each member has a key of its own, which keeps the group's, and the
                   group has a weak pointer to each. When some of those have died, the live members
                   move to another group, and the old group dies with the rest.

One live buffer keeps a whole chunk or shared group, so the core gives those a budget. Past it, plain
buffers go to GHC's own heap and the others to tracked groups. A weak pointer only ever decides
whether a member moves, so one that dies too soon frees nothing.

No step relies on where the compiler puts heap checks. Each foreign call takes the core from one
sound state to the next, so a thread may be killed, or abandoned by unsafeDupablePerformIO or STM,
between any two.
-}

-- | Where the core wants a buffer.
data Placement
  = Heap
  | -- | In a new chunk of so many bytes.
    Chunk !Int !Advice
  | NewGroup !Advice
  | -- | Nowhere: the request is invalid, or needs a witness and the check at start-up failed.
    Refused

-- | @encode@ in @src/ghc/exports/advice.rs@: a number in the low four bits, and its argument above.
newtype Advice = Advice Int

-- | Frees what has died, collects if it is time, and says where the buffer goes.
placementFor :: Request -> IO Placement
placementFor request = follow $ \hasSwept -> myCapability >>= \own -> calling c_advise request own hasSwept

-- | Frees what has died, without collecting.
catchUp :: IO ()
catchUp = void (follow c_adviseIdle)

-- | Does as the core advises, until it has no more chores.
follow :: (CBool -> IO Advice) -> IO Placement
follow ask = start >> go 0
  where
    go hasSwept = do
      advice@(Advice word) <- ask hasSwept
      let argument = word `unsafeShiftR` 4
      case word .&. 15 of
        0 -> pure Heap
        1 -> pure (Chunk argument advice)
        number | number <= 4 -> pure (NewGroup advice)
        5 -> pure Refused
        6 -> dropOpenings >> go 1
        7 -> review argument mempty >> go hasSwept
        8 -> review argument setAlarm >> go hasSwept
        9 -> dropOpenings >> collectNow (fromIntegral argument) >> go 0
        _ -> afterNextCollection janitor >> c_janitorArmed argument >> go hasSwept
{-# INLINE follow #-}

-- | Opens the group that the core advised. Gives @Left True@ if that advice no longer holds, and
-- @Left False@ if there is no memory for its records.
openGroup :: Request -> Advice -> IO (Either Bool Group)
openGroup request advice@(Advice word) = do
  own <- myCapability
  either (Left . (== 1)) Right <$> newGroup isTracked (\root witness -> calling (c_newGroup root witness advice) request own)
  where
    isTracked = word .&. 15 == 3

-- | Whether the group that the core advised is for more than one buffer.
takesMore :: Advice -> Bool
takesMore (Advice word) = word .&. 15 /= 4

review :: Int -> (Group -> IO ()) -> IO ()
review root chore = do
  found <- rootedGroup (castPtrToStablePtr (nullPtr `plusPtr` root))
  for_ found $ \group -> regroup group >> chore group

-- | An old group gets a finalizer, so that a program that has stopped allocating still frees it.
setAlarm :: Group -> IO ()
setAlarm group = onDeath (groupWitness group) catchUp

-- | Frees young groups for a program that has stopped allocating. It runs only after a collection,
-- and only while there are such groups, so it does not keep an idle program awake.
janitor :: IO ()
janitor = void . forkIO $ do
  -- The runtime's timer fails while it shuts down.
  _ <- tryIOError (threadDelay 100000)
  dropOpenings
  c_janitorWoke
  catchUp

foreign import ccall unsafe "pinfold_hs_advise" c_advise :: Wish -> Int -> Int -> Int -> CBool -> IO Advice
foreign import ccall unsafe "pinfold_hs_advise_idle" c_adviseIdle :: CBool -> IO Advice
foreign import ccall unsafe "pinfold_hs_janitor_armed" c_janitorArmed :: Int -> IO ()
foreign import ccall unsafe "pinfold_hs_janitor_woke" c_janitorWoke :: IO ()
foreign import ccall unsafe "pinfold_hs_new_group"
  c_newGroup :: StablePtr Root -> Ptr Word8 -> Advice -> Wish -> Int -> Int -> Int -> IO Int
