//! Errors and panics, as C sees them.

use crate::error::{Error, MESSAGE_CAPACITY, Status, error};
use std::ffi::c_char;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

/// Why a call failed. Every function that takes a pointer to one accepts NULL.
/// A call that succeeds sets `status` to PINFOLD_OK and `message` to "".
#[repr(C)]
pub struct pinfold_error {
    pub status: Status,
    pub reserved: [u32; 8],
    /// The cause and, where there is one, the remedy: UTF-8 that ends in NUL.
    pub message: [c_char; MESSAGE_CAPACITY],
}

/// # Safety
/// `error` is null or can be written.
#[inline(always)]
pub unsafe fn clear(error: *mut pinfold_error) {
    if !error.is_null() {
        // SAFETY: by the caller's promise.
        unsafe { ((*error).status, (*error).message[0]) = (Status::Ok, 0) };
    }
}

/// # Safety
/// `error` is null or can be written.
#[cold]
unsafe fn set(error: *mut pinfold_error, cause: Error) -> Status {
    let message = super::c_text(cause.message());
    if !error.is_null() {
        // SAFETY: by the caller's promise.
        unsafe {
            error.write(pinfold_error {
                status: cause.status(),
                reserved: [0; 8],
                message,
            })
        };
    }
    cause.status()
}

/// Runs `call`, and reports its failure or its panic in `error`.
///
/// # Safety
/// `error` is null or can be written.
#[inline(always)]
pub unsafe fn guard<T>(
    error: *mut pinfold_error,
    call: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Status> {
    let result = catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text
            .or(panic.downcast_ref::<&str>().copied())
            .unwrap_or("no message");
        Err(error!(Internal, "a fault in pinfold itself: {text}"))
    });
    // SAFETY: by the caller's promise.
    unsafe {
        result
            .inspect(|_| clear(error))
            .map_err(|cause| set(error, cause))
    }
}

/// [`guard`] for a function that returns a status.
///
/// # Safety
/// `error` is null or can be written.
#[inline(always)]
pub unsafe fn status(
    error: *mut pinfold_error,
    call: impl FnOnce() -> Result<(), Error>,
) -> Status {
    // SAFETY: by the caller's promise.
    unsafe { guard(error, call) }.err().unwrap_or(Status::Ok)
}

/// [`guard`] for a function that returns what it made, or null.
///
/// # Safety
/// `error` is null or can be written.
#[inline(always)]
pub unsafe fn made<T, U>(
    error: *mut pinfold_error,
    call: impl FnOnce() -> Result<std::ptr::NonNull<T>, Error>,
) -> *mut U {
    // SAFETY: by the caller's promise.
    unsafe { guard(error, call) }.map_or(null_mut(), |made| made.as_ptr().cast())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let mut error = std::mem::MaybeUninit::<pinfold_error>::uninit();
        // SAFETY: the error can be written, and a failure fills it.
        let (returned, message) = unsafe {
            let returned = status(error.as_mut_ptr(), || panic!("on purpose"));
            (
                returned,
                std::ffi::CStr::from_ptr(error.assume_init_ref().message.as_ptr()),
            )
        };
        assert_eq!(returned, Status::Internal);
        assert!(message.to_str().unwrap().ends_with("on purpose"));
    }
}
