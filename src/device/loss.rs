//! Noticing that the context has died, and recovering.

use super::contexts;
use crate::error::Error;
use crate::kind::Kind;
use crate::pool::{Pool, epoch};
use crate::source::cuda_home::{self as home, Home};
use crate::sys::cuda::{current_context, is_forked_child};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Whether [`ready`] would have nothing to do.
#[inline(always)]
pub fn is_ready() -> bool {
    let Some(home) = home::current().filter(|_| !is_forked_child()) else {
        return false;
    };
    // With no fences, no other context matters.
    let current = match home.is_primary && !epoch::is_delayed(Kind::CudaHost) {
        true => Ok(None),
        false => current_context(),
    };
    match current {
        Ok(Some(handle)) if handle == home.context.handle => {
            home.context.is_unchanged() == Ok(true)
        }
        Ok(other) => {
            home.is_alive() == Ok(true)
                && other.is_none_or(|handle| contexts::find(handle).is_some())
        }
        Err(_) => false,
    }
}

/// The home, with all our mappings registered in it. It is found now if it must be. The thread's own
/// context has been seen.
#[inline]
pub fn ready() -> Result<&'static Home, Error> {
    #[cold]
    fn prepare() -> Result<&'static Home, Error> {
        let home = home::intact().map_or_else(|| home::establish(write_off), Ok)?;
        contexts::see_current().map(|()| home)
    }
    is_ready()
        .then(home::current)
        .flatten()
        .map_or_else(prepare, Ok)
}

/// Registers our mappings again if the context has died. If that fails, they work as pageable memory.
pub fn recover() {
    if home::current().is_some() {
        let _ = ready();
    }
}

/// Tells the pools what the driver has taken, and makes no context. Returns whether that may be news.
pub fn notice() -> Result<bool, Error> {
    let Some(home) = home::current().filter(|_| !is_forked_child()) else {
        return Ok(false);
    };
    let is_alive = home.is_alive();
    let is_alive = is_alive.map_err(|failure| {
        failure.explain(format_args!(
            "tell whether the driver's memory is still there"
        ))
    })?;
    if !is_alive {
        write_off(home.life);
    }
    // Another thread may have written off an earlier life a moment ago.
    Ok(!is_alive || home.life > 1)
}

#[cold]
fn write_off(life: usize) {
    static WRITTEN_OFF: AtomicUsize = AtomicUsize::new(0);
    // Pairs with the update below, so that a thread that skips the work sees it done.
    if WRITTEN_OFF.load(Acquire) < life {
        for kind in Kind::ALL.into_iter().filter(|kind| kind.is_cuda()) {
            Pool::of(kind).lose_regions(|region| region.revocable && region.token <= life);
        }
        WRITTEN_OFF.fetch_max(life, Release);
    }
}
