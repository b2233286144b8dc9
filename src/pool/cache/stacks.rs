//! One thread's stacks of free blocks, and the hot path through them.

use super::bin::Bin;
use super::gate::Gate;
use super::own_waiting::OwnWaiting;
use super::spare_records::SpareRecords;
use crate::kind::Kind;
use crate::policy;
use crate::pool::central::{Central, Lane};
use crate::pool::class::{BinId, Class};
use crate::pool::hint::in_register;
use crate::pool::map::{Block, Entry, Leaf, Owner};
use crate::pool::{budget, epoch};
use crate::sys::fixed_offset::FixedOffset;
use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The bytes that all threads' stacks have places for.
static ALL_PLACES: AtomicUsize = AtomicUsize::new(0);

pub fn are_over_budget() -> bool {
    ALL_PLACES.load(Relaxed) > 2 * budget::bounds().all_threads
}

/// All zero is a closed, empty cache.
#[repr(C, align(64))]
pub struct Cache {
    pub gate: Gate,
    pub is_forking: AtomicBool,
    /// Set once, before the cache opens.
    pub lane: Cell<Lane>,
    /// The bytes that the stacks have places for.
    places: Cell<usize>,
    /// How often a stack has been refused its first place.
    refusals: Cell<usize>,
    bins: [Bin; BinId::COUNT],
    /// Whether this thread has allocated from each bin.
    allocates: [Cell<bool>; BinId::COUNT],
    /// For each kind. One that delays reuse has these in place of stacks.
    pub waiting: [OwnWaiting; Kind::ALL.len()],
    pub spare_records: SpareRecords,
}

// SAFETY: the cells are used by one thread at a time; see Note [Borrowing a cache].
unsafe impl Sync for Cache {}

/// Stands in for the cache of a thread that has yet to get one, so that the hot path need not ask.
// SAFETY: all zero is a closed, empty cache.
pub static NOT_YET: Cache = unsafe { std::mem::zeroed() };

thread_local! {
    /// A cache lives until its thread has put another here.
    pub static OWN: Cell<&'static Cache> = const { Cell::new(&NOT_YET) };
}

pub static OWN_OFFSET: FixedOffset<Cache> = FixedOffset::new(&OWN);

/// The right to use a cache's stacks.
pub struct Entered(&'static Cache);

impl Entered {
    /// This thread's cache, unless it has none or has lent it.
    #[inline(always)]
    pub fn own() -> Option<Self> {
        Self::at(Cache::own())
    }

    /// [`Entered::own`], unless finding the cache would take a call.
    #[inline(always)]
    pub fn own_quickly() -> Option<Self> {
        Self::at(OWN_OFFSET.read()?)
    }

    #[inline(always)]
    fn at(cache: &'static Cache) -> Option<Self> {
        cache.gate.enter().then(|| Self(cache))
    }
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.gate.leave();
    }
}

impl Deref for Entered {
    type Target = Cache;

    #[inline(always)]
    fn deref(&self) -> &Cache {
        self.0
    }
}

