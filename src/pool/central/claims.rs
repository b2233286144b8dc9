//! A freed block that has claims comes back when the last of them goes.
//!
//! A claimed block's tag sends its free here, past the threads' caches. But a free takes no lock,
//! so it can cache a block at the instant of its first claim. That counts as a free before the
//! claim, and the block may be handed out again. Its count still keeps it from being dissolved, so
//! its records and its pages outlast the claim.

use super::{Central, Purpose};
use crate::error::Error;
use crate::pool::class::Class;
use crate::pool::map::{Block, Entry, Keeper};

impl Central {
    /// Adds a claim to a block that [`Central::find`] has just given.
    pub fn claim(&mut self, block: Block, purpose: Purpose) -> Result<(), Error> {
        self.count_claim(block, purpose, 1)?;
        block.slot().set_claimed(true);
        Ok(())
    }

    pub fn release_claim(&mut self, address: usize, purpose: Purpose) {
        let block = self.span_at(address).block_around(address);
        self.count_claim(block, purpose, -1)
            .expect("a claim is counted");
        let was_in_flight = matches!(purpose, Purpose::InFlight | Purpose::OnlyInFlight);
        if self.span_of(block).claims_on(block).is_any() {
        } else if block.slot().is_with(Keeper::CLAIMS) {
            self.retire_claimed(block, was_in_flight, purpose != Purpose::OnlyInFlight);
        } else {
            // If the flag stays, the block's free comes to `free_claimed`.
            block.slot().set_claimed(was_in_flight);
        }
    }

    /// The bytes that the program has freed, and that come back when a device is done.
    pub fn freed_in_flight(&self) -> usize {
        self.freed_in_flight
    }

    /// Frees a live block whose tag says that it is claimed.
    pub(super) fn free_claimed(&mut self, block: Block) {
        match self.span_of(block).claims_on(block).is_any() {
            true => self.leave_to_claims(block),
            false => self.retire_claimed(block, true, true),
        }
    }

    /// Takes a free block whose claims came too late for its free.
    #[cold]
    pub(super) fn keep_for_late_claims(&mut self, block: Block) {
        self.add_live(self.span_of(block).requested_size(block));
        self.leave_to_claims(block);
    }

    fn leave_to_claims(&mut self, block: Block) {
        block.slot().give_to(Keeper::CLAIMS);
        self.freed_in_flight += self.share_in_flight(block);
    }

    /// Retires a freed block whose claims are gone.
    ///
    /// One that was in flight merges at once. Batches of varying size then keep to the same few
    /// pages, warm in the CPU's cache, and a trip to the pool costs little beside a device's work.
    fn retire_claimed(&mut self, block: Block, was_in_flight: bool, may_wait: bool) {
        let entry = Entry::at(block.address).expect("a claimed block is in the map");
        let class = if was_in_flight {
            Class::UNCACHED
        } else {
            entry.bin().class()
        };
        self.retire(class, block, may_wait && self.must_wait(block));
        self.is_merging_at_once = was_in_flight;
    }

    fn count_claim(&mut self, block: Block, purpose: Purpose, by: i32) -> Result<(), Error> {
        let (span, share_before) = (self.span_of(block), self.share_in_flight(block));
        let count = span.claims_on(block).changed(purpose, by);
        let count = count.ok_or(Error::no_bookkeeping())?;
        match span.slab.get() {
            Some(slab) => slab.set_claims(block, count)?,
            None => span.claims.set(count),
        }
        self.freed_in_flight = self.freed_in_flight - share_before + self.share_in_flight(block);
        Ok(())
    }

    /// What the block adds to `freed_in_flight`.
    fn share_in_flight(&self, block: Block) -> usize {
        if !block.slot().is_with(Keeper::CLAIMS) {
            return 0;
        }
        let span = self.span_of(block);
        match span.claims_on(block) {
            claims if claims.ends_by_itself() => span.requested_size(block).max(1),
            _ => 0,
        }
    }
}
