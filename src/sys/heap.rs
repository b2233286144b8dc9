//! Room for the library's own records. `Box::new` would abort when there is none.

use crate::error::Error;
use std::alloc::{Layout, alloc};
use std::ptr::NonNull;

/// Moves `value` to the heap. [`reclaim`] takes it back.
#[inline]
pub fn place<T>(value: T) -> Result<NonNull<T>, Error> {
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: the layout is not empty.
    let room = NonNull::new(unsafe { alloc(Layout::new::<T>()) }.cast::<T>());
    let room = room.ok_or(Error::no_bookkeeping())?;
    // SAFETY: the room is fresh and fits a `T`.
    unsafe { room.write(value) };
    Ok(room)
}

pub fn boxed<T>(value: T) -> Result<Box<T>, Error> {
    // SAFETY: `place` allocates as `Box` does.
    place(value).map(|record| unsafe { Box::from_raw(record.as_ptr()) })
}

/// # Safety
/// `record` came from [`place`], and nothing uses it afterwards.
#[inline]
pub unsafe fn reclaim<T>(record: NonNull<T>) -> T {
    // SAFETY: `place` allocates as `Box` does.
    *unsafe { Box::from_raw(record.as_ptr()) }
}

/// A vector of exactly these items.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>, Error> {
    let mut all = Vec::new();
    all.try_reserve_exact(items.len())?;
    all.extend(items);
    Ok(all)
}
