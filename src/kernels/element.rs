//! Element types, and how one element crosses to Haskell and back.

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

impl Element {
    pub const COUNT: usize = Self::F64 as usize + 1;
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
