//! Mapping, locking and advising pages.

pub use super::figures::{read_number, remembered};

use super::Errno;
use crate::error::{Error, error};
use std::sync::atomic::AtomicUsize;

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

    pub fn overlaps(self, other: Extent) -> bool {
        self.base < other.end() && other.base < self.end()
    }

    /// The whole pages of size `page` that lie inside.
    pub fn shrunk_to(self, page: usize) -> Extent {
        let base = self.base.next_multiple_of(page);
        let len = (self.end() / page * page).saturating_sub(base);
        Extent { base, len }
    }

    /// The pages of size `page` that this touches.
    pub fn widened_to(self, page: usize) -> Extent {
        let base = self.base / page * page;
        let len = self.end().next_multiple_of(page) - base;
        Extent { base, len }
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

/// The machine's memory in bytes.
pub fn total() -> usize {
    static TOTAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: the call takes no pointers.
    remembered(
        &TOTAL,
        || unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) } as usize * page_size(),
    )
}

/// Refuses to make more resident than the machine can hold: trying would wake the OOM killer.
pub fn check_available(len: usize) -> Result<(), Error> {
    match read_number("/proc/meminfo", "MemAvailable:").map(|kib| kib * 1024) {
        Some(available) if len > available => Err(error!(
            OutOfMemory,
            "out of memory: {len} bytes must be resident, and the machine has {available} available"
        )),
        _ => Ok(()),
    }
}

/// The soft limit on `resource`, unless it is unlimited.
pub fn soft_limit(resource: libc::__rlimit_resource_t) -> Option<u64> {
    let mut limit = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: 0,
    };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(resource, &mut limit) };
    (limit.rlim_cur != libc::RLIM_INFINITY).then_some(limit.rlim_cur)
}

/// Maps `len` zeroed bytes, a multiple of the page size, at a multiple of `align`.
pub fn map(len: usize, align: usize) -> Result<Extent, Error> {
    let slack = align.saturating_sub(page_size());
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: the kernel chooses an address that nothing uses.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), len + slack, access, flags, -1, 0) };
    if start == libc::MAP_FAILED {
        return Err(map_refusal(len, Errno::last()));
    }
    let start = start as usize;
    let kept = Extent {
        base: start.next_multiple_of(align),
        len,
    };
    let head = kept.base - start;
    for spare in [
        Extent {
            base: start,
            len: head,
        },
        Extent {
            base: kept.end(),
            len: slack - head,
        },
    ] {
        // SAFETY: the ends of the fresh mapping are not handed out.
        unsafe { unmap(spare) };
    }
    Ok(kept)
}

#[cold]
fn map_refusal(len: usize, errno: Errno) -> Error {
    match soft_limit(libc::RLIMIT_AS) {
        Some(limit) => error!(
            OutOfMemory,
            "out of memory: mmap of {len} bytes failed: {errno}; the address-space limit (RLIMIT_AS, ulimit -v) is {limit} bytes"
        ),
        None => error!(
            OutOfMemory,
            "out of memory: mmap of {len} bytes failed: {errno}; the machine has {} bytes, and vm.overcommit_memory and vm.max_map_count also apply",
            total()
        ),
    }
}

/// Like [`map`], with transparent huge pages behind it where it is large enough.
pub fn map_huge(len: usize, align: usize) -> Result<Extent, Error> {
    let huge = huge_page_size();
    if len < huge {
        return map(len, align);
    }
    let extent = map(len, align.max(huge))?;
    prefer_huge_pages(extent, true);
    Ok(extent)
}

/// Puts zeroed pages that a fork shares, and never copies, in the place of the extent's.
///
/// # Safety
/// The extent is a mapping of ours that nothing uses.
pub unsafe fn remap_shared(extent: Extent) -> Result<(), Error> {
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: by the caller's promise.
    let start = unsafe {
        libc::mmap(
            extent.as_ptr(),
            extent.len,
            libc::PROT_READ | libc::PROT_WRITE,
            flags,
            -1,
            0,
        )
    };
    if start == libc::MAP_FAILED {
        return Err(map_refusal(extent.len, Errno::last()));
    }
    prefer_huge_pages(extent, true);
    Ok(())
}

