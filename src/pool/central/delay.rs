//! The blocks of a kind that delays reuse, from their free to the end of their epoch.

use super::Central;
use crate::policy;
use crate::pool::epoch;
use crate::pool::map::Block;
use crate::sys::checker;
use crate::sys::memory::Extent;

impl Central {
    /// A lost block is never used again, so it need not wait.
    #[inline]
    pub(super) fn must_wait(&self, block: Block) -> bool {
        epoch::is_delayed(self.kind) && !self.span_of(block).region().is_lost()
    }

    /// Takes a freed block of `size` bytes that is no longer counted as live.
    pub(super) fn delay(&mut self, block: Block, size: usize) {
        if checker::is_active() {
            checker::freed(Extent {
                base: block.address,
                len: size,
            });
        }
        self.waiting.push(block, policy::waiting_weight(size));
    }

    /// Merges the blocks whose wait is over. Batches of varying size then keep to the same pages.
    #[inline]
    pub fn end_waits(&mut self) {
        if !self.waiting.is_empty() {
            while let Some(block) = self.waiting.pop_ready() {
                self.dissolve(block);
            }
        }
    }
}
