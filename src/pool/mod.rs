//! Carves the regions of every kind into blocks, and never touches their pages.
//!
//! A request is served by the first of these that can: the thread's `cache`, the kind's `blocks`
//! (shelves, slabs, free `spans`), and `growth` from the kind's source. `release` runs the other way.
//!
//! Locks are taken in this order: a pool's `source_calls`, `THREADS`, a pool's `blocks`.
//! A free waits only for the last, which is never held across a call to a source.

mod blocks;
mod cache;
mod class;
pub mod fork;
mod free_lists;
mod gate;
mod growth;
mod hint;
mod hold;
pub mod housekeeper;
mod lanes;
mod map;
mod misuse;
pub mod records;
mod release;
mod slab;
mod slot;
mod span;
mod spans;
mod threads;
mod watched;

pub use blocks::{Allocation, Found};
pub use hold::Hold;
pub use slot::Owner;

use crate::error::Error;
use crate::kind::Kind;
use crate::layout::Layout;
use crate::source::{self, Source};
use crate::sys::Errno;
use crate::sys::brief_lock::BriefLock;
use crate::sys::lock::Lock;
use blocks::Blocks;
use cache::Entered;
use class::{BinId, Class};
use growth::Growth;
use map::{Leaf, Mark};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// One kind's counters, exact when no other thread is at work.
#[non_exhaustive]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    /// The requested sizes of the buffers in use.
    pub live_bytes: usize,
    /// Memory in use or cached, which is what the limit caps.
    pub held_bytes: usize,
    /// The most that was ever held.
    pub peak_held_bytes: usize,
    /// The limit, or `usize::MAX` for none.
    pub limit_bytes: usize,
    /// Frees that were refused, of any kind or none.
    pub invalid_frees: usize,
}

pub struct Pool {
    kind: Kind,
    blocks: BriefLock<Blocks>,
    /// Held while the pool grows or shrinks, so that a request never fails for memory in transit.
    source_calls: Lock<Growth>,
    held: AtomicUsize,
    peak_held: AtomicUsize,
    limit: AtomicUsize,
    /// The held bytes of the region that the releasing thread has in hand. Written under `blocks`.
    releasing: AtomicUsize,
}

static POOLS: [Pool; 5] = [
    Pool::new(Kind::Aligned),
    Pool::new(Kind::Locked),
    Pool::new(Kind::CudaHost),
    Pool::new(Kind::CudaWriteCombined),
    Pool::new(Kind::Contiguous),
];

/// The hot path: a block from this thread's cache. Bad arguments find none.
#[inline(always)]
pub fn allocate_cached(kind: Kind, size: usize, align: usize, owner: Owner) -> Option<usize> {
    let class = Class::of_common(size, align)?;
    Entered::own()?.allocate(BinId::new(kind, class), size, owner)
}

/// [`allocate_cached`], with one more branch for the sizes over 16 MiB.
#[inline(always)]
pub fn allocate_any_cached(kind: Kind, size: usize, align: usize, owner: Owner) -> Option<usize> {
    Entered::own()?.allocate(BinId::new(kind, Class::of(size, align)?), size, owner)
}

/// Frees a block, or reports why it cannot. Null is ignored.
#[inline(always)]
pub fn free(address: usize, owner: Owner) {
    let is_cached = map::leaf(address)
        .is_some_and(|leaf| Entered::own().is_some_and(|cache| cache.free(leaf, address, owner)));
    if !is_cached {
        free_uncached(address, owner);
    }
}

/// `extern "C"` cannot unwind, which lets the hot path jump here and keep no stack frame.
#[cold]
#[inline(never)]
#[allow(improper_ctypes_definitions)]
extern "C" fn free_uncached(address: usize, owner: Owner) {
    let errno = Errno::last();
    // A panic has been printed, and a free has nobody to return it to.
    let _ = std::panic::catch_unwind(|| {
        let place = map::leaf(address).and_then(|leaf| Some((leaf, leaf.entry(address)?.bin())));
        let is_freed =
            place.is_some_and(|(leaf, bin)| Pool::of(bin.kind()).free(leaf, bin, address, owner));
        if !is_freed && address != 0 {
            misuse::invalid_free(address, find(address));
        }
    });
    // As `free` does, so that it can be called between a failure and its report.
    errno.restore();
}

