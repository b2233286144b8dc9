//! The C interface. It holds no policy, and no panic gets past it.
//!
//! The doc comments here become `include/pinfold.h`.

#![allow(non_camel_case_types, clippy::missing_safety_doc)]

mod alloc;
pub mod buffer;
mod control;
mod cuda;
mod doctor;
pub mod error;
mod lookup;
mod physical;

#[cfg(test)]
mod layout_test;

use crate::error::{Error, error};
use crate::kind::Kind;

/// What a buffer promises: one of the values below.
pub type pinfold_kind = u32;
/// Ordinary memory, with huge pages where the program fills it.
pub const PINFOLD_ALIGNED: pinfold_kind = 0;
/// Resident and never swapped. It is not wiped when it is freed.
pub const PINFOLD_LOCKED: pinfold_kind = 1;
/// Page-locked for every CUDA context and mapped into the device.
pub const PINFOLD_CUDA_HOST: pinfold_kind = 2;
/// The same but write-combined: slow to read, and unsafe for CPU atomics on Arm.
pub const PINFOLD_CUDA_WRITE_COMBINED: pinfold_kind = 3;
/// One run of physical memory that keeps its physical address.
pub const PINFOLD_CONTIGUOUS: pinfold_kind = 4;

const _: () = assert!(
    PINFOLD_ALIGNED == Kind::Aligned as u32
        && PINFOLD_LOCKED == Kind::Locked as u32
        && PINFOLD_CUDA_HOST == Kind::CudaHost as u32
        && PINFOLD_CUDA_WRITE_COMBINED == Kind::CudaWriteCombined as u32
        && PINFOLD_CONTIGUOUS == Kind::Contiguous as u32
);

/// Stores a result where the caller asked, in the argument called `name`.
///
/// # Safety
/// `place` is null or can be written.
pub unsafe fn store<T>(place: *mut T, name: &str, value: T) -> Result<(), Error> {
    if place.is_null() {
        return Err(error!(
            InvalidArgument,
            "`{name}` is NULL, so the result has nowhere to go"
        ));
    }
    // SAFETY: by the caller's promise.
    unsafe { place.write(value) };
    Ok(())
}

/// Text that ends in NUL, cut short if it must be.
fn c_text<const N: usize>(text: &str) -> [std::ffi::c_char; N] {
    let mut bytes = text.bytes().take(N - 1);
    std::array::from_fn(|_| bytes.next().unwrap_or(0) as _)
}
