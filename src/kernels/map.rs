//! The loop behind every kernel that writes a vector.

use super::line::{LINE, load, load_element, store};
use fearless_simd::{Simd, SimdBase};

/// The arguments of a kernel that writes. A kernel with fewer than three inputs repeats one.
#[derive(Clone, Copy)]
pub struct Ranges {
    pub out: *mut u8,
    pub x: *const u8,
    pub y: *const u8,
    pub z: *const u8,
    pub bytes: usize,
}

/// Sets each element of `out` to `rule` of the inputs' elements at its index. Loads that `rule`
/// ignores are compiled away.
///
/// # Safety
/// Each pointer is valid for `bytes`, a whole number of elements. No alignment is needed.
/// An input that overlaps `out` starts at or after it.
#[inline(always)]
pub unsafe fn map<S: Simd, V: SimdBase<S>>(simd: S, ranges: Ranges, rule: impl Fn(V, V, V) -> V) {
    let Ranges {
        out,
        x,
        y,
        z,
        bytes,
    } = ranges;
    let width = size_of::<V::Element>();
    // SAFETY: every line and element below ends at or before `bytes`.
    unsafe {
        let Some(end) = bytes.checked_sub(LINE) else {
            for at in 0..bytes / width {
                let (x, y) = (load_element(simd, x, at), load_element(simd, y, at));
                let result = rule(x, y, load_element(simd, z, at))[0];
                out.cast::<V::Element>().add(at).write_unaligned(result);
            }
            return;
        };
        // The two ends overlap the aligned lines between them. They are computed first and stored
        // last, so that in place no element goes through the rule twice.
        let first = rule(load(simd, x, 0), load(simd, y, 0), load(simd, z, 0));
        let last = rule(load(simd, x, end), load(simd, y, end), load(simd, z, end));
        let mut at = (LINE - out.addr() % LINE) / width * width;
        while at < end {
            let line = rule(load(simd, x, at), load(simd, y, at), load(simd, z, at));
            store(out, at, line);
            at += LINE;
        }
        store(out, 0, first);
        store(out, end, last);
    }
}
