{-# LANGUAGE LambdaCase #-}

-- | Groups: the blocks that are freed together when one witness dies.
-- See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Group
  ( Group
  , CGroup
  , Root
  , GroupKey
  , groupKey
  , groupWitness
  , keeping
  , newGroup
  , admit
  , rootedGroup
  , regroup
  ) where

import Control.Exception (mask_)
import Control.Monad (forM, replicateM, unless, when)
import Data.Bits (unsafeShiftR, (.&.))
import Data.Foldable (for_)
import Data.IORef (IORef, atomicWriteIORef, newIORef, readIORef, writeIORef)
import Data.Maybe (catMaybes)
import Data.Primitive.SmallArray
import Data.Word (Word8)
import Foreign.C.Types (CBool (..))
import Foreign.Ptr (Ptr, nullPtr, plusPtr)
import Foreign.StablePtr (StablePtr, deRefStablePtr, freeStablePtr, newStablePtr)
import GHC.Exts (RealWorld)
import GHC.ForeignPtr (ForeignPtr (..))
import GHC.Ptr (Ptr (..))
import Pinfold.Internal.Contents
import Pinfold.Internal.Key
import Pinfold.Internal.Kind
import Pinfold.Internal.Witness
import System.IO.Unsafe (unsafePerformIO)
import System.Mem.Weak (Weak, deRefWeak)

-- | The core's record of a group, which is valid while the group's key is alive.
data CGroup

data Group = Group
  { record :: !(Ptr CGroup)
  , groupKey :: {-# UNPACK #-} !GroupKey
  , groupWitness :: {-# UNPACK #-} !Witness
  , memberKeys :: !(Maybe MemberKeys)
  -- ^ Only a tracked group has them.
  }

type GroupKey = Key Witness

type MemberKey = Key GroupKey

-- | Each member's key, at the member's number.
type MemberKeys = SmallMutableArray RealWorld (Maybe (Weak MemberKey))

-- | The core's way back to a group, which does not keep that alive.
type Root = IORef (Maybe (Weak Group))

-- | Has a foreign call make a group, tracked or not, from a root that it takes over and a witness's
-- payload. Where the call made none it gives a small number, which is passed on.
newGroup :: Bool -> (StablePtr Root -> Ptr Word8 -> IO Int) -> IO (Either Int Group)
newGroup isTracked create = do
  witness <- newWitness
  wayBack <- newIORef Nothing
  answer <- mask_ (newStablePtr wayBack >>= withPayload witness . create)
  if answer < 2
    then pure (Left answer)
    else do
      key <- newKey witness
      members <- if isTracked then Just <$> newSmallArray c_trackedMembers Nothing else pure Nothing
      let group = Group (nullPtr `plusPtr` answer) key witness members
      when (c_weakPointersDie /= 0) (whileAlive witness group >>= writeIORef wayBack . Just)
      pure (Right group)

keeping :: Key b -> Ptr a -> ForeignPtr a
keeping (Key key) (Ptr address) = ForeignPtr address (contentsKeepingKey key)
{-# INLINE keeping #-}

-- | Has a foreign call add a member, and makes a pointer that keeps it. The call gives the member's
-- address above the low byte of its number, or else a small number, which is passed on.
admit :: Group -> (Ptr CGroup -> IO Int) -> (Int -> IO b) -> (ForeignPtr a -> IO b) -> IO b
admit (Group core key _ members) add refused admitted = do
  answer <- add core
  touch key
  let address = nullPtr `plusPtr` (answer `unsafeShiftR` 8)
  case members of
    _ | answer < 256 -> refused answer
    Nothing -> admitted $! keeping key address
    Just table -> do
      own <- newKey key
      weakOn own own >>= writeSmallArray table (answer .&. 255) . Just
      admitted $! keeping own address
{-# INLINE admit #-}

-- | Frees a copy of a root, and gives its group unless only finalizers can reach that.
rootedGroup :: StablePtr Root -> IO (Maybe Group)
rootedGroup root = do
  wayBack <- deRefStablePtr root
  freeStablePtr root
  readWeakly wayBack

readWeakly :: IORef (Maybe (Weak a)) -> IO (Maybe a)
readWeakly variable = readIORef variable >>= maybe (pure Nothing) deRefWeak

-- | Moves the live members out of a tracked group, if the core finds that worth it.
--
-- A member that this misses stays where it is, and its key keeps that group alive.
regroup :: Group -> IO ()
regroup group = for_ (memberKeys group) $ \table -> do
  count <- c_members (record group)
  live <- fmap catMaybes . forM [0 .. count - 1] $ \number ->
    readSmallArray table number >>= \case
      Nothing -> pure Nothing
      Just weak -> fmap (Survivor number weak) <$> deRefWeak weak
  isDissolved <- c_dissolve (record group) (length live)
  when (isDissolved /= 0) $ do
    newest <- (newestOfSurvivors !!) <$> c_groupKind (record group)
    for_ live $ \survivor -> do
      hasMoved <- readWeakly newest >>= maybe (pure False) (move survivor group)
      unless hasMoved $ do
        made <- newGroup True (\root witness -> c_newSurvivors root witness (record group))
        for_ made $ \target -> do
          whileAlive (groupWitness target) target >>= atomicWriteIORef newest . Just
          move survivor group target
  touch group

-- | A member's number, and its key.
data Survivor = Survivor !Int !(Weak MemberKey) !MemberKey

-- | Says whether the second group had room. The key keeps both groups while the member is on its way.
move :: Survivor -> Group -> Group -> IO Bool
move (Survivor number weak key) from to = do
  keepOnly key [groupKey from, groupKey to]
  newNumber <- c_move (record from) number (record to)
  keepOnly key [groupKey (if newNumber < 0 then from else to)]
  -- Last, because from here on another thread may move the member again.
  when (newNumber >= 0) $ for_ (memberKeys to) $ \table -> writeSmallArray table newNumber (Just weak)
  pure (newNumber >= 0)

-- | For each kind, the group that takes survivors.
newestOfSurvivors :: [IORef (Maybe (Weak Group))]
newestOfSurvivors = unsafePerformIO (replicateM (length [minBound :: Kind ..]) (newIORef Nothing))
{-# NOINLINE newestOfSurvivors #-}

foreign import ccall unsafe "pinfold_hs_weak_pointers_die" c_weakPointersDie :: CBool
foreign import ccall unsafe "pinfold_hs_tracked_members" c_trackedMembers :: Int
foreign import ccall unsafe "pinfold_hs_members" c_members :: Ptr CGroup -> IO Int
foreign import ccall unsafe "pinfold_hs_group_kind" c_groupKind :: Ptr CGroup -> IO Int
foreign import ccall unsafe "pinfold_hs_dissolve" c_dissolve :: Ptr CGroup -> Int -> IO CBool
foreign import ccall unsafe "pinfold_hs_move" c_move :: Ptr CGroup -> Int -> Ptr CGroup -> IO Int
foreign import ccall unsafe "pinfold_hs_new_survivors" c_newSurvivors :: StablePtr Root -> Ptr Word8 -> Ptr CGroup -> IO Int
