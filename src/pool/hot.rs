//! Allocation and free from the thread's own cache.

use super::cache::Entered;
use super::central::Found;
use super::class::{BinId, Class};
use super::front::{Pool, find};
use super::map::{self, Owner};
use super::misuse;
use crate::kind::Kind;
use crate::sys::Errno;
use std::fmt;

/// A block from this thread's cache. Bad arguments find none.
#[inline(always)]
pub fn allocate_cached(kind: Kind, size: usize, align: usize, owner: Owner) -> Option<usize> {
    let class = Class::of_common(size, align)?;
    Entered::own_quickly()?.allocate(BinId::new(kind, class), size, owner)
}

/// [`allocate_cached`] for the sizes over 16 MiB and the kinds that delay reuse too, and where finding the cache takes a call.
#[inline(always)]
pub fn allocate_any_cached(kind: Kind, size: usize, align: usize, owner: Owner) -> Option<usize> {
    let (cache, class) = (Entered::own()?, Class::of(size, align)?);
    (cache.allocate(BinId::new(kind, class), size, owner))
        .or_else(|| cache.allocate_waited(kind, class, size, owner))
}

/// Frees a block, or reports why it cannot. Null is ignored.
#[inline(always)]
pub fn free(address: usize, owner: Owner) {
    let is_cached = map::leaf(address).is_some_and(|leaf| {
        Entered::own_quickly().is_some_and(|cache| cache.free(leaf, address, owner))
    });
    if !is_cached {
        free_uncached(address, owner);
    }
}

/// `extern "C"` cannot unwind, which lets the hot path jump here and keep no stack frame.
#[cold]
#[inline(never)]
#[allow(improper_ctypes_definitions)]
extern "C" fn free_uncached(address: usize, owner: Owner) {
    let place = map::leaf(address).and_then(|leaf| Some((leaf, leaf.entry(address)?)));
    // In a plugin the hot path may not have found the cache.
    let is_cached = place.is_some_and(|(leaf, entry)| {
        Entered::own().is_some_and(|cache| {
            cache.free(leaf, address, owner) || cache.free_to_wait(entry, address, owner)
        })
    });
    if is_cached || address == 0 {
        return;
    }
    let errno = Errno::last();
    // A panic has been printed, and a free has nobody to return it to.
    let _ = std::panic::catch_unwind(|| {
        let place = place.map(|(leaf, entry)| (leaf, entry.bin()));
        if !place.is_some_and(|(leaf, bin)| Pool::of(bin.kind()).free(leaf, bin, address, owner)) {
            misuse::refuse(
                address,
                format_args!("{}", NotOwned(address, find(address))),
            );
        }
    });
    // As `free` does, so that it can be called between a failure and its report.
    errno.restore();
}

/// Says why an address is not the caller's to free or resize, given the live block around it.
pub struct NotOwned(pub usize, pub Option<Found>);

impl fmt::Display for NotOwned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            None => f.write_str(
                "it is already free, or is a foreign pointer that pinfold did not allocate",
            ),
            Some(Found {
                owner: Owner::Caller,
                extent,
                kind,
                ..
            }) => write!(
                f,
                "it is an interior pointer, {} bytes into the {kind} buffer of {} bytes at {:#x}",
                self.0 - extent.base,
                extent.len,
                extent.base
            ),
            Some(_) => f.write_str("a handle or a garbage collector owns it, and must release it"),
        }
    }
}
