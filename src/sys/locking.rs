//! Locking pages in memory, and living with the locks that the program takes.

use super::memory::{self, Extent};
use super::{Errno, capacity, figures, residency};
use crate::error::{Error, error};

/// Makes the pages resident and keeps them so.
pub fn lock(extent: Extent) -> Result<(), Error> {
    capacity::check_fits(extent.len)?;
    // SAFETY: locking changes no contents.
    Errno::check(unsafe { libc::mlock(extent.as_ptr(), extent.len) }).map_err(|errno| {
        // A lock that fails while it populates stays in force.
        unlock(extent);
        refusal(extent.len, errno)
    })
}

/// Locks the pages that are resident, and others when they are touched. Unlike [`lock`], it copies
/// none that a fork shares.
pub fn lock_on_fault(extent: Extent) -> Result<(), Errno> {
    // SAFETY: locking changes no contents.
    Errno::check(unsafe { libc::mlock2(extent.as_ptr(), extent.len, libc::MLOCK_ONFAULT) })
}

pub fn unlock(extent: Extent) {
    // SAFETY: unlocking changes no contents.
    unsafe { libc::munlock(extent.as_ptr(), extent.len) };
}

#[cold]
pub fn refusal(len: usize, errno: Errno) -> Error {
    match (errno.0, figures::soft_limit(libc::RLIMIT_MEMLOCK)) {
        (libc::ENOMEM | libc::EPERM, Some(limit)) => {
            memory::lock_limit_refusal(len, errno, limit, "")
        }
        _ => error!(
            OutOfMemory,
            "out of memory: locking {len} bytes failed: {errno}"
        ),
    }
}

/// What `mlockall` has the kernel do with new mappings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewMappings {
    Unlocked,
    LockedOnFault,
    Locked,
}

/// No call reports this, so it tries a page.
pub fn new_mappings() -> NewMappings {
    match memory::map_anywhere(memory::page_size(), libc::PROT_READ) {
        Err(Errno(libc::EAGAIN)) => NewMappings::Locked,
        Err(_) => NewMappings::Unlocked,
        // SAFETY: the page is ours, and is not handed out.
        Ok(page) => unsafe {
            let treatment = match memory::discard(page) {
                Err(Errno(libc::EINVAL)) if residency::of(page).resident > 0 => NewMappings::Locked,
                Err(Errno(libc::EINVAL)) => NewMappings::LockedOnFault,
                _ => NewMappings::Unlocked,
            };
            memory::unmap(page);
            treatment
        },
    }
}
