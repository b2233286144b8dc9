//! Pointers to the records that describe a pool.

use crate::error::Error;
use crate::sys::heap;
use std::ops::Deref;
use std::ptr::NonNull;

/// A pointer to a record of one pool.
///
/// Records link to each other both ways, so none can own another. Every copy of a pointer is
/// dropped before [`Record::destroy`], and all use is under the pool's lock.
pub struct Record<T>(NonNull<T>);

// SAFETY: the pool's lock guards the record.
unsafe impl<T> Send for Record<T> {}

impl<T> Record<T> {
    pub fn new(value: T) -> Result<Self, Error> {
        heap::place(value).map(Self)
    }

    /// # Safety
    /// Nothing else points to the record.
    pub unsafe fn destroy(self) -> T {
        // SAFETY: by the caller's promise.
        unsafe { heap::reclaim(self.0) }
    }

    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// # Safety
    /// `address` is that of a record which still exists.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Self {
        // SAFETY: a record's address is not null.
        Self(unsafe { NonNull::new_unchecked(address as *mut T) })
    }
}

impl<T> Deref for Record<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: no pointer outlives its record.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Record<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Record<T> {}

impl<T> PartialEq for Record<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}
