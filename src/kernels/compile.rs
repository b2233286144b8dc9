//! Turns a loop over lines into a plain function for one instruction set and one element type.

use super::element::Bits;

/// Every kernel has this shape, so that all its arguments travel in registers. It ignores those it
/// has no use for, and gives a total or else 0.
///
/// # Safety
/// As the loop behind it: `map` or `reduce`.
pub type Kernel = unsafe extern "C" fn(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    bytes: usize,
    factor: Bits,
) -> Bits;

/// The `Kernel` that calls `$loop::<_, $line>(simd, ranges, factor, $rule)`, for the best instruction
/// set that `$level` allows. Choosing once, here, halves the cost of a short call.
macro_rules! compile {
    ($level:ident, $line:ident, $loop:ident, $rule:expr) => {{
        #[cfg(target_arch = "x86_64")]
        let kernel = if $level.as_avx512().is_some() {
            compile!(for Avx512, $line, $loop, $rule)
        } else if $level.as_avx2().is_some() {
            compile!(for Avx2, $line, $loop, $rule)
        } else {
            compile!(for Sse2, $line, $loop, $rule)
        };
        #[cfg(target_arch = "aarch64")]
        let kernel = {
            assert!($level.as_neon().is_some());
            compile!(for Neon, $line, $loop, $rule)
        };
        kernel
    }};
    (for $set:ident, $line:ident, $loop:ident, $rule:expr) => {{
        fearless_simd::kernel!(
            #[inline(always)]
            fn run(
                simd: $set, out: *mut u8, x: *const u8, y: *const u8, z: *const u8,
                bytes: usize, factor: Bits,
            ) -> Bits {
                let ranges = Ranges { out, x, y, z, bytes };
                // SAFETY: the contract of `Kernel`.
                unsafe { $loop::<_, fearless_simd::$line<_>>(simd, ranges, factor, $rule) }
            }
        );
        unsafe extern "C" fn enter(
            out: *mut u8, x: *const u8, y: *const u8, z: *const u8, bytes: usize, factor: Bits,
        ) -> Bits {
            // SAFETY: this function is chosen only for a level that has the set.
            let simd = unsafe { fearless_simd::$set::assume_supported() };
            run(simd, out, x, y, z, bytes, factor)
        }
        enter as Kernel
    }};
}

/// `compile!` for a line of `$element`. Wrapping arithmetic ignores the sign, so `wrapping` lets
/// signed types share the loops of unsigned ones.
macro_rules! compile_for {
    (wrapping $($rest:tt)*) => {
        compile_for!(
            [U8|I8 => u8x64, U16|I16 => u16x32, U32|I32 => u32x16, U64|I64 => u64x8,
             F32 => f32x16, F64 => f64x8]
            $($rest)*
        )
    };
    (ordered $($rest:tt)*) => {
        compile_for!(
            [U8 => u8x64, U16 => u16x32, U32 => u32x16, U64 => u64x8,
             I8 => i8x64, I16 => i16x32, I32 => i32x16, I64 => i64x8,
             F32 => f32x16, F64 => f64x8]
            $($rest)*
        )
    };
    (
        [$($($code:ident)|+ => $line:ident),*]
        $element:ident, $level:ident, $loop:ident, $rule:expr
    ) => {
        match $element {
            $($(Element::$code)|+ => compile!($level, $line, $loop, $rule),)*
        }
    };
}

pub(super) use {compile, compile_for};
