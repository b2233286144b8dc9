//! The loop behind sums and dot products.

use super::element::{Bits, to_bits};
use super::line::{LINE, Ranges, load, load_element};
use fearless_simd::{Select, Simd, SimdBase, SimdMask};

/// Lines of running totals: enough to hide the latency of a floating-point addition.
const ROWS: usize = 4;

/// Adds up `term` of the elements of `x` and `y` at each index. The order depends on the length
/// alone, so a floating total is the same on every CPU and at every address.
///
/// # Safety
/// `x` and `y` are readable for `bytes`, a whole number of elements. No alignment is needed.
#[inline(always)]
pub unsafe fn reduce<S: Simd, V: SimdBase<S>>(
    simd: S,
    Ranges { x, y, bytes, .. }: Ranges,
    _factor: Bits,
    term: impl Fn(V, V) -> V,
) -> Bits {
    let width = size_of::<V::Element>();
    let zero = V::splat(simd, V::Element::default());
    let mut total = zero;
    // SAFETY: every line and element below ends at or before `bytes`.
    unsafe {
        let Some(end) = bytes.checked_sub(LINE) else {
            for at in 0..bytes / width {
                total += term(load_element(simd, x, at), load_element(simd, y, at));
            }
            return to_bits(total[0]);
        };
        let mut at = 0;
        if bytes >= ROWS * LINE {
            let mut rows = [zero; ROWS];
            for _ in 0..bytes / (ROWS * LINE) {
                for row in &mut rows {
                    *row += term(load(simd, x, at), load(simd, y, at));
                    at += LINE;
                }
            }
            let [a, b, c, d] = rows;
            total = (a + b) + (c + d);
        }
        for _ in 0..bytes / LINE % ROWS {
            total += term(load(simd, x, at), load(simd, y, at));
            at += LINE;
        }
        if at < bytes {
            let uncounted = V::Mask::from_bitmask(simd, u64::MAX << ((at - end) / width));
            total += uncounted.select(term(load(simd, x, end), load(simd, y, end)), zero);
        }
    }
    to_bits(total.reduce_sum())
}
