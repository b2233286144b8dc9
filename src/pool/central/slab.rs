//! A span cut into equal small blocks.

use super::claim_count::ClaimCount;
use super::record::Record;
use crate::error::Error;
use crate::pool::class::{BinId, Class, UNIT};
use crate::pool::map::{Block, Entry, Slot};
use crate::sys::heap;
use crate::sys::memory::Extent;
use crate::sys::roster::in_order;
use std::cell::Cell;

/// Unused slots at each end, which keep other slabs' slots off the same cache lines.
const PADDING: usize = 7;

pub struct Slab {
    base: Cell<usize>,
    block_size: usize,
    /// One slot stands for this power of two of bytes, so that `free` shifts and does not divide.
    log_stride: u32,
    slots: Vec<Slot>,
    /// A stack of the free blocks' offsets. Slabs are shorter than 64 KiB.
    free: Vec<Cell<u16>>,
    free_count: Cell<usize>,
    /// One for each block, from the first claim on any.
    claims: Cell<Option<Record<Vec<Cell<ClaimCount>>>>>,
    next_spare: Cell<Option<Record<Slab>>>,
}

impl Slab {
    /// It has no blocks until `start_at`.
    fn new(len: usize, class: Class) -> Result<Self, Error> {
        let block_size = class.size();
        let log_stride = block_size.min(UNIT).ilog2();
        Ok(Self {
            base: Cell::new(0),
            block_size,
            log_stride,
            slots: heap::collect((0..(len >> log_stride) + 2 * PADDING).map(|_| Slot::default()))?,
            free: heap::collect((0..len / block_size).map(|_| Cell::new(0)))?,
            free_count: Cell::new(0),
            claims: Cell::new(None),
            next_spare: Cell::new(None),
        })
    }

    fn start_at(&self, base: usize) {
        self.base.set(base);
        self.free_count.set(self.free.len());
        for (block, offset) in self.free.iter().rev().enumerate() {
            offset.set((block * self.block_size) as u16);
        }
    }

    fn len(&self) -> usize {
        (self.slots.len() - 2 * PADDING) << self.log_stride
    }

    #[inline]
    pub fn pop(&self) -> Option<Block> {
        let top = self.free_count.get().checked_sub(1)?;
        self.free_count.set(top);
        Some(self.block_at(self.free[top].get() as usize))
    }

    #[inline]
    pub fn push(&self, address: usize) {
        let top = self.free_count.replace(self.free_count.get() + 1);
        self.free[top].set((address - self.base.get()) as u16);
    }

    pub fn is_exhausted(&self) -> bool {
        self.free_count.get() == 0
    }

    pub fn is_unused(&self) -> bool {
        self.free_count.get() == self.free.len()
    }

    /// The block around an address inside the slab.
    pub fn block_around(&self, address: usize) -> Block {
        self.block_at((address - self.base.get()) / self.block_size * self.block_size)
    }

    /// Lists as free exactly the blocks that `is_free` picks.
    pub fn relist(&self, mut is_free: impl FnMut(Block) -> bool) {
        self.free_count.set(0);
        let blocks = (0..self.free.len())
            .rev()
            .map(|index| self.block_at(index * self.block_size));
        blocks
            .filter(|&block| is_free(block))
            .for_each(|block| self.push(block.address));
    }

    #[inline]
    pub fn claims_on(&self, block: Block) -> ClaimCount {
        (self.claims.get()).map_or(ClaimCount::default(), |claims| {
            claims[self.index_of(block)].get()
        })
    }

    /// It can fail only for the slab's first claim.
    pub fn set_claims(&self, block: Block, count: ClaimCount) -> Result<(), Error> {
        let claims = match self.claims.get() {
            Some(claims) => claims,
            None => Record::new(heap::collect(self.free.iter().map(|_| Cell::default()))?)?,
        };
        in_order(|| self.claims.set(Some(claims)));
        claims[self.index_of(block)].set(count);
        Ok(())
    }

    fn index_of(&self, block: Block) -> usize {
        (block.address - self.base.get()) / self.block_size
    }

    pub fn entry(&self, unit: usize, bin: BinId) -> Entry {
        Entry::new(
            self.block_at(unit - self.base.get()).slot(),
            bin,
            self.log_stride,
        )
    }

    #[inline]
    fn block_at(&self, offset: usize) -> Block {
        Block::new(
            self.base.get() + offset,
            &self.slots[PADDING + (offset >> self.log_stride)],
        )
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // SAFETY: only the slab points to its counts.
        drop(self.claims.get().map(|claims| unsafe { claims.destroy() }));
    }
}

/// For each class, the records of slabs that were dissolved. See Note [Double frees].
pub struct SpareSlabs([Option<Record<Slab>>; Class::COUNT]);

impl SpareSlabs {
    pub const fn new() -> Self {
        Self([None; Class::COUNT])
    }

    /// A slab that covers `extent`, with all its blocks free.
    pub fn take(&mut self, extent: Extent, class: Class) -> Result<Record<Slab>, Error> {
        let first = &mut self.0[class.index()];
        let slab = match first.filter(|slab| slab.len() == extent.len) {
            Some(slab) => {
                *first = slab.next_spare.take();
                slab
            }
            None => Record::new(Slab::new(extent.len, class)?)?,
        };
        slab.start_at(extent.base);
        Ok(slab)
    }

    pub fn put(&mut self, slab: Record<Slab>, class: Class) {
        slab.next_spare.set(self.0[class.index()].replace(slab));
    }

    /// # Safety
    /// Nothing points to their slots.
    pub unsafe fn free_all(&mut self) {
        for first in &mut self.0 {
            while let Some(slab) = *first {
                // SAFETY: by the caller's promise.
                *first = unsafe { slab.destroy() }.next_spare.get();
            }
        }
    }
}
