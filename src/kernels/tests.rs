//! The loops, on each instruction set that this CPU has. What each operation gives for one element is
//! checked against Haskell's own, in `tests/vector/Expression.hs`.

use super::element::{Bits, Element, from_bits, to_bits};
use super::elementary::Elementary;
use super::extreme::{Best, Rule};
use super::ffi::{Choice, pinfold_hs_kernel_in_place};
use super::kernel::Kernel;
use super::operations::{Operation, conversion};
use super::sum::{self, Partial};
use fearless_simd::{Level, Simd};

fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let weaker = [
        best.as_avx2().map(Simd::level),
        best.as_sse2().map(Simd::level),
    ];
    #[cfg(target_arch = "aarch64")]
    let weaker = [best.as_neon().map(Simd::level)];
    weaker.into_iter().flatten().chain([best]).collect()
}

/// Random bytes, with runs of those that make zeroes, bounds and NaN.
fn noise(bytes: usize) -> Vec<u8> {
    let mut state = 1u32;
    let next = |at: usize| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        *[0, 255, 128]
            .get(at / 17 % 11)
            .unwrap_or(&((state >> 24) as u8))
    };
    (0..bytes).map(next).collect()
}

/// An element's bits, or `None` for any NaN.
fn canonical(element: Element, bytes: &[u8]) -> Option<Bits> {
    let bits = bytes
        .iter()
        .rfold(0, |bits, &byte| bits << 8 | Bits::from(byte));
    let is_nan = element == Element::F32 && from_bits::<f32>(bits).is_nan()
        || element == Element::F64 && from_bits::<f64>(bits).is_nan();
    (!is_nan).then_some(bits)
}

/// Whole vectors must come out as their elements do one at a time, with nothing written beside them.
fn check_map(
    name: &str,
    from: Element,
    to: Element,
    constants: usize,
    kernel: impl Fn(Level) -> Kernel,
) {
    let (mut data, (each, wide)) = (noise(11_000), (from.bytes(), to.bytes()));
    // A fit number of bits, and a place in `LIBM`.
    data[700..708].copy_from_slice(&5u64.to_le_bytes());
    let run = |kernel: Kernel, out: &mut [u8], first: usize, count: usize| {
        let at = |input: usize, start: usize| {
            data[start + first * each * (!constants >> input & 1)..].as_ptr()
        };
        // SAFETY: the data and the output hold so many elements.
        unsafe {
            kernel(
                out.as_mut_ptr(),
                at(0, 1),
                at(1, 700),
                at(2, 1303),
                count,
                constants,
            )
        };
    };
    for count in [0, 3, 64, 77, 8300 / each.max(wide)] {
        let (single, mut element) = (kernel(Level::new()), [0; 8]);
        let one = |index| {
            run(single, &mut element, index, 1);
            canonical(to, &element[..wide])
        };
        let expected: Vec<_> = (0..count).map(one).collect();
        for level in levels() {
            let mut out = vec![7; count * wide + 16];
            run(kernel(level), &mut out[8..], 0, count);
            let written = out[8..][..count * wide]
                .chunks(wide)
                .map(|bytes| canonical(to, bytes));
            assert!(
                written.eq(expected.iter().copied()),
                "{name} on {count} {from:?} at {level:?}"
            );
            assert!(
                out[..8]
                    .iter()
                    .chain(&out[8 + count * wide..])
                    .all(|&byte| byte == 7)
            );
        }
    }
}

#[test]
fn lines_agree_with_single_elements() {
    use Operation::*;
    for number in Negate as u8..Operation::COUNT as u8 {
        // SAFETY: it is in range.
        let operation: Operation = unsafe { std::mem::transmute(number) };
        for from in Element::ALL {
            let kernel = |level| operation.kernel(from, level);
            let (to, constants): (_, &[usize]) = match operation {
                _ if operation == Extreme || kernel(Level::new()).is_none() => continue,
                ShiftLeft | ShiftRight | Libm => (from, &[2]),
                QuotientFault | RemainderFault => (Element::U8, &[0, 2]),
                _ => (from, &[0, 2, 5]),
            };
            for &constants in constants {
                check_map(&format!("{operation:?}"), from, to, constants, |level| {
                    kernel(level).unwrap()
                });
            }
        }
    }
}

#[test]
fn conversions_agree_with_single_elements() {
    for from in Element::ALL {
        for to in Element::ALL {
            check_map(&format!("to {to:?}"), from, to, 0, |level| {
                conversion(from, to, level).unwrap()
            });
        }
    }
}

#[test]
fn overlaps_are_read_before_they_are_written() {
    const COUNT: usize = 20_000;
    for lag in [0, 1, 32, 4095, 4096, 4097, 10_000, 19_999] {
        let before: Vec<u16> = noise(3 * COUNT).into_iter().map(u16::from).collect();
        let (mut after, mut expected) = (before.clone(), before.clone());
        for at in 0..COUNT {
            let product = before[at].wrapping_mul(before[lag + 3 + at]);
            expected[lag + at] = product.wrapping_add(before[lag / 2 + at]);
        }
        let base = after.as_mut_ptr();
        let [out, x, y, z] =
            [lag, 0, lag + 3, lag / 2].map(|at| base.wrapping_add(at).cast::<u8>());
        let choice = Choice(Operation::MulAdd as usize | (Element::U16 as usize) << 8);
        // SAFETY: the buffer holds every range.
        let is_written = unsafe { pinfold_hs_kernel_in_place(out, x, y, z, COUNT, choice, 0) };
        assert_eq!(is_written, 1);
        assert!(after == expected, "lag {lag}");
    }
}

