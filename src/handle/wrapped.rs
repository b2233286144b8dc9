//! The foreign memory that handles wrap, by address. Ranges may overlap.

use super::deleters::{self, Deleter};
use super::{Handle, Header};
use crate::error::Error;
use crate::sys::lock::Lock;
use crate::sys::memory::Extent;
use std::collections::BTreeSet;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

/// The bits in the size, the base, and the header's address. Among ranges of like size, only
/// those that start shortly before an address can hold it.
type Key = (u32, usize, usize);

pub static WRAPPED: Lock<BTreeSet<Key>> = Lock::new(BTreeSet::new());

fn key(header: NonNull<Header>, extent: Extent) -> Key {
    (
        usize::BITS - extent.len.leading_zeros(),
        extent.base,
        header.as_ptr() as usize,
    )
}

pub fn add(handle: &Handle, has_deleter: bool) -> Result<(), Error> {
    // A B-tree aborts if it cannot get a node, so see first that the heap has room for some.
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(4096)?;
    if has_deleter {
        deleters::expect_one()?;
    }
    WRAPPED.lock().insert(key(handle.0, handle.extent()));
    Ok(())
}

pub fn remove(header: NonNull<Header>, extent: Extent, deleter: Option<Deleter>) {
    WRAPPED.lock().remove(&key(header, extent));
    if let Some(deleter) = deleter {
        deleters::queue(deleter, extent.base);
    }
}

/// A new count on the largest wrapped range that holds `address`.
pub fn find(address: usize) -> Option<Handle> {
    let wrapped = WRAPPED.lock();
    let mut bits = wrapped.last()?.0;
    loop {
        let near = wrapped
            .range((bits, address.saturating_sub(1 << bits), 0)..=(bits, address, usize::MAX));
        for &(_, base, header) in near.rev() {
            let header = NonNull::new(header as *mut Header)?;
            // SAFETY: a record leaves the set before it is freed, and we hold the set's lock.
            let Header { count, size, .. } = unsafe { header.as_ref() };
            let unless_spent = |count: usize| (count > 0).then(|| count + 1);
            if address - base < (*size).max(1)
                && count.fetch_update(Relaxed, Relaxed, unless_spent).is_ok()
            {
                return Some(Handle(header));
            }
        }
        bits = wrapped.range(..(bits, 0, 0)).next_back()?.0;
    }
}
