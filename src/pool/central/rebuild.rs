//! Mending a pool that a fork caught in the middle of a change. See Note [Forks].
//!
//! Three things are true at every instant: the roster of regions, each region's chain of spans,
//! and the slots and claims of the blocks that the program has. All else is made again from those.

use super::Central;
use super::quarantine::Quarantine;
use super::slab::SpareSlabs;
use super::span::{RegionRef, SpanRef, State};
use crate::pool::class::Class;
use crate::pool::map::{Block, Entry, Keeper};
use std::mem::{forget, replace, take};

impl Central {
    /// Frees every block that is not in use, so the caches must forget theirs. It does not call
    /// `malloc`, and leaks the lists that it cannot trust.
    pub fn rebuild(&mut self) {
        self.shelves
            .iter_mut()
            .for_each(|shelf| forget(take(shelf)));
        forget(replace(&mut self.quarantined, Quarantine::new()));
        self.waiting.forget();
        self.spare_slabs = SpareSlabs::new();
        self.open_slabs.clear();
        (self.shelved_bytes, self.freed_in_flight, self.live) = (0, 0, 0);
        self.spans.unlist_all();
        self.spans
            .regions()
            .for_each(|record| self.rebuild_region(record));
    }

    fn rebuild_region(&mut self, record: RegionRef) {
        let mut vacant_bytes = 0;
        // The walk reads each link before the span below it can merge.
        for span in record.spans() {
            let state = match span.state.get() {
                State::Taken => self.rebuild_taken(span),
                free => free,
            };
            if state == State::Vacant {
                vacant_bytes += span.len.get();
            } else {
                span.zeroed.set(false);
            }
            if state != State::Taken {
                self.spans.put_in_turn(span, state);
            }
        }
        if !record.is_lost() {
            record
                .held
                .set(record.region.get().extent.len - vacant_bytes);
        }
    }

    /// Gives the state that the span should have.
    fn rebuild_taken(&mut self, span: SpanRef) -> State {
        let (is_lost, whole) = (
            span.region().is_lost(),
            Block::new(span.base.get(), &span.slot),
        );
        let was_cut = span.slab.get().is_some() || Entry::at(whole.address).is_some();
        self.enter(
            span,
            Some(if is_lost {
                Class::UNCACHED
            } else {
                span.class.get()
            }),
        );
        let is_unused = match span.slab.get() {
            Some(slab) => {
                slab.relist(|block| !self.recount(span, block));
                if !is_lost && !slab.is_exhausted() && !slab.is_unused() {
                    self.open_slabs.list_of(span).push(span);
                }
                slab.is_unused()
            }
            None => !self.recount(span, whole),
        };
        if !is_unused {
            return State::Taken;
        }
        self.enter(span, None);
        if let Some(slab) = span.slab.take() {
            self.spare_slabs.put(slab, span.class.get());
        }
        span.zeroed.set(false);
        // One that was not cut may have been on its way to or from the source.
        if was_cut {
            State::Cached
        } else {
            State::Vacant
        }
    }

    /// Counts a block that is live or claimed, and returns whether it is either.
    fn recount(&mut self, span: SpanRef, block: Block) -> bool {
        if block.slot().owner(block.address).is_some() {
            self.add_live(span.requested_size(block));
        } else if span.claims_on(block).is_any() {
            self.keep_for_late_claims(block);
        } else {
            block.slot().give_to(Keeper::POOL);
            return false;
        }
        true
    }
}