/// Linux's version, as major and minor.
pub fn kernel_version() -> (u32, u32) {
    // SAFETY: zeros are a valid `utsname`, and the kernel ends each field in NUL.
    unsafe {
        let mut names = std::mem::zeroed::<libc::utsname>();
        libc::uname(&mut names);
        let release = std::ffi::CStr::from_ptr(names.release.as_ptr())
            .to_str()
            .unwrap_or_default();
        let mut numbers = release
            .split(|c: char| !c.is_ascii_digit())
            .map(|number| number.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
    }
}

/// # Safety
/// The extent is a mapping of ours that nothing uses.
pub unsafe fn unmap(extent: Extent) {
    // SAFETY: by the caller's promise.
    unsafe {
        // Splitting a mapping fails at vm.max_map_count; the pages can still go back.
        if extent.len > 0 && libc::munmap(extent.as_ptr(), extent.len) != 0 {
            unlock(extent);
            let _ = discard(extent);
        }
    }
}

/// Makes unmapped addresses fault for good. It does nothing if any of them is in use.
pub fn fence(extent: Extent) {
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

/// Makes the pages resident and keeps them so.
pub fn lock(extent: Extent) -> Result<(), Error> {
    check_available(extent.len)?;
    // SAFETY: locking changes no contents.
    Errno::check(unsafe { libc::mlock(extent.as_ptr(), extent.len) }).map_err(|errno| {
        // A lock that fails while it populates stays in force.
        unlock(extent);
        lock_refusal(extent.len, errno)
    })
}

#[cold]
fn lock_refusal(len: usize, errno: Errno) -> Error {
    match (errno.0, soft_limit(libc::RLIMIT_MEMLOCK)) {
        (libc::ENOMEM | libc::EPERM, Some(limit)) => {
            let locked = read_number("/proc/self/status", "VmLck:").unwrap_or(0) * 1024;
            error!(
                LockLimit,
                "mlock of {len} bytes failed: {errno}; the locked-memory limit (RLIMIT_MEMLOCK) is {limit} bytes \
                 and {locked} are locked; raise it with `ulimit -l` (Docker: --ulimit memlock=-1) or grant CAP_IPC_LOCK"
            )
        }
        _ => error!(
            OutOfMemory,
            "out of memory: mlock of {len} bytes failed: {errno}"
        ),
    }
}

/// Locks pages that are resident already. Unlike [`lock`], it copies none that a fork shares.
pub fn lock_in_place(extent: Extent) -> Result<(), Errno> {
    // SAFETY: locking changes no contents.
    Errno::check(unsafe { libc::mlock2(extent.as_ptr(), extent.len, libc::MLOCK_ONFAULT) })
}

pub fn unlock(extent: Extent) {
    // SAFETY: unlocking changes no contents.
    unsafe { libc::munlock(extent.as_ptr(), extent.len) };
}

/// Copies words of this process that another thread may unmap meanwhile, which gives `EFAULT`.
#[cfg(feature = "haskell")]
pub fn read_if_mapped(
    address: usize,
    into: &mut [std::mem::MaybeUninit<usize>],
) -> Result<&[usize], Errno> {
    let len = size_of_val(into);
    let to = libc::iovec {
        iov_base: into.as_mut_ptr().cast(),
        iov_len: len,
    };
    let from = libc::iovec {
        iov_base: address as *mut libc::c_void,
        iov_len: len,
    };
    // SAFETY: the kernel checks `from`, and a full count means that it wrote all of `into`.
    unsafe {
        match usize::try_from(libc::process_vm_readv(libc::gettid(), &to, 1, &from, 1, 0)) {
            Ok(copied) if copied == len => {
                Ok(std::slice::from_raw_parts(into.as_ptr().cast(), into.len()))
            }
            Ok(_) => Err(Errno(libc::EFAULT)),
            Err(_) => Err(Errno::last()),
        }
    }
}
