//! Pages that `mlock` keeps resident. Locks do not nest, so the pool alone takes and drops them.

use super::aligned::Aligned;
use super::{Policy, Region, Source, Vacated};
use crate::error::Error;
use crate::sys::mappings;
use crate::sys::memory::{self, Extent};

pub struct Locked;

impl Source for Locked {
    fn policy(&self) -> Policy {
        // Small steps leave the rest of a small RLIMIT_MEMLOCK to the program.
        Policy {
            shared_region: (256 << 10, 64 << 20),
            ..Aligned.policy()
        }
    }

    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error> {
        let region = Aligned.acquire(len, align)?;
        // SAFETY: the region has not been handed out.
        memory::lock(region.extent).inspect_err(|_| unsafe { self.release(region) })?;
        Ok(region)
    }

    unsafe fn release(&self, region: Region) {
        // SAFETY: nothing uses the region. Unmapping unlocks it.
        unsafe { Aligned.release(region) }
    }

    unsafe fn vacate(&self, region: &Region, part: Extent) -> Vacated {
        if !mappings::may_split() {
            // The range stays locked, so its mapping stays whole. Linux can do this from 5.18.
            // SAFETY: nothing uses the part.
            return unsafe { memory::advise(part, libc::MADV_DONTNEED_LOCKED) }
                .map_or(Vacated::No, |()| Vacated::Zeroed);
        }
        memory::unlock(part);
        // SAFETY: nothing uses the part.
        match unsafe { Aligned.vacate(region, part) } {
            Vacated::No if memory::lock(part).is_err() => Vacated::Dirty,
            outcome => outcome,
        }
    }

    fn restore(&self, part: Extent) -> Result<(), Error> {
        Aligned.restore(part)?;
        memory::lock(part)
    }

    fn inherit(&self, part: Extent) -> bool {
        // A child inherits no locks.
        memory::lock_in_place(part).is_ok()
    }
}
