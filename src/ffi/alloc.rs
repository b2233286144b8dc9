//! Allocation by pointer.

use super::error::{clear, made, pinfold_error};
use super::{PINFOLD_ALIGNED, pinfold_kind};
use crate::allocate::{allocate_cached, allocate_cached_cuda, allocate_uncached, allocate_zeroed};
use crate::kind::Kind;
use crate::pool::{self, Owner};
use std::ffi::c_void;
use std::ptr::NonNull;

/// Allocates `size` uninitialised bytes at a multiple of `align`, a power of two up to 1 GiB.
/// Size 0 gives a valid, distinct buffer. Returns NULL on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_alloc(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        // A constant kind saves a sixth of the instructions.
        match kind {
            PINFOLD_ALIGNED => or_uncached(
                allocate_cached(Kind::Aligned, size, align, Owner::Caller),
                kind,
                size,
                align,
                error,
            ),
            _ => alloc_other_kind(kind, size, align, error),
        }
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn alloc_other_kind(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    let cached = Kind::from_number(kind).and_then(|kind| match kind.is_cuda() {
        true => allocate_cached_cuda(kind, size, align, Owner::Caller),
        false => allocate_cached(kind, size, align, Owner::Caller),
    });
    // SAFETY: `error` is null or the caller's.
    unsafe { or_uncached(cached, kind, size, align, error) }
}

#[inline(always)]
unsafe fn or_uncached(
    cached: Option<NonNull<u8>>,
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        match cached {
            Some(data) => {
                clear(error);
                data.as_ptr().cast()
            }
            None => alloc_uncached(kind, size, align, error),
        }
    }
}

/// Apart, so that the hot path keeps no stack frame.
#[cold]
#[inline(never)]
unsafe extern "C" fn alloc_uncached(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        made(error, || {
            allocate_uncached(kind.try_into()?, size, align, Owner::Caller)
        })
    }
}

/// Like pinfold_alloc, with every byte zero. Pages fresh from the OS are not written again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_alloc_zeroed(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    let cached =
        Kind::from_number(kind).and_then(|kind| allocate_cached(kind, size, align, Owner::Caller));
    // SAFETY: the block has `size` bytes, and `error` is null or the caller's.
    unsafe {
        match cached {
            Some(data) => {
                clear(error);
                libc::memset(data.as_ptr().cast(), 0, size)
            }
            None => alloc_zeroed_uncached(kind, size, align, error),
        }
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn alloc_zeroed_uncached(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        made(error, || {
            allocate_zeroed(kind.try_into()?, size, align, Owner::Caller)
        })
    }
}

/// Frees what pinfold_alloc returned, from any thread. It never waits for a device.
/// NULL is ignored. A foreign, interior or already free pointer, or a handle's data, prints one
/// line to standard error, is counted in `invalid_frees`, and frees nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_free(data: *mut c_void) {
    pool::free(data as usize, Owner::Caller);
}
