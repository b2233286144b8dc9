//! Element types, and how one element crosses to Haskell and back.

use fearless_simd::SimdElement;

/// `Pinfold.Vector.Kernels.Element` has the same list in the same order.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    pub const ALL: [Self; 10] = {
        use Element::*;
        [U8, U16, U32, U64, I8, I16, I32, I64, F32, F64]
    };

    pub fn bytes(self) -> usize {
        [1, 2, 4, 8, 1, 2, 4, 8, 4, 8][self as usize]
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Self {
        Self::ALL[self.bytes().ilog2() as usize]
    }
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
