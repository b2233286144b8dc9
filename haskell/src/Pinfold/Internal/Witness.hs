{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | The heap objects whose deaths we watch. See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Witness
  ( Witness
  , newWitness
  , withPayload
  , whileAlive
  , onDeath
  , collectNow
  , afterNextCollection
  , collectionCount
  , isNonMoving
  , touch
  ) where

import Control.Monad (void)
import Data.IORef (mkWeakIORef, newIORef)
import Data.Primitive.ByteArray (MutableByteArray (..), mutableByteArrayContents, newPinnedByteArray)
import Data.Word (Word32, Word8)
import Foreign.C.Types (CBool (..))
import GHC.Exts (Ptr, RealWorld, mkWeak#, mkWeakNoFinalizer#, touch#)
import GHC.IO (IO (..))
import GHC.Weak (Weak (..))

-- | An array that has a block of GHC's heap to itself.
newtype Witness = Witness (MutableByteArray RealWorld)

newWitness :: IO Witness
newWitness = Witness <$> newPinnedByteArray c_witnessBytes

-- | The action has to return, or the optimiser may let the witness die during it.
withPayload :: Witness -> (Ptr Word8 -> IO a) -> IO a
withPayload (Witness array) use = use (mutableByteArrayContents array) <* touch array

-- | A weak pointer that dies with the witness. One on a key would die too soon:
-- an idle collection promotes a large object at once, so a witness can outlive its key.
whileAlive :: Witness -> a -> IO (Weak a)
whileAlive (Witness (MutableByteArray array)) value =
  IO $ \s -> case mkWeakNoFinalizer# array value s of (# s', weak #) -> (# s', Weak weak #)

onDeath :: Witness -> IO () -> IO ()
onDeath (Witness (MutableByteArray array)) (IO finalizer) =
  IO $ \s -> case mkWeak# array () finalizer s of (# s', _ #) -> (# s', () #)

-- | Has the runtime collect, unless it has done so since 'collectionCount' gave this number.
-- Making a pinned array checks whether a collection is due.
collectNow :: Word32 -> IO ()
collectNow count = c_makeCollectionDue count >> newPinnedByteArray 0 >>= touch

afterNextCollection :: IO () -> IO ()
afterNextCollection action = newIORef () >>= \doomed -> void (mkWeakIORef doomed action)

-- | Whether the program runs with @--nonmoving-gc@.
isNonMoving :: Bool
isNonMoving = c_collectsConcurrently /= 0

touch :: a -> IO ()
touch value = IO $ \s -> (# touch# value s, () #)

foreign import ccall unsafe "pinfold_hs_witness_bytes" c_witnessBytes :: Int
foreign import ccall unsafe "pinfold_hs_collections" collectionCount :: IO Word32
foreign import ccall unsafe "pinfold_hs_collects_concurrently" c_collectsConcurrently :: CBool
foreign import ccall unsafe "pinfold_hs_make_collection_due" c_makeCollectionDue :: Word32 -> IO ()
