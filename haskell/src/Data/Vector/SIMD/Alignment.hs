{-# LANGUAGE ConstraintKinds #-}
{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE MultiParamTypeClasses #-}
{-# LANGUAGE TypeFamilies #-}

-- | Alignments as ordinary types, which need no language extension to use.
module Data.Vector.SIMD.Alignment
  ( Alignment (..)
  , A1, A2, A4, A8, A16, A32
  , AlignedToAtLeast
  , AlignedToAtLeast2
  , AlignedToAtLeast3
  , AlignedToAtLeast4
  ) where

import GHC.TypeLits (KnownNat, Nat)

data A1
data A2
data A4
data A8
data A16
data A32

-- | The types 'A1' to 'A32'.
class KnownNat (AlignmentBytes o) => Alignment o where
  type AlignmentBytes o :: Nat

instance Alignment A1 where type AlignmentBytes A1 = 1
instance Alignment A2 where type AlignmentBytes A2 = 2
instance Alignment A4 where type AlignmentBytes A4 = 4
instance Alignment A8 where type AlignmentBytes A8 = 8
instance Alignment A16 where type AlignmentBytes A16 = 16
instance Alignment A32 where type AlignmentBytes A32 = 32

-- | Alignment @o@ is @n@ or stricter.
class Alignment o => AlignedToAtLeast n o

instance AlignedToAtLeast A1 A1
instance AlignedToAtLeast A1 A2
instance AlignedToAtLeast A1 A4
instance AlignedToAtLeast A1 A8
instance AlignedToAtLeast A1 A16
instance AlignedToAtLeast A1 A32
instance AlignedToAtLeast A2 A2
instance AlignedToAtLeast A2 A4
instance AlignedToAtLeast A2 A8
instance AlignedToAtLeast A2 A16
instance AlignedToAtLeast A2 A32
instance AlignedToAtLeast A4 A4
instance AlignedToAtLeast A4 A8
instance AlignedToAtLeast A4 A16
instance AlignedToAtLeast A4 A32
instance AlignedToAtLeast A8 A8
instance AlignedToAtLeast A8 A16
instance AlignedToAtLeast A8 A32
instance AlignedToAtLeast A16 A16
instance AlignedToAtLeast A16 A32
instance AlignedToAtLeast A32 A32

type AlignedToAtLeast2 n a b = (AlignedToAtLeast n a, AlignedToAtLeast n b)

type AlignedToAtLeast3 n a b c = (AlignedToAtLeast2 n a b, AlignedToAtLeast n c)

type AlignedToAtLeast4 n a b c d = (AlignedToAtLeast3 n a b c, AlignedToAtLeast n d)
