//! What the pool does differently under a checker, so that it can catch a program's slips.

use super::{Allocation, Central};
use crate::kind::Kind;
use crate::policy::QUARANTINE;
use crate::pool::map::{Block, Keeper};
use crate::source;
use crate::sys::checker;
use crate::sys::memory::Extent;
use std::collections::VecDeque;

/// Freed blocks and their lengths, oldest first. A stale pointer to one points to no new buffer.
pub struct Quarantine {
    blocks: VecDeque<(Block, usize)>,
    bytes: usize,
}

impl Quarantine {
    pub const fn new() -> Self {
        Self {
            blocks: VecDeque::new(),
            bytes: 0,
        }
    }
}

/// Shows the checker a new buffer. None counts as zeroed: the checker must see the zeros written.
#[cold]
pub fn announce(kind: Kind, address: usize, size: usize) -> Allocation {
    let buffer = Extent {
        base: address,
        len: size,
    };
    checker::allocated(buffer, source::of(kind).traits().has_device_writes);
    Allocation {
        address,
        zeroed: false,
    }
}

impl Central {
    /// Takes back a block of `size` bytes, and keeps it from reuse for a while.
    #[cold]
    pub(super) fn quarantine(&mut self, block: Block, size: usize) {
        block.slot().give_to(Keeper::POOL);
        checker::freed(Extent {
            base: block.address,
            len: size,
        });
        let span = self.span_of(block);
        let len = match span.slab.get() {
            Some(_) => span.class.get().size(),
            None => span.len.get(),
        };
        self.shorten_quarantine(QUARANTINE.saturating_sub(len));
        if self.quarantined.blocks.try_reserve(1).is_err() {
            return self.dissolve(block);
        }
        self.quarantined.blocks.push_back((block, len));
        self.quarantined.bytes += len;
    }

    pub fn shorten_quarantine(&mut self, most_bytes: usize) {
        while self.quarantined.bytes > most_bytes
            && let Some((block, len)) = self.quarantined.blocks.pop_front()
        {
            self.quarantined.bytes -= len;
            self.dissolve(block);
        }
    }
}
