//! How much memory this process may use: the machine's, within its cgroups and rlimits.

use super::figures::{self, number_after, read_number, soft_limit};
use super::memory;
use crate::error::{Error, error};
use crate::policy::{self, Capacity};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Where one version of cgroups keeps its figures.
struct Cgroups {
    /// What precedes the path in the process's list of cgroups.
    prefix: &'static str,
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` that count what the kernel can drop to make room.
    droppable: &'static [&'static str],
}

/// Version 1 comes first: where both are mounted, it has the memory controller.
const VERSIONS: [Cgroups; 2] = [
    Cgroups {
        prefix: "memory:",
        root: "/sys/fs/cgroup/memory",
        limit: "memory.limit_in_bytes",
        usage: "memory.usage_in_bytes",
        droppable: &["total_inactive_file ", "total_active_file "],
    },
    Cgroups {
        prefix: ":",
        root: "/sys/fs/cgroup",
        limit: "memory.max",
        usage: "memory.current",
        droppable: &["inactive_file ", "active_file ", "slab_reclaimable "],
    },
];

/// The present figures. It reads several of the kernel's files, which takes about 50 µs.
pub fn read() -> Capacity {
    let installed = memory::installed();
    let available = read_number("/proc/meminfo", "MemAvailable:").map(|kib| kib * 1024);
    let rlimit = address_limit();
    let mut capacity = Capacity {
        total: installed.min(rlimit.unwrap_or(usize::MAX)),
        available: available.unwrap_or(installed),
        has_address_limit: rlimit.is_some(),
    };
    let mut path = [0u8; 512];
    if let Some((cgroups, path)) = own_cgroup(&mut path) {
        // A container may see its own cgroup as the root, where the longer paths do not exist.
        let ancestors = std::iter::successors(Some(path), |path| Some(path.rsplit_once('/')?.0));
        for (limit, available) in ancestors.filter_map(|path| cgroups.figures(path, installed)) {
            capacity.total = capacity.total.min(limit);
            capacity.available = capacity.available.min(available);
        }
    }
    capacity
}

fn address_limit() -> Option<usize> {
    [libc::RLIMIT_AS, libc::RLIMIT_DATA]
        .into_iter()
        .filter_map(soft_limit)
        .min()
}

/// How many addresses a region may take before they are needed.
pub fn spare_addresses() -> usize {
    let lock_limit = soft_limit(libc::RLIMIT_MEMLOCK);
    policy::spare_addresses(memory::installed(), address_limit().is_some(), lock_limit)
}

fn own_cgroup(space: &mut [u8]) -> Option<(&'static Cgroups, &str)> {
    let (cgroups, len) = figures::read("/proc/thread-self/cgroup", |text| {
        VERSIONS.iter().find_map(|cgroups| {
            let mut entries = text
                .lines()
                .filter_map(|line| Some(line.split_once(':')?.1));
            let path = entries.find_map(|entry| entry.strip_prefix(cgroups.prefix))?;
            let path = path.trim_end_matches('/').as_bytes();
            space.get_mut(..path.len())?.copy_from_slice(path);
            Some((cgroups, path.len()))
        })
    })?;
    Some((cgroups, str::from_utf8(&space[..len]).ok()?))
}

impl Cgroups {
    /// The cgroup's limit and what is left of it, if it has one below `installed`.
    fn figures(&self, path: &str, installed: usize) -> Option<(usize, usize)> {
        let root = self.root;
        let number = |name| read_number(format_args!("{root}{path}/{name}"), "");
        let limit = number(self.limit).filter(|&limit| limit < installed)?;
        let droppable = figures::read(format_args!("{root}{path}/memory.stat"), |text| {
            let counts = self
                .droppable
                .iter()
                .filter_map(|label| number_after(text, label));
            Some(counts.sum::<usize>())
        });
        let used = number(self.usage)?.saturating_sub(droppable?);
        Some((limit, limit.saturating_sub(used)))
    }
}

/// Refuses to make more resident than there is room for: trying would wake the OOM killer.
pub fn check_fits(len: usize) -> Result<(), Error> {
    static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
    let unchecked = UNCHECKED.fetch_add(len, Relaxed).saturating_add(len);
    if unchecked < policy::UNCHECKED_RESIDENT {
        return Ok(());
    }
    match read() {
        capacity if policy::fits_in_memory(len, capacity) => {
            UNCHECKED.store(0, Relaxed);
            Ok(())
        }
        Capacity {
            total, available, ..
        } => Err(error!(
            OutOfMemory,
            "out of memory: {len} more bytes must be resident, and {available} are available of the {total} that \
             this process may use; free memory, or raise the limit of its cgroup (Docker: --memory)"
        )),
    }
}
