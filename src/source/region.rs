//! What a source gives, and what the pool may ask of it.

use crate::error::Error;
use crate::policy::Writes;
use crate::sys::memory::Extent;
use std::time::Duration;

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

/// The facts about a source that the pool has to respect.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// A region starts as addresses alone. Parts of it come and go by [`Source::restore`] and
    /// [`Source::vacate`]. Other sources' regions are usable at once, and go back whole.
    pub vacates: bool,
    /// [`Source::release`] can wait for a device and hold up its launches, so it is called only
    /// for a caller that allows that, or for a lost region.
    pub release_waits: bool,
    /// A forked child's copy keeps the kind's promise with no help from [`Source::inherit`].
    pub survives_fork: bool,
    /// A lost region can still be read and written, so only an error can tell the program.
    pub is_lost_silently: bool,
    /// A device may write the memory, which a checker cannot see.
    pub has_device_writes: bool,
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
    fn traits(&self) -> Traits;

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

    /// Makes vacant pages keep the kind's promise, for the sake of a block of this length.
    fn restore(&self, _part: Extent, _block_len: usize) -> Result<(), Error> {
        Ok(())
    }

    /// Sees to it that touching `block` takes no page fault.
    ///
    /// # Safety
    /// The block is the caller's, who does not need its contents.
    unsafe fn make_resident(&self, _block: Extent) -> Result<(), Error> {
        Ok(())
    }

    /// Zeroes `block` without making it resident, if that is possible and worth it.
    ///
    /// # Safety
    /// As for [`Source::make_resident`].
    unsafe fn zero_lazily(&self, _block: Extent) -> bool {
        false
    }

    /// How much the program writes of what it gets from this source. It takes no lock.
    fn writes(&self) -> Writes {
        Writes::Most
    }

    /// Whether growth has left work for [`Source::tend`].
    fn has_chores(&self) -> bool {
        false
    }

    /// Does the source's own background work, and says how soon to come again.
    fn tend(&self) -> Option<Duration> {
        None
    }

    /// In a forked child, renews the promise for pages that are not vacant. Where it cannot, their
    /// region is lost. It must not call `malloc`.
    fn inherit(&self, _part: Extent) -> bool {
        false
    }

    /// How a region is lost, and what the program can do about it.
    fn loss(&self) -> &'static str;
}
