//! The eight bytes of bookkeeping that each block has, far from its data.
//!
//! # Note [Double frees]
//!
//! A live block's tag holds the low bits of its address, so one comparison refuses interior
//! pointers and blocks that are free. An atomic exchange would also refuse two frees at the same
//! instant, but costs more than the rest of an allocation and a free together. Instead a free
//! block's tag names the one place that has it. If two threads both cache a block, the later tag
//! stands, and the other cache drops its copy when it comes to use it.
//!
//! By then the slot may stand for another block. It still exists, because records are freed only
//! when all caches have been drained. And it cannot name the stack that has the stale copy, because
//! a block that went there later lies above the copy, and has left first.
//!
//! A block that has been dissolved cannot be dropped in this way, so a free under the pool's lock
//! puts its block on a shelf, where a rival's tag has time to arrive. What nothing can catch is a
//! second free that is held up until the memory is in use again.

use crate::pool::class::{Class, UNIT};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const LIVE: u32 = 1;
/// A free must go to the pool's lock, because the block has claims or has had one in flight.
const CLAIMED: u32 = 2;
/// Only without `LIVE`, where the bit does not name an owner.
const SHELVED: u32 = 4;
/// Freed, and in a chain of blocks that wait for their epoch. The rest of the slot is the link.
const WAITING: u32 = CLAIMED | SHELVED;
/// Three, so that one x86 instruction makes a tag.
const FLAG_BITS: u32 = 3;

/// Who may free a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Whoever has the pointer.
    Caller = 0,
    /// A handle, a Rust buffer or a garbage collector.
    Library = 4,
    /// The library, which shares the block out in parts. No lookup of a bare address finds it.
    /// Its second bit falls on an address bit that no pointer to the same unit can flip.
    Hidden = 4 | (UNIT as isize) << FLAG_BITS,
}

/// Where a free block is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keeper(u32);

impl Keeper {
    /// In its slab or the free lists.
    pub const POOL: Keeper = Keeper(0);
    /// Freed, but not to be reused until its claims are dropped.
    pub const CLAIMS: Keeper = Keeper(CLAIMED);

    #[inline]
    pub fn shelf(class: Class) -> Keeper {
        Keeper((class.index() as u32) << FLAG_BITS | SHELVED)
    }

    /// A stack in a thread's cache, which is aligned so that no flag is set.
    #[inline(always)]
    pub fn stack_at(address: usize) -> Keeper {
        Keeper(address as u32)
    }

    /// Whether stacks within `len` bytes of these two addresses could get the same name.
    pub fn could_clash(first: usize, second: usize, len: usize) -> bool {
        (first.wrapping_sub(second) as i32).unsigned_abs() as usize <= len
    }
}

/// Relaxed throughout: whatever passes a block between threads orders its slot too.
#[repr(align(8))]
#[derive(Default)]
pub struct Slot {
    tag: AtomicU32,
    /// As requested. An uncached block's span has it instead.
    size: AtomicU32,
}

#[inline(always)]
fn live_tag(address: usize, owner: Owner) -> u32 {
    ((address as u32) << FLAG_BITS | LIVE) ^ owner as u32
}

impl Slot {
    #[inline(always)]
    pub fn hand_out(&self, address: usize, size: usize, owner: Owner) {
        self.tag.store(live_tag(address, owner), Relaxed);
        self.size.store(size as u32, Relaxed);
    }

    /// Whether `owner` may free `address`, and nothing claims it.
    #[inline(always)]
    pub fn can_free(&self, address: usize, owner: Owner) -> bool {
        self.tag.load(Relaxed) == live_tag(address, owner)
    }

    /// Who has the block at `address`, if it is live.
    pub fn owner(&self, address: usize) -> Option<Owner> {
        let tag = self.tag.load(Relaxed) & !CLAIMED;
        [Owner::Caller, Owner::Library, Owner::Hidden]
            .into_iter()
            .find(|&owner| tag == live_tag(address, owner))
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size.load(Relaxed) as usize
    }

    #[inline(always)]
    pub fn give_to(&self, keeper: Keeper) {
        self.tag.store(keeper.0, Relaxed);
    }

    #[inline(always)]
    pub fn is_with(&self, keeper: Keeper) -> bool {
        self.tag.load(Relaxed) == keeper.0
    }

    /// [`Slot::can_free`] for a block that is to wait. Only one of two frees at the same instant
    /// succeeds, since a block in two chains would join them.
    #[inline]
    pub fn take_to_wait(&self, address: usize, owner: Owner) -> bool {
        let live = live_tag(address, owner);
        (self.tag.compare_exchange(live, WAITING, Relaxed, Relaxed)).is_ok()
    }

    /// `next` is a block's address, which has 48 bits and is a multiple of 16, or 0.
    #[inline]
    pub fn link_to(&self, next: usize) {
        self.tag.store((next >> 1) as u32 | WAITING, Relaxed);
        self.size.store((next >> 33) as u32, Relaxed);
    }

    #[inline]
    pub fn unlink(&self) -> usize {
        let next = self.size() << 33 | ((self.tag.load(Relaxed) & !WAITING) as usize) << 1;
        self.size.store(0, Relaxed);
        next
    }

    /// Only under the pool's lock. It leaves alone a block that a racing free has just cached.
    pub fn set_claimed(&self, is_claimed: bool) {
        let flag = if is_claimed { CLAIMED } else { 0 };
        let if_live = |tag: u32| (tag & LIVE != 0).then_some(tag & !CLAIMED | flag);
        let _ = self.tag.fetch_update(Relaxed, Relaxed, if_live);
    }
}

/// A block that is out of its slab or the free lists, which keeps its slot alive.
#[derive(Clone, Copy)]
pub struct Block {
    pub address: usize,
    slot: NonNull<Slot>,
}

// SAFETY: a slot is atomic.
unsafe impl Send for Block {}

impl Block {
    #[inline(always)]
    pub fn new(address: usize, slot: &Slot) -> Self {
        Self {
            address,
            slot: slot.into(),
        }
    }

    #[inline(always)]
    pub fn slot(&self) -> &Slot {
        // SAFETY: a slot is dropped only after its block has come back.
        unsafe { self.slot.as_ref() }
    }
}
