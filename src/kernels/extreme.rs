//! The loop behind minima, maxima and their indices.

use super::element::{Bits, from_bits, to_bits};
use super::kernel::{Call, LINE};
use super::sum::load;
use fearless_simd::{Select, Simd, SimdBase, SimdMask};

/// When an element takes the place of the best so far. These are the rules of vector's own folds,
/// which settle ties, the two zeroes and NaN.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// Unless the best is at most the element: `minimum` and `minIndex`.
    FirstLeast,
    /// If the best is less: `maxIndex`.
    FirstGreatest,
    /// If the best is at most the element: `maximum`.
    LastGreatest,
}

/// What a search keeps between calls.
pub struct Best {
    pub rule: Rule,
    pub wants_index: bool,
    pub value: Bits,
    pub index: usize,
}

/// Goes on with a search through one input. The call's detail is the number of earlier elements.
///
/// # Safety
/// The input is readable for `count` elements, which is not 0, and `out` is a [`Best`].
#[inline(always)]
pub unsafe fn extreme<S: Simd, V: SimdBase<S>>(simd: S, call: Call) -> Bits {
    let width = size_of::<V::Element>();
    let (input, bytes, before) = (call.inputs[0], call.count * width, call.detail);
    // SAFETY: the caller's promise; every line and element below ends at or before `bytes`.
    unsafe {
        let best = &mut *call.out.cast::<Best>();
        let element = |index: usize| input.cast::<V::Element>().add(index).read_unaligned();
        if before == 0 {
            (best.value, best.index) = (to_bits(element(0)), 0);
        }
        let rule = best.rule;
        #[expect(clippy::neg_cmp_op_on_partial_ord, reason = "NaN must pass")]
        let replaces = |best: Bits, next: V::Element| match rule {
            Rule::FirstLeast => !(from_bits::<V::Element>(best) <= next),
            Rule::FirstGreatest => from_bits::<V::Element>(best) < next,
            Rule::LastGreatest => from_bits::<V::Element>(best) <= next,
        };
        let mut searched = 0..call.count;

        if let Some(last) = bytes.checked_sub(LINE) {
            let mut lanes: V = load(simd, input, last);
            let mut are_numbers = lanes.simd_eq(lanes);
            macro_rules! scan {
                ($is_better:ident) => {
                    for at in (0..last).step_by(LINE) {
                        let line: V = load(simd, input, at);
                        are_numbers &= line.simd_eq(line);
                        lanes = line.$is_better(lanes).select(line, lanes);
                    }
                };
            }
            let candidate = if rule == Rule::FirstLeast {
                scan!(simd_lt);
                lanes.reduce_min()
            } else {
                scan!(simd_gt);
                lanes.reduce_max()
            };
            // With a NaN the order of the elements matters, so each is looked at in turn.
            if are_numbers.all_true() {
                if !replaces(best.value, candidate) {
                    return 0;
                } else if !best.wants_index && candidate != V::Element::default() {
                    best.value = to_bits(candidate);
                    return 0;
                }
                // Only the first line that has the candidate can matter, or the last.
                let lines = bytes.div_ceil(LINE);
                for line in 0..lines {
                    let line = if rule == Rule::LastGreatest {
                        lines - 1 - line
                    } else {
                        line
                    };
                    let at = (line * LINE).min(last);
                    if load::<S, V>(simd, input, at)
                        .simd_eq(V::splat(simd, candidate))
                        .any_true()
                    {
                        searched = at / width..(at + LINE) / width;
                        break;
                    }
                }
            }
        }
        for index in searched {
            if replaces(best.value, element(index)) {
                (best.value, best.index) = (to_bits(element(index)), before + index);
            }
        }
    }
    0
}
