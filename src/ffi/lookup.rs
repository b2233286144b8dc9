//! Finding a buffer by address, and checked fills and copies.

use super::error::{pinfold_error, status};
use super::{PINFOLD_ALIGNED, pinfold_kind, store};
use crate::error::Status;
use crate::lookup::{Info, Origin, lookup};
use crate::transfer::{copy, fill};
use std::ffi::{c_int, c_void};

/// Where a buffer came from: one of the values below.
pub type pinfold_origin = u32;
/// It was allocated here.
pub const PINFOLD_ORIGIN_POOL: pinfold_origin = 0;
/// Never given: no lookup finds the small Haskell buffers that may share memory.
pub const PINFOLD_ORIGIN_CHUNK: pinfold_origin = 1;
/// It is foreign memory that a handle wraps.
pub const PINFOLD_ORIGIN_WRAPPED: pinfold_origin = 2;
/// It is device memory that someone allocated through CUDA.
pub const PINFOLD_ORIGIN_CUDA_DEVICE: pinfold_origin = 3;
/// It is host memory that someone else allocated or registered through CUDA.
pub const PINFOLD_ORIGIN_FOREIGN_CUDA_HOST: pinfold_origin = 4;

/// The `kind` of memory that is not ours.
pub const PINFOLD_NO_KIND: pinfold_kind = 0xffff_ffff;

/// A live buffer.
#[repr(C)]
pub struct pinfold_info {
    pub base: *mut c_void,
    /// As requested.
    pub size: usize,
    pub origin: pinfold_origin,
    /// For PINFOLD_ORIGIN_POOL; otherwise PINFOLD_NO_KIND.
    pub kind: pinfold_kind,
    pub reserved: [usize; 5],
}

impl From<Info> for pinfold_info {
    fn from(info: Info) -> Self {
        let (origin, kind) = match info.origin {
            Origin::Pool(kind) => (PINFOLD_ORIGIN_POOL, kind as pinfold_kind),
            Origin::Chunk => (PINFOLD_ORIGIN_CHUNK, PINFOLD_ALIGNED),
            Origin::Wrapped => (PINFOLD_ORIGIN_WRAPPED, PINFOLD_NO_KIND),
            Origin::CudaDevice => (PINFOLD_ORIGIN_CUDA_DEVICE, PINFOLD_NO_KIND),
            Origin::ForeignCudaHost => (PINFOLD_ORIGIN_FOREIGN_CUDA_HOST, PINFOLD_NO_KIND),
        };
        Self {
            base: info.base as *mut c_void,
            size: info.size,
            origin,
            kind,
            reserved: [0; _],
        }
    }
}

/// Finds the live buffer that holds `address`, which may be anywhere inside it. That includes the
/// device and host memory that others allocated through CUDA.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_lookup(
    address: *const c_void,
    info: *mut pinfold_info,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `info` and `error` are null or the caller's.
    unsafe { status(error, || store(info, "info", lookup(address)?.into())) }
}

/// Like memset, in host or device memory, but refuses a range that is not all in one live buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_fill(
    to: *mut c_void,
    byte: c_int,
    size: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: the bytes and `error` are the caller's.
    unsafe { status(error, || fill(to.cast(), byte as u8, size)) }
}

/// Like memmove, in host or device memory, but refuses unless each range is all in one live buffer.
/// Ranges in device memory must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_copy(
    to: *mut c_void,
    from: *const c_void,
    size: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: the bytes and `error` are the caller's.
    unsafe { status(error, || copy(to.cast(), from.cast(), size)) }
}
