//! Every kernel against scalar code, on each instruction set that this CPU has.

use super::element::{Bits, Element, from_bits, to_bits};
use super::line::Ranges;
use super::operations::Operation;
use super::overlap;
use fearless_simd::{Level, Simd, SimdElement};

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

trait Scalar: SimdElement {
    const ELEMENT: Element;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! scalars {
    ($plus:path, $minus:path, $times:path; $($type:ident $element:ident),*) => {$(
        impl Scalar for $type {
            const ELEMENT: Element = Element::$element;
            fn plus(self, other: Self) -> Self { $plus(self, other) }
            fn minus(self, other: Self) -> Self { $minus(self, other) }
            fn times(self, other: Self) -> Self { $times(self, other) }
        }

        mod $type {
            #[test]
            fn writes_match_scalar_code() { super::check_writes::<$type>() }
            #[test]
            fn totals_match_scalar_code() { super::check_totals::<$type>() }
        }
    )*};
}

scalars!(Self::wrapping_add, Self::wrapping_sub, Self::wrapping_mul;
    u8 U8, u16 U16, u32 U32, u64 U64, i8 I8, i16 I16, i32 I32, i64 I64);
scalars!(std::ops::Add::add, std::ops::Sub::sub, std::ops::Mul::mul; f32 F32, f64 F64);

fn noise(bytes: usize) -> Vec<u8> {
    let mut state = 1u32;
    let next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 24) as u8
    };
    std::iter::repeat_with(next).take(bytes).collect()
}

fn decode<T: Scalar>(bytes: &[u8]) -> Vec<T> {
    let element = |chunk: &[u8]| {
        chunk
            .iter()
            .rfold(0, |bits, &byte| bits << 8 | Bits::from(byte))
    };
    bytes
        .chunks(size_of::<T>())
        .map(element)
        .map(from_bits)
        .collect()
}

/// Bit patterns, with all NaNs made alike.
fn canonical<T: Scalar>(elements: Vec<T>) -> Vec<Option<Bits>> {
    let bits = |element: T| element.partial_cmp(&element).map(|_| to_bits(element));
    elements.into_iter().map(bits).collect()
}

fn model<T: Scalar>(operation: Operation, factor: T, x: T, y: T, z: T) -> T {
    match operation {
        Operation::Xor => from_bits(to_bits(x) ^ to_bits(y)),
        Operation::And => from_bits(to_bits(x) & to_bits(y)),
        Operation::Or => from_bits(to_bits(x) | to_bits(y)),
        Operation::Add => x.plus(y),
        Operation::Sub => x.minus(y),
        Operation::Mul => x.times(y),
        Operation::Min => [y, x][usize::from(x <= y)],
        Operation::Max => [x, y][usize::from(x <= y)],
        Operation::Scale => factor.times(x),
        Operation::MulAdd => x.times(y).plus(z),
        Operation::Sum | Operation::Dot => unreachable!("a total has no output"),
    }
}

/// Runs a kernel on ranges at these offsets (the output's first) of one buffer.
fn check_write<T: Scalar>(operation: Operation, offsets: [usize; 4], bytes: usize) {
    let before = noise(offsets.into_iter().max().unwrap() + bytes + 64);
    let factor = decode::<T>(&before[..8])[0];
    let [_, x, y, z] = offsets.map(|at| decode::<T>(&before[at..][..bytes]));
    let expected = (0..x.len()).map(|at| model(operation, factor, x[at], y[at], z[at]));
    let expected = canonical(expected.collect());
    let written = offsets[0]..offsets[0] + bytes;
    for level in levels() {
        let mut after = before.clone();
        let base = after.as_mut_ptr();
        let [out, x, y, z] = offsets.map(|at| base.wrapping_add(at));
        let ranges = Ranges {
            out,
            x,
            y,
            z,
            bytes,
        };
        let kernel = operation.kernel(T::ELEMENT, level);
        // SAFETY: the buffer holds every range.
        assert!(unsafe {
            overlap::run(ranges, |r| {
                kernel(r.out, r.x, r.y, r.z, r.bytes, to_bits(factor));
            })
        });
        let case = format!("{operation:?} of {bytes} bytes at {offsets:?} on {level:?}");
        assert!(
            canonical(decode::<T>(&after[written.clone()])) == expected,
            "{case}"
        );
        after[written.clone()].copy_from_slice(&before[written.clone()]);
        assert!(after == before, "{case} wrote outside its output");
    }
}

fn check_writes<T: Scalar>() {
    use Operation::*;
    for operation in [Xor, And, Or, Add, Sub, Mul, Min, Max, Scale, MulAdd] {
        for bytes in [0, 1, 8, 63, 64, 65, 72, 128, 191, 200, 333] {
            let apart = [3, 400, 801, 1200];
            let in_place = [40, 40, 400, 40];
            let leading = [0, 1, 16, 72];
            let mixed = [70, 69, 78, 0];
            for offsets in [apart, in_place, leading, mixed] {
                check_write::<T>(operation, offsets, bytes - bytes % size_of::<T>());
            }
        }
    }
}

#[test]
fn overlaps_longer_than_a_staged_piece() {
    for lag in [1, 64, 8191, 8192, 8193, 20_000, 39_999] {
        check_write::<u16>(Operation::MulAdd, [lag, 0, lag + 6, lag / 2], 40_000);
    }
}

fn check_totals<T: Scalar>() {
    // Small whole numbers add up exactly in any order.
    let number = |byte: &u8| (byte % 128).to_string().parse().ok().unwrap();
    let numbers: Vec<T> = noise(1400).iter().map(number).collect();
    for length in 0..=600 / size_of::<T>() {
        let (x, y) = (&numbers[length % 7..][..length], &numbers[701..][..length]);
        let total = x.iter().copied().fold(T::default(), T::plus);
        let products = x.iter().zip(y).map(|(&x, &y)| x.times(y));
        let expected = [total, products.fold(T::default(), T::plus)].map(to_bits);
        for level in levels() {
            assert_eq!(
                totals(level, x, y),
                expected,
                "{length} elements on {level:?}"
            );
        }
    }
}

fn totals<T: Scalar>(level: Level, x: &[T], y: &[T]) -> [Bits; 2] {
    assert_eq!(x.len(), y.len());
    let (x, y, bytes) = (x.as_ptr().cast(), y.as_ptr().cast(), size_of_val(x));
    let kernels = [Operation::Sum, Operation::Dot].map(|total| total.kernel(T::ELEMENT, level));
    // SAFETY: both slices have that size.
    kernels.map(|kernel| unsafe { kernel(std::ptr::null_mut(), x, y, y, bytes, 0) })
}

#[test]
fn floating_totals_depend_on_neither_cpu_nor_address() {
    let fraction = |byte: u8| 1.0 / (f32::from(byte) - 127.3);
    let numbers: Vec<_> = noise(300).into_iter().map(fraction).collect();
    for length in 0..numbers.len() {
        let x = &numbers[..length];
        let moved = &[&[0.0], x].concat()[1..];
        for level in levels() {
            assert_eq!(totals(level, moved, moved), totals(Level::new(), x, x));
        }
    }
}
