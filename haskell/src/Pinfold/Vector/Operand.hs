{-# LANGUAGE FlexibleInstances #-}
{-# LANGUAGE MultiParamTypeClasses #-}
{-# LANGUAGE TypeFamilies #-}
{-# LANGUAGE TypeOperators #-}

-- | The vectors that kernels and formulas read and write.
module Pinfold.Vector.Operand (Input (..), Operand (..), Output) where

import qualified Data.Vector.Storable as S
import qualified Data.Vector.Storable.Mutable as SM
import Foreign.Storable (Storable)

import qualified Data.Vector.SIMD.Type as SIMD
import Pinfold.Vector.Type

-- | An immutable vector: pinfold's of any kind and alignment, one from "Data.Vector.SIMD", or a Storable one.
class Input v where
  -- | The same memory, which must not be written.
  frozen :: Storable a => v a -> SM.MVector s a

instance Input S.Vector where
  frozen v = case S.unsafeToForeignPtr0 v of (memory, count) -> SM.MVector count memory
  {-# INLINE frozen #-}

instance Input (Vector k n) where
  frozen (Vector v) = frozen v
  {-# INLINE frozen #-}

instance Input (SIMD.Vector o) where
  frozen (SIMD.Frozen v) = frozen v
  {-# INLINE frozen #-}

-- | What can be read in state thread @s@: an 'Input' or an 'Output'.
class Operand s v where
  elements :: Storable a => v a -> SM.MVector s a

instance Operand s S.Vector where elements = frozen
instance Operand s (Vector k n) where elements = frozen
instance Operand s (SIMD.Vector o) where elements = frozen
instance (s ~ t) => Operand s (SM.MVector t) where elements = id
instance (s ~ t) => Operand s (MVector k n t) where elements (MVector v) = v
instance (s ~ t) => Operand s (SIMD.MVector o t) where elements (SIMD.Thawed v) = elements v

-- | The mutable form of any 'Input', in state thread @s@.
class Operand s v => Output s v

instance (s ~ t) => Output s (SM.MVector t)
instance (s ~ t) => Output s (MVector k n t)
instance (s ~ t) => Output s (SIMD.MVector o t)
