//! Statistics, limits, trim and the settings.

use super::error::{pinfold_error, status};
use super::{pinfold_kind, store};
use crate::control;
use crate::error::{Error, Status, error};
use crate::pool::Stats;
use std::time::Duration;

/// One kind's counters, exact when no other thread is at work.
#[repr(C)]
pub struct pinfold_stats {
    /// The requested sizes of the buffers in use.
    pub live_bytes: usize,
    /// Memory in use or cached, which is what the limit caps.
    pub held_bytes: usize,
    /// The most that was ever held.
    pub peak_held_bytes: usize,
    /// The limit, or SIZE_MAX for none.
    pub limit_bytes: usize,
    /// Frees that were refused, of any kind or none.
    pub invalid_frees: usize,
    pub reserved: [usize; 11],
}

/// Reads the kind's counters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_get_stats(
    kind: pinfold_kind,
    stats: *mut pinfold_stats,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: both pointers are null or the caller's.
    unsafe {
        status(error, || {
            let Stats {
                live_bytes,
                held_bytes,
                peak_held_bytes,
                limit_bytes,
                invalid_frees,
            } = control::stats(kind.try_into()?);
            let reserved = [0; _];
            store(
                stats,
                "stats",
                pinfold_stats {
                    live_bytes,
                    held_bytes,
                    peak_held_bytes,
                    limit_bytes,
                    invalid_frees,
                    reserved,
                },
            )
        })
    }
}

/// Caps the kind's `held_bytes`; SIZE_MAX lifts the cap. Cached memory over the new limit goes
/// back at once. CUDA memory that a device holds up for two seconds, or that is freed later, goes back at
/// the next trim or growth. Buffers in use stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_set_limit(
    kind: pinfold_kind,
    bytes: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        status(error, || {
            kind.try_into().map(|kind| control::set_limit(kind, bytes))
        })
    }
}

/// Lets queued deleters run, then gives all of the kind's cached memory back to the OS and ends any
/// pinfold_reserve. Giving back CUDA memory waits for the work on the devices. If that reaches
/// pinfold_cuda_set_timeout, or a deleter makes no progress for two seconds, it returns PINFOLD_TIMED_OUT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_trim(kind: pinfold_kind, error: *mut pinfold_error) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || control::try_trim(kind.try_into()?)) }
}

/// Gets `bytes` of free memory now and faults it in, so that later requests need not. From then on,
/// what the kind holds goes back only by pinfold_trim, at a limit or when memory is short.
/// Reserving 0 bytes ends that.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_reserve(
    kind: pinfold_kind,
    bytes: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || control::reserve(kind.try_into()?, bytes)) }
}

/// In place of a time.
pub const PINFOLD_NEVER: i64 = -1;

pub(super) fn time_or_never(milliseconds: i64, name: &str) -> Result<Option<Duration>, Error> {
    match milliseconds {
        PINFOLD_NEVER => Ok(None),
        0.. => Ok(Some(Duration::from_millis(milliseconds as u64))),
        _ => Err(error!(
            InvalidArgument,
            "the {name} of {milliseconds} ms is negative; PINFOLD_NEVER turns it off"
        )),
    }
}

/// Has the kind's unused memory go back to the OS within so many milliseconds, or PINFOLD_NEVER.
/// The default is 3000 for PINFOLD_ALIGNED and PINFOLD_LOCKED, and 15000 for PINFOLD_CONTIGUOUS. CUDA
/// memory never goes back for being idle, since that would hold up launches.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_set_idle_return(
    kind: pinfold_kind,
    milliseconds: i64,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        status(error, || {
            control::set_idle_return(kind.try_into()?, time_or_never(milliseconds, "idle time")?);
            Ok(())
        })
    }
}

/// Allows or forbids transparent huge pages for the memory that any kind but PINFOLD_CONTIGUOUS
/// gets from now on. They are allowed by default.
#[unsafe(no_mangle)]
pub extern "C" fn pinfold_set_huge_pages(is_allowed: bool) {
    control::set_huge_pages(is_allowed);
}

/// Lets PINFOLD_CONTIGUOUS memory be hugetlb pages that io_uring could not hold in place, which is
/// an error by default. Such a page keeps its physical address only until the kernel migrates it.
#[unsafe(no_mangle)]
pub extern "C" fn pinfold_allow_unanchored_hugetlb(is_allowed: bool) {
    control::allow_unanchored_hugetlb(is_allowed);
}
