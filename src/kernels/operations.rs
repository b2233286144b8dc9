//! What each kernel computes.

use super::compile::{Kernel, compile, compile_for};
use super::element::{Bits, Element};
use super::line::Ranges;
use super::map::map;
use super::reduce::reduce;
use fearless_simd::{Level, Select, SimdBase};

/// `Pinfold.Vector.Kernels.Call` has the same list in the same order.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
#[allow(dead_code, reason = "values come from Haskell")]
pub enum Operation {
    Xor,
    And,
    Or,
    Add,
    Sub,
    Mul,
    Min,
    Max,
    Scale,
    MulAdd,
    Sum,
    Dot,
}

impl Operation {
    pub const COUNT: usize = Self::Dot as usize + 1;

    /// The kernel for the best instruction set that `level` allows.
    pub fn kernel(self, element: Element, level: Level) -> Kernel {
        match self {
            Self::Xor => compile!(level, u8x64, map, |x, y, _, _| x ^ y),
            Self::And => compile!(level, u8x64, map, |x, y, _, _| x & y),
            Self::Or => compile!(level, u8x64, map, |x, y, _, _| x | y),
            Self::Add => compile_for!(wrapping element, level, map, |x, y, _, _| x + y),
            Self::Sub => compile_for!(wrapping element, level, map, |x, y, _, _| x - y),
            Self::Mul => compile_for!(wrapping element, level, map, |x, y, _, _| x * y),
            // Haskell's definitions, which settle NaN and the two zeroes.
            Self::Min => compile_for!(ordered element, level, map, |x, y, _, _| {
                x.simd_le(y).select(x, y)
            }),
            Self::Max => compile_for!(ordered element, level, map, |x, y, _, _| {
                x.simd_le(y).select(y, x)
            }),
            Self::Scale => compile_for!(wrapping element, level, map, |x, _, _, factor| factor * x),
            // Rounds twice, so that CPUs with and without a fused instruction agree.
            Self::MulAdd => compile_for!(wrapping element, level, map, |x, y, z, _| x * y + z),
            Self::Sum => compile_for!(wrapping element, level, reduce, |x, _| x),
            Self::Dot => compile_for!(wrapping element, level, reduce, |x, y| x * y),
        }
    }
}
