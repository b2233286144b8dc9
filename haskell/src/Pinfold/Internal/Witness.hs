{-# LANGUAGE CPP #-}
{-# LANGUAGE GHCForeignImportPrim #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | The heap objects whose deaths we watch. See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Witness
  ( Witness (..)
  , Name
  , newWitness
  , makeAName
  , weakWitness
  , onDeath
  , afterNextCollection
  , collectionCount
  , isNonMoving
  , touch
  ) where

import Control.Monad (void)
import Data.IORef (mkWeakIORef, newIORef)
import Data.Word (Word32)
import Foreign.C.Types (CBool (..))
import GHC.Exts
import GHC.IO (IO (..))
import GHC.StableName (StableName (..))
import GHC.Weak (Weak (..))

-- | Only the array counts, because the optimiser may copy or drop the box.
data Witness = Witness (MutableByteArray# RealWorld)

-- | The stable name of a witness's array.
type Name = StableName ()

-- | A witness that was named before any collection saw it. Under the non-moving collector, the name
-- of an object that is already promoted can die too soon.
newWitness :: IO (Witness, Name)
newWitness = do
  before <- collectionCount
  witness <- unnamed witnessBytes
  name <- nameOf witness
  after <- collectionCount
  if before == after then pure (witness, name) else newWitness

-- | The non-moving collector finds a small object dead only once its segment has filled, which may
-- be never. It judges every large object, which is one of more than 3,276 bytes.
witnessBytes :: Int
witnessBytes = if isNonMoving then 3300 else 0

unnamed :: Int -> IO Witness
unnamed (I# bytes) = IO $ \s -> case newByteArray# bytes s of (# s', array #) -> (# s', Witness array #)

nameOf :: Witness -> IO Name
nameOf (Witness array) = IO $ \s -> case nameArray# array s of (# s', name #) -> (# s', StableName name #)

#if __GLASGOW_HASKELL__ >= 904
nameArray# :: MutableByteArray# RealWorld -> State# RealWorld -> (# State# RealWorld, StableName# () #)
nameArray# array s = case makeStableName# array s of (# s', name #) -> (# s', unsafeCoerce# name #)
#else
-- The primop takes any heap object, though its type here asks for a lifted one.
foreign import prim "stg_makeStableNamezh"
  nameArray# :: MutableByteArray# RealWorld -> State# RealWorld -> (# State# RealWorld, StableName# () #)
#endif

-- | Collects if a collection is due, and waits for whoever holds the name table's lock.
makeAName :: IO ()
makeAName = unnamed 0 >>= nameOf >>= touch

weakWitness :: Witness -> a -> IO (Weak a)
weakWitness (Witness array) value = IO $ \s ->
  case mkWeakNoFinalizer# array value s of (# s', weak #) -> (# s', Weak weak #)

onDeath :: Witness -> IO () -> IO ()
onDeath (Witness array) (IO finalizer) = IO $ \s -> case mkWeak# array () finalizer s of (# s', _ #) -> (# s', () #)

afterNextCollection :: IO () -> IO ()
afterNextCollection action = newIORef () >>= \doomed -> void (mkWeakIORef doomed action)

-- | Whether the program runs with @--nonmoving-gc@.
isNonMoving :: Bool
isNonMoving = c_collectsConcurrently /= 0

touch :: a -> IO ()
touch value = IO $ \s -> (# touch# value s, () #)

foreign import ccall unsafe "pinfold_hs_collections" collectionCount :: IO Word32
foreign import ccall unsafe "pinfold_hs_collects_concurrently" c_collectsConcurrently :: CBool
