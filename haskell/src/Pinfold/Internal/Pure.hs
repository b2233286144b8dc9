{-# LANGUAGE MagicHash #-}
{-# LANGUAGE UnboxedTuples #-}

-- | What it takes for pure code, such as a vector's @map@ or @sum@, to call the core.
module Pinfold.Internal.Pure (uninterrupted, Hidden, hide, reveal) where

import Control.Exception (mask_)
import GHC.Exts (State#, unsafeCoerce#)
import GHC.IO (IO (..), noDuplicate)

-- | Goes around every @safe@ foreign call that a thunk can make.
--
-- If an asynchronous exception arrives during such a call, the runtime freezes the thunk without
-- the call's result, and whoever demands it again reads garbage. Masked, the exception waits until
-- the result is in hand. The runtime does the same freezing, mask or no mask, when it finds two
-- threads in one thunk; 'noDuplicate' settles that before the call.
uninterrupted :: IO a -> IO a
uninterrupted call = noDuplicate >> mask_ call
{-# INLINE uninterrupted #-}

-- | A state thread that GHC does not take for the real world.
--
-- GHC assumes that any call in 'IO' may throw, and so evaluates nothing early that is needed only
-- after it. A loop around such a call then piles up thunks, where the same loop around one of
-- base's primops is strict. A function on this thread is treated as a primop is.
data Hidden

hide :: IO a -> State# Hidden -> (# State# Hidden, a #)
hide (IO action) s0 = case action (unsafeCoerce# s0) of (# s1, result #) -> (# unsafeCoerce# s1, result #)
{-# INLINE hide #-}

-- | The function that was made with 'hide' must not be inlined, or nothing is hidden.
reveal :: (State# Hidden -> (# State# Hidden, a #)) -> IO a
reveal action = IO $ \s0 -> case action (unsafeCoerce# s0) of (# s1, result #) -> (# unsafeCoerce# s1, result #)
{-# INLINE reveal #-}
