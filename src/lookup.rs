//! Which buffer holds an address, and what can be built on that.

use crate::device::loss;
use crate::error::{Error, error};
use crate::handle::{self, Handle};
use crate::kind::Kind;
use crate::pool::{self, Found, Owner, Purpose};
use crate::source::cuda_home;
use crate::sys::cuda::{self, Pointee};
use crate::sys::memory::Extent;

/// Where a buffer came from.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It was allocated here.
    Pool(Kind),
    /// Never given: no lookup finds the small Haskell buffers that may share memory.
    Chunk,
    /// It is foreign memory that a handle wraps.
    Wrapped,
    /// It is device memory that someone allocated through CUDA.
    CudaDevice,
    /// It is host memory that someone else allocated or registered through CUDA.
    ForeignCudaHost,
}

/// A live buffer.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Info {
    /// The address of its first byte.
    pub base: usize,
    /// Its size, as requested.
    pub size: usize,
    /// Where it came from.
    pub origin: Origin,
}

impl Info {
    pub(crate) fn new(extent: Extent, origin: Origin) -> Self {
        Self {
            base: extent.base,
            size: extent.len,
            origin,
        }
    }

    pub(crate) fn of_block(found: Found) -> Result<Self, Error> {
        let Found { kind, extent, .. } = found.unless_lost()?;
        Ok(Self::new(extent, Origin::Pool(kind)))
    }

    /// Checks that `size` bytes from `address`, which is in this buffer, stay inside it.
    pub(crate) fn check_range(self, address: usize, size: usize) -> Result<Self, Error> {
        match size.checked_sub(self.base + self.size - address) {
            None | Some(0) => Ok(self),
            // Haskell wraps an empty range to keep a buffer whose end it does not know.
            Some(_) if self.size == 0 && self.origin == Origin::Wrapped => Err(not_found(address)),
            Some(past) => Err(error!(
                OutOfRange,
                "{size} bytes at {address:#x} end {past} byte{} past the end of the buffer of {} bytes at {:#x}",
                if past == 1 { "" } else { "s" },
                self.size,
                self.base
            )),
        }
    }
}

/// A block that holds small Haskell buffers says nothing of where each ends, and such a buffer
/// may as well be on GHC's heap. So that both places give the same answers, neither is found.
fn has_exact_bounds(found: &Found) -> bool {
    found.owner != Owner::Hidden
}

fn not_found(address: usize) -> Error {
    let haskell_remedy = match cfg!(feature = "haskell") {
        true => {
            ", or is a small Haskell buffer that may share memory; \
             mallocKindAlignedForeignPtrBytes and newStorable give buffers with exact bounds"
        }
        false => "",
    };
    error!(
        NotFound,
        "no such buffer: {address:#x} is in no live buffer; it was freed, or is foreign memory{haskell_remedy}"
    )
}

/// The live buffer that holds `address`, which may be anywhere inside it. That includes the device
/// and host memory that others allocated through CUDA.
pub fn lookup<T: ?Sized>(address: *const T) -> Result<Info, Error> {
    identify(address.addr()).map(|(info, _)| info)
}

/// [`lookup`], and what the driver said if the buffer is someone else's.
pub fn identify(address: usize) -> Result<(Info, Option<Pointee>), Error> {
    if let Some(mut found) = pool::find(address).filter(has_exact_bounds) {
        // The driver may have taken the pages since anyone last asked.
        if found.kind.is_cuda() && found.region.revocable && loss::notice()? {
            found = pool::find(address).unwrap_or(found);
        }
        return Ok((Info::of_block(found)?, None));
    }
    if let Some(wrapped) = handle::find_wrapped(address) {
        return Ok((Info::new(wrapped.extent(), Origin::Wrapped), None));
    }
    let memory = pointee(address)?.ok_or_else(|| not_found(address))?;
    let (base, len) = (address, 1);
    let origin = match memory.is_host {
        // The driver knows our regions too, with the freed buffers in them.
        true if cuda_home::has_locked(Extent { base, len }) => return Err(not_found(address)),
        true => Origin::ForeignCudaHost,
        false => Origin::CudaDevice,
    };
    Ok((Info::new(memory.extent, origin), Some(memory)))
}

/// Checks a range that may be any memory, if it starts in a block of the pool.
pub fn check_if_ours(address: usize, size: usize) -> Result<(), Error> {
    let found = pool::find(address).filter(has_exact_bounds);
    found.map_or(Ok(()), |found| {
        Info::of_block(found)?.check_range(address, size).map(drop)
    })
}

/// What the driver knows of an address, if it is in use and knows anything.
pub fn pointee(address: usize) -> Result<Option<Pointee>, Error> {
    cuda::pointee(address).map_err(|failure| failure.explain(format_args!("look up {address:#x}")))
}

/// A handle on the whole live buffer that holds `address`.
pub fn keep(address: usize) -> Result<(Handle, Info), Error> {
    if let Some((block, found)) = Handle::on_block(address, Purpose::Use)?
        && has_exact_bounds(&found)
    {
        return Ok((block, Info::of_block(found)?));
    }
    let wrapped = handle::find_wrapped(address).ok_or_else(|| not_found(address))?;
    let info = Info::new(wrapped.extent(), Origin::Wrapped);
    Ok((wrapped, info))
}

/// A handle on `size` bytes at `address`, which stay valid after their owner lets go of them.
pub fn share(address: usize, size: usize) -> Result<Handle, Error> {
    // An empty range may sit at the very end of its buffer.
    let at_end = |error| {
        if size == 0 {
            keep(address.wrapping_sub(1))
        } else {
            Err(error)
        }
    };
    let (whole, info) = keep(address).or_else(at_end)?;
    info.check_range(address, size)?;
    whole.into_slice(address - info.base, size)
}
