//! Physical addresses, given only for as long as they stay true.

use crate::error::{Error, error};
use crate::handle::Handle;
use crate::kind::Kind;
use crate::lookup::{Origin, keep, lookup};
use crate::sys::anchor::{self, Anchor};
use crate::sys::capacity;
use crate::sys::memory::Extent;
use crate::sys::pagemap::{Pagemap, PhysicalRun};
use std::fmt;

/// The physical address of the byte at `address`, in a `Contiguous` buffer. It holds until the
/// buffer is freed. For any other memory, see [`PhysicalLayout`].
///
/// The process needs the `CAP_SYS_ADMIN` capability.
pub fn physical_address<T: ?Sized>(address: *const T) -> Result<u64, Error> {
    match lookup(address)?.origin {
        Origin::Pool(Kind::Contiguous) => Pagemap::open()?.address(address.addr()),
        _ => Err(error!(
            InvalidArgument,
            "{:#x} is not in Contiguous memory, so its physical address can change at any time; \
             a physical layout (pinfold_physical_layout_new, withPhysicalLayout) holds it in place",
            address.addr()
        )),
    }
}

/// The runs of physical memory behind a range of any buffer, for a scatter-gather list.
///
/// While it lives, the pages are resident and stay at those addresses, and the buffer is not
/// reused even if its owner frees it. The process needs the `CAP_SYS_ADMIN` capability.
pub struct PhysicalLayout {
    runs: Vec<PhysicalRun>,
    // Dropped in this order, so that the pages are let go before they can be reused.
    _anchors: Vec<Anchor>,
    _buffer: Option<Handle>,
}

impl PhysicalLayout {
    /// The layout of `elements`, which lie in one live buffer.
    pub fn of<T>(elements: &[T]) -> Result<Self, Error> {
        Self::new(elements.as_ptr(), size_of_val(elements))
    }

    /// The layout of `size` bytes at `address`, which lie in one live buffer. No bytes have no runs.
    pub fn new<T: ?Sized>(address: *const T, size: usize) -> Result<Self, Error> {
        let mut layout = Self {
            runs: Vec::new(),
            _anchors: Vec::new(),
            _buffer: None,
        };
        if size == 0 {
            return Pagemap::open_privileged().map(|_| layout);
        }
        let extent = Extent {
            base: address.addr(),
            len: size,
        };
        let (buffer, info) = match lookup(address)?.origin {
            Origin::CudaDevice | Origin::ForeignCudaHost => Err(error!(
                Unsupported,
                "{:#x} is someone else's CUDA memory; device memory has no physical layout, and host memory \
                 must be wrapped in a handle first",
                extent.base
            )),
            _ => keep(extent.base),
        }?;
        layout._buffer = Some(buffer);
        info.check_range(extent.base, size)?;
        let pagemap = Pagemap::open_privileged()?;
        layout._anchors = match info.origin {
            Origin::Pool(Kind::Contiguous) => Vec::new(),
            // The driver holds these too, and may map them in a way that io_uring refuses.
            Origin::Pool(kind) if kind.is_cuda() => anchor(extent, &pagemap).unwrap_or_default(),
            _ => anchor(extent, &pagemap)?,
        };
        pagemap.for_each_run(extent, |run| {
            layout.runs.try_reserve(1)?;
            layout.runs.push(run);
            Ok(())
        })?;
        Ok(layout)
    }

    /// The runs, in the order of the bytes. Their sizes add up to the range's.
    pub fn runs(&self) -> &[PhysicalRun] {
        &self.runs
    }
}

fn anchor(extent: Extent, pagemap: &Pagemap) -> Result<Vec<Anchor>, Error> {
    capacity::check_fits(extent.len)
        .or_else(|_| capacity::check_fits(pagemap.absent_bytes(extent)?))?;
    Anchor::each(extent, anchor::MAX_LEN)
}

impl fmt::Debug for PhysicalLayout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PhysicalLayout").field(&self.runs).finish()
    }
}
