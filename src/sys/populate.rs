//! Making fresh pages resident on several threads. Zeroing them is most of the cost of page-locking.

use super::memory::{Extent, huge_page_size, page_size};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// Less than this does not repay starting a thread.
const BYTES_PER_THREAD: usize = 4 << 20;
const MOST_THREADS: usize = 16;

/// Touches each page. `MADV_POPULATE_WRITE` holds the address space's lock, so with it the first
/// thread keeps the others from starting.
///
/// # Safety
/// The extent is a fresh mapping that nothing else uses.
pub unsafe fn populate(extent: Extent) {
    let (page, step, next) = (
        page_size(),
        huge_page_size().max(2 << 20),
        AtomicUsize::new(extent.base),
    );
    let work = || {
        loop {
            let start = next.fetch_add(step, Relaxed);
            if start >= extent.end() {
                return;
            }
            for address in (start..extent.end().min(start + step)).step_by(page) {
                // SAFETY: the byte is in the extent, and is zero already.
                unsafe { (address as *mut u8).write_volatile(0) };
            }
        }
    };
    let wanted = (extent.len / BYTES_PER_THREAD).min(MOST_THREADS);
    if wanted < 2 {
        return work();
    }
    thread::scope(|scope| {
        for _ in 1..wanted.min(thread::available_parallelism().map_or(1, usize::from)) {
            // The others do the share of a thread that cannot start.
            let _ = thread::Builder::new()
                .stack_size(256 << 10)
                .spawn_scoped(scope, work);
        }
        work();
    });
}
