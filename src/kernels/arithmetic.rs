//! Haskell's arithmetic on one element, written without branches that would keep it out of registers.

use fearless_simd::Simd;

pub trait Number: Copy + Default + PartialOrd {
    /// The unsigned integer of the same size. A comparison gives all its bits, or none.
    type Mask;
    type Line<S: Simd>;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;
    fn sign(self) -> Self;
}

/// None of these fails. A zero divisor gives any value, and the overflow wraps.
pub trait Integer: Number {
    fn quot(self, divisor: Self) -> Self;
    fn is_signed_overflow(self, divisor: Self) -> bool;

    #[inline(always)]
    fn remainder(self, divisor: Self) -> Self {
        self.minus(self.quot(divisor).times(divisor))
    }

    /// Haskell's `divMod`.
    #[inline(always)]
    fn floored(self, divisor: Self) -> (Self, Self) {
        let (zero, quotient) = (Self::default(), self.quot(divisor));
        let remainder = self.minus(quotient.times(divisor));
        match (remainder != zero) & ((remainder < zero) != (divisor < zero)) {
            true => (
                quotient.minus(divisor.sign().magnitude()),
                remainder.plus(divisor),
            ),
            false => (quotient, remainder),
        }
    }
}

macro_rules! integers {
    ($($type:ident $mask:ident $line:ident $(via $float:ident $wider:ident)?),*) => {$(
        impl Number for $type {
            type Mask = $mask;
            type Line<S: Simd> = fearless_simd::$line<S>;
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn negated(self) -> Self { self.wrapping_neg() }
            #[inline(always)]
            fn magnitude(self) -> Self { self.abs_diff(0) as Self }
            #[inline(always)]
            fn sign(self) -> Self { Self::from(self > 0).wrapping_sub(Self::from(self < Self::default())) }
        }

        impl Integer for $type {
            #[inline(always)]
            #[allow(unreachable_code)]
            fn quot(self, divisor: Self) -> Self {
                let is_special = (divisor == 0) | self.is_signed_overflow(divisor);
                let divisor = if is_special { 1 } else { divisor };
                // No CPU divides integers in vectors. A float with room for both gives the exact quotient.
                // SAFETY: the quotient is finite, and no further from zero than `self`, or fits as well.
                $(return unsafe { (self as $float / divisor as $float).to_int_unchecked::<$wider>() } as Self;)?
                self.wrapping_div(divisor)
            }
            #[inline(always)]
            fn is_signed_overflow(self, divisor: Self) -> bool {
                (Self::MIN != 0) & (self == Self::MIN) & (divisor == !0)
            }
        }
    )*};
}

integers!(
    u8 u8 u8x64 via f32 i32, u16 u16 u16x32 via f32 i32, u32 u32 u32x16 via f64 u32, u64 u64 u64x8,
    i8 u8 i8x64 via f32 i32, i16 u16 i16x32 via f32 i32, i32 u32 i32x16 via f64 i32, i64 u64 i64x8
);

macro_rules! floats {
    ($($type:ident $mask:ident $line:ident),*) => {$(
        impl Number for $type {
            type Mask = $mask;
            type Line<S: Simd> = fearless_simd::$line<S>;
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self + other }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self - other }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self * other }
            #[inline(always)]
            fn negated(self) -> Self { -self }
            #[inline(always)]
            fn magnitude(self) -> Self { self.abs() }
            #[inline(always)]
            fn sign(self) -> Self { if self > 0.0 { 1.0 } else if self < 0.0 { -1.0 } else { self } }
        }
    )*};
}

floats!(f32 u32 f32x16, f64 u64 f64x8);

/// `$x as $O` for a float and an integer type. The compiler does not vectorise that cast itself.
macro_rules! truncate {
    ($x:expr, $X:ty, $O:ty) => {{
        let (x, low, beyond) = ($x, <$O>::MIN as $X, (<$O>::MAX / 2 + 1) as $X * 2.0);
        let in_range = if (x >= low) & (x < beyond) { x } else { 0.0 };
        // It is in range. Narrow integers go by way of 32 bits, as the instructions do.
        let whole = match size_of::<$O>() {
            ..4 => in_range.to_int_unchecked::<i32>() as $O,
            _ => in_range.to_int_unchecked::<$O>(),
        };
        if x >= beyond {
            <$O>::MAX
        } else if x < low {
            <$O>::MIN
        } else {
            whole
        }
    }};
}

pub(super) use truncate;
