//! What the library does when it is loaded and when the process forks, and the order of all locks.
//!
//! # Note [Order of locks]
//!
//! A thread that has one of these takes only those on later lines.
//!
//! 1. `ghc`'s collector and its loans, and `pool::idle`'s timers.
//! 2. A round of `device::fence`, the finishing of `device::unlocks`, and `device::marks`.
//! 3. One kind's `source_calls`, in `pool::supply`. A free takes it only to give back an excess.
//! 4. `source::cuda_home`'s ledger.
//! 5. `pool::cache::threads`. Under it a thread waits for owners to leave their caches.
//! 6. One kind's `pool::central`.
//! 7. Those under which no other is taken: the huge pages' trials, the anchors' table, the wrapped
//!    ranges, the queue of deleters, and `device`'s contexts, released registrations and last failure.
//!
//! # Note [Forks]
//!
//! No lock is held across `fork`. Another library's handler, or `malloc`'s, may run after ours and
//! wait for a thread that is waiting for us, and no order of linking rules that out.
//!
//! So a child can find a lock taken by a thread that it does not have, and the value *torn*. Its
//! handler frees each lock, and rebuilds a torn value from the parts that are whole at every
//! instant; see `sys::roster`. The handler never calls `malloc`, which may still be locked. Only
//! what a lost thread had in hand is lost with it.

use crate::sys::fork::{self, Handlers};
use crate::{handle, pool, source, sys};

/// Runs when the library is loaded, so no lock can be taken before the handlers are in place.
#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        sys::loader::stay_loaded();
        sys::thread::note_start_up();
        pool::note_offset();
        let handlers = Handlers {
            before: pool::fork::suspend_for_fork,
            after: pool::fork::resume_after_fork,
            mend_child,
        };
        // SAFETY: the library is never unloaded.
        unsafe { fork::install(handlers) };
    }
    on_load
};

/// # Safety
/// This is a forked child, and no other thread is inside the library.
unsafe fn mend_child() {
    sys::cuda::note_forked_child();
    // SAFETY: by the caller's promise.
    unsafe {
        sys::anchor::reset_in_child();
        source::reset_in_child();
        pool::fork::reset_in_child();
        handle::reset_in_child();
        #[cfg(feature = "haskell")]
        crate::ghc::reset_in_child();
    }
}
