//! Where a buffer is, as a device and the CPU each see it.

use crate::device::loss;
use crate::error::{Error, error};
use crate::kind::Kind;
use crate::lookup::{Origin, identify, lookup, pointee};
use crate::source::cuda_home as home;
use crate::sys::cuda::{self, Code, Device, Failure, Pointee, Scope};

/// One end of a fill or a copy.
pub struct Place {
    /// What the driver knows of it, if the CPU cannot reach it.
    pub on_device: Option<Pointee>,
    /// Whether it is neither ours nor wrapped.
    pub is_foreign: bool,
    pub is_wrapped: bool,
}

/// Checks that the range lies in one live buffer.
#[inline]
pub fn locate(address: usize, size: usize) -> Result<Place, Error> {
    let (info, foreign) = identify(address)?;
    let memory = match info.check_range(address, size)?.origin {
        Origin::Pool(kind) if kind.is_cuda() => {
            loss::recover();
            None
        }
        // A handle can wrap device memory, or host memory that we page-locked.
        Origin::Wrapped => {
            loss::recover();
            pointee(address)?
        }
        _ => foreign,
    };
    Ok(Place {
        on_device: memory.filter(|memory| !memory.is_host),
        is_foreign: foreign.is_some(),
        is_wrapped: info.origin == Origin::Wrapped,
    })
}

/// The address at which kernels reach the byte at `address`. It need not be the host's.
///
/// The buffer is of a CUDA kind, page-locked in place, or anyone's CUDA memory.
pub fn device_address<T: ?Sized>(address: *const T) -> Result<usize, Error> {
    let api = cuda::started()?;
    let (info, address) = (lookup(address)?, address.addr());
    if home::current().is_some() {
        loss::ready()?;
    }
    let memory = pointee(address)?.ok_or_else(|| {
        error!(
            InvalidArgument,
            "the buffer of {} bytes at {:#x} is not mapped into any device; allocate CudaHost memory, or page-lock this",
            info.size,
            info.base
        )
    })?;
    if !memory.is_host {
        return Ok(address);
    }
    let ask = || {
        let mut scope = Scope::open(api)?;
        // Each device may have an address of its own, so the caller's context comes first.
        scope
            .device_address(address)
            .or_else(|failure| match failure.code {
                Code::INVALID_VALUE | Code::INVALID_CONTEXT | Code::CONTEXT_IS_DESTROYED => scope
                    .enter_owner_of(&memory)
                    .and_then(|()| scope.device_address(address)),
                _ => Err(failure),
            })
    };
    ask()
        .map_err(|failure| failure.explain(format_args!("find the device address of {address:#x}")))
}

/// Whether the CPU may use atomic instructions on the buffer around `address`.
///
/// It may not on device memory, on write-combined memory, or on the uncached page-locked memory
/// of Tegra boards before Xavier, where they hang the machine.
pub fn atomics_safe<T: ?Sized>(address: *const T) -> Result<bool, Error> {
    let (origin, address) = (lookup(address)?.origin, address.addr());
    match origin {
        Origin::Pool(Kind::CudaHost) => {
            Ok(home::current().is_some_and(|home| home.device.atomics_safe))
        }
        Origin::Pool(Kind::CudaWriteCombined) | Origin::CudaDevice => Ok(false),
        Origin::Pool(_) | Origin::Chunk => Ok(true),
        Origin::Wrapped | Origin::ForeignCudaHost => {
            let Some(memory) = pointee(address)? else {
                return Ok(true);
            };
            let api = cuda::started()?;
            let is_write_combined = || -> Result<bool, Failure> {
                let mut scope = Scope::open(api)?;
                scope.enter_owner_of(&memory)?;
                scope.is_write_combined(address)
            };
            Ok(memory.is_host
                && Device::numbered(memory.device)?.atomics_safe
                && !is_write_combined()
                    .map_err(|failure| failure.explain(format_args!("look up {address:#x}")))?)
        }
    }
}
