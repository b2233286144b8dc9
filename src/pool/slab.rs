//! A span cut into equal small blocks.

use super::class::{BinId, Class, UNIT};
use super::map::Entry;
use super::slot::{Block, Slot};
use crate::error::Error;
use crate::sys::heap;
use crate::sys::memory::Extent;
use std::cell::Cell;

pub struct Slab {
    base: usize,
    block_size: usize,
    /// One slot stands for this power of two of bytes, so that `free` shifts and does not divide.
    log_stride: u32,
    slots: Vec<Slot>,
    /// A stack of the free blocks' offsets. Slabs are shorter than 64 KiB.
    free: Vec<Cell<u16>>,
    free_count: Cell<usize>,
}

impl Slab {
    pub fn new(extent: Extent, class: Class) -> Result<Self, Error> {
        let block_size = class.size();
        let log_stride = block_size.min(UNIT).ilog2();
        let count = extent.len / block_size;
        Ok(Self {
            base: extent.base,
            block_size,
            log_stride,
            slots: heap::collect((0..extent.len >> log_stride).map(|_| Slot::default()))?,
            free: heap::collect(
                (0..count)
                    .rev()
                    .map(|block| Cell::new((block * block_size) as u16)),
            )?,
            free_count: Cell::new(count),
        })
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
        self.free[top].set((address - self.base) as u16);
    }

    pub fn is_exhausted(&self) -> bool {
        self.free_count.get() == 0
    }

    pub fn is_unused(&self) -> bool {
        self.free_count.get() == self.free.len()
    }

    /// The block around an address inside the slab.
    pub fn block_around(&self, address: usize) -> Block {
        self.block_at((address - self.base) / self.block_size * self.block_size)
    }

    pub fn entry(&self, unit: usize, bin: BinId) -> Entry {
        Entry::new(self.block_at(unit - self.base).slot(), bin, self.log_stride)
    }

    #[inline]
    fn block_at(&self, offset: usize) -> Block {
        Block::new(self.base + offset, &self.slots[offset >> self.log_stride])
    }
}
