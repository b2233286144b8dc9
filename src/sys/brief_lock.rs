//! A lock for work that takes nanoseconds.
//!
//! A futex mutex needs a second atomic operation to unlock, which doubles the cost of a visit to
//! the pool, and gives up spinning long before another thread has moved a batch of blocks.

use super::{fork, thread};
use crate::policy::{NAP, SPINS};
use spin::mutex::{SpinMutex, SpinMutexGuard};

/// Aligned, so that it shares no cache line with what its holder's neighbours read.
#[repr(align(128))]
pub struct BriefLock<T>(SpinMutex<T>);

impl<T> BriefLock<T> {
    pub const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> SpinMutexGuard<'_, T> {
        fork::settle();
        self.0.try_lock().unwrap_or_else(|| self.wait())
    }

    /// Sleeps rather than yields, so that a holder of lower priority gets to run.
    #[cold]
    fn wait(&self) -> SpinMutexGuard<'_, T> {
        loop {
            for _ in 0..SPINS {
                std::hint::spin_loop();
                if !self.0.is_locked()
                    && let Some(guard) = self.0.try_lock()
                {
                    return guard;
                }
            }
            thread::sleep(NAP);
        }
    }

    /// Frees the lock, and says whether a thread that the fork left behind had it.
    ///
    /// # Safety
    /// As for [`Lock::reset_in_child`](super::lock::Lock::reset_in_child).
    pub unsafe fn reset_in_child(&self) -> bool {
        let is_torn = self.0.is_locked();
        if is_torn {
            // SAFETY: its holder is gone.
            unsafe { self.0.force_unlock() };
        }
        is_torn
    }
}
