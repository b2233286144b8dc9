//! Allocation by counted handle.

use super::error::{made, pinfold_error};
use super::pinfold_kind;
use crate::allocate::{allocate, allocate_zeroed};
use crate::error::{Error, error};
use crate::handle::{Deleter, Handle};
use crate::kind::Kind;
use crate::lookup::share;
use crate::pool::Owner;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::{NonNull, null_mut};

/// A counted handle on a buffer. The count lives in ordinary memory, never in or beside the data.
pub struct pinfold_buffer;

/// Frees wrapped memory.
pub type pinfold_deleter = Option<unsafe extern "C" fn(context: *mut c_void, data: *mut c_void)>;

/// The caller's handle, whose count stays the caller's.
///
/// # Safety
/// `buffer` is null or a live handle.
#[inline]
pub unsafe fn borrow(buffer: *const pinfold_buffer) -> Option<ManuallyDrop<Handle>> {
    // SAFETY: the handle is never dropped.
    NonNull::new(buffer.cast_mut())
        .map(|header| ManuallyDrop::new(unsafe { Handle::from_raw(header.cast()) }))
}

pub fn null_handle() -> Error {
    error!(InvalidArgument, "the handle is NULL")
}

/// # Safety
/// `how` gives a fresh block of the size asked for, and `error` is null or can be written.
#[inline(always)]
unsafe fn new_handle(
    how: impl FnOnce(Kind, usize, usize, Owner) -> Result<NonNull<u8>, Error>,
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    // SAFETY: by the caller's promise.
    unsafe {
        made(error, || {
            let data = how(kind.try_into()?, size, align, Owner::Library)?;
            Ok(Handle::owning(data, size)?.into_raw())
        })
    }
}

/// Like pinfold_alloc, behind a handle with a count of one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_new(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    // SAFETY: `error` is null or the caller's.
    unsafe { new_handle(allocate, kind, size, align, error) }
}

/// Like pinfold_buffer_new, with every byte zero.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_new_zeroed(
    kind: pinfold_kind,
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    // SAFETY: `error` is null or the caller's.
    unsafe { new_handle(allocate_zeroed, kind, size, align, error) }
}

/// A new handle on `size` bytes from `offset`, in O(1). It keeps the whole buffer alive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_slice(
    buffer: *const pinfold_buffer,
    offset: usize,
    size: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    // SAFETY: both pointers are null or the caller's.
    unsafe {
        made(error, || {
            Ok(borrow(buffer)
                .ok_or_else(null_handle)?
                .slice(offset, size)?
                .into_raw())
        })
    }
}

/// A handle on memory from elsewhere. After the last release, `deleter(context, data)` runs once,
/// on a background thread; pinfold_trim waits for it. `deleter` may be NULL. If this call fails,
/// the memory is still the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_wrap(
    data: *mut c_void,
    size: usize,
    deleter: pinfold_deleter,
    context: *mut c_void,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    let deleter = deleter.map(|function| Deleter { function, context });
    // SAFETY: `error` is null or the caller's.
    unsafe {
        made(error, || {
            Ok(Handle::wrap(data as usize, size, deleter)?.into_raw())
        })
    }
}

/// A handle on `size` bytes inside any live buffer: one from pinfold_alloc, another handle or
/// Haskell. The buffer's owner frees it as usual, and it stays valid until this is released too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_share(
    data: *const c_void,
    size: usize,
    error: *mut pinfold_error,
) -> *mut pinfold_buffer {
    // SAFETY: `error` is null or the caller's.
    unsafe { made(error, || Ok(share(data as usize, size)?.into_raw())) }
}

/// Adds one to the count, and returns `buffer`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_retain(buffer: *mut pinfold_buffer) -> *mut pinfold_buffer {
    // SAFETY: the handle is null or the caller's.
    unsafe { borrow(buffer) }.map_or(null_mut(), |handle| {
        Handle::clone(&handle).into_raw().as_ptr().cast()
    })
}

/// Takes one from the count, and frees the buffer at zero. It never waits for a device or runs a
/// deleter. NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_release(buffer: *mut pinfold_buffer) {
    // SAFETY: the handle is null or the caller's, who gives up this count.
    drop(unsafe { borrow(buffer) }.map(ManuallyDrop::into_inner));
}

/// Releases `buffer`. It has the shape that GHC's newForeignPtrEnv wants.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_finalize(buffer: *mut pinfold_buffer, data: *mut c_void) {
    let _ = data;
    // SAFETY: the caller's promise is the same.
    unsafe { pinfold_buffer_release(buffer) }
}

/// The first byte, or NULL for a NULL handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_data(buffer: *const pinfold_buffer) -> *mut c_void {
    // SAFETY: the handle is null or the caller's.
    unsafe { borrow(buffer) }.map_or(null_mut(), |handle| handle.extent().as_ptr())
}

/// The size as requested, or 0 for a NULL handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_buffer_size(buffer: *const pinfold_buffer) -> usize {
    // SAFETY: the handle is null or the caller's.
    unsafe { borrow(buffer) }.map_or(0, |handle| handle.extent().len)
}
