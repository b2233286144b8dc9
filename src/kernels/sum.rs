//! The loop behind sums and dot products.

use super::element::{Bits, to_bits};
use super::kernel::{Call, LINE};
use fearless_simd::{Select, Simd, SimdBase, SimdMask};
use std::mem::MaybeUninit;

/// Lines of running totals: enough to hide the latency of a floating-point addition.
const ROWS: usize = 4;
/// The bytes that those take in one round.
pub const ROUND: usize = ROWS * LINE;
/// After so many rounds the totals are put aside, to be added in pairs. That makes the error of a
/// floating sum grow only with the logarithm of its length.
const ROUNDS_IN_RUN: usize = 32;

/// What a sum keeps between calls.
#[repr(C, align(64))]
pub struct Partial {
    rows: [[u8; LINE]; ROWS],
    /// The total of 2^i runs, where bit `i` of the number of finished runs is set.
    runs: [[u8; LINE]; usize::BITS as usize],
}

/// The detail of a call that follows so many elements.
pub fn detail(elements_before: usize, is_last: bool) -> usize {
    elements_before << 1 | usize::from(is_last)
}

/// Adds up `term` of the elements of two inputs at each index, and gives the total in the last call.
/// The order depends on the whole length alone: not on the CPU, the address or the split into calls.
///
/// # Safety
/// The inputs are readable for `count` elements, and `out` is the [`Partial`] of the earlier calls.
/// Those took whole [`ROUND`]s, and a last call that follows any has at least a line.
#[inline(always)]
pub unsafe fn sum<S: Simd, V: SimdBase<S>>(simd: S, call: Call, term: impl Fn(V, V) -> V) -> Bits {
    let width = size_of::<V::Element>();
    let ([x, y, _], bytes) = (call.inputs, call.count * width);
    let zero = V::splat(simd, V::Element::default());
    let mut total = zero;
    // SAFETY: every line and element below ends at or before `bytes`, and a part of the partial sum
    // is read only after it has been written.
    unsafe {
        let Some(end) = bytes.checked_sub(LINE) else {
            for at in 0..call.count {
                total += term(load_element(simd, x, at), load_element(simd, y, at));
            }
            return to_bits(total[0]);
        };
        let partial = call.out.cast::<Partial>();
        let saved = (&raw mut (*partial).rows).cast::<u8>();
        let runs = (&raw mut (*partial).runs).cast::<u8>();
        let mut rounds = (call.detail >> 1) * width / ROUND;
        let mut at = 0;
        if rounds > 0 || bytes >= ROUND {
            let mut rows = [zero; ROWS];
            if rounds > 0 {
                for (index, row) in rows.iter_mut().enumerate() {
                    *row = load(simd, saved, index * LINE);
                }
            }
            while bytes - at >= ROUND {
                let now = ((bytes - at) / ROUND).min(ROUNDS_IN_RUN - rounds % ROUNDS_IN_RUN);
                for _ in 0..now {
                    for row in &mut rows {
                        *row += term(load(simd, x, at), load(simd, y, at));
                        at += LINE;
                    }
                }
                rounds += now;
                if rounds.is_multiple_of(ROUNDS_IN_RUN) {
                    let [a, b, c, d] = std::mem::replace(&mut rows, [zero; ROWS]);
                    let mut run = (a + b) + (c + d);
                    let level = (rounds / ROUNDS_IN_RUN).trailing_zeros() as usize;
                    for lower in 0..level {
                        run += load::<S, V>(simd, runs, lower * LINE);
                    }
                    store(runs, level * LINE, run);
                }
            }
            if call.detail & 1 == 0 {
                for (index, row) in rows.into_iter().enumerate() {
                    store(saved, index * LINE, row);
                }
                return 0;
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
        let mut finished = rounds / ROUNDS_IN_RUN;
        while finished > 0 {
            total += load::<S, V>(simd, runs, finished.trailing_zeros() as usize * LINE);
            finished &= finished - 1;
        }
    }
    to_bits(total.reduce_sum())
}

impl Partial {
    pub const fn fresh() -> MaybeUninit<Self> {
        MaybeUninit::uninit()
    }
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
unsafe fn store<S: Simd, V: SimdBase<S>>(out: *mut u8, offset: usize, line: V) {
    let lanes = line.to_array();
    // SAFETY: the caller's promise.
    unsafe { out.add(offset).cast::<V::Array>().write_unaligned(lanes) }
}

/// One element in every lane, so that the rule for lines serves inputs shorter than a line too.
///
/// # Safety
/// Element `index` of `input` is readable.
#[inline(always)]
unsafe fn load_element<S: Simd, V: SimdBase<S>>(simd: S, input: *const u8, index: usize) -> V {
    // SAFETY: the caller's promise, and any bit pattern is a number.
    let element = unsafe { input.cast::<V::Element>().add(index).read_unaligned() };
    V::splat(simd, element)
}
