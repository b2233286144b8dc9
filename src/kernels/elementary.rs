//! `exp` and `log` in plain arithmetic, which vectorises and gives the same bits on every CPU, and
//! the rest of Haskell's `Floating` class, which comes from the C library as Haskell's own does.

pub trait Elementary {
    /// Within one unit in the last place of the C library's result.
    fn exponential(self) -> Self;
    /// The same.
    fn logarithm(self) -> Self;
}

macro_rules! elementary {
    ($type:ident, $bits:ident, $signed:ident, exp to $exp_terms:literal, log to $log_terms:literal) => {
        const _: () = {
            use std::$type::consts::{FRAC_1_SQRT_2, LOG2_E};

            const FRACTION: u32 = $type::MANTISSA_DIGITS - 1;
            const BIAS: $signed = $type::MAX_EXP as $signed - 1;
            /// Adding this rounds to an integer, and leaves that in the low bits.
            const ROUNDER: $type = (3u64 << (FRACTION - 1)) as $type;
            /// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
            const LN2: [$type; 2] = [45426.0 / 65536.0, 1.428_606_820_309_417_2e-6_f64 as $type];

            #[inline(always)]
            fn power_of_two(exponent: $signed) -> $type {
                $type::from_bits((exponent.wrapping_add(BIAS) as $bits) << FRACTION)
            }

            #[inline(always)]
            fn polynomial<const N: usize>(x: $type, coefficients: [$type; N]) -> $type {
                let mut value = coefficients[N - 1];
                for term in (0..N - 1).rev() {
                    value = value * x + coefficients[term];
                }
                value
            }

            /// 1/2!, 1/3! and so on.
            const EXP_SERIES: [$type; $exp_terms] = {
                let (mut series, mut factorial, mut term) = ([0.0; _], 1.0f64, 0);
                while term < series.len() {
                    factorial *= term as f64 + 2.0;
                    series[term] = (1.0 / factorial) as $type;
                    term += 1;
                }
                series
            };

            /// 2/3, 2/5 and so on.
            const LOG_SERIES: [$type; $log_terms] = {
                let (mut series, mut term) = ([0.0; _], 0);
                while term < series.len() {
                    series[term] = 2.0 / (2 * term + 3) as $type;
                    term += 1;
                }
                series
            };

            impl Elementary for $type {
                /// e^x = 2^n e^r, where r is at most half of ln 2.
                #[inline(always)]
                fn exponential(self) -> Self {
                    // Beyond this the result is 0 or infinite. NaN passes both tests.
                    const FAR: $type = BIAS as $type;
                    let x = if self > FAR { FAR } else { self };
                    let x = if x < -FAR { -FAR } else { x };
                    let rounded = x * LOG2_E + ROUNDER;
                    let n = rounded - ROUNDER;
                    let r = (x - n * LN2[0]) - n * LN2[1];
                    let near_one = 1.0 + (r + r * r * polynomial(r, EXP_SERIES));
                    // In two steps, since 2^n itself may be out of range.
                    let n = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as $signed;
                    near_one * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
                }

                /// ln x = n ln 2 + ln (1 + f), where 1 + f is within a factor of √2 of 1. With
                /// s = f / (2 + f), the second term is 2s + 2s³/3 + 2s⁵/5 + ….
                #[inline(always)]
                fn logarithm(self) -> Self {
                    let is_subnormal = self < $type::MIN_POSITIVE;
                    let x = if is_subnormal {
                        self * power_of_two(FRACTION as _)
                    } else {
                        self
                    };
                    let n =
                        x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as $signed >> FRACTION;
                    let f =
                        $type::from_bits(x.to_bits().wrapping_sub((n as $bits) << FRACTION)) - 1.0;
                    let n = $type::from_bits(ROUNDER.to_bits().wrapping_add(n as $bits)) - ROUNDER;
                    let n = if is_subnormal {
                        n - FRACTION as $type
                    } else {
                        n
                    };
                    let s = f / (2.0 + f);
                    // 2s = f - sf. Written so, the rounding of s touches only small terms.
                    let (half_square, rest) = (0.5 * f * f, s * s * polynomial(s * s, LOG_SERIES));
                    let small = half_square - (s * (half_square + rest) + n * LN2[1]);
                    let result = n * LN2[0] + (f - small);
                    let result = if self < $type::INFINITY { result } else { self };
                    let result = if self < 0.0 { $type::NAN } else { result };
                    if self == 0.0 {
                        $type::NEG_INFINITY
                    } else {
                        result
                    }
                }
            }
        };
    };
}

elementary!(f32, u32, i32, exp to 6, log to 4);
elementary!(f64, u64, i64, exp to 12, log to 10);

macro_rules! from_libm {
    ($($double:ident $float:ident),*) => {
        unsafe extern "C" {
            pub safe fn pow(base: f64, exponent: f64) -> f64;
            pub safe fn powf(base: f32, exponent: f32) -> f32;
            $(safe fn $double(x: f64) -> f64; safe fn $float(x: f32) -> f32;)*
        }

        /// `Pinfold.Vector.Expression.Type` has the same list in the same order.
        pub static LIBM: &[(extern "C" fn(f32) -> f32, extern "C" fn(f64) -> f64)] = &[$(($float, $double)),*];
    };
}

from_libm!(
    sin sinf, cos cosf, tan tanf, asin asinf, acos acosf, atan atanf, sinh sinhf, cosh coshf, tanh tanhf,
    asinh asinhf, acosh acoshf, atanh atanhf, log1p log1pf, expm1 expm1f
);
