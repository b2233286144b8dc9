//! Handles' records. Each thread keeps a few, since `malloc` would cost more than the block.

use super::spare_records::Blank;
use super::stacks::Entered;
use crate::error::Error;
use crate::sys::heap;
use std::ptr::NonNull;

/// An unwritten `T`. Building one first and moving it here would stall on its own stores.
#[inline(always)]
pub fn blank<T>() -> Result<NonNull<T>, Error> {
    const { assert!(size_of::<T>() <= size_of::<Blank>() && align_of::<T>() <= align_of::<Blank>()) };
    match Entered::own_quickly().and_then(|cache| cache.spare_records.pop()) {
        Some(record) => Ok(record.cast()),
        None => Ok(blank_slowly()?.cast()),
    }
}

#[cold]
fn blank_slowly() -> Result<NonNull<Blank>, Error> {
    let spare = Entered::own().and_then(|cache| cache.spare_records.pop());
    spare.map_or_else(|| heap::place(Blank::uninit()), Ok)
}

/// It does not drop what the record holds.
///
/// # Safety
/// `record` came from [`blank`], and nothing uses it afterwards.
#[inline(always)]
pub unsafe fn reclaim<T>(record: NonNull<T>) {
    if Entered::own_quickly()
        .and_then(|cache| cache.spare_records.push(record.cast()))
        .is_none()
    {
        // SAFETY: by the caller's promise.
        unsafe { reclaim_slowly(record.cast()) };
    }
}

/// # Safety
/// As for [`reclaim`].
#[cold]
unsafe fn reclaim_slowly(record: NonNull<Blank>) {
    if Entered::own()
        .and_then(|cache| cache.spare_records.push(record))
        .is_none()
    {
        // SAFETY: by the caller's promise.
        unsafe { heap::reclaim(record) };
    }
}
