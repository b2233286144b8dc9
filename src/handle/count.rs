//! How many handles a buffer has.

use crate::sys::atomic::AtomicUsize;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};

#[repr(transparent)]
pub struct Count(AtomicUsize);

impl Count {
    #[inline]
    pub fn one() -> Self {
        Self(AtomicUsize::new(1))
    }

    /// For whoever has a count already.
    #[inline]
    pub fn retain(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    /// For whoever found the buffer in a list, under the lock that the last release takes too.
    pub fn retain_unless_spent(&self) -> bool {
        let unless_spent = |count: usize| (count > 0).then(|| count + 1);
        self.0.fetch_update(Relaxed, Relaxed, unless_spent).is_ok()
    }

    #[inline]
    pub fn is_one(&self) -> bool {
        // Pairs with the other owners' subtractions, so that all their use comes before what follows.
        self.0.load(Acquire) == 1
    }

    /// Returns whether this was the last count. A sole owner needs no atomic update, unless the
    /// buffer is in a list, where a lookup can claim it.
    #[inline]
    pub fn release(&self, is_unlisted: impl FnOnce() -> bool) -> bool {
        // The last load pairs as the one in `is_one` does.
        self.is_one() && is_unlisted()
            || self.0.fetch_sub(1, Release) == 1 && self.0.load(Acquire) == 0
    }
}
