{-# LANGUAGE LambdaCase #-}
{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | Buffers that the collector frees. See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Allocate (allocatePlain, allocateExact, collectedWith) where

import Control.Monad (when)
import Foreign.C.Types (CBool (..), CInt (..))
import Foreign.ForeignPtr.Unsafe (unsafeForeignPtrToPtr)
import Foreign.Ptr (Ptr, nullPtr)
import GHC.Exts (Addr#, Int (..), Int#, State#, unsafeCoerce#)
import GHC.ForeignPtr (ForeignPtr (..), ForeignPtrContents)
import GHC.IO (IO (..))
import Pinfold.Internal.Cursor
import Pinfold.Internal.Error
import Pinfold.Internal.Group
import Pinfold.Internal.Heap
import Pinfold.Internal.Kind
import Pinfold.Internal.Lifetime
import Pinfold.Internal.Pure
import Pinfold.Internal.Reclaim
import Pinfold.Internal.Request
import Pinfold.Internal.Openings

-- | 'Aligned' memory from wherever is best. It takes a size and an alignment.
allocatePlain :: Int -> Int -> IO (ForeignPtr a)
allocatePlain (I# size) (I# align) = revealPointer (plain# size align)
{-# INLINE allocatePlain #-}

-- | A block of the pool to itself.
allocateExact :: Wish -> Int -> Int -> IO (ForeignPtr a)
allocateExact (Wish (I# wish)) (I# size) (I# align) = revealPointer (exact# wish size align)
{-# INLINE allocateExact #-}

-- | An action that gives a pointer with no box. See 'Hidden'.
type HiddenPointer = State# Hidden -> (# State# Hidden, Addr#, ForeignPtrContents #)

hidePointer :: IO (ForeignPtr a) -> HiddenPointer
hidePointer action s0 = case hide action s0 of (# s1, ForeignPtr address contents #) -> (# s1, address, contents #)
{-# INLINE hidePointer #-}

revealPointer :: HiddenPointer -> IO (ForeignPtr a)
revealPointer action = IO $ \s0 -> case action (unsafeCoerce# s0) of
  (# s1, address, contents #) -> (# unsafeCoerce# s1, ForeignPtr address contents #)
{-# INLINE revealPointer #-}

plain# :: Int# -> Int# -> HiddenPointer
plain# size# align# s = hidePointer quickly s
  where
    (size, align) = (I# size#, I# align#)
    quickly = mayUseHeap size align >>= \may -> if may then onHeap size align else readOpening chunkCategory >>= cut
    cut (InChunk cursor key) = advance cursor size align >>= \at -> if at == nullPtr then slowly else pure (keeping key at)
    cut _ = slowly
    slowly = allocateSlowly (wishFor Plain Aligned) size align
{-# NOINLINE plain# #-}

exact# :: Int# -> Int# -> Int# -> HiddenPointer
exact# wish# size# align# s = hidePointer quickly s
  where
    (wish, size, align) = (Wish (I# wish#), I# size#, I# align#)
    -- This is the category of the kind's small buffers. Its group refuses any other.
    quickly =
      readOpening (Category (kindNumber wish)) >>= \case
        InGroup group -> admit group (\core -> c_add core wish size align) (const slowly) pure
        _ -> slowly
    slowly = allocateSlowly wish size align
{-# NOINLINE exact# #-}

{- HLINT ignore plain# "Eta reduce" -}
{- HLINT ignore exact# "Eta reduce" -}

allocateSlowly :: Wish -> Int -> Int -> IO (ForeignPtr a)
allocateSlowly wish size align = collectedWith addBlock (Request wish size align)
{-# NOINLINE allocateSlowly #-}

-- | Adds a member to a group, or gives nothing if that has no room.
type Add a = Request -> Group -> IO (Either PinfoldError (Maybe (ForeignPtr a)))

addBlock :: Add a
addBlock request group = admit group (\core -> calling (c_add core) request) refused (pure . Right . Just)
  where
    refused 0 = pure (Right Nothing)
    refused _ = tryCore $ \cError ->
      admit group (addWaiting cError) (const (pure Nothing)) (pure . Just)
    addWaiting cError core = do
      hasBlock <- calling (c_waitForBlock core) request cError
      if hasBlock == 0 then pure 0 else calling (c_addBlock core) request cError

-- | A member of this capability's open group, or of wherever the core then places it.
collectedWith :: Add a -> Request -> IO (ForeignPtr a)
collectedWith add request = retrying request $ do
  category <- calling c_category request
  readOpening category >>= \case
    InGroup group -> add request group >>= orElse (placeAnew add category request)
    _ -> placeAnew add category request

orElse :: IO (Either PinfoldError a) -> Either PinfoldError (Maybe a) -> IO (Either PinfoldError a)
orElse again = either (pure . Left) (maybe again (pure . Right))

placeAnew :: Add a -> Category -> Request -> IO (Either PinfoldError (ForeignPtr a))
placeAnew add category request@(Request wish size align) =
  placementFor request >>= \case
    Refused -> explain
    Heap -> Right <$> onHeap size align
    NewGroup advice -> inNewGroup advice $ \group -> do
      outcome <- add request group
      when (takesMore advice) (writeOpening category (InGroup group))
      orElse again outcome
    Chunk bytes advice -> inNewGroup advice $ \group ->
      add request group >>= \case
        Right (Just block) -> do
          cursor <- newCursor (unsafeForeignPtrToPtr block) bytes
          address <- advance cursor size align
          writeOpening chunkCategory (InChunk cursor (groupKey group))
          if address == nullPtr then again else pure (Right (keeping (groupKey group) address))
        -- When memory is short, the buffer alone may still fit.
        _ -> placeAnew add category (Request (withoutChunk wish) size align)
  where
    again = placeAnew add category request
    inNewGroup advice use = openGroup request advice >>= either (\isOutdated -> if isOutdated then again else explain) use
    explain = tryCore (c_explain size align) >>= either (pure . Left) (const again)

foreign import ccall unsafe "pinfold_hs_category" c_category :: Wish -> Int -> Int -> IO Category
foreign import ccall unsafe "pinfold_hs_explain" c_explain :: Int -> Int -> Ptr CError -> IO CInt
foreign import ccall unsafe "pinfold_hs_add" c_add :: Ptr CGroup -> Wish -> Int -> Int -> IO Int
foreign import ccall safe "pinfold_hs_wait_for_block"
  c_waitForBlock :: Ptr CGroup -> Wish -> Int -> Int -> Ptr CError -> IO CBool
foreign import ccall unsafe "pinfold_hs_add_block"
  c_addBlock :: Ptr CGroup -> Wish -> Int -> Int -> Ptr CError -> IO Int
