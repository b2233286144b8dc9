//! Freed blocks that wait for their epoch to end. They are linked through their slots, so adding
//! one cannot fail.

use super::epoch;
use super::map::{Block, Entry};
use crate::policy::FENCE_BATCH;
use std::cell::Cell;

/// A chain of blocks, by their addresses. All zero is an empty one.
#[derive(Clone, Copy)]
struct Batch {
    first: usize,
    last: usize,
    weight: usize,
    /// That of the latest block.
    epoch: u64,
}

impl Batch {
    const EMPTY: Self = Self {
        first: 0,
        last: 0,
        weight: 0,
        epoch: 0,
    };

    /// This chain, and then the other.
    #[inline]
    fn before(self, other: Self) -> Self {
        if self.first == 0 {
            return other;
        } else if other.first == 0 {
            return self;
        }
        block_at(self.last).slot().link_to(other.first);
        Self {
            first: self.first,
            last: other.last,
            weight: self.weight + other.weight,
            epoch: self.epoch.max(other.epoch),
        }
    }
}

#[inline]
fn block_at(address: usize) -> Block {
    let entry = Entry::at(address).expect("a waiting block is in the map");
    // SAFETY: a waiting block keeps its span in use.
    Block::new(address, unsafe { entry.slot(address) })
}

/// All zero is empty.
pub struct Waiting {
    /// Their epochs are over.
    ready: Cell<Batch>,
    sealed: Cell<Batch>,
    open: Cell<Batch>,
}

impl Waiting {
    pub const fn new() -> Self {
        Self {
            ready: Cell::new(Batch::EMPTY),
            sealed: Cell::new(Batch::EMPTY),
            open: Cell::new(Batch::EMPTY),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.ready.get().first | self.sealed.get().first | self.open.get().first == 0
    }

    #[inline]
    pub fn push(&self, block: Block, weight: usize) {
        let (epoch, address) = (epoch::open(), block.address);
        if self.open.get().epoch != epoch {
            self.catch_up();
        }
        let open = self.open.get();
        block.slot().link_to(open.first);
        self.set_open(Batch {
            first: address,
            last: if open.first == 0 { address } else { open.last },
            weight: open.weight + weight,
            epoch: epoch.max(open.epoch),
        });
    }

    #[inline]
    fn set_open(&self, batch: Batch) {
        self.open.set(batch);
        if batch.weight >= FENCE_BATCH {
            epoch::note_batch();
        }
    }

    /// A block whose epoch is over, the latest freed first.
    #[inline]
    pub fn pop_ready(&self) -> Option<Block> {
        if self.ready.get().first == 0 {
            self.catch_up();
        }
        let ready = Some(self.ready.get()).filter(|ready| ready.first != 0)?;
        let block = block_at(ready.first);
        let first = block.slot().unlink();
        self.ready.set(Batch { first, ..ready });
        Some(block)
    }

    /// The weights of the blocks in the open epoch, and in sealed ones that are not over.
    pub fn weights(&self) -> (usize, usize) {
        self.catch_up();
        (self.open.get().weight, self.sealed.get().weight)
    }

    pub fn take_over(&self, other: &Self) {
        self.catch_up();
        other.catch_up();
        shift(&other.ready, &self.ready);
        shift(&other.sealed, &self.sealed);
        self.set_open(other.open.replace(Batch::EMPTY).before(self.open.get()));
    }

    /// Ends the wait for all blocks, whatever their epochs.
    pub fn waive(&self) {
        shift(&self.sealed, &self.ready);
        shift(&self.open, &self.ready);
    }

    /// Drops the blocks without a look at them.
    pub fn forget(&self) {
        for batch in [&self.ready, &self.sealed, &self.open] {
            batch.set(Batch::EMPTY);
        }
    }

    fn catch_up(&self) {
        let end_sealed = || {
            if epoch::is_over(self.sealed.get().epoch) {
                shift(&self.sealed, &self.ready);
            }
        };
        // First, since joining a later batch would hold these back.
        end_sealed();
        if self.open.get().epoch != epoch::open() {
            shift(&self.open, &self.sealed);
            end_sealed();
        }
    }
}

#[inline]
fn shift(from: &Cell<Batch>, to: &Cell<Batch>) {
    to.set(from.replace(Batch::EMPTY).before(to.get()));
}
