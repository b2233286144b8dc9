//! Spans: the pieces into which regions are cut.

use super::claim_count::ClaimCount;
use super::lane::Lane;
use super::record::Record;
use super::slab::Slab;
use crate::pool::class::Class;
use crate::pool::map::{Block, Label, Slot};
use crate::source::Region;
use crate::sys::memory::Extent;
use crate::sys::roster::Member;
use std::cell::Cell;

pub type SpanRef = Record<Span>;
pub type RegionRef = Member<RegionRecord>;
pub type Link = Cell<Option<SpanRef>>;

pub struct RegionRecord {
    pub region: Cell<Region>,
    /// Splitting and merging keep the lower record, so this never changes.
    pub first: SpanRef,
    /// The bytes that count against the limit.
    pub held: Cell<usize>,
}

impl RegionRecord {
    #[inline]
    pub fn is_lost(&self) -> bool {
        self.region.get().lost
    }

    /// The longest runs of spans that are not vacant.
    pub fn held_runs(&self) -> impl Iterator<Item = Extent> + use<> {
        let is_held = |span: &SpanRef| span.state.get() != State::Vacant;
        let mut spans = self.spans();
        std::iter::from_fn(move || {
            let first = spans.find(is_held)?;
            let last = spans.by_ref().take_while(is_held).last().unwrap_or(first);
            Some(Extent::between(first.base.get(), last.extent().end()))
        })
    }

    pub fn spans(&self) -> impl Iterator<Item = SpanRef> + use<> {
        std::iter::successors(Some(self.first), |span| span.above.get())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Free, and ready for use.
    Cached,
    /// Free, and only addresses: its pages have gone back to the OS, or were never there.
    Vacant,
    /// A block, a slab, or on its way between the other two states.
    Taken,
}

pub struct Span {
    pub base: Cell<usize>,
    pub len: Cell<usize>,
    pub state: Cell<State>,
    /// Every byte reads as zero.
    pub zeroed: Cell<bool>,
    pub region: Cell<Option<RegionRef>>,
    /// The neighbours in the region.
    pub below: Link,
    pub above: Link,
    /// The neighbours in a [`SpanList`].
    previous: Link,
    next: Link,

    pub class: Cell<Class>,
    pub slab: Cell<Option<Record<Slab>>>,
    pub lane: Cell<Lane>,
    /// For a span that is one block.
    pub slot: Slot,
    pub requested: Cell<usize>,
    pub claims: Cell<ClaimCount>,
}

impl SpanRef {
    /// # Safety
    /// The label was read under the lock of its kind's pool, which is still held.
    #[inline]
    pub unsafe fn labelled(label: Label) -> Self {
        // SAFETY: by the caller's promise.
        unsafe { Self::from_address(label.record()) }
    }
}

impl Span {
    pub fn blank() -> Self {
        Self {
            base: Cell::new(0),
            len: Cell::new(0),
            state: Cell::new(State::Taken),
            zeroed: Cell::new(false),
            region: Cell::new(None),
            below: Cell::new(None),
            above: Cell::new(None),
            previous: Cell::new(None),
            next: Cell::new(None),
            class: Cell::new(Class::UNCACHED),
            slab: Cell::new(None),
            lane: Cell::default(),
            slot: Slot::default(),
            requested: Cell::new(0),
            claims: Cell::default(),
        }
    }

    /// The block around an address in this span, which is taken.
    #[inline]
    pub fn block_around(&self, address: usize) -> Block {
        match self.slab.get() {
            Some(slab) => slab.block_around(address),
            None => Block::new(self.base.get(), &self.slot),
        }
    }

    #[inline]
    pub fn requested_size(&self, block: Block) -> usize {
        match self.class.get() {
            Class::UNCACHED => self.requested.get(),
            _ => block.slot().size(),
        }
    }

    #[inline]
    pub fn claims_on(&self, block: Block) -> ClaimCount {
        (self.slab.get()).map_or(self.claims.get(), |slab| slab.claims_on(block))
    }

    /// Where `len` bytes at `align` would start in this span, were it long enough.
    #[inline]
    pub fn start_for(&self, len: usize, align: usize) -> usize {
        let start = self.base.get() + (self.base.get().wrapping_neg() & (align - 1));
        let seam = self.region().region.get().seam;
        if len <= seam && start ^ (start + len - 1) >= seam {
            start.next_multiple_of(seam)
        } else {
            start
        }
    }

    #[inline]
    pub fn extent(&self) -> Extent {
        Extent {
            base: self.base.get(),
            len: self.len.get(),
        }
    }

    #[inline]
    pub fn region(&self) -> RegionRef {
        self.region
            .get()
            .expect("only spare records have no region")
    }

    #[inline]
    pub fn is_whole_region(&self) -> bool {
        self.below.get().is_none() && self.above.get().is_none()
    }
}

/// A list through the spans themselves. A span is in at most one.
#[derive(Clone, Copy)]
pub struct SpanList(Option<SpanRef>);

impl SpanList {
    pub const EMPTY: Self = Self(None);

    #[inline]
    pub fn first(&self) -> Option<SpanRef> {
        self.0
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = SpanRef> + use<> {
        std::iter::successors(self.0, |span| span.next.get())
    }

    #[inline]
    pub fn push(&mut self, span: SpanRef) {
        span.previous.set(None);
        span.next.set(self.0);
        if let Some(first) = self.0.replace(span) {
            first.previous.set(Some(span));
        }
    }

    #[inline]
    pub fn remove(&mut self, span: SpanRef) {
        let (previous, next) = (span.previous.get(), span.next.get());
        match previous {
            Some(previous) => previous.next.set(next),
            None => self.0 = next,
        }
        if let Some(next) = next {
            next.previous.set(previous);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<SpanRef> {
        self.0.inspect(|&first| self.remove(first))
    }
}
