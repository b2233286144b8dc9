//! What the Haskell package imports. Each call is one whole step of Note [Lifetimes].
//!
//! Only `pinfold_hs_allocate` with an `error` can wait; the rest are unsafe imports.

use super::runtime::Runtime;
use super::watch::{Item, Watch};
use super::{Advice, COLLECTOR, Collector};
use crate::allocate::{allocate_layout, is_ready, zero};
use crate::error::{Error, Status};
use crate::ffi::buffer::{borrow, null_handle, pinfold_buffer};
use crate::ffi::error::{guard, pinfold_error, status};
use crate::handle::Handle;
use crate::kind::Kind;
use crate::layout::Layout;
use crate::pool::{self, Owner, Pool};
use std::ptr::null_mut;

const ZEROED: usize = 1;
const IS_CHUNK: usize = 2;
/// Zeroing more than this would hold up other capabilities' collections.
const MAX_QUICKLY_ZEROED: usize = 256 << 10;

/// Runs one step. A panic has been printed, and gives `fallback`.
fn step<T>(fallback: T, change: impl FnOnce(&mut Collector) -> T) -> T {
    // SAFETY: no error is written.
    let outcome = unsafe { guard(null_mut(), || Ok(COLLECTOR.lock().as_mut().map(change))) };
    outcome.ok().flatten().unwrap_or(fallback)
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_start(runtime: &'static Runtime) {
    COLLECTOR
        .lock()
        .get_or_insert_with(|| Collector::new(runtime));
}

/// For the check at start-up: 1 if the name's object is dead, 0 if alive, else -1.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_is_dead(name: usize) -> isize {
    step(-1, |Collector { runtime, .. }| {
        let mut named = [-1];
        let _ = runtime.read_names(
            runtime.table(),
            &mut named,
            |_| name,
            |answer, is_dead| *answer = is_dead.into(),
        );
        named[0]
    })
}

/// The advice's number in the low three bits, and its argument above. `kind` is -1 for none.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_advise(kind: u32, may_collect: bool) -> usize {
    match step(Advice::Fail, |collector| {
        collector.advise(Kind::from_number(kind), may_collect)
    }) {
        Advice::Proceed { chunk } => chunk << 3,
        Advice::Sweep(collections) => (collections as usize) << 3 | 1,
        Advice::Tenure => 2,
        Advice::CollectMinor => 3,
        Advice::CollectMajor => 4,
        Advice::ArmJanitor { round } => round << 3 | 5,
        Advice::Fail => 6,
    }
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_sweep(collections: u32) {
    step((), |collector| collector.sweep(collections));
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_janitor_armed(round: usize) {
    step((), |collector| collector.armed_round = Some(round));
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_janitor_woke() {
    step((), |collector| collector.janitor_round += 1);
}

/// Allocates a block that is freed when `name` dies, and takes over `root` even on failure.
/// With no root, the caller frees it. With no `error`, it gives null rather than wait.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_allocate(
    root: usize,
    name: usize,
    kind: u32,
    size: usize,
    align: usize,
    flags: usize,
    error: *mut pinfold_error,
) -> usize {
    let (owner, tag, align) = if flags & IS_CHUNK != 0 {
        // Past a page, alignment keeps a block out of the caches. Chunks keep changing size, and
        // each size would strand its own there.
        (Owner::Chunk, Item::CHUNK, size.min(8192))
    } else {
        (Owner::Library, Item::BLOCK, align)
    };
    let allocate = || -> Result<Option<usize>, Error> {
        let (kind, layout) = (Kind::try_from(kind)?, Layout::new(size, align)?);
        let allocation = if !error.is_null() {
            Some(allocate_layout(kind, layout, owner)?)
        } else if is_ready(kind) && (flags & ZEROED == 0 || size <= MAX_QUICKLY_ZEROED) {
            Pool::of(kind).allocate_held(layout, owner)?
        } else {
            None
        };
        let Some(allocation) = allocation else {
            return Ok(None);
        };
        // SAFETY: the block is fresh, and has this size.
        unsafe {
            if flags & ZEROED != 0 {
                zero(allocation, size);
            }
            // Alignment costs memory too.
            let item = Item {
                token: allocation.address | tag,
                bytes: size.max(align.min(4096)),
            };
            if root != 0 {
                watch_or_release(root, name, item, kind)?;
            }
        }
        Ok(Some(allocation.address))
    };
    // SAFETY: `error` is null or the caller's.
    let address = unsafe { guard(error, allocate) }.ok().flatten();
    if address.is_none() && root != 0 {
        // SAFETY: no watch took the root.
        step((), |collector| unsafe { collector.runtime.free_root(root) });
    }
    address.unwrap_or(0)
}

/// # Safety
/// The item is the caller's to give.
unsafe fn watch_or_release(root: usize, name: usize, item: Item, kind: Kind) -> Result<(), Error> {
    let watched = step(Err(Error::no_bookkeeping()), |collector| {
        collector.watch_new(root, name, item, kind)
    });
    // SAFETY: no watch took the item.
    watched.inspect_err(|_| unsafe { item.release() })
}

/// Frees a block that was allocated with no root.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_free(address: usize) {
    pool::free(address, Owner::Library);
}

