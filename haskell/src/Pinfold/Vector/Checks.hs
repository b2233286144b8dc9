{-# LANGUAGE ConstraintKinds #-}
{-# LANGUAGE DataKinds #-}
{-# LANGUAGE FlexibleContexts #-}
{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE MultiParamTypeClasses #-}
{-# LANGUAGE PolyKinds #-}
{-# LANGUAGE TypeFamilies #-}
{-# LANGUAGE TypeOperators #-}
{-# LANGUAGE UndecidableInstances #-}

-- | Constraints that act only where GHC knows the types, and so ask nothing of polymorphic code.
--
-- Each has an instance for a known verdict, and an incoherent one that GHC takes for any other,
-- including one that it cannot compute. None has a method, so the choice changes no behaviour.
module Pinfold.Vector.Checks (KnownAlignment, AtMost, Alike) where

import GHC.TypeLits

-- | 'KnownNat', and a type error if the number is known to be no alignment. Ask for 'KnownNat' alone.
type KnownAlignment n = (KnownNat n, CheckAlignment (IsAlignment n) n)

type family IsAlignment (n :: Nat) :: Bool where
  IsAlignment 0 = 'False
  IsAlignment n = IsExactAndSmall (CmpNat (2 ^ Log2 n) n) (Log2 n <=? 30)

type family IsExactAndSmall (exact :: Ordering) (small :: Bool) :: Bool where
  IsExactAndSmall 'EQ small = small
  IsExactAndSmall _ _ = 'False

class CheckAlignment (verdict :: Bool) (n :: Nat)

instance {-# INCOHERENT #-} CheckAlignment verdict n

instance
  TypeError ('Text "A vector's alignment must be a power of two up to 1 GiB, and " ':<>: 'ShowType n ':<>: 'Text " is not.") =>
  CheckAlignment 'False n

-- | @m <= n@, with a message of its own.
type AtMost m n = CheckAtMost (m <=? n) m n

class CheckAtMost (verdict :: Bool) (m :: Nat) (n :: Nat)

instance {-# INCOHERENT #-} (m <= n) => CheckAtMost verdict m n

instance
  TypeError
    ( 'Text "weaken cannot raise an alignment from " ':<>: 'ShowType n ':<>: 'Text " to " ':<>: 'ShowType m ':<>: 'Text "."
        ':$$: 'Text "Use strengthen, which checks the address."
    ) =>
  CheckAtMost 'False m n

-- | Two types of vector, which are taken to be the same unless they are known to differ. So the
-- type of one argument, or of a result, can be left to follow from another's.
type Alike u v = Unify (Differ u v) u v

type family Differ (u :: k) (v :: k) :: Bool where
  Differ u u = 'False
  Differ _ _ = 'True

class Unify (differ :: Bool) (u :: k) (v :: k)

instance {-# INCOHERENT #-} (u ~ v) => Unify differ u v

instance Unify 'True u v
