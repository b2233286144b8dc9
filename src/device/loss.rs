//! Noticing that the context has died, and recovering.

use super::contexts;
use crate::error::Error;
use crate::kind::Kind;
use crate::pool::Pool;
use crate::source::cuda_home::{self as home, Home};
use crate::sys::cuda::is_forked_child;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Whether [`ready`] would have nothing to do.
#[inline(always)]
pub fn is_ready() -> bool {
    #[inline(never)]
    fn is_ready_elsewhere() -> bool {
        home::intact().is_some() && contexts::is_current_seen()
    }
    home::current().is_some_and(|home| {
        !is_forked_child() && (home.context.is_current() || is_ready_elsewhere())
    })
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
