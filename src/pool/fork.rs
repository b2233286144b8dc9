//! The pools' part in a fork. See Note [Forks].

use super::cache::threads;
use super::{budget, idle, supply};

pub use threads::{resume_after_fork, suspend_for_fork};

/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    budget::expire();
    // SAFETY: by the caller's promise.
    unsafe {
        threads::reset_in_child();
        supply::reset_in_child();
        idle::reset_in_child();
    }
}
