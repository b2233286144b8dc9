//! The loop behind every kernel that writes a vector.

use super::element::{Bits, from_bits};
use super::line::{LINE, Ranges, load, load_element, store};
use fearless_simd::{Simd, SimdBase};

/// Sets each element of `out` to `rule` of the inputs' elements at its index and of `factor`.
/// Loads that `rule` ignores are compiled away.
///
/// # Safety
/// Each pointer is valid for `bytes`, a whole number of elements. No alignment is needed.
/// An input that overlaps `out` starts at or after it.
#[inline(always)]
pub unsafe fn map<S: Simd, V: SimdBase<S>>(
    simd: S,
    ranges: Ranges,
    factor: Bits,
    rule: impl Fn(V, V, V, V) -> V,
) -> Bits {
    let Ranges {
        out,
        x,
        y,
        z,
        bytes,
    } = ranges;
    let width = size_of::<V::Element>();
    let factor = V::splat(simd, from_bits(factor));
    // A closure would not be compiled for the instruction set.
    macro_rules! compute {
        ($load:ident, $at:expr) => {
            rule(
                $load(simd, x, $at),
                $load(simd, y, $at),
                $load(simd, z, $at),
                factor,
            )
        };
    }
    // SAFETY: every line and element below ends at or before `bytes`.
    unsafe {
        let Some(end) = bytes.checked_sub(LINE) else {
            for index in 0..bytes / width {
                let element = compute!(load_element, index)[0];
                out.cast::<V::Element>().add(index).write_unaligned(element);
            }
            return 0;
        };
        // The two ends overlap the aligned lines between them. They are computed first and stored
        // last, so that in place no element goes through the rule twice.
        let (first, last) = (compute!(load, 0), compute!(load, end));
        let mut at = (LINE - out.addr() % LINE) / width * width;
        // At one line a round, the loop's own instructions would set the pace.
        while at + LINE < end {
            store(out, at, compute!(load, at));
            store(out, at + LINE, compute!(load, at + LINE));
            at += 2 * LINE;
        }
        if at < end {
            store(out, at, compute!(load, at));
        }
        store(out, 0, first);
        store(out, end, last);
    }
    0
}
