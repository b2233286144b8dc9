//! A memory barrier that one thread pays for on behalf of all, so that the hot path needs none.

use super::{Errno, figures};
use std::sync::atomic::AtomicUsize;

fn membarrier(command: i32) -> i64 {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// Whether [`impose_on_all_threads`] can work. Without it, threads keep no caches.
pub fn is_available() -> bool {
    static COMMANDS: AtomicUsize = AtomicUsize::new(0);
    let commands = figures::remembered(&COMMANDS, || {
        membarrier(libc::MEMBARRIER_CMD_QUERY).max(0) as usize
    });
    commands as i32 & (libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED | libc::MEMBARRIER_CMD_GLOBAL) != 0
}

/// Readies the quick barrier. The first call takes some milliseconds if the process has several
/// threads, and any other is quick. A forked child inherits the result.
pub fn register() {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/// Returns once every thread of the process has passed a full memory barrier.
pub fn impose_on_all_threads() -> Result<(), Errno> {
    Errno::check(membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        // All that Linux 4.9, the Jetson TX2's, offers.
        .or_else(|_| Errno::check(membarrier(libc::MEMBARRIER_CMD_GLOBAL)))
}
