//! Host memory that stays put, for SIMD, GPUs and NICs.
//!
//! A [`Buffer`] is a slice in memory of a chosen [`Kind`] and alignment, from a pool that keeps all
//! its bookkeeping outside the data. A [`SharedBuffer`] is a counted handle that C and Haskell can
//! hold too, and an [`Allocator`] puts collections in the same memory.

#![warn(missing_docs)]

// Each group uses only the groups above it.
mod error;
/// cbindgen:ignore
#[cfg(feature = "haskell")]
mod kernels;
mod kind;
mod layout;

mod policy;

mod sys;

mod source;

mod pool;

mod handle;

mod device;

mod growth;

mod allocate;
mod control;
mod lookup;

mod api;
pub mod doctor;
mod physical;

pub mod cuda;

mod transfer;

mod ffi;

#[cfg(feature = "haskell")]
mod ghc;

mod process;

pub use api::{Allocator, Buffer, SharedBuffer};
pub use control::{
    allow_unanchored_hugetlb, reserve, set_huge_pages, set_idle_return, set_limit, stats, trim,
    try_trim,
};
pub use error::{Error, Status};
pub use kind::Kind;
pub use layout::{MAX_ALIGN, MAX_SIZE};
pub use lookup::{Info, Origin, lookup};
pub use physical::{PhysicalLayout, physical_address};
pub use pool::Stats;
pub use sys::pagemap::PhysicalRun;
pub use transfer::{copy, fill};
