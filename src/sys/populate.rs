//! Making fresh pages resident on several threads. Zeroing them is most of the cost of page-locking.

use super::memory::{Extent, huge_page_size, page_size};
use super::thread;
use crate::policy;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Touches each page. `MADV_POPULATE_WRITE` holds the address space's lock, so with it the first
/// thread keeps the others from starting.
///
/// # Safety
/// The extent is a fresh mapping that nothing else uses.
pub unsafe fn populate(extent: Extent) {
    // SAFETY: by the caller's promise.
    unsafe { populate_on(None, extent) }
}

/// [`populate`], with pages from this NUMA node where one is named.
///
/// # Safety
/// As for [`populate`].
pub unsafe fn populate_on(node: Option<u32>, extent: Extent) {
    let (page, step) = (page_size(), huge_page_size().max(policy::GRANULE));
    let next = AtomicUsize::new(extent.base);
    let work = || {
        loop {
            let start = next.fetch_add(step, Relaxed);
            if start >= extent.end() {
                return;
            }
            for address in (start..extent.end().min(start + step)).step_by(page) {
                // SAFETY: the byte is in the extent, and nothing depends on its value but as zero.
                unsafe { (address as *mut u8).write_volatile(0) };
            }
        }
    };
    let helpers = policy::populate_helpers(extent.len, thread::cpu_count());
    if helpers > 0 || node.is_some() {
        prefer_node(node, extent);
    }
    thread::with_helpers(work, helpers, work);
}

/// Pages come from the NUMA node of whoever touches them first, and the helpers run anywhere. This asks
/// for the given node or else the caller's, unless the program has a policy of its own. It is only a hint.
fn prefer_node(wanted: Option<u32>, extent: Extent) {
    let (mut policy, mut node, none) = (-1i32, u32::MAX, std::ptr::null_mut::<u8>());
    let mut nodes = [0u64; 16];
    // SAFETY: each pointer is null or a valid place, and a policy changes no contents.
    unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &mut policy,
            none,
            0usize,
            none,
            0usize,
        );
        libc::syscall(libc::SYS_getcpu, none, &mut node, none);
        let node = wanted.unwrap_or(node);
        if let Some(word) = nodes
            .get_mut(node as usize / 64)
            .filter(|_| policy == libc::MPOL_DEFAULT)
        {
            *word = 1 << (node % 64);
            let (mode, bits) = (libc::MPOL_PREFERRED as usize, 64 * nodes.len() + 1);
            libc::syscall(
                libc::SYS_mbind,
                extent.base,
                extent.len,
                mode,
                nodes.as_ptr(),
                bits,
                0usize,
            );
        }
    }
}
