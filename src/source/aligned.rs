//! Ordinary pages, huge where they fit.

use super::{Policy, Region, Source, Vacated};
use crate::error::Error;
use crate::sys::mappings;
use crate::sys::memory::{self, Extent};

pub struct Aligned;

impl Source for Aligned {
    fn policy(&self) -> Policy {
        Policy {
            shared_region: (2 << 20, 64 << 20),
            idle_seconds: 1,
            vacates: true,
            release_waits: false,
        }
    }

    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error> {
        memory::map_huge(len, align).map(Region::mapped)
    }

    unsafe fn release(&self, region: Region) {
        // SAFETY: nothing uses the region.
        unsafe { memory::unmap(region.extent) }
    }

    unsafe fn vacate(&self, region: &Region, part: Extent) -> Vacated {
        let around = part.widened_to(memory::huge_page_size());
        if around != part && mappings::may_split() {
            // Otherwise khugepaged would fill the hole again.
            let base = around.base.max(region.extent.base);
            let len = around.end().min(region.extent.end()) - base;
            memory::prefer_huge_pages(Extent { base, len }, false);
        }
        // SAFETY: nothing uses the part.
        unsafe { memory::discard(part) }.map_or(Vacated::No, |()| Vacated::Zeroed)
    }

    fn restore(&self, part: Extent) -> Result<(), Error> {
        let whole = part.shrunk_to(memory::huge_page_size());
        if whole.len > 0 && mappings::may_split() {
            memory::prefer_huge_pages(whole, true);
        }
        Ok(())
    }

    fn inherit(&self, _part: Extent) -> bool {
        true
    }
}
