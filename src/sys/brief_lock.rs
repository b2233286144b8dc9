//! A lock for work that takes nanoseconds.
//!
//! A futex mutex needs a second atomic operation to unlock, which doubles the cost of a visit to
//! the pool, and gives up spinning long before another thread has moved a batch of blocks.

use super::thread;
use spin::mutex::{SpinMutex, SpinMutexGuard};
use std::time::Duration;

/// Some tens of microseconds. A holder that takes longer has been descheduled, or is trimming.
const SPINS: usize = 1000;

/// Aligned, so that it shares no cache line with what its holder's neighbours read.
#[repr(align(128))]
pub struct BriefLock<T>(SpinMutex<T>);

impl<T> BriefLock<T> {
    pub const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> SpinMutexGuard<'_, T> {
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
            thread::sleep(Duration::from_micros(20));
        }
    }

    /// Takes the lock before a fork, so that the child finds the value whole.
    pub fn hold(&self) {
        std::mem::forget(self.lock());
    }

    /// # Safety
    /// This thread, or the one it was forked from, called `hold` and has not released it.
    pub unsafe fn release(&self) {
        // SAFETY: by the caller's promise.
        unsafe { self.0.force_unlock() }
    }
}
