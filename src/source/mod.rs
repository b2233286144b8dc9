//! Where regions come from. A source knows nothing of the pool that carves them.

mod contiguous;
mod cuda;
pub mod cuda_home;
mod ordinary;
mod region;

pub use contiguous::allow_unanchored;
pub use ordinary::reset_in_child;
pub use region::{Region, Source, Vacated};

use crate::kind::Kind;
use cuda::Cuda;
use ordinary::Ordinary;

#[inline]
pub fn of(kind: Kind) -> &'static dyn Source {
    match kind {
        Kind::Aligned => &Ordinary { locks: false },
        Kind::Locked => &Ordinary { locks: true },
        Kind::CudaHost => &Cuda {
            write_combined: false,
        },
        Kind::CudaWriteCombined => &Cuda {
            write_combined: true,
        },
        Kind::Contiguous => &contiguous::Contiguous,
    }
}
