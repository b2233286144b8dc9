//! The counters and the settings, as all three interfaces see them.

use crate::device::{loss, marks, reuse, unlocks};
use crate::error::Error;
use crate::handle::deleters;
use crate::kind::Kind;
use crate::policy::{ATTEMPTS, PATIENCE};
use crate::pool::{Pool, Stats};
use crate::sys::{memory, report};
use std::time::Duration;

/// The kind's counters.
pub fn stats(kind: Kind) -> Stats {
    marks::poll();
    Pool::of(kind).stats()
}

/// Caps the bytes that the kind holds, in use or cached. `usize::MAX` lifts the cap.
///
/// Cached memory over the new limit goes back at once. CUDA memory that a device holds up for two
/// seconds, or that is freed later, goes back at the next trim or growth. Buffers in use stay valid.
pub fn set_limit(kind: Kind, bytes: usize) {
    marks::poll();
    let pool = Pool::of(kind);
    pool.set_limit(bytes);
    if pool.held() > bytes
        && (!kind.is_cuda() || pool.has_unused() && reuse::catch_up(Some(PATIENCE)) == Ok(true))
    {
        pool.give_back_all();
    }
}

/// Gives all of the kind's cached memory back to the OS, from every thread's cache, and ends any
/// [`reserve`]. It first lets the deleters of released buffers run, since they may free more.
///
/// Giving back CUDA memory waits for the work on the devices, and so does unlocking memory that was
/// page-locked in place and released. If that reaches [its timeout](crate::cuda::set_timeout), or a
/// deleter makes no progress for two seconds, this fails with [`Status::TimedOut`](crate::Status::TimedOut).
pub fn try_trim(kind: Kind) -> Result<(), Error> {
    let pool = Pool::of(kind);
    pool.end_reservation();
    let mut deleted = Ok(());
    // What one pass lets go of, such as a marked buffer or a deleter's, has to wait in the next.
    for _ in 0..ATTEMPTS {
        marks::poll();
        deleted = deleted.and_then(|()| deleters::await_queued());
        marks::poll();
        let must_wait = kind.is_cuda() && pool.has_unused() || unlocks::waiting_weight() > 0;
        let has_caught_up = must_wait && reuse::catch_up(None)?;
        if has_caught_up || !must_wait || !kind.is_cuda() {
            pool.give_back_all();
        }
        if !has_caught_up {
            break;
        }
    }
    deleted
}

/// [`try_trim`], which prints any error to standard error.
pub fn trim(kind: Kind) {
    if let Err(error) = try_trim(kind) {
        report(format_args!("trim is not finished: {error}"));
    }
}

/// Gets `bytes` of free memory now and faults it in, so that later requests need not.
///
/// From then on, what the kind holds goes back only by [`trim`], at a limit or when memory is
/// short. Reserving 0 bytes ends that.
pub fn reserve(kind: Kind, bytes: usize) -> Result<(), Error> {
    if kind.is_cuda() && bytes > 0 {
        loss::ready()?;
    }
    Pool::of(kind).reserve(bytes)
}

/// Has the kind's unused memory go back to the OS within this time, or with `None` stay cached.
///
/// The default is 3 seconds for `Aligned` and `Locked`, and 15 for `Contiguous`. CUDA memory never
/// goes back for being idle, since that would hold up launches.
pub fn set_idle_return(kind: Kind, within: Option<Duration>) {
    Pool::of(kind).set_idle_return(within);
}

/// Allows or forbids transparent huge pages for the memory that any kind but `Contiguous` gets from
/// now on. They are allowed by default.
pub fn set_huge_pages(is_allowed: bool) {
    memory::set_uses_huge_pages(is_allowed);
}

/// Lets `Contiguous` memory be hugetlb pages that io_uring could not hold in place, which is an
/// error by default. Such a page keeps its physical address only until the kernel migrates it.
pub fn allow_unanchored_hugetlb(is_allowed: bool) {
    crate::source::allow_unanchored(is_allowed);
}
