//! Allocation and the per-kind controls, as all three interfaces see them.

use crate::cuda::loss;
use crate::error::Error;
use crate::handle::deleters;
use crate::kind::Kind;
use crate::layout::Layout;
use crate::pool::{self, Allocation, Owner, Pool, Stats, housekeeper};
use std::ptr::NonNull;

/// The hot path, for unchecked arguments. On `None`, call [`allocate_uncached`].
#[inline(always)]
pub fn allocate_cached(kind: Kind, size: usize, align: usize, owner: Owner) -> Option<NonNull<u8>> {
    // Their check calls the driver, which would cost every kind a stack frame here.
    if kind.is_cuda() {
        return None;
    }
    pool::allocate_cached(kind, size, align, owner).map(pointer)
}

/// The CUDA kinds' hot path: the same, once the driver has said that their context lives.
#[inline(always)]
pub fn allocate_cached_cuda(
    kind: Kind,
    size: usize,
    align: usize,
    owner: Owner,
) -> Option<NonNull<u8>> {
    if !kind.is_cuda() || !is_ready(kind) {
        return None;
    }
    pool::allocate_any_cached(kind, size, align, owner).map(pointer)
}

#[inline(never)]
pub fn allocate_uncached(
    kind: Kind,
    size: usize,
    align: usize,
    owner: Owner,
) -> Result<NonNull<u8>, Error> {
    Ok(pointer(
        allocate_layout(kind, Layout::new(size, align)?, owner)?.address,
    ))
}

/// Whether the kind's cached blocks can be handed out with no slow call first.
#[inline(always)]
pub fn is_ready(kind: Kind) -> bool {
    !kind.is_cuda() || crate::source::cuda_home::intact().is_some()
}

/// The one way to the pool for a request that may wait.
#[inline]
pub fn allocate_layout(kind: Kind, layout: Layout, owner: Owner) -> Result<Allocation, Error> {
    if kind.is_cuda() {
        loss::ready()?;
    }
    Pool::of(kind).allocate(layout, owner)
}

#[inline(always)]
pub fn allocate(kind: Kind, size: usize, align: usize, owner: Owner) -> Result<NonNull<u8>, Error> {
    #[cold]
    #[inline(never)]
    fn otherwise(
        kind: Kind,
        size: usize,
        align: usize,
        owner: Owner,
    ) -> Result<NonNull<u8>, Error> {
        allocate_cached_cuda(kind, size, align, owner)
            .map_or_else(|| allocate_uncached(kind, size, align, owner), Ok)
    }
    match allocate_cached(kind, size, align, owner) {
        Some(data) => Ok(data),
        None => otherwise(kind, size, align, owner),
    }
}

#[inline]
pub fn allocate_zeroed(
    kind: Kind,
    size: usize,
    align: usize,
    owner: Owner,
) -> Result<NonNull<u8>, Error> {
    let allocation = match allocate_cached(kind, size, align, owner) {
        Some(data) => Allocation {
            address: data.as_ptr() as usize,
            zeroed: false,
        },
        None => allocate_layout(kind, Layout::new(size, align)?, owner)?,
    };
    // SAFETY: the block was just allocated with this size.
    unsafe { zero(allocation, size) };
    Ok(pointer(allocation.address))
}

/// Leaves fresh pages untouched, so that they cost nothing until they are used.
///
/// # Safety
/// The block has at least `size` bytes, and nothing else uses it.
#[inline]
pub unsafe fn zero(allocation: Allocation, size: usize) {
    if !allocation.zeroed {
        // SAFETY: by the caller's promise.
        unsafe { pointer(allocation.address).write_bytes(0, size) };
    }
}

#[inline(always)]
fn pointer(address: usize) -> NonNull<u8> {
    // SAFETY: no region starts at address 0.
    unsafe { NonNull::new_unchecked(address as *mut u8) }
}

/// The kind's counters.
pub fn stats(kind: Kind) -> Stats {
    housekeeper::collect_finished_work();
    Pool::of(kind).stats()
}

/// Caps the bytes that the kind holds, in use or cached. `usize::MAX` lifts the cap.
///
/// Cached memory over the new limit goes back at once. Buffers in use stay valid.
pub fn set_limit(kind: Kind, bytes: usize) {
    Pool::of(kind).set_limit(bytes);
}

/// Gives all of the kind's cached memory back to the OS, from every thread's cache.
///
/// It first lets the deleters of released buffers run, since they may free more.
pub fn trim(kind: Kind) {
    housekeeper::collect_finished_work();
    deleters::wait_for_queued();
    Pool::of(kind).trim();
}