/// Retains a handle until `name` dies, and takes over `root` even on failure.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_watch_handle(
    root: usize,
    name: usize,
    buffer: *const pinfold_buffer,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: both pointers are null or the caller's, and the new count is ours to give.
    let outcome = unsafe {
        status(error, || {
            let handle = Handle::clone(&*borrow(buffer).ok_or_else(null_handle)?);
            let bytes = handle.extent().len;
            let token = handle.made_known()?.into_raw().as_ptr() as usize | Item::HANDLE;
            watch_or_release(root, name, Item { token, bytes }, Kind::Aligned)
        })
    };
    if outcome != Status::Ok {
        // SAFETY: no watch took the root.
        step((), |collector| unsafe { collector.runtime.free_root(root) });
    }
    outcome
}

/// The next survivor's root, or `none`. It is valid until the next collection.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_offer(none: usize) -> usize {
    step(None, |collector| {
        // An unconfirmed scan may be about to free the root.
        collector
            .unconfirmed_table
            .is_none()
            .then(|| collector.watches.offer())?
    })
    .unwrap_or(none)
}

/// Stores the token and the bytes of an offered watch, whose key the caller keeps alive.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_offered_item(name: usize, words: &mut [usize; 2]) {
    let item = step(None, |collector| collector.watches.offered_item(name));
    *words = item.map_or([0; 2], |item| [item.token, item.bytes]);
}

#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_settle(name: usize, has_finalizer: bool) {
    step(
        (),
        |Collector {
             watches,
             pace,
             runtime,
             ..
         }| watches.settle(name, has_finalizer, pace, runtime),
    );
}

/// From a key's finalizer: frees the item when `name` dies. With no root, the name is a batch's
/// that the caller keeps alive, and may be refused. With one, only exhausted memory refuses it.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_adopt(root: usize, name: usize, token: usize, bytes: usize) -> bool {
    let item = Item { token, bytes };
    step(
        false,
        |Collector {
             watches,
             pace,
             runtime,
             ..
         }| {
            let is_adopted = match root {
                0 => watches.join(name, item),
                _ => watches
                    .add_dying(Watch::new(root, name, item, runtime.clock()))
                    .is_ok(),
            };
            if is_adopted {
                watches.finalized(item, pace, runtime);
            } else if root != 0 {
                // SAFETY: no watch took the root.
                unsafe { runtime.free_root(root) };
            }
            is_adopted
        },
    )
}

/// Stores how many items are not yet freed, how many have been, and how many finalizers have run.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_progress(words: &mut [usize; 3]) {
    *words = step([0; 3], |Collector { watches, .. }| {
        [watches.outstanding(), watches.released, watches.adopted]
    });
}

/// The kind of the pool's block at `address`, or -1. It never asks CUDA.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_kind_at(address: usize) -> isize {
    pool::find(address)
        .filter(|found| !found.region.lost)
        .map_or(-1, |found| found.kind as isize)
}

/// Whether the request could be met once other memory is freed.
#[unsafe(no_mangle)]
extern "C" fn pinfold_hs_may_fit_later(kind: u32, size: usize) -> bool {
    let limit = Kind::from_number(kind).map_or(0, |kind| Pool::of(kind).limit());
    size <= limit && size <= crate::sys::memory::total()
}

/// Fails unless `count` elements of `each` bytes make a valid size.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_check_array(
    count: usize,
    each: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || crate::layout::array_size(count, each).map(drop)) }
}

/// Fails unless the buffer around `address` can be marked on a stream. A safe import.
#[unsafe(no_mangle)]
unsafe extern "C" fn pinfold_hs_check_markable(
    address: usize,
    error: *mut pinfold_error,
) -> Status {
    // SAFETY: `error` is null or the caller's.
    unsafe { status(error, || crate::cuda::streams::claim(address).map(drop)) }
}
