//! The entry points that Haskell calls. They are no part of the C interface.
//!
//! # Safety
//! Each asks what its namesake in [`operations`] asks.

use super::element::{Bits, Element};
use super::map::Ranges;
use super::operations::{self, Operation};
use fearless_simd::Level;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel_write(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    bytes: usize,
    factor: Bits,
    operation: Operation,
    element: Element,
) -> bool {
    let ranges = Ranges {
        out,
        x,
        y,
        z,
        bytes,
    };
    // SAFETY: the caller's promise.
    unsafe { operations::write(Level::new(), operation, element, factor, ranges) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel_sum(
    element: Element,
    x: *const u8,
    bytes: usize,
) -> Bits {
    // SAFETY: the caller's promise.
    unsafe { operations::sum(Level::new(), element, x, bytes) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel_dot(
    element: Element,
    x: *const u8,
    y: *const u8,
    bytes: usize,
) -> Bits {
    // SAFETY: the caller's promise.
    unsafe { operations::dot(Level::new(), element, x, y, bytes) }
}
