//! What each kernel computes.

use super::arithmetic::{Integer, Number, truncate};
use super::element::{Bits, Element};
use super::elementary::{Elementary, LIBM, pow, powf};
use super::extreme::extreme;
use super::galois;
use super::kernel::{Call, Kernel, LINE, compile, for_type};
use super::map::map;
use super::sum::sum;
use fearless_simd::Level;

/// `Pinfold.Vector.Kernels.Call` has the same list in the same order, up to `Select`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(dead_code, reason = "values come from Haskell")]
#[rustfmt::skip]
pub enum Operation {
    // Totals.
    Sum, Dot,
    // With one input.
    Negate, Abs, Signum, Sqrt, Exp, Log, Round, Floor, Ceiling, Truncate, PopCount,
    // With two, of which the second is a constant: a number of bits, or a place in `LIBM`.
    ShiftLeft, ShiftRight, Libm,
    // With two.
    Xor, And, Or, Add, Sub, Mul, Min, Max, Divide, Power, Quot, Rem, Div, Mod,
    SaturatingAdd, SaturatingSub, GaloisMul, Equal, Less, AtMost,
    // With three.
    MulAdd, Select,
    // Only the evaluator asks for these.
    Extreme, QuotientFault, RemainderFault, MulSub,
}

/// What `QuotientFault` and `RemainderFault` give for an element, as a byte, if not 0.
pub const OVERFLOW: u8 = 1;
pub const DIVISION_BY_ZERO: u8 = 2;

/// The kernel that maps a rule from `$X` to `$O`, which may use the call.
macro_rules! mapping {
    ($level:ident, $X:ty => $O:ty, $rule:expr) => {
        mapping!($level, $X => $O, call => $rule)
    };
    ($level:ident, $X:ty => $O:ty, $call:ident => $rule:expr) => {{
        const WIDEST: usize = if size_of::<$X>() > size_of::<$O>() { size_of::<$X>() } else { size_of::<$O>() };
        compile!($level, |_simd, $call| map::<$X, $O, { LINE / WIDEST }>($call, $rule))
    }};
}

/// # Safety
/// The call has a second input.
#[inline(always)]
unsafe fn constant<T>(call: Call) -> T {
    // SAFETY: the caller's promise.
    unsafe { call.inputs[1].cast::<T>().read_unaligned() }
}

impl Operation {
    pub const COUNT: usize = Self::MulSub as usize + 1;

    /// Of one that Haskell can put in a formula.
    pub fn inputs(self) -> usize {
        1 + usize::from(self >= Self::ShiftLeft) + usize::from(self >= Self::MulAdd)
    }

