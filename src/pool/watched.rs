//! What the pool does differently while a checker watches, so that it can catch a program's slips.

use super::Pool;
use super::blocks::{Allocation, Blocks, Shape};
use super::slot::{Block, Keeper};
use crate::kind::Kind;
use crate::layout::Layout;
use crate::sys::checker;
use crate::sys::memory::Extent;
use std::collections::VecDeque;

/// Unused bytes after each buffer: a whole vector of the widest SIMD.
const RED_ZONE: usize = 64;
const QUARANTINE_BYTES: usize = 32 << 20;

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

impl Pool {
    /// The shape to try first. A red zone must not cost a program a buffer that it would have had
    /// without the checker, so there is none under a limit, or where it could need a larger page.
    #[inline]
    pub(super) fn usual_shape(&self, layout: Layout) -> Shape {
        let has_red_zone = checker::is_watching()
            && self.limit() == usize::MAX
            && (self.kind != Kind::Contiguous || layout.size() < 1 << 20);
        Shape::usual(match has_red_zone {
            true => Layout::new(layout.size() + RED_ZONE, layout.align()).unwrap_or(layout),
            false => layout,
        })
    }
}

/// Shows the checker a new buffer. None counts as zeroed: the checker must see the zeros written.
#[cold]
pub fn announce(kind: Kind, address: usize, size: usize) -> Allocation {
    let buffer = Extent {
        base: address,
        len: size,
    };
    checker::allocated(buffer, !matches!(kind, Kind::Aligned | Kind::Locked));
    Allocation {
        address,
        zeroed: false,
    }
}

impl Blocks {
    /// Takes back a block of `size` bytes, and keeps it from reuse for a while.
    #[cold]
    pub fn quarantine(&mut self, block: Block, size: usize) {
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
        self.shorten_quarantine(QUARANTINE_BYTES.saturating_sub(len));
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