/// The dot product of floats with themselves, in calls of at most `piece` elements.
fn sum_of_squares(level: Level, x: &[f32], piece: usize) -> f32 {
    let (kernel, mut partial) = (
        Operation::Dot.kernel(Element::F32, level).unwrap(),
        Partial::fresh(),
    );
    let mut first = 0;
    loop {
        let count = if x.len() - first < piece + 16 {
            x.len() - first
        } else {
            piece
        };
        let (at, is_last) = (x[first..].as_ptr().cast(), first + count == x.len());
        // SAFETY: the slice has so many elements.
        let total = unsafe {
            kernel(
                partial.as_mut_ptr().cast(),
                at,
                at,
                at,
                count,
                sum::detail(first, is_last),
            )
        };
        if is_last {
            return from_bits(total);
        }
        first += count;
    }
}

#[test]
fn floating_totals_depend_on_the_length_alone() {
    let fraction = |byte: u8| 1.0 / (f32::from(byte) - 127.3);
    let numbers: Vec<_> = noise(20_000).into_iter().map(fraction).collect();
    for length in (0..300).chain([2047, 2048, 2049, 4096 + 70, 6144, 20_000]) {
        let x = &numbers[..length];
        let expected = sum_of_squares(Level::new(), x, length + 1);
        let exact: f64 = x.iter().map(|&x| f64::from(x * x)).sum();
        assert!(
            (f64::from(expected) - exact).abs() <= exact * 2e-6,
            "{length}"
        );
        let moved = &[&[0.0], x].concat()[1..];
        for level in levels() {
            for piece in [64, 256, 768, length + 1] {
                assert_eq!(
                    sum_of_squares(level, moved, piece),
                    expected,
                    "{length} by {piece}"
                );
            }
        }
    }
}

#[test]
fn extremes_agree_with_a_fold() {
    let number = |byte: u8| {
        *[0.0, -0.0, f32::NAN]
            .get(usize::from(byte) / 3)
            .unwrap_or(&f32::from(byte % 7))
    };
    let numbers: Vec<f32> = noise(6000)
        .into_iter()
        .map(|byte| number(byte.wrapping_add(9)))
        .collect();
    for (x, level) in numbers
        .chunks(75)
        .flat_map(|x| levels().into_iter().map(move |level| (x, level)))
    {
        for rule in [Rule::FirstLeast, Rule::FirstGreatest, Rule::LastGreatest] {
            let keeps = |best: f32, next: f32| match rule {
                Rule::FirstLeast => best <= next,
                Rule::FirstGreatest => best >= next || best.is_nan() || next.is_nan(),
                Rule::LastGreatest => best > next || best.is_nan() || next.is_nan(),
            };
            let index = (0..x.len())
                .reduce(|best, next| if keeps(x[best], x[next]) { best } else { next })
                .unwrap();
            let mut best = Best {
                rule,
                wants_index: true,
                value: 0,
                index: 0,
            };
            for (first, count) in [(0, 35), (35, 40)] {
                let (kernel, at) = (
                    Operation::Extreme.kernel(Element::F32, level).unwrap(),
                    x[first..].as_ptr().cast(),
                );
                // SAFETY: the slice has so many elements.
                unsafe { kernel((&raw mut best).cast(), at, at, at, count, first) };
            }
            assert_eq!((best.index, best.value), (index, to_bits(x[index])));
        }
    }
}

#[test]
fn exp_and_log_are_within_one_unit() {
    macro_rules! check {
        ($type:ident, $bits:ident) => {
            let edges = [
                0.0,
                -0.0,
                1.0,
                $type::INFINITY,
                $type::NEG_INFINITY,
                $type::NAN,
                $type::MAX,
                $type::from_bits(1),
            ];
            let anywhere = (0..200_000).map(|n: $bits| {
                $type::from_bits(n.wrapping_mul(0x9E37_79B9_7F4A_7C15_u64 as $bits))
            });
            let moderate =
                (-100_000..100_000).flat_map(|n| [n as $type / 131.3, n as $type / 40_001.7]);
            for x in edges.into_iter().chain(anywhere).chain(moderate) {
                for (ours, theirs) in [(x.exponential(), x.exp()), (x.logarithm(), x.ln())] {
                    let is_near = ours.to_bits().abs_diff(theirs.to_bits()) <= 1;
                    assert!(
                        is_near || ours.is_nan() && theirs.is_nan(),
                        "{x:e}: {ours:e}, not {theirs:e}"
                    );
                }
            }
        };
    }
    check!(f32, u32);
    check!(f64, u64);
}
