//! The entry points that Haskell calls. They are no part of the C interface.

use super::compile::Kernel;
use super::element::{Bits, Element};
use super::line::Ranges;
use super::operations::Operation;
use super::overlap;
use fearless_simd::Level;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// Each is a [`Kernel`] or null. A `OnceLock` could be caught half-way by a fork.
static KERNELS: [[AtomicPtr<()>; Element::COUNT]; Operation::COUNT] =
    [const { [const { AtomicPtr::new(std::ptr::null_mut()) }; _] }; _];

fn slot(operation: Operation, element: Element) -> &'static AtomicPtr<()> {
    &KERNELS[operation as usize][element as usize]
}

/// Runs a kernel whose output, if it has one, overlaps no input.
///
/// # Safety
/// Each pointer that the operation uses is valid for `bytes`, a whole number of elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    bytes: usize,
    factor: Bits,
    operation: Operation,
    element: Element,
) -> Bits {
    // SAFETY: the caller's promise.
    unsafe {
        match std::mem::transmute::<*mut (), Option<Kernel>>(slot(operation, element).load(Relaxed))
        {
            Some(kernel) => kernel(out, x, y, z, bytes, factor),
            None => first_call(out, x, y, z, bytes, factor, operation, element),
        }
    }
}

/// Kept apart, so that every other call is a look-up and a jump.
#[cold]
#[inline(never)]
unsafe extern "C" fn first_call(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    bytes: usize,
    factor: Bits,
    operation: Operation,
    element: Element,
) -> Bits {
    let kernel = operation.kernel(element, Level::new());
    slot(operation, element).store(kernel as *mut (), Relaxed);
    // SAFETY: as in `pinfold_hs_kernel`.
    unsafe { kernel(out, x, y, z, bytes, factor) }
}

/// Runs a kernel whose output may overlap its inputs in any way. Gives false, having written
/// nothing, when that needed memory and there was none.
///
/// # Safety
/// Each pointer is valid for `bytes`, a whole number of elements.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_hs_kernel_in_place(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    bytes: usize,
    factor: Bits,
    operation: Operation,
    element: Element,
) -> bool {
    // SAFETY: the caller's promise; `overlap::run` leaves only the overlaps that `map` can take.
    unsafe {
        overlap::run(
            Ranges {
                out,
                x,
                y,
                z,
                bytes,
            },
            move |piece| {
                let Ranges {
                    out,
                    x,
                    y,
                    z,
                    bytes,
                } = piece;
                pinfold_hs_kernel(out, x, y, z, bytes, factor, operation, element);
            },
        )
    }
}
