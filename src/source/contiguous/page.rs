//! Single huge pages, checked.

use crate::error::{Error, error};
use crate::sys::hugetlb::Reserve;
use crate::sys::memory::{self, Extent};
use crate::sys::pagemap::{self, Pagemap};
use crate::sys::{Errno, capacity};
use std::mem::ManuallyDrop;

/// From Linux 6.1. The libc crate has it only for glibc.
const MADV_COLLAPSE: libc::c_int = 25;

/// A mapping that has not been handed out. Dropping it unmaps it.
pub struct Mapping(Extent);

impl Mapping {
    pub fn extent(&self) -> Extent {
        self.0
    }

    pub fn keep(self) -> Extent {
        ManuallyDrop::new(self).0
    }

    /// Moves mappings, with their physical pages, side by side to a multiple of `align`.
    pub fn gather(
        parts: impl ExactSizeIterator<Item = Self>,
        each: usize,
        align: usize,
    ) -> Result<Self, Error> {
        let whole = memory::map_addresses(parts.len() * each, align.max(each))?;
        for (part, base) in parts.zip((whole.base..).step_by(each)) {
            let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
            // SAFETY: both ranges are ours, and nothing uses either.
            let moved = unsafe { libc::mremap(part.0.as_ptr(), each, each, flags, base) };
            if moved == libc::MAP_FAILED {
                let errno = Errno::last();
                // The failed call may have unmapped its target, which could be another's by now.
                for (base, end) in [(whole.base, base), (base + each, whole.end())] {
                    drop(Self(Extent::between(base, end)));
                }
                return Err(error!(
                    Unsupported,
                    "a huge page cannot be moved to another virtual address: {errno}; use Linux 5.16 or later"
                ));
            }
            part.keep();
        }
        Ok(Self(whole))
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and has not been handed out.
        unsafe { memory::unmap(self.0) }
    }
}

/// Where huge pages come from.
#[derive(Clone, Copy)]
pub enum Stock {
    Reserved(Reserve),
    Transparent,
}

impl Stock {
    /// Those that may have a page, from the smallest pages up, and reserved ones first.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> {
        let transparent = Self::Transparent.page_size();
        let reserved = move |is_larger| {
            Reserve::all()
                .filter(move |reserve| (reserve.page_size > transparent) == is_larger)
                .filter(|reserve| reserve.free() > 0)
                .map(Self::Reserved)
        };
        reserved(false)
            .chain([Self::Transparent])
            .chain(reserved(true))
    }

    pub fn page_size(self) -> usize {
        match self {
            Self::Reserved(reserve) => reserve.page_size,
            Self::Transparent => memory::huge_page_size(),
        }
    }

    /// One present, zeroed page at a multiple of `align`, which a forked child does not get.
    pub fn take(self, align: usize) -> Result<Mapping, Error> {
        match self {
            Self::Reserved(reserve) => take_reserved(reserve, align),
            Self::Transparent => take_transparent(align),
        }
    }
}

/// Whether a mapping of pages of `page_size` is one run of physical memory.
pub fn is_one_run(extent: Extent, page_size: usize) -> Result<bool, Error> {
    let by_address = Pagemap::open_privileged().and_then(|pagemap| pagemap.is_one_run(extent));
    match by_address {
        Err(_) if extent.len == page_size => pagemap::is_huge(extent),
        known => known,
    }
}

fn take_reserved(reserve: Reserve, align: usize) -> Result<Mapping, Error> {
    let size = reserve.page_size;
    let refusal = || {
        error!(
            OutOfMemory,
            "a free hugetlb page of {size} bytes was refused; raise the cgroup's hugetlb limit"
        )
    };
    let page = Mapping(reserve.map_page().ok_or_else(refusal)?);
    withhold_from_children(page.0)?;
    match is_one_run(page.0, size)? {
        false => Err(refusal()),
        true if page.0.base.is_multiple_of(align) => Ok(page),
        true => Mapping::gather([page].into_iter(), size, align),
    }
}

fn take_transparent(align: usize) -> Result<Mapping, Error> {
    let size = memory::huge_page_size();
    if size == memory::page_size() {
        return Err(error!(
            Unsupported,
            "/sys/kernel/mm/transparent_hugepage is missing; mount /sys, on a kernel with transparent huge pages"
        ));
    }
    capacity::check_fits(size)?;
    let page = Mapping(memory::map(size, align, true)?);
    withhold_from_children(page.0)?;
    // SAFETY: the mapping is fresh and writable.
    unsafe { page.0.as_ptr().cast::<u8>().write_volatile(0) };
    if is_one_run(page.0, size)? {
        return Ok(page);
    }
    // This compacts memory if it must, whatever the settings for page faults are.
    // SAFETY: collapsing changes no contents.
    match unsafe { memory::advise(page.0, MADV_COLLAPSE) } {
        _ if is_one_run(page.0, size)? => Ok(page),
        // An emulator may report success and do nothing.
        Ok(()) | Err(Errno(libc::EINVAL)) => Err(error!(
            Unsupported,
            "the kernel gave no transparent huge page; allow them with `echo madvise | sudo tee \
             /sys/kernel/mm/transparent_hugepage/enabled`, in a process that is neither emulated nor under PR_SET_THP_DISABLE"
        )),
        _ => Err(error!(
            OutOfMemory,
            "memory is too short or fragmented for a transparent huge page; free some and run \
             `sysctl vm.compact_memory=1`"
        )),
    }
}

/// After a fork that shared the page, the parent's next write would move it to a copy.
fn withhold_from_children(extent: Extent) -> Result<(), Error> {
    // SAFETY: this process sees no change.
    unsafe { memory::advise(extent, libc::MADV_DONTFORK) }.map_err(|errno| {
        error!(
            OutOfMemory,
            "madvise(MADV_DONTFORK) failed: {errno}; raise vm.max_map_count"
        )
    })
}
