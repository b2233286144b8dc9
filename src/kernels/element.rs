//! Element types, and the step from a run-time code to a type of line.

use fearless_simd::SimdElement;

/// `Pinfold.Vector.Kernels.Element` has the same list in the same order.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "values come from Haskell")]
pub enum Element {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
}

/// One element on its way to or from Haskell, in the low bytes.
pub type Bits = u64;

const _: () = assert!(cfg!(target_endian = "little"));

#[inline(always)]
pub fn to_bits<T: SimdElement>(element: T) -> Bits {
    let mut bits: Bits = 0;
    // SAFETY: an element is a number of at most 64 bits.
    unsafe { (&raw mut bits).cast::<T>().write(element) };
    bits
}

#[inline(always)]
pub fn from_bits<T: SimdElement>(bits: Bits) -> T {
    // SAFETY: an element is a number of at most 64 bits, and any bit pattern is one.
    unsafe { std::mem::transmute_copy(&bits) }
}

/// Calls `$function::<S, V>`, where `V` is a line of the element. Wrapping arithmetic ignores the
/// sign, so `wrapping` lets signed types share the loops of unsigned ones.
macro_rules! call_for {
    (bytewise $element:ident, $function:ident $arguments:tt) => {
        $function::<_, fearless_simd::u8x64<_>> $arguments
    };
    (wrapping $($call:tt)*) => {
        call_for!(
            [U8|I8 => u8x64, U16|I16 => u16x32, U32|I32 => u32x16, U64|I64 => u64x8,
             F32 => f32x16, F64 => f64x8]
            $($call)*
        )
    };
    (ordered $($call:tt)*) => {
        call_for!(
            [U8 => u8x64, U16 => u16x32, U32 => u32x16, U64 => u64x8,
             I8 => i8x64, I16 => i16x32, I32 => i32x16, I64 => i64x8,
             F32 => f32x16, F64 => f64x8]
            $($call)*
        )
    };
    ([$($($code:ident)|+ => $line:ident),*] $element:ident, $function:ident $arguments:tt) => {
        match $element {
            $($(Element::$code)|+ => $function::<_, fearless_simd::$line<_>> $arguments,)*
        }
    };
}

pub(super) use call_for;
