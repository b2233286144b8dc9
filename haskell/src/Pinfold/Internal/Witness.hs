{-# LANGUAGE CPP #-}
{-# LANGUAGE GHCForeignImportPrim #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}
{-# LANGUAGE UnliftedFFITypes #-}

-- | The heap objects whose deaths we watch. See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Witness
  ( Witness
  , Name
  , newWitness
  , makeAName
  , fillingSegments
  , collectNow
  , afterNextCollection
  , collectionCount
  , isNonMoving
  , touch
  ) where

import Control.Monad (replicateM, void)
import Data.IORef (mkWeakIORef, newIORef)
import Data.Word (Word32)
import Foreign.C.Types (CBool (..))
import GHC.Exts
import GHC.IO (IO (..))
import GHC.StableName (StableName (..), hashStableName)

-- | Only the array counts, because the optimiser may copy or drop the box.
data Witness = Witness (MutableByteArray# RealWorld)

-- | The stable name of a witness's array.
type Name = StableName ()

-- | A fresh witness, and a name that is certainly its own.
--
-- The non-moving collector leaves a dead object's address in the runtime's index of names, and a new
-- object there then gets the old name. Promoted objects meet that often, and young ones rarely.
newWitness :: IO (Witness, Name)
newWitness = go (8 :: Int)
  where
    go checksLeft = do
      before <- collectionCount
      witness@(Witness array) <- unnamed witnessBytes
      name <- nameOf witness
      isOwn <- if isNonMoving && checksLeft > 0 then c_isNameOf array (hashStableName name) else pure 1
      after <- collectionCount
      if before /= after then go checksLeft else if isOwn == 0 then go (checksLeft - 1) else pure (witness, name)

-- | The non-moving collector finds an object dead only once its segment has filled. A segment takes
-- just seven objects of this size. A large object would be freed before its name is cleared.
witnessBytes :: Int
witnessBytes = if isNonMoving then 2100 else 0

-- | Holds enough objects to fill the segments of so many witnesses, during an action.
fillingSegments :: Int -> IO () -> IO ()
fillingSegments witnesses action = replicateM (7 * witnesses) (unnamed witnessBytes) >>= \fillers -> action >> touch fillers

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

-- | Waits for whoever holds the name table's lock.
makeAName :: IO ()
makeAName = unnamed 0 >>= nameOf >>= touch

-- | Has the runtime collect, unless it has done so since 'collectionCount' gave this number.
collectNow :: Word32 -> IO ()
collectNow count = c_makeCollectionDue count >> makeAName

afterNextCollection :: IO () -> IO ()
afterNextCollection action = newIORef () >>= \doomed -> void (mkWeakIORef doomed action)

-- | Whether the program runs with @--nonmoving-gc@.
isNonMoving :: Bool
isNonMoving = c_collectsConcurrently /= 0

touch :: a -> IO ()
touch value = IO $ \s -> (# touch# value s, () #)

foreign import ccall unsafe "pinfold_hs_collections" collectionCount :: IO Word32
foreign import ccall unsafe "pinfold_hs_collects_concurrently" c_collectsConcurrently :: CBool
foreign import ccall unsafe "pinfold_hs_is_name_of" c_isNameOf :: MutableByteArray# RealWorld -> Int -> IO CBool
foreign import ccall unsafe "pinfold_hs_make_collection_due" c_makeCollectionDue :: Word32 -> IO ()
