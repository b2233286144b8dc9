//! Where regions come from. A source knows nothing of the pool that carves them.

mod aligned;
mod contiguous;
mod cuda;
pub mod cuda_home;
mod locked;

use crate::error::Error;
use crate::kind::Kind;
use crate::sys::memory::Extent;

/// Memory from a source. Blocks never reach from one region into another.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    pub extent: Extent,
    /// Every byte reads as zero.
    pub zeroed: bool,
    /// The mapping can vanish behind our back, and its addresses be given to another.
    pub revocable: bool,
    /// The pool has been told that the region no longer keeps its promise.
    pub lost: bool,
    /// A block no longer than this, a power of two or 0, never crosses a multiple of it.
    pub seam: usize,
    /// The source's own.
    pub token: usize,
}

impl Region {
    /// A fresh mapping of our own.
    pub fn mapped(extent: Extent) -> Self {
        Self {
            extent,
            zeroed: true,
            revocable: false,
            lost: false,
            seam: 0,
            token: 0,
        }
    }
}

/// How the pool should treat a source.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// Small requests share a region of a size in this range, which grows with the pool.
    pub shared_region: (usize, usize),
    /// Memory goes back after it has lain unused for one to three times this many seconds.
    pub idle_seconds: u64,
    /// Whether [`Source::vacate`] can give back part of a region.
    pub vacates: bool,
    /// Whether [`Source::release`] can wait for a device, and so needs a thread of its own.
    pub release_waits: bool,
}

/// What became of pages that the pool tried to give back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vacated {
    Zeroed,
    /// They no longer keep the kind's promise, but their contents remain.
    Dirty,
    /// They are as they were.
    No,
}

pub trait Source: Sync {
    fn policy(&self) -> Policy;

    /// Whether memory may go back other than by trim or at a limit.
    fn returns_unasked(&self) -> bool {
        true
    }

    /// At least `len` bytes, a multiple of the page size, at a multiple of `align`.
    ///
    /// After `OutOfMemory` or `LockLimit` the pool asks for less, and frees what it has cached.
    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error>;

    /// # Safety
    /// The region came from this source, and nothing uses it.
    unsafe fn release(&self, region: Region);

    /// Gives back the pages of `part`, but not its addresses.
    ///
    /// # Safety
    /// `part` is whole pages of `region` that nothing uses.
    unsafe fn vacate(&self, _region: &Region, _part: Extent) -> Vacated {
        Vacated::No
    }

    /// Makes vacated pages keep the kind's promise again.
    fn restore(&self, _part: Extent) -> Result<(), Error> {
        Ok(())
    }

    /// In a forked child, renews the promise for pages that are not vacated.
    /// Where it cannot, their region is lost.
    fn inherit(&self, _part: Extent) -> bool {
        false
    }
}

pub fn of(kind: Kind) -> &'static dyn Source {
    match kind {
        Kind::Aligned => &aligned::Aligned,
        Kind::Locked => &locked::Locked,
        Kind::CudaHost => &cuda::Cuda {
            write_combined: false,
        },
        Kind::CudaWriteCombined => &cuda::Cuda {
            write_combined: true,
        },
        Kind::Contiguous => &contiguous::Contiguous,
    }
}
