//! The kinds of memory.

use crate::error::{Error, error};
use std::fmt;

/// What a buffer promises. No kind ever moves, and a request never gets a weaker kind.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// Ordinary memory, with huge pages where the program fills it.
    Aligned,
    /// Resident and never swapped. It is not wiped when it is freed.
    Locked,
    /// Page-locked for every CUDA context and mapped into the device.
    CudaHost,
    /// Like `CudaHost` but write-combined: slow to read, and unsafe for CPU atomics on Arm.
    CudaWriteCombined,
    /// One run of physical memory that keeps its physical address.
    Contiguous,
}

impl Kind {
    /// Every kind, in the order of their numbers.
    pub const ALL: [Kind; 5] = [
        Kind::Aligned,
        Kind::Locked,
        Kind::CudaHost,
        Kind::CudaWriteCombined,
        Kind::Contiguous,
    ];

    #[inline(always)]
    pub(crate) fn from_number(number: u32) -> Option<Self> {
        // SAFETY: the kinds are numbered from 0 without gaps. A table would cost the hot path a load.
        ((number as usize) < Self::ALL.len()).then(|| unsafe { std::mem::transmute(number as u8) })
    }

    /// Whether the kind needs the CUDA driver.
    #[inline]
    pub const fn is_cuda(self) -> bool {
        matches!(self, Kind::CudaHost | Kind::CudaWriteCombined)
    }
}

/// An array with an element for each kind, in a constant.
macro_rules! for_each_kind {
    (|$kind:ident| $element:expr) => {
        for_each_kind!(|$kind| $element, Aligned Locked CudaHost CudaWriteCombined Contiguous)
    };
    (|$kind:ident| $element:expr, $($name:ident)+) => {
        [$({
            let $kind = Kind::$name;
            $element
        }),+]
    };
}
pub(crate) use for_each_kind;

impl TryFrom<u32> for Kind {
    type Error = Error;

    #[inline]
    fn try_from(number: u32) -> Result<Self, Error> {
        Self::from_number(number).ok_or_else(|| unknown(number as i32))
    }
}

#[cold]
fn unknown(number: i32) -> Error {
    error!(
        UnknownKind,
        "unknown kind {number}: the kinds are 0 to {}",
        Kind::ALL.len() - 1
    )
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
