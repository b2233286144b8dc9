{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | What stands between the pointers to a tracked member and its group's witness, so that the
-- member can change groups. See Note [Lifetimes] in "Pinfold.Internal.Lifetime".
module Pinfold.Internal.Key (Key, newKey, setWitnesses, weakKey) where

import GHC.Exts
import GHC.IO (IO (..))
import GHC.Weak (Weak (..))
import Pinfold.Internal.Witness (Witness)

-- | Only the variable counts, because the optimiser may copy the box.
data Key = Key (MutVar# RealWorld [Witness])

newKey :: Witness -> IO Key
newKey witness = IO $ \s -> case newMutVar# [witness] s of (# s', variable #) -> (# s', Key variable #)

-- | Evaluates them first, since a thunk could keep other witnesses too.
setWitnesses :: Key -> [Witness] -> IO ()
setWitnesses (Key variable) witnesses = foldr seq (IO (\s -> (# writeMutVar# variable witnesses s, () #))) witnesses

weakKey :: Key -> IO (Weak Key)
weakKey key@(Key variable) = IO $ \s -> case mkWeakNoFinalizer# variable key s of (# s', weak #) -> (# s', Weak weak #)
