//! Ordinary pages, which appear when they are touched or which `mlock` keeps resident.

mod sample;
mod trials;

pub use trials::reset_in_child;

use super::region::{Region, Source, Traits, Vacated};
use crate::error::Error;
use crate::policy::{self, Writes};
use crate::sys::locking::{self, NewMappings};
use crate::sys::memory::{self, Extent};
use crate::sys::populate::populate;
use crate::sys::{capacity, mappings, residency};
use std::time::Duration;

pub struct Ordinary {
    pub locks: bool,
}

impl Source for Ordinary {
    fn traits(&self) -> Traits {
        Traits {
            vacates: true,
            survives_fork: !self.locks,
            is_lost_silently: true,
            ..Traits::default()
        }
    }

    fn acquire(&self, len: usize, align: usize) -> Result<Region, Error> {
        // Bare addresses are never refused, and terabytes of them overwhelm an emulator.
        if len > memory::installed() {
            match self.locks || locking::new_mappings() == NewMappings::Locked {
                true => capacity::check_fits(len)?,
                false => memory::check_overcommit(len)?,
            }
        }
        let extent = memory::map_addresses(len, memory::huge_alignment(len, align))?;
        // Under `mlockall` even bare addresses count against the lock limit.
        locking::unlock(extent);
        memory::prefer_huge_pages(extent, false);
        Ok(Region::mapped(extent))
    }

    unsafe fn release(&self, region: Region) {
        self.end_trials(region.extent);
        // SAFETY: nothing uses the region. Unmapping unlocks it.
        unsafe { memory::unmap(region.extent) }
    }

    unsafe fn vacate(&self, region: &Region, part: Extent) -> Vacated {
        self.end_trials(part);
        let may_split = mappings::may_split();
        if may_split {
            // The lock may be the program's too: from `mlockall`, or left on a buffer that it freed.
            locking::unlock(part);
            // Otherwise khugepaged would fill the hole again.
            let around = part.widened_to(memory::huge_page_size());
            memory::prefer_huge_pages(around.intersection(region.extent), false);
        }
        // SAFETY: nothing uses the part.
        let discarded = unsafe {
            memory::split_huge_pages_at_ends(part);
            // From Linux 5.18, pages can go while their range stays locked and its mapping whole.
            memory::discard(part).or_else(|_| memory::advise(part, libc::MADV_DONTNEED_LOCKED))
        };
        match discarded {
            Ok(()) => Vacated::Zeroed,
            Err(_) if self.locks && may_split && locking::lock(part).is_err() => Vacated::Dirty,
            Err(_) => Vacated::No,
        }
    }

    fn restore(&self, part: Extent, block_len: usize) -> Result<(), Error> {
        let treatment = if self.locks {
            NewMappings::Locked
        } else {
            // The part stands for a new mapping, which an earlier `MCL_CURRENT` would not cover.
            locking::unlock(part);
            locking::new_mappings()
        };
        memory::commit(part)?;
        match treatment {
            NewMappings::Locked => {
                trials::prefer_huge_pages(part);
                return locking::lock(part);
            }
            NewMappings::LockedOnFault => {
                locking::lock_on_fault(part).map_err(|errno| locking::refusal(part.len, errno))?
            }
            NewMappings::Unlocked => {}
        }
        // SAFETY: the pages are vacant.
        unsafe { trials::admit(part, block_len) };
        Ok(())
    }

    unsafe fn make_resident(&self, block: Extent) -> Result<(), Error> {
        if !self.locks {
            let pages = block.widened_to(memory::page_size());
            capacity::check_fits(pages.len - residency::of(pages).resident)?;
            trials::end(block);
            trials::prefer_huge_pages(block);
            // SAFETY: by the caller's promise.
            unsafe { populate(block) };
        }
        Ok(())
    }

    unsafe fn zero_lazily(&self, block: Extent) -> bool {
        let pages = block.shrunk_to(memory::page_size());
        // SAFETY: the pages and both ends are in the caller's block.
        unsafe {
            let is_discarded = !self.locks
                && policy::zeroes_by_discarding(block.len, || residency::is_mostly_resident(pages))
                && memory::discard(pages).is_ok();
            if is_discarded {
                for (base, end) in [(block.base, pages.base), (pages.end(), block.end())] {
                    (base as *mut u8).write_bytes(0, end - base);
                }
            }
            is_discarded
        }
    }

    fn writes(&self) -> Writes {
        if self.locks {
            Writes::Most
        } else {
            trials::writes()
        }
    }

    fn has_chores(&self) -> bool {
        !self.locks && trials::take_news()
    }

    fn tend(&self) -> Option<Duration> {
        (!self.locks).then(trials::review)?
    }

    fn inherit(&self, part: Extent) -> bool {
        // A child inherits no locks.
        locking::lock_on_fault(part).is_ok()
    }

    fn loss(&self) -> &'static str {
        "this forked child could not lock it again, so it may be swapped out; its contents are intact, and a \
         higher locked-memory limit (RLIMIT_MEMLOCK, ulimit -l) or CAP_IPC_LOCK at the fork would keep it locked"
    }
}

impl Ordinary {
    fn end_trials(&self, extent: Extent) {
        if !self.locks {
            trials::end(extent);
        }
    }
}
