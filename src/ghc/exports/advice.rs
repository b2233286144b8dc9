//! Telling Haskell what to do next, and hearing that it is done.

use super::wish::Wish;
use super::{quietly, step};
use crate::error::{Error, Status, error};
use crate::ffi::error::{pinfold_error, status};
use crate::ghc::collector::{Advice, Collector};
use crate::ghc::memory;
use crate::ghc::policy::{self, Placement, Request};
use crate::kind::Kind;
use crate::layout::Layout;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The advice's number in the low four bits, and its argument above.
pub fn encode(advice: Advice) -> usize {
    let (number, argument) = match advice {
        Advice::Place(Placement::Heap) => (0, 0),
        Advice::Place(Placement::Chunk(bytes)) => (1, bytes),
        Advice::Place(Placement::Shared(bytes)) => (2, bytes),
        Advice::Place(Placement::Tracked(bytes)) => (3, bytes),
        Advice::Place(Placement::Alone) => (4, 0),
        Advice::Nowhere => (5, 0),
        Advice::DropOpenGroups => (6, 0),
        Advice::Review { root, needs_alarm } => (7 + usize::from(needs_alarm), root),
        Advice::Collect(collections) => (9, collections as usize),
        Advice::ArmJanitor { round } => (10, round),
    };
    argument << 4 | number
}

/// Does nothing if another collection has followed so many, since one serves all who wanted it.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_make_collection_due(collections: u32) {
    let runtime = step(|collector| collector.runtime);
    if let Some(runtime) = runtime.filter(|runtime| runtime.clock().collections == collections) {
        runtime.make_collection_due();
    }
}

/// Calls that have taken dead groups from the collector, and are still freeing them.
static FREEING: AtomicUsize = AtomicUsize::new(0);

/// Frees the dead groups of `capability`, or all, outside the collector's lock.
fn advise(request: Option<(Kind, Request)>, capability: Option<usize>, has_swept: bool) -> usize {
    let asked = step(|collector| {
        let advice = collector.advise(request, has_swept);
        let dead = Some(collector.take_dead(capability)).filter(|dead| !dead.is_empty());
        (advice, dead.inspect(|_| _ = FREEING.fetch_add(1, Relaxed)))
    });
    let (advice, dead) = asked.unwrap_or((Advice::Nowhere, None));
    if let Some(dead) = dead {
        quietly(|| {
            drop(dead);
            Ok(())
        });
        FREEING.fetch_sub(1, Release);
    }
    // GHC ends the program when its heap cannot grow.
    let is_hopeless = |(kind, Request { bytes, .. })| {
        !policy::is_small(bytes) && !memory::may_fit_later(kind, bytes)
    };
    match advice == Advice::Place(Placement::Heap) && request.is_some_and(is_hopeless) {
        true => encode(Advice::Nowhere),
        false => encode(advice),
    }
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_advise(
    wish: Wish,
    size: usize,
    align: usize,
    capability: usize,
    has_swept: bool,
) -> usize {
    match quietly(|| Layout::new(size, align)) {
        None => encode(Advice::Nowhere),
        Some(_) => advise(
            Some((wish.kind(), wish.request(size, align))),
            Some(capability),
            has_swept,
        ),
    }
}

/// The advice for a caller that is not allocating.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_advise_idle(has_swept: bool) -> usize {
    advise(None, None, has_swept)
}

/// Why a request was refused.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_explain(
    size: usize,
    align: usize,
    error: *mut pinfold_error,
) -> Status {
    let explain = || {
        Layout::new(size, align)?;
        if !memory::may_fit_later(Kind::Aligned, size) {
            return Err(error!(
                OutOfMemory,
                "out of memory: {size} bytes are more than the machine or the limit has"
            ));
        }
        Err(match step(|collector| collector.is_distrusted) {
            Some(true) => error!(
                Unsupported,
                "this GHC does not free large objects as pinfold needs; use GHC 9.0 to 9.14. Until then \
                 only Aligned vectors, mallocPlainAlignedForeignPtrBytes and scoped buffers work"
            ),
            _ => Error::no_bookkeeping(),
        })
    };
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, explain) }
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_janitor_armed(round: usize) {
    step(|collector| collector.janitor_armed(round));
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_janitor_woke() {
    step(Collector::janitor_woke);
}

/// Stores how many groups with members are alive, and how many have died or been dissolved.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_progress(words: &mut [usize; 2]) {
    *words =
        step(|collector| [collector.occupied_groups(), collector.progress]).unwrap_or_default();
    // A trim that follows must find all that has died back in the pool.
    while FREEING.load(Acquire) > 0 {
        std::thread::yield_now();
    }
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_may_fit_later(wish: Wish, size: usize) -> bool {
    memory::may_fit_later(wish.kind(), size)
}
