{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | What a pointer keeps alive. A key keeps other things alive in turn, and those can be changed.
-- See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Key (Key (..), newKey, keepOnly, weakOn) where

import GHC.Exts
import GHC.IO (IO (..))
import GHC.Weak (Weak (..))

-- | Only the variable counts, because the optimiser may copy or drop the box.
data Key a = Key (MutVar# RealWorld [a])

newKey :: a -> IO (Key a)
newKey kept = IO $ \s -> case newMutVar# [kept] s of (# s', variable #) -> (# s', Key variable #)

-- | Evaluates them first, since a thunk could keep more.
keepOnly :: Key a -> [a] -> IO ()
keepOnly (Key variable) kept = foldr seq (IO (\s -> (# writeMutVar# variable kept s, () #))) kept

weakOn :: Key a -> b -> IO (Weak b)
weakOn (Key variable) value = IO $ \s -> case mkWeakNoFinalizer# variable value s of (# s', weak #) -> (# s', Weak weak #)
