{-# LANGUAGE DataKinds #-}
{-# LANGUAGE DerivingStrategies #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE GeneralizedNewtypeDeriving #-}
{-# LANGUAGE MultiParamTypeClasses #-}
{-# LANGUAGE RoleAnnotations #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeApplications #-}
{-# LANGUAGE TypeFamilies #-}
{-# LANGUAGE UndecidableInstances #-}

-- | The vector types and their instances. They are Storable vectors that allocate elsewhere.
module Pinfold.Vector.Type
  ( Vector (..)
  , MVector (..)
  ) where

import Control.DeepSeq (NFData)
import Control.Monad.Primitive (unsafeIOToPrim)
import Data.Data (Data (..), Typeable)
import Data.Foldable (toList)
import Data.Semigroup (Semigroup (..))
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S
import qualified Data.Vector.Storable.Mutable as SM
import Foreign.Storable (Storable)
import qualified GHC.Exts as Exts
import GHC.TypeLits (Nat)
import Text.Read (Read (..), readListPrecDefault)

import Pinfold (Kind)
import Pinfold.Vector.Checks (KnownAlignment)
import Pinfold.Vector.Memory (KnownKind, allocate)

-- | An immutable vector in memory of kind @k@. Whatever allocates one aligns it to @align@ bytes, a
-- power of two, or to the element's own alignment if that is larger. Slices start anywhere.
newtype Vector (k :: Kind) (align :: Nat) a = Vector (S.Vector a)
  deriving newtype (Eq, Ord, Show, NFData)

type role Vector nominal nominal nominal

-- | The mutable form of 'Vector'.
newtype MVector (k :: Kind) (align :: Nat) s a = MVector (SM.MVector s a)
  deriving newtype (NFData)

type role MVector nominal nominal nominal nominal

type instance G.Mutable (Vector k n) = MVector k n

-- Growing and replicating keep their defaults, which allocate through 'M.basicUnsafeNew'.
instance (KnownKind k, KnownAlignment n, Storable a) => M.MVector (MVector k n) a where
  basicUnsafeNew count = unsafeIOToPrim (MVector <$> allocate @k @n count)
  basicLength (MVector v) = M.basicLength v
  basicUnsafeSlice start count (MVector v) = MVector (M.basicUnsafeSlice start count v)
  basicOverlaps (MVector v) (MVector w) = M.basicOverlaps v w
  basicInitialize (MVector v) = M.basicInitialize v
  basicUnsafeRead (MVector v) = M.basicUnsafeRead v
  basicUnsafeWrite (MVector v) = M.basicUnsafeWrite v
  basicSet (MVector v) = M.basicSet v
  basicUnsafeCopy (MVector to) (MVector from) = M.basicUnsafeCopy to from
  basicUnsafeMove (MVector to) (MVector from) = M.basicUnsafeMove to from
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

instance (KnownKind k, KnownAlignment n, Storable a) => G.Vector (Vector k n) a where
  basicUnsafeFreeze (MVector v) = Vector <$> G.basicUnsafeFreeze v
  basicUnsafeThaw (Vector v) = MVector <$> G.basicUnsafeThaw v
  basicLength (Vector v) = G.basicLength v
  basicUnsafeSlice start count (Vector v) = Vector (G.basicUnsafeSlice start count v)
  basicUnsafeIndexM (Vector v) = G.basicUnsafeIndexM v
  basicUnsafeCopy (MVector to) (Vector from) = G.basicUnsafeCopy to from
  elemseq _ = seq
  {-# INLINE basicUnsafeFreeze #-}
  {-# INLINE basicUnsafeThaw #-}
  {-# INLINE basicLength #-}
  {-# INLINE basicUnsafeSlice #-}
  {-# INLINE basicUnsafeIndexM #-}
  {-# INLINE basicUnsafeCopy #-}
  {-# INLINE elemseq #-}

instance (KnownKind k, KnownAlignment n, Storable a, Read a) => Read (Vector k n a) where
  readPrec = G.readPrec
  readListPrec = readListPrecDefault

instance (KnownKind k, KnownAlignment n, Storable a) => Semigroup (Vector k n a) where
  (<>) = (G.++)
  sconcat = G.concat . toList
  {-# INLINE (<>) #-}
  {-# INLINE sconcat #-}

instance (KnownKind k, KnownAlignment n, Storable a) => Monoid (Vector k n a) where
  mempty = G.empty
  mconcat = G.concat
  {-# INLINE mempty #-}
  {-# INLINE mconcat #-}

instance (KnownKind k, KnownAlignment n, Storable a) => Exts.IsList (Vector k n a) where
  type Item (Vector k n a) = a
  fromList = G.fromList
  fromListN = G.fromListN
  toList = G.toList
  {-# INLINE fromList #-}
  {-# INLINE fromListN #-}
  {-# INLINE toList #-}

instance (KnownKind k, Typeable k, KnownAlignment n, Storable a, Data a) => Data (Vector k n a) where
  gfoldl = G.gfoldl
  gunfold = G.gunfold
  toConstr _ = G.mkVecConstr "Pinfold.Vector.Vector"
  dataTypeOf _ = G.mkVecType "Pinfold.Vector.Vector"
  dataCast1 cast = G.dataCast cast

{- HLINT ignore "Eta reduce" -}
