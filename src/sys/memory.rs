//! Mapping and advising pages.

use super::Errno;
use super::figures::{process_bytes, read_number, remembered, soft_limit};
use crate::error::{Error, error};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A run of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub base: usize,
    pub len: usize,
}

impl Extent {
    #[inline]
    pub fn end(self) -> usize {
        self.base + self.len
    }

    /// The addresses from `base` up to `end`, or none if `end` is lower.
    pub fn between(base: usize, end: usize) -> Self {
        let len = end.saturating_sub(base);
        Self { base, len }
    }

    pub fn intersection(self, other: Extent) -> Extent {
        Self::between(self.base.max(other.base), self.end().min(other.end()))
    }

    /// Consecutive parts of `len` bytes. The last may be shorter.
    pub fn pieces(self, len: usize) -> impl ExactSizeIterator<Item = Extent> {
        let bases = (self.base..self.end()).step_by(len);
        bases.map(move |base| self.intersection(Extent { base, len }))
    }

    pub fn overlaps(self, other: Extent) -> bool {
        self.base < other.end() && other.base < self.end()
    }

    /// The whole pages of size `page` that lie inside.
    pub fn shrunk_to(self, page: usize) -> Extent {
        Self::between(self.base.next_multiple_of(page), self.end() / page * page)
    }

    /// The pages of size `page` that this touches.
    pub fn widened_to(self, page: usize) -> Extent {
        Self::between(self.base / page * page, self.end().next_multiple_of(page))
    }

    pub fn as_ptr(self) -> *mut libc::c_void {
        self.base as *mut libc::c_void
    }
}

pub fn page_size() -> usize {
    // SAFETY: the call takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The size of a transparent huge page, or of a page where the kernel has none.
pub fn huge_page_size() -> usize {
    static SIZE: AtomicUsize = AtomicUsize::new(0);
    remembered(&SIZE, || {
        read_number("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "").unwrap_or(page_size())
    })
}

static USES_HUGE_PAGES: AtomicBool = AtomicBool::new(true);

/// Whether the program allows huge pages behind the kinds that work without them.
pub fn uses_huge_pages() -> bool {
    USES_HUGE_PAGES.load(Relaxed)
}

pub fn set_uses_huge_pages(is_allowed: bool) {
    USES_HUGE_PAGES.store(is_allowed, Relaxed);
}

/// Maps `len` bytes of fresh, private memory with this access, wherever the kernel likes.
pub fn map_anywhere(len: usize, access: libc::c_int) -> Result<Extent, Errno> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the kernel chooses an address that nothing uses.
    match unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, -1, 0) } {
        libc::MAP_FAILED => Err(Errno::last()),
        start => Ok(Extent {
            base: start as usize,
            len,
        }),
    }
}

/// Takes `len` addresses, a multiple of the page size, at a multiple of `align`. They cost no memory
/// and cannot be used until [`commit`]. Under `mlockall` a usable mapping would be filled at once,
/// with the slack for its alignment and before any advice on huge pages.
pub fn map_addresses(len: usize, align: usize) -> Result<Extent, Error> {
    let slack = align.saturating_sub(page_size());
    let all = map_anywhere(len + slack, libc::PROT_NONE).map_err(|errno| refusal(len, errno))?;
    let kept = Extent {
        base: all.base.next_multiple_of(align),
        len,
    };
    // SAFETY: the ends of the fresh mapping are not handed out.
    unsafe {
        unmap(Extent::between(all.base, kept.base));
        unmap(Extent::between(kept.end(), all.end()));
    }
    Ok(kept)
}

