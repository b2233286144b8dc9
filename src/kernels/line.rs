//! A line: the 64 bytes that a loop takes in one step, seen as lanes of one element type.

use fearless_simd::{Simd, SimdBase};

/// A cache line, and the widest register.
pub const LINE: usize = 64;

/// What a loop works on. One with fewer than three inputs repeats one.
#[derive(Clone, Copy)]
pub struct Ranges {
    pub out: *mut u8,
    pub x: *const u8,
    pub y: *const u8,
    pub z: *const u8,
    pub bytes: usize,
}

/// The line that starts `offset` bytes into `input`.
///
/// # Safety
/// That line is readable.
#[inline(always)]
pub unsafe fn load<S: Simd, V: SimdBase<S>>(simd: S, input: *const u8, offset: usize) -> V {
    const { assert!(size_of::<V::Array>() == LINE) };
    // SAFETY: the caller's promise, and any bit pattern is a number.
    let lanes = unsafe { input.add(offset).cast::<V::Array>().read_unaligned() };
    V::load_array(simd, lanes)
}

/// # Safety
/// The line that starts `offset` bytes into `out` is writable.
#[inline(always)]
pub unsafe fn store<S: Simd, V: SimdBase<S>>(out: *mut u8, offset: usize, line: V) {
    let lanes = line.to_array();
    // SAFETY: the caller's promise.
    unsafe { out.add(offset).cast::<V::Array>().write_unaligned(lanes) }
}

/// One element in every lane, so that the rule for lines serves inputs shorter than a line too.
///
/// # Safety
/// Element `index` of `input` is readable.
#[inline(always)]
pub unsafe fn load_element<S: Simd, V: SimdBase<S>>(simd: S, input: *const u8, index: usize) -> V {
    // SAFETY: the caller's promise, and any bit pattern is a number.
    let element = unsafe { input.cast::<V::Element>().add(index).read_unaligned() };
    V::splat(simd, element)
}
