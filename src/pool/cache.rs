//! One thread's stacks of free blocks, and the hot path through them.

use super::blocks::Blocks;
use super::class::{BinId, Class};
use super::gate::Gate;
use super::hint::in_register;
use super::lanes::Lane;
use super::map::Leaf;
use super::records::SpareRooms;
use super::slot::{Block, Keeper, Owner};
use crate::kind::Kind;
use crate::sys::thread;
use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// All threads' stacks together have room for at most this much,
const TOTAL_BUDGET: usize = 1 << 30;
/// and one thread's for at most this much,
const THREAD_BUDGET: usize = 256 << 20;
/// but each thread may have this much whatever the others have.
const THREAD_MINIMUM: usize = 4 << 20;
/// A thread that only frees a class passes its blocks on in batches of this size.
const BATCH_BYTES: usize = 2 << 20;

static TOTAL_ROOM: AtomicUsize = AtomicUsize::new(0);

/// All zero is an empty stack with no room.
#[repr(align(32))]
struct Bin {
    bottom: Cell<*mut Block>,
    top: Cell<*mut Block>,
    limit: Cell<*mut Block>,
    /// Bytes allocated less bytes freed here. It wraps, and only the owner writes it.
    live: AtomicUsize,
}

impl Bin {
    #[inline(always)]
    fn pop(&self) -> Option<Block> {
        (self.top.get() != self.bottom.get()).then(|| {
            // SAFETY: the stack is not empty.
            unsafe {
                self.top.set(self.top.get().sub(1));
                self.top.get().read()
            }
        })
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.top.get() != self.limit.get()
    }

    #[inline(always)]
    fn keeper(&self) -> Keeper {
        Keeper::stack_at(std::ptr::from_ref(self).addr())
    }

    /// # Safety
    /// The stack has room.
    #[inline(always)]
    unsafe fn push(&self, block: Block) {
        let top = self.top.get();
        // SAFETY: `top` is below `limit`, which is inside the array.
        unsafe {
            top.write(block);
            self.top.set(top.add(1));
        }
        block.slot().give_to(self.keeper());
    }

    #[inline(always)]
    fn add_live(&self, bytes: usize) {
        self.live
            .store(self.live.load(Relaxed).wrapping_add(bytes), Relaxed);
    }

    fn count_up_to(&self, end: &Cell<*mut Block>) -> usize {
        (end.get() as usize - self.bottom.get() as usize) / size_of::<Block>()
    }

    fn len(&self) -> usize {
        self.count_up_to(&self.top)
    }

    fn capacity(&self) -> usize {
        self.count_up_to(&self.limit)
    }
}

/// All zero is a closed, empty cache.
#[repr(C, align(64))]
pub struct Cache {
    pub gate: Gate,
    /// Set once, before the cache opens.
    pub lane: Cell<Lane>,
    /// The bytes that the stacks have room for.
    room: Cell<usize>,
    /// How often a stack has been refused its first room.
    refusals: Cell<usize>,
    bins: [Bin; BinId::COUNT],
    /// Whether this thread has allocated from each bin.
    allocates: [Cell<bool>; BinId::COUNT],
    pub spare_rooms: SpareRooms,
}

// SAFETY: the cells are used by one thread at a time; see Note [Borrowing a cache].
unsafe impl Sync for Cache {}

