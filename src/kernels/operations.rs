//! What each kernel computes.
//!
//! # Safety
//! Each pointer is valid for `bytes`, a whole number of elements. Ranges may overlap in any way and
//! need no alignment.

#![allow(
    clippy::too_many_arguments,
    reason = "a struct would travel through memory"
)]

use super::dispatch::dispatch;
use super::element::{Bits, Element, call_for, from_bits};
use super::map::{Ranges, map};
use super::overlap;
use super::reduce::reduce;
use fearless_simd::{Level, Select, Simd, SimdBase};

/// The kernels that write. `Pinfold.Vector.Kernels.Call` has the same list in the same order.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "values come from Haskell")]
pub enum Operation {
    Xor,
    And,
    Or,
    Add,
    Sub,
    Mul,
    Min,
    Max,
    Scale,
    MulAdd,
}

/// Only `Scale` reads `factor`. Gives false, having written nothing, when overlapping ranges needed
/// memory and got none.
#[inline(always)]
pub unsafe fn write(
    level: Level,
    operation: Operation,
    element: Element,
    factor: Bits,
    ranges: Ranges,
) -> bool {
    let kernel = move |Ranges {
                           out,
                           x,
                           y,
                           z,
                           bytes,
                       }| {
        dispatch!(level, write_forward(
            out: *mut u8, x: *const u8, y: *const u8, z: *const u8, bytes: usize,
            factor: Bits, operation: Operation, element: Element,
        ) -> ())
    };
    // SAFETY: the module's contract; `overlap::run` leaves only the overlaps that `map` can take.
    unsafe { overlap::run(ranges, kernel) }
}

/// # Safety
/// As [`map`].
#[inline(always)]
unsafe fn write_forward<S: Simd>(
    simd: S,
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    bytes: usize,
    factor: Bits,
    operation: Operation,
    element: Element,
) {
    let ranges = Ranges {
        out,
        x,
        y,
        z,
        bytes,
    };
    macro_rules! apply {
        ($types:ident, |$x:tt, $y:tt, $z:tt| $rule:expr) => {
            call_for!($types element, map(simd, ranges, #[inline(always)] |$x, $y, $z| $rule))
        };
    }
    // SAFETY: the caller's promise.
    unsafe {
        match operation {
            Operation::Xor => apply!(bytewise, |x, y, _| x ^ y),
            Operation::And => apply!(bytewise, |x, y, _| x & y),
            Operation::Or => apply!(bytewise, |x, y, _| x | y),
            Operation::Add => apply!(wrapping, |x, y, _| x + y),
            Operation::Sub => apply!(wrapping, |x, y, _| x - y),
            Operation::Mul => apply!(wrapping, |x, y, _| x * y),
            // Haskell's definitions, which settle NaN and the two zeroes.
            Operation::Min => apply!(ordered, |x, y, _| x.simd_le(y).select(x, y)),
            Operation::Max => apply!(ordered, |x, y, _| x.simd_le(y).select(y, x)),
            Operation::Scale => apply!(wrapping, |x, _, _| scale(simd, factor, x)),
            // Rounds twice, so that CPUs with and without a fused instruction agree.
            Operation::MulAdd => apply!(wrapping, |x, y, z| x * y + z),
        }
    }
}

#[inline(always)]
fn scale<S: Simd, V: SimdBase<S>>(simd: S, factor: Bits, line: V) -> V {
    V::splat(simd, from_bits(factor)) * line
}

#[inline(always)]
pub unsafe fn sum(level: Level, element: Element, x: *const u8, bytes: usize) -> Bits {
    dispatch!(level, sum_on(element: Element, x: *const u8, bytes: usize) -> Bits)
}

#[inline(always)]
unsafe fn sum_on<S: Simd>(simd: S, element: Element, x: *const u8, bytes: usize) -> Bits {
    // SAFETY: the module's contract.
    unsafe { call_for!(wrapping element, reduce(simd, x, x, bytes, |x, _| x)) }
}

#[inline(always)]
pub unsafe fn dot(
    level: Level,
    element: Element,
    x: *const u8,
    y: *const u8,
    bytes: usize,
) -> Bits {
    dispatch!(level, dot_on(element: Element, x: *const u8, y: *const u8, bytes: usize) -> Bits)
}

#[inline(always)]
unsafe fn dot_on<S: Simd>(
    simd: S,
    element: Element,
    x: *const u8,
    y: *const u8,
    bytes: usize,
) -> Bits {
    // SAFETY: the module's contract.
    unsafe {
        call_for!(wrapping element, reduce(simd, x, y, bytes, #[inline(always)] |x, y| x * y))
    }
}
