//! The huge pages that an administrator has set aside.

use super::figures;
use super::memory::Extent;
use std::fmt;
use std::sync::atomic::AtomicUsize;

/// The kernel's reserve of pages of one size. It prints as its folder in sysfs.
#[derive(Clone, Copy, Debug)]
pub struct Reserve {
    pub page_size: usize,
}

impl Reserve {
    /// One for each size that the kernel supports, from the smallest up.
    pub fn all() -> impl DoubleEndedIterator<Item = Self> + Clone {
        static SIZES: AtomicUsize = AtomicUsize::new(0);
        // Arm has both ends: 64 KiB and 16 GiB.
        let possible = (16..=34).map(|log| Self {
            page_size: 1 << log,
        });
        let sizes = figures::remembered(&SIZES, || {
            let supported = possible
                .clone()
                .filter(|reserve| reserve.count("nr").is_some());
            supported.map(|reserve| reserve.page_size).sum()
        });
        possible.filter(move |reserve| sizes & reserve.page_size != 0)
    }

    pub fn total(self) -> usize {
        self.count("nr").unwrap_or(0)
    }

    /// The pages that are neither in use nor promised to a mapping.
    pub fn free(self) -> usize {
        match self.count("free") {
            None | Some(0) => 0,
            Some(free) => free.saturating_sub(self.count("resv").unwrap_or(0)),
        }
    }

    /// Maps one zeroed page. A cgroup can still refuse to fill it, and touching it is then a SIGBUS.
    pub fn map_page(self) -> Option<Extent> {
        let (len, access) = (self.page_size, libc::PROT_READ | libc::PROT_WRITE);
        let flags = libc::MAP_PRIVATE
            | libc::MAP_ANONYMOUS
            | libc::MAP_POPULATE
            | libc::MAP_HUGETLB
            | (len.ilog2() << libc::MAP_HUGE_SHIFT) as libc::c_int;
        // SAFETY: the kernel chooses an address that nothing uses.
        let base = unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) };
        (base != libc::MAP_FAILED).then_some(Extent {
            base: base as usize,
            len,
        })
    }

    fn count(self, name: &str) -> Option<usize> {
        figures::read_number(format_args!("{self}/{name}_hugepages"), "")
    }
}

impl fmt::Display for Reserve {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kib = self.page_size / 1024;
        write!(f, "/sys/kernel/mm/hugepages/hugepages-{kib}kB")
    }
}
