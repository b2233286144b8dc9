//! Allocation, as all three interfaces see it.

use crate::device::{fence, loss};
use crate::error::Error;
use crate::growth;
use crate::kind::Kind;
use crate::layout::Layout;
use crate::pool::{self, Allocation, Owner, Pool, Request, Resized};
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

/// The hot path for all that [`allocate_cached`] leaves out: the CUDA kinds once the driver has said
/// that their context lives, the largest classes, and plugins.
#[inline(always)]
pub fn allocate_any_cached(
    kind: Kind,
    size: usize,
    align: usize,
    owner: Owner,
) -> Option<NonNull<u8>> {
    is_ready(kind)
        .then(|| pool::allocate_any_cached(kind, size, align, owner))?
        .map(pointer)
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

/// Whether the kind's cached blocks can be handed out with no slow call first. If a fence is due,
/// this starts it.
#[inline(always)]
pub fn is_ready(kind: Kind) -> bool {
    if !kind.is_cuda() {
        return true;
    }
    let is_ready = loss::is_ready() && !growth::is_someones_turn();
    if is_ready {
        fence::start_if_due();
    }
    is_ready
}

#[inline]
pub fn allocate_layout(kind: Kind, layout: Layout, owner: Owner) -> Result<Allocation, Error> {
    serve(
        kind,
        Request {
            layout,
            owner,
            is_growing: false,
        },
    )
}

/// The one way to the pool for a request that may wait.
#[inline]
fn serve(kind: Kind, request: Request) -> Result<Allocation, Error> {
    if !is_ready(kind) {
        loss::ready()?;
        growth::await_turn();
    }
    match Pool::of(kind).allocate_held(request.layout, request.owner)? {
        Some(allocation) => Ok(allocation),
        None => growth::serve(kind, request),
    }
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
        allocate_any_cached(kind, size, align, owner)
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
    unsafe { Pool::of(kind).zero(allocation, size) };
    Ok(pointer(allocation.address))
}

/// Gives a block of this kind, size and alignment that starts with the old one's bytes, in the same
/// place where it can. On failure the old block is as it was.
///
/// # Safety
/// If `data` is a live block of `owner`'s, nothing else uses or frees it during the call, and it is
/// not used after a call that succeeds.
#[inline]
pub unsafe fn reallocate(
    kind: Kind,
    data: NonNull<u8>,
    size: usize,
    align: usize,
    owner: Owner,
) -> Result<NonNull<u8>, Error> {
    let (address, layout) = (data.as_ptr() as usize, Layout::new(size, align)?);
    if pool::kind_of(address).is_some_and(Kind::is_cuda) {
        // The driver may have taken the old block's pages.
        loss::notice()?;
    }
    if kind.is_cuda() {
        loss::ready()?;
    }
    let Resized::MustMove(old_size) = pool::resize(kind, address, layout, owner)? else {
        return Ok(data);
    };
    let is_growing = size > old_size;
    let moved = match allocate_cached(kind, size, align, owner) {
        Some(moved) => moved,
        None => pointer(
            serve(
                kind,
                Request {
                    layout,
                    owner,
                    is_growing,
                },
            )?
            .address,
        ),
    };
    // SAFETY: both blocks are live and have so many bytes.
    unsafe { moved.copy_from_nonoverlapping(data, size.min(old_size)) };
    pool::free(address, owner);
    Ok(moved)
}

#[inline(always)]
fn pointer(address: usize) -> NonNull<u8> {
    // SAFETY: no region starts at address 0.
    unsafe { NonNull::new_unchecked(address as *mut u8) }
}
