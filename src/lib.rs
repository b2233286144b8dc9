//! Host memory that stays put, for SIMD, GPUs and NICs.

mod error;
mod kind;

pub use error::{Error, Status};
pub use kind::Kind;