    /// The kernel for inputs of this type, and for the best instruction set that `level` allows.
    #[rustfmt::skip]
    pub fn kernel(self, element: Element, level: Level) -> Option<Kernel> {
        macro_rules! each {
            ($T:ident in $set:ident, $($rule:tt)*) => {
                for_type!(element, $T in $set => mapping!(level, $T => $T, $($rule)*))
            };
        }
        macro_rules! comparing {
            ($set:ident, $holds:tt) => {
                for_type!(element, T in $set => {
                    type Mask = <T as Number>::Mask;
                    mapping!(level, T => Mask, |x, y, _| if x $holds y { !0 } else { 0 })
                })
            };
        }
        macro_rules! by_lines {
            ($set:ident, $loop:ident $(, $term:expr)?) => {
                for_type!(element, T in $set => compile!(level, |simd, call| {
                    $loop::<_, <T as Number>::Line<_>>(simd, call $(, $term)?)
                }))
            };
        }
        match self {
            Self::Sum => by_lines!(wrapping, sum, |x, _| x),
            Self::Dot => by_lines!(wrapping, sum, |x, y| x * y),
            Self::Extreme => by_lines!(all, extreme),

            Self::Add => each!(T in wrapping, |x, y, _| x.plus(y)),
            Self::Sub => each!(T in wrapping, |x, y, _| x.minus(y)),
            Self::Mul => each!(T in wrapping, |x, y, _| x.times(y)),
            // These round twice, so that CPUs with and without a fused instruction agree.
            Self::MulAdd => each!(T in wrapping, |x, y, z| x.times(y).plus(z)),
            Self::MulSub => each!(T in wrapping, |x, y, z| x.times(y).minus(z)),
            Self::Negate => each!(T in wrapping, |x, _, _| x.negated()),
            Self::Abs => each!(T in all, |x, _, _| x.magnitude()),
            Self::Signum => each!(T in all, |x, _, _| x.sign()),
            // Haskell's definitions, which settle NaN and the two zeroes.
            Self::Min => each!(T in all, |x, y, _| if x <= y { x } else { y }),
            Self::Max => each!(T in all, |x, y, _| if x <= y { y } else { x }),

            Self::Equal => comparing!(wrapping, ==),
            Self::Less => comparing!(all, <),
            Self::AtMost => comparing!(all, <=),
            Self::Select => each!(T in bits, |mask, x, y| mask & x | !mask & y),

            Self::Xor => each!(T in bits, |x, y, _| x ^ y),
            Self::And => each!(T in bits, |x, y, _| x & y),
            Self::Or => each!(T in bits, |x, y, _| x | y),
            Self::PopCount => each!(T in bits, |x, _, _| x.count_ones() as T),
            Self::ShiftLeft => each!(T in bits, call => {
                let bits = u32::from(constant::<u8>(call));
                move |x, _, _| x.wrapping_shl(bits)
            }),
            Self::ShiftRight => each!(T in integers, call => {
                let bits = u32::from(constant::<u8>(call));
                move |x, _, _| x.wrapping_shr(bits)
            }),
            Self::SaturatingAdd => each!(T in integers, |x, y, _| x.saturating_add(y)),
            Self::SaturatingSub => each!(T in integers, |x, y, _| x.saturating_sub(y)),
            Self::GaloisMul if element != Element::U8 => None,
            Self::GaloisMul => Some(compile!(level, |_simd, call| {
                if call.detail & 2 == 0 {
                    return map::<u8, u8, LINE>(call, |x, y, _| galois::product(x, galois::multiples(y)));
                }
                let multiples = galois::multiples(constant(call));
                map::<u8, u8, LINE>(call, |x, _, _| galois::product(x, multiples))
            })),

            Self::Quot => each!(T in integers, |x, y, _| x.quot(y)),
            Self::Rem => each!(T in integers, |x, y, _| x.remainder(y)),
            Self::Div => each!(T in integers, |x, y, _| x.floored(y).0),
            Self::Mod => each!(T in integers, |x, y, _| x.floored(y).1),
            Self::QuotientFault => for_type!(element, T in integers => mapping!(level, T => u8, |x, y, _| {
                if y == 0 { DIVISION_BY_ZERO } else if x.is_signed_overflow(y) { OVERFLOW } else { 0 }
            })),
            Self::RemainderFault => for_type!(element, T in bits => mapping!(level, T => u8, |_, y, _| {
                if y == 0 { DIVISION_BY_ZERO } else { 0 }
            })),

            Self::Divide => each!(T in floats, |x, y, _| x / y),
            Self::Sqrt => each!(T in floats, |x, _, _| x.sqrt()),
            Self::Round => each!(T in floats, |x, _, _| x.round_ties_even()),
            Self::Floor => each!(T in floats, |x, _, _| x.floor()),
            Self::Ceiling => each!(T in floats, |x, _, _| x.ceil()),
            Self::Truncate => each!(T in floats, |x, _, _| x.trunc()),
            Self::Exp => each!(T in floats, #[inline(always)] |x, _, _| x.exponential()),
            Self::Log => each!(T in floats, #[inline(always)] |x, _, _| x.logarithm()),
            Self::Power | Self::Libm if !element.is_float() => None,
            Self::Power if element == Element::F32 => Some(compile!(level, |_simd, call| map::<f32, f32, 1>(call, |x, y, _| powf(x, y)))),
            Self::Power => Some(compile!(level, |_simd, call| map::<f64, f64, 1>(call, |x, y, _| pow(x, y)))),
            Self::Libm if element == Element::F32 => Some(compile!(level, |_simd, call| {
                let function = LIBM[usize::from(constant::<u8>(call))].0;
                map::<f32, f32, 1>(call, |x, _, _| function(x))
            })),
            Self::Libm => Some(compile!(level, |_simd, call| {
                let function = LIBM[usize::from(constant::<u8>(call))].1;
                map::<f64, f64, 1>(call, |x, _, _| function(x))
            })),
        }
    }
}

/// The kernel that converts as `fromIntegral`, `realToFrac` or `truncate` does. A float that is out of
/// an integer's range gives the nearest bound, and NaN gives 0.
#[rustfmt::skip]
pub fn conversion(from: Element, to: Element, level: Level) -> Option<Kernel> {
    match (from.is_float(), to.is_float()) {
        (true, false) => for_type!(from, X in floats => for_type!(to, O in integers => {
            mapping!(level, X => O, #[inline(always)] |x, _, _| truncate!(x, X, O))
        })),
        (_, true) => for_type!(from, X in all => for_type!(to, O in floats => mapping!(level, X => O, |x, _, _| x as O))),
        (_, false) => for_type!(from, X in integers => for_type!(to, O in bits => mapping!(level, X => O, |x, _, _| x as O))),
    }?
}
