//! The counters and the settings, as all three interfaces see them.

use crate::device::{loss, marks};
use crate::error::Error;
use crate::handle::deleters;
use crate::kind::Kind;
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
/// Cached memory over the new limit goes back at once or, where a device holds it up, as soon as it
/// can. Buffers in use stay valid.
pub fn set_limit(kind: Kind, bytes: usize) {
    marks::poll();
    Pool::of(kind).set_limit(bytes);
}

/// Gives all of the kind's cached memory back to the OS, from every thread's cache, and ends any
/// [`reserve`]. It first lets the deleters of released buffers run, since they may free more.
///
/// If a deleter or a device makes no progress for two seconds, it gives back the rest and fails
/// with [`Status::TimedOut`](crate::Status::TimedOut).
pub fn try_trim(kind: Kind) -> Result<(), Error> {
    marks::poll();
    let deleted = deleters::await_queued();
    marks::poll();
    deleted.and(Pool::of(kind).trim())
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
/// The default is 3 seconds for `Aligned` and `Locked`, and 15 for the others.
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