/// Whether the kernel would promise `len` bytes.
pub fn check_overcommit(len: usize) -> Result<(), Error> {
    let promised = map_anywhere(len, libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the mapping is fresh, and is not handed out.
    unsafe { unmap(promised.map_err(|errno| refusal(len, errno))?) };
    Ok(())
}

/// Makes addresses from [`map_addresses`] usable. They read as zero at first.
pub fn commit(extent: Extent) -> Result<(), Error> {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: more access harms nothing.
    Errno::check(unsafe { libc::mprotect(extent.as_ptr(), extent.len, access) })
        .map_err(|errno| refusal(extent.len, errno))
}

/// The alignment at which huge pages can back as much as possible of `len` bytes.
pub fn huge_alignment(len: usize, align: usize) -> usize {
    match huge_page_size() {
        huge if len >= huge => align.max(huge),
        _ => align,
    }
}

/// Maps `len` zeroed bytes, a multiple of the page size, at a multiple of `align`.
pub fn map(len: usize, align: usize, wants_huge_pages: bool) -> Result<Extent, Error> {
    let extent = match wants_huge_pages {
        true => map_addresses(len, huge_alignment(len, align))?,
        false => map_addresses(len, align)?,
    };
    prefer_huge_pages(extent, wants_huge_pages);
    // SAFETY: the mapping has not been handed out.
    commit(extent).inspect_err(|_| unsafe { unmap(extent) })?;
    Ok(extent)
}

/// Names the limit that a new mapping of `len` bytes has met.
#[cold]
fn refusal(len: usize, errno: Errno) -> Error {
    // `mmap` gives this only for a mapping that would be locked.
    if let (libc::EAGAIN, Some(limit)) = (errno.0, soft_limit(libc::RLIMIT_MEMLOCK)) {
        return lock_limit_refusal(
            len,
            errno,
            limit,
            "after mlockall every mapping is locked, and ",
        );
    }
    let rlimits = [
        (
            libc::RLIMIT_DATA,
            "VmData:",
            "data limit (RLIMIT_DATA, ulimit -d)",
        ),
        (
            libc::RLIMIT_AS,
            "VmSize:",
            "address-space limit (RLIMIT_AS, ulimit -v)",
        ),
    ];
    let nearest = rlimits
        .into_iter()
        .filter_map(|(resource, used, name)| {
            Some((soft_limit(resource)?, process_bytes(used), name))
        })
        .min_by_key(|&(limit, used, _)| limit.saturating_sub(used));
    match nearest {
        Some((limit, used, name)) => error!(
            OutOfMemory,
            "out of memory: mapping {len} bytes failed: {errno}; the {name} is {limit} bytes, and {used} are in use"
        ),
        None => error!(
            OutOfMemory,
            "out of memory: mapping {len} bytes failed: {errno}; the machine has {} bytes, and vm.overcommit_memory and vm.max_map_count also apply",
            installed()
        ),
    }
}

#[cold]
pub fn lock_limit_refusal(len: usize, errno: Errno, limit: usize, why: &str) -> Error {
    error!(
        LockLimit,
        "locking {len} bytes failed: {errno}; {why}the locked-memory limit (RLIMIT_MEMLOCK) is {limit} bytes \
         and {} are locked; raise it with `ulimit -l` (Docker: --ulimit memlock=-1) or grant CAP_IPC_LOCK",
        process_bytes("VmLck:")
    )
}

/// The machine's memory in bytes.
pub fn installed() -> usize {
    // SAFETY: the call takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) as usize * page_size() }
}

/// # Safety
/// The extent is a mapping of ours that nothing uses.
pub unsafe fn unmap(extent: Extent) {
    // SAFETY: by the caller's promise.
    unsafe {
        // Splitting a mapping fails at vm.max_map_count; the pages can still go back.
        if extent.len > 0 && libc::munmap(extent.as_ptr(), extent.len) != 0 {
            libc::munlock(extent.as_ptr(), extent.len);
            let _ = discard(extent);
        }
    }
}

/// Makes unmapped addresses fault for good. It does nothing if any of them is in use.
pub fn forbid(extent: Extent) {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: the call replaces no mapping.
    unsafe { libc::mmap(extent.as_ptr(), extent.len, libc::PROT_NONE, flags, -1, 0) };
}

/// # Safety
/// `advice` is harmless to whatever uses the extent.
pub unsafe fn advise(extent: Extent, advice: libc::c_int) -> Result<(), Errno> {
    // SAFETY: by the caller's promise.
    Errno::check(unsafe { libc::madvise(extent.as_ptr(), extent.len, advice) })
}

/// Only a hint: the memory works either way.
pub fn prefer_huge_pages(extent: Extent, wanted: bool) {
    let advice = if wanted {
        libc::MADV_HUGEPAGE
    } else {
        libc::MADV_NOHUGEPAGE
    };
    // SAFETY: neither advice changes contents.
    let _ = unsafe { advise(extent, advice) };
}

/// Gives the pages back and keeps the addresses, which then read as zero.
///
/// # Safety
/// Nothing uses the contents.
pub unsafe fn discard(extent: Extent) -> Result<(), Errno> {
    // SAFETY: by the caller's promise.
    unsafe { advise(extent, libc::MADV_DONTNEED) }
}

/// Breaks up the huge pages that `extent` covers only in part. Discarding part of a huge page
/// frees nothing, and the whole stays charged to the cgroup until the kernel is short of memory.
///
/// # Safety
/// Nothing uses the contents.
pub unsafe fn split_huge_pages_at_ends(extent: Extent) {
    let whole = extent.shrunk_to(huge_page_size());
    let head = extent.intersection(Extent::between(extent.base, whole.base));
    let tail = Extent::between(whole.end(), extent.end());
    for end in [head, tail].into_iter().filter(|end| end.len > 0) {
        // SAFETY: by the caller's promise. The kernel splits a huge page to free part of it lazily.
        let _ = unsafe { advise(end, libc::MADV_FREE) };
    }
}

/// Whether reading the aligned word at `address` would succeed.
#[cfg(feature = "haskell")]
pub fn is_readable(address: usize) -> bool {
    // This compares the word, and wakes nobody. Unlike `process_vm_readv`, no sandbox denies it.
    let operation = libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel checks the address, and writes nothing.
    let result =
        unsafe { libc::syscall(libc::SYS_futex, address, operation, 0, 0usize, address, 0) };
    result == 0 || Errno::last() != Errno(libc::EFAULT)
}
