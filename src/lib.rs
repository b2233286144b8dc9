//! Host memory that stays put, for SIMD, GPUs and NICs.

mod error;
/// cbindgen:ignore
#[cfg(feature = "haskell")]
mod kernels;
mod kind;

pub use error::{Error, Status};
pub use kind::Kind;