/// The right to use a cache's stacks.
pub struct Entered(&'static Cache);

impl Entered {
    /// This thread's cache, unless it has none or has lent it.
    #[inline(always)]
    pub fn own() -> Option<Self> {
        // SAFETY: the word is null or a cache that lives until this thread exits.
        let cache = unsafe { thread::word().cast::<Cache>().as_ref() }?;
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

/// Except for `live_bytes`, these are for whoever has entered or borrowed the cache.
impl Cache {
    #[inline(always)]
    fn bin(&self, id: BinId) -> &Bin {
        let bin = self.bins.as_ptr().wrapping_add(id.index());
        // SAFETY: an index is below `COUNT`.
        unsafe { &*(in_register(bin as usize) as *const Bin) }
    }

    #[inline(always)]
    pub fn allocate(&self, id: BinId, size: usize, owner: Owner) -> Option<usize> {
        let bin = self.bin(id);
        let top = bin.top.get();
        let block = bin.pop()?;
        if !block.slot().is_with(bin.keeper()) {
            // `refill` drops it; see Note [Double frees].
            bin.top.set(top);
            return None;
        }
        block.slot().hand_out(block.address, size, owner);
        bin.add_live(size);
        Some(block.address)
    }

    /// Returns false if the pointer is not plainly valid, or there is no room for it.
    #[inline(always)]
    pub fn free(&self, leaf: &Leaf, address: usize, owner: Owner) -> bool {
        let Some(entry) = leaf.entry(address) else {
            return false;
        };
        // SAFETY: a live block keeps its span in use. An invalid pointer can only race with a
        // span's return, between two loads, and then fails the comparison.
        let (slot, bin) = (unsafe { entry.slot(address) }, self.bin(entry.bin()));
        if !slot.can_free(address, owner) || !bin.has_room() {
            return false;
        }
        bin.add_live(slot.size().wrapping_neg());
        // SAFETY: there is room.
        unsafe { bin.push(Block::new(address, slot)) };
        true
    }

    /// After a miss: widens the stack, and fills half of it with blocks that are cut already.
    pub fn refill(&self, id: BinId, blocks: &mut Blocks) {
        let (bin, class) = (self.bin(id), id.class());
        self.spill(id, usize::MAX, blocks);
        self.allocates[id.index()].set(true);
        if blocks.is_streaming {
            // Spare blocks here would keep a slab of every class from merging.
            return;
        }
        let batch = (BATCH_BYTES / class.size()).min(class.cache_depth() / 2);
        if bin.capacity() < batch {
            self.widen(id, batch);
        }
        for block in std::iter::from_fn(|| blocks.pop(class, self.lane.get()))
            .take(batch.min(bin.capacity()))
        {
            // SAFETY: the stack was empty, and takes no more than its capacity.
            unsafe { bin.push(block) };
        }
    }

    /// After a full stack: widens it if the budgets allow. Returns whether it did.
    pub fn make_room(&self, id: BinId) -> bool {
        let (bin, class) = (self.bin(id), id.class());
        if class == Class::UNCACHED || bin.has_room() {
            return false;
        }
        let deepest = match self.allocates[id.index()].get() {
            true => class.cache_depth(),
            false => (BATCH_BYTES / class.size()).min(class.cache_depth() / 2),
        };
        bin.capacity() < deepest && self.widen(id, deepest)
    }

    /// Passes on what a full stack can spare: half, or all if this thread never allocates it.
    pub fn shed(&self, id: BinId, blocks: &mut Blocks) {
        let bin = self.bin(id);
        if !bin.has_room() {
            let kept = if self.allocates[id.index()].get() {
                bin.len() / 2
            } else {
                0
            };
            self.spill(id, bin.len() - kept, blocks);
        }
    }

    /// Whether room has been refused so often that it should be shared out afresh.
    pub fn is_stale(&self) -> bool {
        self.refusals.get() >= 2048 && self.refusals.replace(0) > 0
    }

    /// Gives up all blocks of the pool's kind, and the room for them.
    pub fn drain(&self, kind: Kind, blocks: &mut Blocks) {
        let mut room = 0;
        for id in Class::all().map(|class| BinId::new(kind, class)) {
            let bin = self.bin(id);
            if bin.capacity() > 0 {
                self.spill(id, usize::MAX, blocks);
                room += bin.capacity() * id.class().size();
                bin.limit.set(bin.bottom.get());
            }
        }
        self.room.set(self.room.get() - room);
        TOTAL_ROOM.fetch_sub(room, Relaxed);
    }

    pub fn has_room_for_any(&self) -> bool {
        self.room.get() > 0
    }

    pub fn cached_bytes(&self, kind: Kind) -> usize {
        Class::all()
            .map(|class| self.bin(BinId::new(kind, class)).len() * class.size())
            .sum()
    }

    pub fn live_bytes(&self, kind: Kind) -> usize {
        let counts = Class::all().map(|class| self.bin(BinId::new(kind, class)).live.load(Relaxed));
        counts.fold(0, usize::wrapping_add)
    }

    fn spill(&self, id: BinId, count: usize, blocks: &mut Blocks) {
        let class = id.class();
        for block in std::iter::from_fn(|| self.bin(id).pop()).take(count) {
            if blocks.vouch(block, self.bin(id).keeper()) {
                blocks.push(class, block);
            }
        }
    }

    /// Doubles a stack's capacity, up to `deepest`.
    fn widen(&self, id: BinId, deepest: usize) -> bool {
        let (bin, class) = (self.bin(id), id.class());
        let first = (64 << 10) / class.size();
        let more = bin.capacity().max(first).clamp(1, deepest - bin.capacity());
        let bytes = more * class.size();
        let room = self.room.get() + bytes;
        if room > THREAD_BUDGET
            || room > THREAD_MINIMUM && TOTAL_ROOM.load(Relaxed) + bytes > TOTAL_BUDGET
        {
            self.refusals
                .set(self.refusals.get() + usize::from(bin.capacity() == 0));
            return false;
        }
        if bin.bottom.get().is_null() {
            // SAFETY: the call takes no pointers.
            let array =
                unsafe { libc::malloc(class.cache_depth() * size_of::<Block>()) }.cast::<Block>();
            if array.is_null() {
                return false;
            }
            [&bin.bottom, &bin.top, &bin.limit]
                .into_iter()
                .for_each(|end| end.set(array));
        }
        // SAFETY: the array has `cache_depth` places, and `deepest` is no more.
        bin.limit.set(unsafe { bin.limit.get().add(more) });
        self.room.set(room);
        TOTAL_ROOM.fetch_add(bytes, Relaxed);
        true
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        // SAFETY: each array is null or came from `malloc`.
        self.bins
            .iter()
            .for_each(|bin| unsafe { libc::free(bin.bottom.get().cast()) });
    }
}
