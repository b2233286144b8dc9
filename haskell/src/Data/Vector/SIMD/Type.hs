{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE MultiParamTypeClasses #-}
{-# LANGUAGE PatternSynonyms #-}
{-# LANGUAGE TypeFamilies #-}

-- | The newtypes behind "Data.Vector.SIMD". They have no instances but vector's own classes, because
-- programs written for vector-simd bring theirs.
module Data.Vector.SIMD.Type
  ( Vector (..)
  , MVector (.., MVector)
  ) where

import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable.Mutable as SM
import Foreign.ForeignPtr (ForeignPtr)
import Foreign.Storable (Storable)

import Data.Vector.SIMD.Alignment (Alignment (..))
import Pinfold (Kind (Aligned))
import qualified Pinfold.Vector.Type as P

-- | An immutable vector, allocated at alignment @o@.
newtype Vector o a = Frozen (P.Vector 'Aligned (AlignmentBytes o) a)

-- | A mutable vector, allocated at alignment @o@.
newtype MVector o s a = Thawed (P.MVector 'Aligned (AlignmentBytes o) s a)

type instance G.Mutable (Vector o) = MVector o

-- | A length and the memory behind it.
pattern MVector :: Int -> ForeignPtr a -> MVector o s a
pattern MVector count memory = Thawed (P.MVector (SM.MVector count memory))
{-# COMPLETE MVector #-}

instance (Storable a, Alignment o) => M.MVector (MVector o) a where
  basicUnsafeNew count = Thawed <$> M.basicUnsafeNew count
  basicLength (Thawed v) = M.basicLength v
  basicUnsafeSlice start count (Thawed v) = Thawed (M.basicUnsafeSlice start count v)
  basicOverlaps (Thawed v) (Thawed w) = M.basicOverlaps v w
  basicInitialize (Thawed v) = M.basicInitialize v
  basicUnsafeRead (Thawed v) = M.basicUnsafeRead v
  basicUnsafeWrite (Thawed v) = M.basicUnsafeWrite v
  basicSet (Thawed v) = M.basicSet v
  basicUnsafeCopy (Thawed to) (Thawed from) = M.basicUnsafeCopy to from
  basicUnsafeMove (Thawed to) (Thawed from) = M.basicUnsafeMove to from
  {-# INLINE basicUnsafeNew #-}
  {-# INLINE basicLength #-}
  {-# INLINE basicUnsafeSlice #-}
  {-# INLINE basicOverlaps #-}
  {-# INLINE basicInitialize #-}
  {-# INLINE basicUnsafeRead #-}
  {-# INLINE basicUnsafeWrite #-}
  {-# INLINE basicSet #-}
  {-# INLINE basicUnsafeCopy #-}
  {-# INLINE basicUnsafeMove #-}

instance (Storable a, Alignment o) => G.Vector (Vector o) a where
  basicUnsafeFreeze (Thawed v) = Frozen <$> G.basicUnsafeFreeze v
  basicUnsafeThaw (Frozen v) = Thawed <$> G.basicUnsafeThaw v
  basicLength (Frozen v) = G.basicLength v
  basicUnsafeSlice start count (Frozen v) = Frozen (G.basicUnsafeSlice start count v)
  basicUnsafeIndexM (Frozen v) = G.basicUnsafeIndexM v
  basicUnsafeCopy (Thawed to) (Frozen from) = G.basicUnsafeCopy to from
  elemseq _ = seq
  {-# INLINE basicUnsafeFreeze #-}
  {-# INLINE basicUnsafeThaw #-}
  {-# INLINE basicLength #-}
  {-# INLINE basicUnsafeSlice #-}
  {-# INLINE basicUnsafeIndexM #-}
  {-# INLINE basicUnsafeCopy #-}
  {-# INLINE elemseq #-}
