//! A mutex that can be held across `fork`.

use std::cell::UnsafeCell;
use std::sync::{Mutex, MutexGuard, TryLockError};

pub struct Lock<T: 'static> {
    mutex: Mutex<T>,
    across_fork: UnsafeCell<Option<MutexGuard<'static, T>>>,
}

// SAFETY: only the thread that holds the mutex touches `across_fork`.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            mutex: Mutex::new(value),
            across_fork: UnsafeCell::new(None),
        }
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // ThreadSanitizer cannot see into the standard library, where a contended mutex is taken.
        #[cfg(sanitized)]
        loop {
            match self.try_lock() {
                Some(guard) => return guard,
                None => std::thread::yield_now(),
            }
        }
        #[cfg(not(sanitized))]
        self.mutex
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.mutex.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Keeps `guard`, which is this lock's, until [`Lock::resume`].
    pub fn suspend(&'static self, guard: MutexGuard<'static, T>) {
        // SAFETY: the guard shows that this thread holds the mutex.
        unsafe { *self.across_fork.get() = Some(guard) };
    }

    /// Takes the lock before a fork, so that the child finds the value whole.
    pub fn hold(&'static self) {
        self.suspend(self.lock());
    }

    /// # Safety
    /// This thread, or the one it was forked from, called `hold` or `suspend` and has not resumed.
    pub unsafe fn resume(&'static self) -> MutexGuard<'static, T> {
        // SAFETY: the caller holds the mutex.
        unsafe { (*self.across_fork.get()).take() }.expect("the lock was held")
    }
}
