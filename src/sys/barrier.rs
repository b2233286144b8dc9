//! A fence that one thread pays for on behalf of all, so that the hot path needs none.

use super::Errno;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const UNCHOSEN: i32 = 0;
const NONE: i32 = -1;

/// The `membarrier` command that works here. A forked child inherits the registration.
static COMMAND: AtomicI32 = AtomicI32::new(UNCHOSEN);

fn membarrier(command: i32) -> i64 {
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }
}

/// Whether [`fence_all_threads`] can work. Without it, threads keep no caches.
pub fn is_available() -> bool {
    if COMMAND.load(Relaxed) == UNCHOSEN {
        let command = if membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) == 0 {
            libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED
        } else if membarrier(libc::MEMBARRIER_CMD_GLOBAL) == 0 {
            // All that Linux 4.9, the Jetson TX2's, offers.
            libc::MEMBARRIER_CMD_GLOBAL
        } else {
            NONE
        };
        COMMAND.store(command, Relaxed);
    }
    COMMAND.load(Relaxed) != NONE
}

/// Returns once every thread of the process has passed a full memory fence.
pub fn fence_all_threads() -> Result<(), Errno> {
    Errno::check(membarrier(COMMAND.load(Relaxed)))
}
