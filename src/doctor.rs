//! What works on this machine, found by trying it. Nothing here changes a setting.

use crate::allocate::allocate;
use crate::error::Error;
use crate::kind::Kind;
use crate::pool::{self, Owner, Pool};
use crate::sys::hugetlb::Reserve;
use crate::sys::pagemap::Pagemap;
use crate::sys::{figures, locking, memory};
use std::fs;

/// Allocates, writes and frees a page of this kind. The error says why that fails and what to change.
///
/// A kind that held no memory before holds none afterwards. A CUDA kind starts the driver.
pub fn probe(kind: Kind) -> Result<(), Error> {
    let (pool, page) = (Pool::of(kind), memory::page_size());
    let was_unused = pool.stats().held_bytes == 0;
    let data = allocate(kind, page, page, Owner::Library)?;
    // SAFETY: the block is fresh, and a page long.
    unsafe { data.write_volatile(1) };
    pool::free(data.as_ptr() as usize, Owner::Library);
    if was_unused {
        crate::control::try_trim(kind)?;
    }
    Ok(())
}

/// Whether this process may learn physical addresses. The error names the privilege.
pub fn probe_physical_addresses() -> Result<(), Error> {
    Pagemap::open_privileged().map(drop)
}

/// What the OS offers this process. For CUDA, see [`cuda::describe`](crate::cuda::describe).
#[non_exhaustive]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machine {
    /// The size of an ordinary page.
    pub page_size: usize,
    /// The size of a transparent huge page, if the kernel has them.
    pub transparent_huge_page_size: Option<usize>,
    /// When page faults use them: `always`, `madvise` or `never`.
    pub transparent_huge_page_mode: String,
    /// The reserve of each size of hugetlb page, from the smallest up.
    pub hugetlb: Vec<Hugetlb>,
    /// `RLIMIT_MEMLOCK` in bytes, if there is a limit.
    pub lock_limit: Option<usize>,
    /// Whether a lock beyond the limit fails. With `CAP_IPC_LOCK` it does not.
    pub lock_limit_applies: bool,
    /// The number of NUMA nodes.
    pub numa_nodes: usize,
}

/// The hugetlb pages of one size.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hugetlb {
    /// The size of each.
    pub page_size: usize,
    /// How many are reserved.
    pub total_pages: usize,
    /// How many of those can still be had.
    pub free_pages: usize,
}

/// Reads the machine's present settings.
pub fn machine() -> Machine {
    let page_size = memory::page_size();
    let lock_limit = figures::soft_limit(libc::RLIMIT_MEMLOCK);
    let hugetlb = Reserve::all().map(|reserve| Hugetlb {
        page_size: reserve.page_size,
        total_pages: reserve.total(),
        free_pages: reserve.free(),
    });
    Machine {
        page_size,
        transparent_huge_page_size: Some(memory::huge_page_size()).filter(|&size| size > page_size),
        transparent_huge_page_mode: transparent_mode().unwrap_or_else(|| "never".into()),
        hugetlb: hugetlb.collect(),
        lock_limit,
        lock_limit_applies: lock_limit.is_some_and(|limit| !can_lock_beyond(limit)),
        numa_nodes: numa_nodes().max(1),
    }
}

/// Each size has had its own setting since Linux 6.8, which may defer to the common one.
fn transparent_mode() -> Option<String> {
    let chosen = |folder: &str| {
        let path = format!("/sys/kernel/mm/transparent_hugepage/{folder}/enabled");
        let choices = fs::read_to_string(path).ok()?;
        choices.split(['[', ']']).nth(1).map(str::to_owned)
    };
    chosen(&format!("hugepages-{}kB", memory::huge_page_size() / 1024))
        .filter(|mode| mode != "inherit")
        .or_else(|| chosen(""))
}

/// A capability shown in a user namespace does not lift the limit, so only trying tells.
fn can_lock_beyond(limit: usize) -> bool {
    let page = memory::page_size();
    let len = (limit.min(crate::MAX_SIZE) / page + 1) * page;
    memory::map(len, 1, false).is_ok_and(|untouched| {
        let is_locked = locking::lock_on_fault(untouched).is_ok();
        // SAFETY: the mapping was just made, and has not been handed out.
        unsafe { memory::unmap(untouched) };
        is_locked
    })
}

fn numa_nodes() -> usize {
    let entries = fs::read_dir("/sys/devices/system/node")
        .into_iter()
        .flatten();
    entries
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"node"))
        .count()
}
