//! A kernel: one loop, compiled for one instruction set and one element type.

use super::element::Bits;

/// A cache line, and the widest register.
pub const LINE: usize = 64;

/// Every kernel has this shape, so that all its arguments travel in registers. It ignores those it
/// has no use for, and gives a total or else 0.
///
/// # Safety
/// As the loop behind it: `map`, `sum` or `extreme`.
pub type Kernel = unsafe extern "C" fn(
    out: *mut u8,
    x: *const u8,
    y: *const u8,
    z: *const u8,
    count: usize,
    detail: usize,
) -> Bits;

/// A kernel's arguments. One with fewer than three inputs repeats one.
#[derive(Clone, Copy)]
pub struct Call {
    pub out: *mut u8,
    pub inputs: [*const u8; 3],
    pub count: usize,
    /// Each loop says what it takes here.
    pub detail: usize,
}

/// The `Kernel` that runs `$body`, for the best instruction set that `$level` allows. Choosing once,
/// here, halves the cost of a short call.
macro_rules! compile {
    ($level:ident, |$simd:ident, $call:ident| $body:expr) => {{
        #[cfg(target_arch = "x86_64")]
        let kernel = if $level.as_avx512().is_some() {
            compile!(for Avx512, $simd, $call, $body)
        } else if $level.as_avx2().is_some() {
            compile!(for Avx2, $simd, $call, $body)
        } else {
            compile!(for Sse2, $simd, $call, $body)
        };
        #[cfg(target_arch = "aarch64")]
        let kernel = {
            assert!($level.as_neon().is_some());
            compile!(for Neon, $simd, $call, $body)
        };
        kernel
    }};
    (for $set:ident, $simd:ident, $call:ident, $body:expr) => {{
        fearless_simd::kernel!(
            #[inline(always)]
            fn run(
                $simd: $set, out: *mut u8, x: *const u8, y: *const u8, z: *const u8,
                count: usize, detail: usize,
            ) -> Bits {
                let $call = Call { out, inputs: [x, y, z], count, detail };
                // SAFETY: the contract of `Kernel`.
                unsafe { $body }
            }
        );
        unsafe extern "C" fn enter(
            out: *mut u8, x: *const u8, y: *const u8, z: *const u8, count: usize, detail: usize,
        ) -> Bits {
            // SAFETY: this function is chosen only for a level that has the set.
            let simd = unsafe { fearless_simd::$set::assume_supported() };
            run(simd, out, x, y, z, count, detail)
        }
        enter as Kernel
    }};
}

/// `Some($body)` with `$T` standing for the type of `$element`, or `None` if the set lacks it. Where
/// the sign makes no difference, signed types share the loops of unsigned ones.
macro_rules! for_type {
    ($element:expr, $T:ident in all => $body:expr) => {
        for_type!($element, $T in integers => $body).or_else(|| for_type!($element, $T in floats => $body))
    };
    ($element:expr, $T:ident in wrapping => $body:expr) => {
        for_type!($element, $T in floats => $body).or_else(|| for_type!($element, $T in bits => $body))
    };
    ($element:expr, $T:ident in integers => $body:expr) => {
        for_type!($element, $T, $body, U8 u8, U16 u16, U32 u32, U64 u64, I8 i8, I16 i16, I32 i32, I64 i64)
    };
    ($element:expr, $T:ident in bits => $body:expr) => {
        for_type!($element.unsigned(), $T, $body, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    ($element:expr, $T:ident in floats => $body:expr) => {
        for_type!($element, $T, $body, F32 f32, F64 f64)
    };
    ($element:expr, $T:ident, $body:expr, $($code:ident $type:ty),*) => {
        match $element {
            $(Element::$code => {
                type $T = $type;
                Some($body)
            })*
            #[allow(unreachable_patterns)]
            _ => None,
        }
    };
}

pub(super) use {compile, for_type};