/// Except for `own` and `live_bytes`, these are for whoever has entered or borrowed the cache.
impl Cache {
    #[inline(always)]
    pub fn own() -> &'static Cache {
        OWN_OFFSET.read().unwrap_or_else(|| OWN.get())
    }

    #[inline(always)]
    fn bin(&self, id: BinId) -> &Bin {
        let bin = self.bins.as_ptr().wrapping_add(id.index());
        // SAFETY: an index is below `COUNT`.
        unsafe { &*(in_register(bin as usize) as *const Bin) }
    }

    #[inline(always)]
    pub fn allocate(&self, id: BinId, size: usize, owner: Owner) -> Option<usize> {
        let bin = self.bin(id);
        let block = bin.pop_if_kept()?;
        block.slot().hand_out(block.address, size, owner);
        bin.add_live(size);
        Some(block.address)
    }

    /// Returns false if the pointer is not plainly valid, or there is no place for it.
    #[inline(always)]
    pub fn free(&self, leaf: &Leaf, address: usize, owner: Owner) -> bool {
        let Some(entry) = leaf.entry(address) else {
            return false;
        };
        // SAFETY: a live block keeps its span in use. An invalid pointer can only race with a
        // span's return, between two loads, and then fails the comparison.
        let (slot, bin) = (unsafe { entry.slot(address) }, self.bin(entry.bin()));
        if !slot.can_free(address, owner) || !bin.has_place() {
            return false;
        }
        bin.add_live(slot.size().wrapping_neg());
        // SAFETY: there is a place.
        unsafe { bin.push(Block::new(address, slot)) };
        true
    }

    /// [`Cache::allocate`], from the blocks whose wait is over.
    #[inline]
    pub fn allocate_waited(
        &self,
        kind: Kind,
        class: Class,
        size: usize,
        owner: Owner,
    ) -> Option<usize> {
        let waiting = Some(&self.waiting[kind as usize]).filter(|waiting| waiting.takes(class))?;
        let block = waiting.pop_ready()?;
        block.slot().hand_out(block.address, size, owner);
        self.bin(BinId::new(kind, class)).add_live(size);
        Some(block.address)
    }

    /// [`Cache::free`], to the blocks that wait.
    #[inline]
    pub fn free_to_wait(&self, entry: Entry, address: usize, owner: Owner) -> bool {
        // SAFETY: as in `free`.
        let (slot, id) = (unsafe { entry.slot(address) }, entry.bin());
        let waiting = &self.waiting[id.kind() as usize];
        let is_freed =
            waiting.takes(id.class()) && waiting.make_place() && slot.take_to_wait(address, owner);
        if is_freed {
            self.bin(id).add_live(slot.size().wrapping_neg());
            waiting.push(Block::new(address, slot));
        }
        is_freed
    }

    /// Has the thread keep this class's waiting blocks, and passes on those of any other.
    pub fn wait_for(&self, id: BinId, central: &Central) {
        let waiting = &self.waiting[id.kind() as usize];
        if !waiting.takes(id.class()) {
            central.waiting.take_over(waiting.blocks());
            waiting.close();
            waiting.begin(id.class());
        }
    }

    /// Changes the size of a live block, which fits its class.
    #[inline]
    pub fn resize(&self, id: BinId, block: Block, size: usize, owner: Owner) {
        self.bin(id)
            .add_live(size.wrapping_sub(block.slot().size()));
        block.slot().hand_out(block.address, size, owner);
    }

    /// After a miss: widens the stack, and fills half of it with blocks that are cut already.
    pub fn refill(&self, id: BinId, central: &mut Central) {
        let (bin, class) = (self.bin(id), id.class());
        self.spill(id, usize::MAX, central);
        self.allocates[id.index()].set(true);
        if central.is_merging_at_once() {
            // Spare blocks here would keep a slab of every class from merging.
            return;
        }
        let batch = policy::batch(class.size());
        if bin.capacity() < batch {
            self.widen(id, batch);
        }
        for block in std::iter::from_fn(|| central.pop(class, self.lane.get()))
            .take(batch.min(bin.capacity()))
        {
            // SAFETY: the stack was empty, and takes no more than its capacity.
            unsafe { bin.push(block) };
        }
    }

    /// After a full stack: widens it if the budgets allow. Returns whether it did.
    pub fn make_place(&self, id: BinId) -> bool {
        let (bin, class) = (self.bin(id), id.class());
        if class == Class::UNCACHED || bin.has_place() || epoch::is_delayed(id.kind()) {
            return false;
        }
        let deepest = match self.allocates[id.index()].get() {
            true => policy::stack_depth(class.size()),
            false => policy::batch(class.size()),
        };
        bin.capacity() < deepest && self.widen(id, deepest)
    }

    /// Passes on what a full stack can spare: half, or all if this thread never allocates it.
    pub fn shed(&self, id: BinId, central: &mut Central) {
        let bin = self.bin(id);
        if !bin.has_place() {
            let kept = if self.allocates[id.index()].get() {
                bin.len() / 2
            } else {
                0
            };
            self.spill(id, bin.len() - kept, central);
        }
    }

    /// Whether places have been refused so often that they should be shared out afresh.
    pub fn is_stale(&self) -> bool {
        self.refusals.get() >= policy::REFUSALS_UNTIL_RESET && self.refusals.replace(0) > 0
    }

    /// Gives up all blocks of the pool's kind, and the places for them.
    pub fn drain(&self, kind: Kind, central: &mut Central) {
        central
            .waiting
            .take_over(self.waiting[kind as usize].blocks());
        self.empty(kind, |id| self.spill(id, usize::MAX, central));
    }

    /// [`Cache::drain`], past the shelves.
    pub fn dissolve(&self, kind: Kind, central: &mut Central) {
        self.empty(kind, |id| {
            while let Some(block) = self.bin(id).pop() {
                if central.vouch(block, self.bin(id).keeper()) {
                    central.dissolve(block);
                }
            }
        });
    }

    /// Drops the places of a kind, and with them any blocks that `spill` leaves.
    pub fn empty(&self, kind: Kind, mut spill: impl FnMut(BinId)) {
        self.waiting[kind as usize].close();
        let mut places = 0;
        for id in Class::all().map(|class| BinId::new(kind, class)) {
            let bin = self.bin(id);
            if bin.capacity() > 0 {
                spill(id);
                places += bin.capacity() * id.class().size();
                bin.close();
            }
        }
        // A fork can catch the count ahead of the stacks, but never behind them.
        self.places.update(|own| own - places);
        ALL_PLACES.fetch_sub(places, Relaxed);
    }

    /// The bytes that all other caches have places for.
    pub fn others_places(&self) -> usize {
        ALL_PLACES.load(Relaxed).saturating_sub(self.places.get())
    }

    pub fn has_places(&self) -> bool {
        self.places.get() > 0 || self.waiting.iter().any(OwnWaiting::is_in_use)
    }

    pub fn cached_bytes(&self, kind: Kind) -> usize {
        Class::all()
            .map(|class| self.bin(BinId::new(kind, class)).len() * class.size())
            .sum()
    }

    pub fn live_bytes(&self, kind: Kind) -> usize {
        let counts = Class::all()
            .chain([Class::UNCACHED])
            .map(|class| self.bin(BinId::new(kind, class)).live());
        counts.fold(0, usize::wrapping_add)
    }

    pub fn take_live_bytes(&self, kind: Kind) -> usize {
        let live = self.live_bytes(kind);
        self.bin(BinId::new(kind, Class::UNCACHED))
            .add_live(live.wrapping_neg());
        live
    }

    fn spill(&self, id: BinId, count: usize, central: &mut Central) {
        let class = id.class();
        for block in std::iter::from_fn(|| self.bin(id).pop()).take(count) {
            if central.vouch(block, self.bin(id).keeper()) {
                central.push(class, block);
            }
        }
    }

    /// Doubles a stack's capacity, up to `deepest`.
    fn widen(&self, id: BinId, deepest: usize) -> bool {
        let (bin, class) = (self.bin(id), id.class());
        let more = policy::stack_growth(class.size(), bin.capacity(), deepest);
        let bytes = more * class.size();
        let (own, all) = (self.places.get() + bytes, ALL_PLACES.load(Relaxed) + bytes);
        if !policy::stacks_fit(own, all, budget::bounds()) {
            self.refusals
                .update(|count| count + usize::from(bin.capacity() == 0));
            return false;
        }
        if !bin.ensure_array(policy::stack_depth(class.size())) {
            return false;
        }
        self.places.set(own);
        ALL_PLACES.fetch_add(bytes, Relaxed);
        // SAFETY: the array has `stack_depth` places, and `deepest` is no more.
        unsafe { bin.add_places(more) };
        true
    }
}
