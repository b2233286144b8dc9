//! One kind's pool, as the layers above see it: the way from a thread's cache down to the source.

use super::cache::{Entered, threads};
use super::central::{self, Allocation, Central, Found};
use super::class::{BinId, Class};
use super::map::{Label, Leaf, Owner};
use super::supply::{self, Refusal, Request, Supply};
use super::{budget, epoch, idle, misuse};
use crate::error::Error;
use crate::kind::Kind;
use crate::layout::Layout;
use crate::policy::{self, Backlog};
use crate::source::{self, Region};
use crate::sys::checker;
use crate::sys::memory::Extent;
use std::time::Duration;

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

#[derive(Clone, Copy)]
pub struct Pool(Kind);

/// The live block that holds `address`.
pub fn find(address: usize) -> Option<Found> {
    Some(
        central::of(Label::at_or_before(address)?.kind())
            .lock()
            .find(address)?
            .0,
    )
}

impl Pool {
    #[inline]
    pub fn of(kind: Kind) -> Self {
        Self(kind)
    }

    #[inline]
    fn supply(self) -> &'static Supply {
        supply::of(self.0)
    }

    /// Serves a request that missed the cache from what the pool holds, without a slow call.
    /// On `None`, call [`Pool::allocate_growing`].
    #[inline]
    pub fn allocate_held(self, layout: Layout, owner: Owner) -> Result<Option<Allocation>, Error> {
        threads::ensure_cache();
        let mut shape = self.supply().usual_shape(layout);
        let cache = Entered::own().filter(|_| shape.class != Class::UNCACHED);
        let bin = BinId::new(self.0, shape.class);
        // Size 0 always misses, and so do the sizes that the hot path leaves out.
        let classes = self.supply().classes_serving(shape.class);
        let from = |cache: &Entered| {
            let pop = |class| cache.allocate(BinId::new(self.0, class), layout.size(), owner);
            (classes.clone().find_map(pop))
                .or_else(|| cache.allocate_waited(self.0, shape.class, layout.size(), owner))
        };
        if let Some(address) = cache.as_ref().and_then(from) {
            return Ok(Some(Allocation {
                address,
                zeroed: false,
            }));
        }
        self.update(|central| {
            if self.supply().has_untold_loss() {
                return Ok(None);
            }
            let (waiter, refiller) = match epoch::is_delayed(self.0) {
                true => (cache, None),
                false => (None, cache),
            };
            waiter.inspect(|cache| cache.wait_for(bin, central));
            if let Some(class) = classes.clone().find(|&class| central.has_shelved(class)) {
                shape.raise_to(class);
            }
            let allocation = central.allocate(shape, layout.size(), owner);
            refiller.inspect(|cache| cache.refill(bin, central));
            allocation
        })
    }

    /// Serves a request with the source's help. Memory whose release waits for a device goes back
    /// only with `may_wait`.
    pub fn allocate_growing(self, request: Request, may_wait: bool) -> Result<Allocation, Refusal> {
        let allocation = self.supply().allocate(request, may_wait);
        self.note_growth();
        allocation
    }

    /// Has freed blocks wait for their epochs to end, or lets them and all that wait be used at once.
    pub fn set_delayed(self, is_delayed: bool) {
        epoch::set_delayed(self.0, is_delayed);
        threads::drain_all(self.0, || {
            let mut central = central::of(self.0).lock();
            if !is_delayed {
                central.waiting.waive();
                central.end_waits();
            }
        });
    }

    /// What waits in the pool and in this thread's cache.
    pub fn backlog(self) -> Backlog {
        let cache = Entered::own();
        let own = cache.as_ref().map(|cache| &cache.waiting[self.0 as usize]);
        let (own_open, own_sealed) = own.map_or((0, 0), |own| own.blocks().weights());
        let central = central::of(self.0).lock();
        let (open, sealed) = central.waiting.weights();
        Backlog {
            unfenced: own_open + open + central.freed_in_flight(),
            fenced: own_sealed + sealed,
            in_other_threads: own.map_or(0, |own| own.others_places()),
            cap: budget::waiting_cap(),
        }
    }

    /// Whether growing should first wait for the devices, so that it can give back what does not fit.
    pub fn has_much_to_shed(self) -> bool {
        let free_spans = || central::of(self.0).lock().spans.cached.bytes();
        epoch::is_delayed(self.0)
            && !self.supply().has_reservation()
            && policy::sheds_at_a_wait(free_spans(), self.supply().held(), budget::waiting_cap())
    }

    /// Whether any block waits, or any memory could go back. It empties the threads' caches.
    pub fn has_unused(self) -> bool {
        self.supply().has_unused()
    }

    pub fn held(self) -> usize {
        self.supply().held()
    }

    pub(super) fn note_growth(self) {
        if source::of(self.0).has_chores() {
            idle::wake(self.0);
        }
        idle::notice_activity(self.0);
    }

    /// Returns whether the free was valid.
    #[inline]
    pub(super) fn free(self, leaf: &Leaf, bin: BinId, address: usize, owner: Owner) -> bool {
        threads::ensure_cache();
        let cache = Entered::own();
        if let Some(cache) = &cache {
            if cache.is_stale() {
                Kind::ALL
                    .into_iter()
                    .for_each(|kind| cache.drain(kind, &mut central::of(kind).lock()));
            }
            if cache.make_place(bin) && cache.free(leaf, address, owner) {
                idle::notice_activity(self.0);
                return true;
            }
        }
        self.update(|central| {
            if let Some(cache) = cache {
                cache.shed(bin, central);
                if cache.free(leaf, address, owner) {
                    return true;
                }
            }
            central.free(address, owner)
        })
    }

    /// Makes a change under the pool's lock, and sees to it that what it frees goes back in time.
    #[inline]
    pub(super) fn update<T>(self, change: impl FnOnce(&mut Central) -> T) -> T {
        let mut central = central::of(self.0).lock();
        let free_before = central.spans.cached.bytes();
        let result = change(&mut central);
        let free_spans = central.spans.cached.bytes();
        drop(central);
        if free_spans > free_before && self.supply().may_have_excess(free_spans) {
            self.supply().shed_excess_now();
        }
        idle::notice_activity(self.0);
        result
    }

    /// Zeroes a block. Fresh pages stay untouched, and so do those of a large block that was
    /// little used, so that they cost nothing until they are written.
    ///
    /// # Safety
    /// The block has at least `size` bytes, and nothing else uses it.
    #[inline]
    pub unsafe fn zero(self, allocation: Allocation, size: usize) {
        let block = Extent {
            base: allocation.address,
            len: size,
        };
        // A program that reserves memory wants it resident, and a checker must see the zeros written.
        let may_discard = || !self.supply().has_reservation() && !checker::is_active();
        // SAFETY: by the caller's promise.
        unsafe {
            let is_zero = allocation.zeroed
                || size >= policy::LEAST_TO_DISCARD
                    && may_discard()
                    && source::of(self.0).zero_lazily(block);
            if !is_zero {
                block.as_ptr().write_bytes(0, size);
            }
        }
    }

    pub fn stats(self) -> Stats {
        Stats {
            live_bytes: threads::live_bytes(self.0),
            held_bytes: self.supply().held(),
            peak_held_bytes: self.supply().peak_held(),
            limit_bytes: self.limit(),
            invalid_frees: misuse::count(),
        }
    }

    pub fn limit(self) -> usize {
        self.supply().limit()
    }

    pub fn set_limit(self, bytes: usize) {
        self.supply().set_limit(bytes);
    }

    /// Gives back all that no buffer uses. For some kinds that waits for a device.
    pub fn give_back_all(self) {
        self.supply().give_back_all();
    }

    pub fn set_idle_return(self, within: Option<Duration>) {
        idle::set_idle_return(self.0, within);
    }

    pub fn reserve(self, bytes: usize) -> Result<(), Error> {
        threads::ensure_cache();
        let reserved = self.supply().reserve(bytes);
        idle::notice_activity(self.0);
        reserved
    }

    pub fn end_reservation(self) {
        self.supply().end_reservation();
    }

    /// Drops the cached blocks of the regions that `is_lost` picks. Their live blocks can still
    /// be freed, and are never handed out again. `is_lost` runs under the pool's lock.
    pub fn lose_regions(self, is_lost: impl Fn(&Region) -> bool) {
        threads::drain_all(self.0, || {
            let mut central = central::of(self.0).lock();
            central.clear_shelves();
            central.lose_regions(|record| is_lost(&record.region.get()));
        });
        idle::wake(self.0);
    }
}
