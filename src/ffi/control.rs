//! Statistics, limits and trim.

use super::error::{pinfold_error, status};
use super::{pinfold_kind, store};
use crate::allocate;
use crate::error::Status;
use crate::pool::Stats;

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
            } = allocate::stats(kind.try_into()?);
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
/// back at once, and buffers in use stay valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_set_limit(
    kind: pinfold_kind,
    bytes: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe {
        status(error, || {
            kind.try_into().map(|kind| allocate::set_limit(kind, bytes))
        })
    }
}

/// Lets queued deleters run, then gives all of the kind's cached memory back to the OS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pinfold_trim(kind: pinfold_kind, error: *mut pinfold_error) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || kind.try_into().map(allocate::trim)) }
}
