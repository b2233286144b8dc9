//! Allocation by pointer.

use super::error::{clear, made, pinfold_error};
use super::{PINFOLD_ALIGNED, pinfold_kind};
use crate::allocate::{
    allocate_any_cached, allocate_cached, allocate_uncached, allocate_zeroed, reallocate,
};
use crate::kind::Kind;
use crate::policy::LEAST_TO_DISCARD;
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
            PINFOLD_ALIGNED => cached_or(
                allocate_cached,
                alloc_any_cached,
                PINFOLD_ALIGNED,
                size,
                align,
                error,
            ),
            _ => alloc_other_kind(kind, size, align, error),
        }
    }
}

type Alloc = unsafe extern "C" fn(pinfold_kind, usize, usize, *mut pinfold_error) -> *mut c_void;

/// Each step ends in a jump to the next, so that the quick ones keep no stack frame.
#[inline(always)]
unsafe fn cached_or(
    cached: impl FnOnce(Kind, usize, usize, Owner) -> Option<NonNull<u8>>,
    next: Alloc,
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        match Kind::from_number(kind).and_then(|kind| cached(kind, size, align, Owner::Caller)) {
            Some(data) => succeeded(data, error),
            None => next(kind, size, align, error),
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
    // SAFETY: `error` is null or the caller's.
    unsafe { cached_or(allocate_cached, alloc_any_cached, kind, size, align, error) }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn alloc_any_cached(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        cached_or(
            allocate_any_cached,
            alloc_uncached,
            kind,
            size,
            align,
            error,
        )
    }
}

#[inline(always)]
unsafe fn succeeded(data: NonNull<u8>, error: *mut pinfold_error) -> *mut c_void {
    // SAFETY: `error` is null or the caller's.
    unsafe { clear(error) };
    data.as_ptr().cast()
}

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
    let cached = Kind::from_number(kind)
        .filter(|_| size < LEAST_TO_DISCARD)
        .and_then(|kind| allocate_cached(kind, size, align, Owner::Caller));
    // SAFETY: the block has `size` bytes, and `error` is null or the caller's.
    unsafe {
        match cached {
            Some(data) => libc::memset(succeeded(data, error), 0, size),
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

/// Like realloc: gives a buffer of this kind, size and alignment that starts with the bytes of
/// `data`, and frees `data`. It stays in place where there is room. `data` is NULL or came from
/// pinfold_alloc, of any kind, and no device is still writing it. Size 0 gives a valid buffer.
/// Returns NULL on failure, and `data` is then as it was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_realloc(
    kind: pinfold_kind,
    data: *mut c_void,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut c_void {
    // SAFETY: both pointers are null or the caller's.
    unsafe {
        match NonNull::new(data.cast()) {
            Some(data) => made(error, || {
                reallocate(kind.try_into()?, data, size, align, Owner::Caller)
            }),
            None => pinfold_alloc(kind, size, align, error),
        }
    }
}

/// Frees what pinfold_alloc returned, from any thread. It never waits for a device.
/// NULL is ignored. A foreign, interior or already free pointer, or a handle's data, prints one
/// line to standard error, is counted in `invalid_frees`, and frees nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_free(data: *mut c_void) {
    pool::free(data as usize, Owner::Caller);
}
