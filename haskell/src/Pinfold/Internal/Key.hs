{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | The heap objects that stand for a block. See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Key
  ( Key (..)
  , Witness
  , Name
  , newWitness
  , newKey
  , setWitness
  , weakKey
  , weakWitness
  , onDeath
  , afterNextCollection
  , keyedPointer
  , touch
  ) where

import Data.IORef (newIORef)
import Data.Word (Word32)
import GHC.Exts
import GHC.ForeignPtr
import GHC.IO (IO (..), unsafePerformIO)
import GHC.IORef (IORef (..))
import GHC.STRef (STRef (..))
import GHC.StableName (StableName (..))
import GHC.Weak (Weak (..))

-- | Every pointer into a block keeps the block's key alive, and the key keeps a witness alive.
data Key = Key (MutVar# RealWorld Witness)

-- | Only its variable counts, because the optimiser may copy the box.
data Witness = Witness (MutVar# RealWorld ())

-- | The stable name of a witness's variable.
type Name = StableName ()

-- | A witness that was named before any collection saw it.
newWitness :: IO (Witness, Name)
newWitness = do
  before <- c_collections
  witness@(Witness var) <- unnamedWitness
  name <- IO $ \s -> case nameVariable var s of (# s', name #) -> (# s', StableName name #)
  after <- c_collections
  if before == after then pure (witness, name) else newWitness

-- | The primop takes any heap object, though before GHC 9.4 its type asks for a lifted one.
nameVariable :: MutVar# RealWorld () -> State# RealWorld -> (# State# RealWorld, StableName# () #)
nameVariable = unsafeCoerce# nameLifted

nameLifted :: () -> State# RealWorld -> (# State# RealWorld, StableName# () #)
nameLifted = makeStableName#
{-# NOINLINE nameLifted #-}

unnamedWitness :: IO Witness
unnamedWitness = IO $ \s -> case newMutVar# () s of (# s', var #) -> (# s', Witness var #)

newKey :: Witness -> IO Key
newKey witness = IO $ \s -> case newMutVar# witness s of (# s', var #) -> (# s', Key var #)

setWitness :: Key -> Witness -> IO ()
setWitness (Key var) witness = IO $ \s -> (# writeMutVar# var witness s, () #)

weakKey :: Key -> IO (Weak Key)
weakKey key@(Key var) = IO $ \s -> case mkWeakNoFinalizer# var key s of (# s', weak #) -> (# s', Weak weak #)

weakWitness :: Witness -> a -> IO (Weak a)
weakWitness (Witness var) value = IO $ \s ->
  case mkWeakNoFinalizer# var value s of (# s', weak #) -> (# s', Weak weak #)

onDeath :: Key -> IO () -> IO ()
onDeath (Key var) (IO finalizer) = IO $ \s -> case mkWeak# var () finalizer s of (# s', _ #) -> (# s', () #)

afterNextCollection :: IO () -> IO ()
afterNextCollection action = unnamedWitness >>= newKey >>= (`onDeath` action)

-- | A pointer that keeps the key alive.
--
-- The contents stay a thunk until someone adds or runs a finalizer. They then become variables of
-- this pointer's own, so that its finalizers are not its neighbours'.
keyedPointer :: MutVar# RealWorld Witness -> Addr# -> ForeignPtr a
keyedPointer key address = ForeignPtr address (contents key)
{-# INLINE keyedPointer #-}

-- | 'MallocPtr' is the one constructor that takes finalizers and keeps a second object alive; base
-- never reads its array. Each pointer's key comes from an action of its own, so the optimiser
-- cannot share one call between two.
contents :: MutVar# RealWorld Witness -> ForeignPtrContents
contents key = unsafePerformIO $ do
  IORef (STRef own) <- newIORef (Key key)
  MallocPtr (unsafeCoerce# own) <$> newIORef NoFinalizers
{-# NOINLINE contents #-}

touch :: a -> IO ()
touch value = IO $ \s -> (# touch# value s, () #)

foreign import ccall unsafe "pinfold_hs_collections" c_collections :: IO Word32
