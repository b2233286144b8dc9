//! A mutex that a forked child can take over from a thread that it does not have.

use super::fork;
use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, TryLockError};

pub struct Lock<T> {
    mutex: UnsafeCell<Mutex<()>>,
    value: UnsafeCell<T>,
}

// SAFETY: only the thread that holds the mutex touches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

pub struct Guard<'a, T> {
    value: &'a UnsafeCell<T>,
    _taken: MutexGuard<'a, ()>,
}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            mutex: UnsafeCell::new(Mutex::new(())),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    fn mutex(&self) -> &Mutex<()> {
        fork::settle();
        // SAFETY: it is replaced only while no other thread uses it.
        unsafe { &*self.mutex.get() }
    }

    #[inline]
    pub fn lock(&self) -> Guard<'_, T> {
        // ThreadSanitizer cannot see into the standard library, where a contended mutex is taken.
        #[cfg(sanitized)]
        loop {
            match self.try_lock() {
                Some(guard) => return guard,
                None => std::thread::yield_now(),
            }
        }
        #[cfg(not(sanitized))]
        Guard {
            _taken: (self.mutex().lock()).unwrap_or_else(|poisoned| poisoned.into_inner()),
            value: &self.value,
        }
    }

    pub fn try_lock(&self) -> Option<Guard<'_, T>> {
        let _taken = match self.mutex().try_lock() {
            Ok(taken) => taken,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            Err(TryLockError::WouldBlock) => return None,
        };
        let value = &self.value;
        Some(Guard { value, _taken })
    }

    /// Frees the lock, and says whether a thread that the fork left behind had it. The value is
    /// then *torn*: it is as that thread left it, in the middle of any change.
    ///
    /// # Safety
    /// This is a forked child's handler, and a torn value is mended before it is used.
    pub unsafe fn reset_in_child(&self) -> bool {
        let is_torn = self.try_lock().is_none();
        if is_torn {
            // SAFETY: no thread here has the mutex or waits for it.
            unsafe { self.mutex.get().write(Mutex::new(())) };
        }
        is_torn
    }

    /// Frees the lock and gives it a new value. The old one may be torn, so it is not dropped.
    ///
    /// # Safety
    /// This is a forked child's handler.
    pub unsafe fn replace_in_child(&self, value: T) {
        // SAFETY: no other thread here uses the lock.
        unsafe {
            self.reset_in_child();
            self.value.get().write(value);
        }
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this guard has the mutex.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard has the mutex.
        unsafe { &mut *self.value.get() }
    }
}