/// The live block that holds `address`.
pub fn find(address: usize) -> Option<Found> {
    Some(Pool::around(address)?.blocks.lock().find(address)?.0)
}

impl Pool {
    const fn new(kind: Kind) -> Self {
        Self {
            kind,
            blocks: BriefLock::new(Blocks::new(kind)),
            source_calls: Lock::new(Growth::new()),
            held: AtomicUsize::new(0),
            peak_held: AtomicUsize::new(0),
            limit: AtomicUsize::new(usize::MAX),
            releasing: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub fn of(kind: Kind) -> &'static Pool {
        &POOLS[kind as usize]
    }

    pub fn all() -> impl Iterator<Item = &'static Pool> {
        POOLS.iter()
    }

    /// The only pool that can have a block at `address`.
    fn around(address: usize) -> Option<&'static Pool> {
        Some(Self::of(Mark::at_or_before(address)?.kind()))
    }

    fn source(&self) -> &'static dyn Source {
        source::of(self.kind)
    }

    /// Serves a request that missed the cache, calling the source if it must.
    #[inline]
    pub fn allocate(&self, layout: Layout, owner: Owner) -> Result<Allocation, Error> {
        match self.allocate_held(layout, owner)? {
            Some(allocation) => Ok(allocation),
            None => self.allocate_growing(layout, owner),
        }
    }

    /// Serves a request that missed the cache from what the pool holds, without a slow call.
    #[inline]
    pub fn allocate_held(&self, layout: Layout, owner: Owner) -> Result<Option<Allocation>, Error> {
        threads::ensure_cache();
        let shape = self.usual_shape(layout);
        let cache = Entered::own().filter(|_| shape.class != Class::UNCACHED);
        let bin = BinId::new(self.kind, shape.class);
        // Size 0 always misses.
        if let Some(address) = cache
            .as_ref()
            .and_then(|cache| cache.allocate(bin, layout.size(), owner))
        {
            return Ok(Some(Allocation {
                address,
                zeroed: false,
            }));
        }
        self.update(|blocks| {
            let allocation = blocks.allocate(shape, layout.size(), owner);
            if let Some(cache) = cache {
                cache.refill(bin, blocks);
            }
            allocation
        })
    }

    /// Returns whether the free was valid.
    #[inline]
    fn free(&self, leaf: &Leaf, bin: BinId, address: usize, owner: Owner) -> bool {
        threads::ensure_cache();
        let cache = Entered::own();
        if let Some(cache) = &cache {
            if cache.is_stale() {
                Self::all().for_each(|pool| cache.drain(pool.kind, &mut pool.blocks.lock()));
            }
            if cache.make_room(bin) && cache.free(leaf, address, owner) {
                housekeeper::notice_activity();
                return true;
            }
        }
        self.update(|blocks| {
            if let Some(cache) = cache {
                cache.shed(bin, blocks);
                if cache.free(leaf, address, owner) {
                    return true;
                }
            }
            blocks.free(address, owner)
        })
    }

    /// Changes the blocks under their lock, and tells the housekeeper what it needs to know.
    #[inline]
    fn update<T>(&self, change: impl FnOnce(&mut Blocks) -> T) -> T {
        let mut blocks = self.blocks.lock();
        let cached_before = blocks.spans.cached.bytes();
        let result = change(&mut blocks);
        let cached = blocks.spans.cached.bytes();
        drop(blocks);
        if cached > cached_before && self.excess(cached) > 0 {
            housekeeper::wake();
        }
        housekeeper::notice_activity();
        result
    }

    pub fn stats(&self) -> Stats {
        let threads = threads::THREADS.lock();
        let live = threads
            .live_bytes(self.kind)
            .wrapping_add(self.blocks.lock().live);
        Stats {
            // A free can be counted before its allocation while threads are at work.
            live_bytes: (live as isize).max(0) as usize,
            held_bytes: self.held.load(Relaxed),
            peak_held_bytes: self.peak_held.load(Relaxed),
            limit_bytes: self.limit(),
            invalid_frees: misuse::count(),
        }
    }

    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, bytes: usize) {
        let source_calls = self.source_calls.lock();
        self.limit.store(bytes, Relaxed);
        drop(source_calls);
        if self.held.load(Relaxed) > bytes {
            self.trim();
        }
    }
}
