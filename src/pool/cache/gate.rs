//! Lets one thread borrow another's cache, at no cost to the owner.
//!
//! # Note [Borrowing a cache]
//!
//! Limits, trim and idle return must empty the cache of a thread that may be asleep or at work. The owner
//! sets `busy` and then reads `open`; a borrower clears `open` and then reads `busy`. Each needs a
//! barrier between its two steps, and the borrower pays for both with `membarrier`. An owner that
//! finds its cache closed does not wait: it goes to the pool.

use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicBool, compiler_fence};

/// All zero is closed, with nobody inside.
#[derive(Default)]
pub struct Gate {
    busy: AtomicBool,
    open: AtomicBool,
}

impl Gate {
    /// For the owner. If it returns true, the cache is the owner's until `leave`.
    #[inline(always)]
    pub fn enter(&self) -> bool {
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        // Pairs with the store in `open`.
        let is_open = self.open.load(Acquire);
        if !is_open {
            self.leave();
        }
        is_open
    }

    #[inline(always)]
    pub fn leave(&self) {
        // Pairs with the load in `is_vacant`.
        self.busy.store(false, Release);
    }

    /// For the borrower, who then imposes a barrier on all threads, and waits for `is_vacant`.
    pub fn close(&self) {
        self.open.store(false, Relaxed);
    }

    pub fn is_vacant(&self) -> bool {
        !self.busy.load(Acquire)
    }

    pub fn open(&self) {
        self.open.store(true, Release);
    }
}
