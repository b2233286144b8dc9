//! From an address to its slot and its span, for every kind.
//!
//! A pool writes the entries of its own regions, under its lock. Anyone may read them.

mod slot;

pub use slot::{Block, Keeper, Owner, Slot};

use super::class::{BinId, UNIT};
use super::hint::in_register;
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
    /// [`Label`]s, for the same units.
    labels: [AtomicUsize; LEAF_BYTES / UNIT],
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

/// Maps the leaves for the entries of `extent`.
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
        let len = size_of::<Leaf>().next_multiple_of(memory::page_size());
        let fresh = memory::map(len, 1, false)?;
        if leaf
            .compare_exchange(std::ptr::null_mut(), fresh.as_ptr().cast(), AcqRel, Acquire)
            .is_err()
        {
            // SAFETY: another pool's leaf won, so nothing has seen this one.
            unsafe { memory::unmap(fresh) };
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

/// The address of a span's record, and its kind, which says whose lock guards the span.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label(usize);

impl Label {
    pub fn new(record: usize, kind: Kind) -> Self {
        Self(record | kind as usize)
    }

    /// The span of the block that starts at `address`.
    #[inline]
    pub fn at(address: usize) -> Self {
        let word = leaf(address).map_or(0, |leaf| leaf.labels[unit_in_leaf(address)].load(Relaxed));
        assert!(word != 0, "a block's unit has a label");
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
        let since_milestone = leaf.labels[milestone * (MILESTONE / UNIT)..=unit]
            .iter()
            .rev();
        let labels = since_milestone.chain([&leaf.milestones[milestone]]);
        labels
            .map(|label| label.load(Relaxed))
            .find(|&word| word != 0)
            .map(Self)
    }

    pub fn kind(self) -> Kind {
        Kind::ALL[self.0 & 7]
    }

    #[inline]
    pub fn record(self) -> usize {
        self.0 & !7
    }
}

/// Records that blocks start in the unit at `address`, or with `None` that none does.
#[inline]
pub fn enter(address: usize, start: Option<(Entry, Label)>) {
    let Some(leaf) = leaf(address) else { return };
    let unit = unit_in_leaf(address);
    let (entry, label) = start.map_or((0, 0), |(entry, label)| (entry.0, label.0));
    leaf.labels[unit].store(label, Relaxed);
    leaf.entries[unit].store(entry, Release);
}

/// Records the span that covers `extent`, or with `None` that none does.
#[inline]
pub fn set_milestones(extent: Extent, label: Option<Label>) {
    let mut address = extent.base.next_multiple_of(MILESTONE);
    while address < extent.end()
        && let Some(leaf) = leaf(address)
    {
        let milestone = &leaf.milestones[address % LEAF_BYTES / MILESTONE];
        milestone.store(label.map_or(0, |label| label.0), Relaxed);
        address += MILESTONE;
    }
}
