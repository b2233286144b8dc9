//! From an address to its slot and its span, for every kind.
//!
//! A pool writes the entries of its own regions, under its lock. Anyone may read them.

use super::class::{BinId, UNIT};
use super::hint::in_register;
use super::slot::Slot;
use super::span::SpanRef;
use crate::error::{Error, error};
use crate::kind::Kind;
use crate::sys::memory::{self, Extent};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

const ADDRESS_BITS: u32 = 48;
const LEAF_BYTES: usize = 1 << 30;
/// A span is also entered at each multiple of this, which bounds the search from an interior address.
const MILESTONE: usize = 1 << 20;

/// One GiB of addresses. Only the parts in use are ever resident.
pub struct Leaf {
    /// [`Entry`]s, for each unit in which a block starts.
    entries: [AtomicUsize; LEAF_BYTES / UNIT],
    /// [`Mark`]s, for the same units.
    marks: [AtomicUsize; LEAF_BYTES / UNIT],
    milestones: [AtomicUsize; LEAF_BYTES / MILESTONE],
}

const LEAVES: usize = (1 << ADDRESS_BITS) / LEAF_BYTES;
static ROOT: [AtomicPtr<Leaf>; LEAVES] = [const { AtomicPtr::new(std::ptr::null_mut()) }; LEAVES];

#[inline(always)]
pub fn leaf(address: usize) -> Option<&'static Leaf> {
    // SAFETY: leaves are never unmapped. Acquire pairs with the exchange in `cover`.
    unsafe {
        ROOT.get(in_register(address / LEAF_BYTES))?
            .load(Acquire)
            .as_ref()
    }
}

#[inline(always)]
fn unit_in_leaf(address: usize) -> usize {
    address % LEAF_BYTES / UNIT
}

impl Leaf {
    #[inline(always)]
    pub fn entry(&self, address: usize) -> Option<Entry> {
        // Pairs with the store in `enter`.
        let word = self.entries[unit_in_leaf(address)].load(Acquire);
        (word != 0).then_some(Entry(word))
    }
}

/// Makes room for the entries of a new region.
pub fn cover(extent: Extent) -> Result<(), Error> {
    let leaves = ROOT
        .get(extent.base / LEAF_BYTES..extent.end().div_ceil(LEAF_BYTES))
        .ok_or_else(|| {
            error!(
                Unsupported,
                "address {:#x} has more than {ADDRESS_BITS} bits", extent.base
            )
        })?;
    for leaf in leaves.iter().filter(|leaf| leaf.load(Acquire).is_null()) {
        let room = memory::map(size_of::<Leaf>().next_multiple_of(memory::page_size()), 1)?;
        memory::prefer_huge_pages(room, false);
        if leaf
            .compare_exchange(std::ptr::null_mut(), room.as_ptr().cast(), AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: another pool's leaf won, so nothing has seen this one.
            unsafe { memory::unmap(room) };
        }
    }
    Ok(())
}

/// All that `free` needs, in one word: the unit's first slot (48 bits), its bin (10 bits), and
/// the logarithm of the bytes that each slot stands for (6 bits).
#[derive(Clone, Copy)]
pub struct Entry(usize);

impl Entry {
    pub fn new(first_slot: &Slot, bin: BinId, log_stride: u32) -> Self {
        const { assert!(BinId::COUNT <= 1 << 10) };
        Self(
            (std::ptr::from_ref(first_slot) as usize) << 16
                | bin.index() << 6
                | log_stride as usize,
        )
    }

    #[inline(always)]
    pub fn at(address: usize) -> Option<Self> {
        leaf(address)?.entry(address)
    }

    #[inline(always)]
    pub fn bin(self) -> BinId {
        // SAFETY: `new` put an index there.
        unsafe { BinId::from_index((self.0 as u16 >> 6) as usize) }
    }

    /// The slot of the block that starts at `address`, if any does.
    ///
    /// # Safety
    /// This is the entry for `address`, and its span is still in use.
    #[inline(always)]
    pub unsafe fn slot<'a>(self, address: usize) -> &'a Slot {
        let index = (address % UNIT).wrapping_shr(self.0 as u32);
        // SAFETY: a unit has a slot for each stride.
        unsafe { &*((self.0 >> 16) as *const Slot).add(index) }
    }
}

/// A span and its kind, which says whose lock guards the span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Mark(usize);

impl Mark {
    pub fn new(span: SpanRef, kind: Kind) -> Self {
        Self(span.address() | kind as usize)
    }

    /// The span of the block that starts at `address`.
    #[inline]
    pub fn at(address: usize) -> Self {
        let word = covered(address).marks[unit_in_leaf(address)].load(Relaxed);
        assert!(word != 0, "a block's unit is marked");
        Self(word)
    }

    /// The only span that can hold `address`.
    #[inline]
    pub fn at_or_before(address: usize) -> Option<Self> {
        let leaf = leaf(address)?;
        let unit = unit_in_leaf(address);
        let milestone = unit / (MILESTONE / UNIT);
        // A span that has this milestone and the next has all between.
        if let [this, next, ..] = &leaf.milestones[milestone..]
            && let word @ 1.. = this.load(Relaxed)
            && word == next.load(Relaxed)
        {
            return Some(Self(word));
        }
        let since_milestone = leaf.marks[milestone * (MILESTONE / UNIT)..=unit]
            .iter()
            .rev();
        let marks = since_milestone.chain([&leaf.milestones[milestone]]);
        marks
            .map(|mark| mark.load(Relaxed))
            .find(|&word| word != 0)
            .map(Self)
    }

    pub fn kind(self) -> Kind {
        Kind::ALL[self.0 & 7]
    }

    /// # Safety
    /// The mark was read under the lock of its kind's pool, which is still held.
    #[inline]
    pub unsafe fn span(self) -> SpanRef {
        // SAFETY: by the caller's promise.
        unsafe { SpanRef::from_address(self.0 & !7) }
    }
}

fn covered(address: usize) -> &'static Leaf {
    leaf(address).expect("a region is covered before it is carved")
}

/// Records that blocks start in the unit at `address`, or with `None` that none does.
#[inline]
pub fn enter(address: usize, start: Option<(Entry, Mark)>) {
    let (leaf, unit) = (covered(address), unit_in_leaf(address));
    let (entry, mark) = start.map_or((0, 0), |(entry, mark)| (entry.0, mark.0));
    leaf.marks[unit].store(mark, Relaxed);
    leaf.entries[unit].store(entry, Release);
}

/// Records the span that covers `extent`, or with `None` that none does.
#[inline]
pub fn set_milestones(extent: Extent, mark: Option<Mark>) {
    let mut address = extent.base.next_multiple_of(MILESTONE);
    while address < extent.end() {
        let milestone = &covered(address).milestones[address % LEAF_BYTES / MILESTONE];
        milestone.store(mark.map_or(0, |mark| mark.0), Relaxed);
        address += MILESTONE;
    }
}
