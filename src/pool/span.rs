//! Spans: the pieces into which regions are cut.

use super::class::Class;
use super::lanes::Lane;
use super::slab::Slab;
use super::slot::Slot;
use crate::error::Error;
use crate::source::Region;
use crate::sys::heap;
use crate::sys::memory::Extent;
use std::cell::Cell;
use std::ops::Deref;
use std::ptr::NonNull;

/// A pointer to a record of one pool.
///
/// Records link to each other both ways, so none can own another. Every copy of a pointer is
/// dropped before [`Record::destroy`], and all use is under the pool's lock.
pub struct Record<T>(NonNull<T>);

// SAFETY: the pool's lock guards the record.
unsafe impl<T> Send for Record<T> {}

impl<T> Record<T> {
    pub fn new(value: T) -> Result<Self, Error> {
        heap::place(value).map(Self)
    }

    /// # Safety
    /// Nothing else points to the record.
    pub unsafe fn destroy(self) -> T {
        // SAFETY: by the caller's promise.
        unsafe { heap::reclaim(self.0) }
    }

    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    /// # Safety
    /// `address` is that of a record which still exists.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Self {
        // SAFETY: a record's address is not null.
        Self(unsafe { NonNull::new_unchecked(address as *mut T) })
    }
}

impl<T> Deref for Record<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: no pointer outlives its record.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Clone for Record<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Record<T> {}

impl<T> PartialEq for Record<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

pub type SpanRef = Record<Span>;
pub type RegionRef = Record<RegionRecord>;
pub type Link = Cell<Option<SpanRef>>;

pub struct RegionRecord {
    pub region: Cell<Region>,
    /// Splitting and merging keep the lower record, so this never changes.
    pub first: SpanRef,
    /// Bytes that are not vacated.
    pub held: Cell<usize>,
    /// The place in the pool's list of regions.
    pub position: Cell<usize>,
}

impl RegionRecord {
    #[inline]
    pub fn is_lost(&self) -> bool {
        self.region.get().lost
    }

    pub fn spans(&self) -> impl Iterator<Item = SpanRef> + use<> {
        std::iter::successors(Some(self.first), |span| span.above.get())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Free, and ready for use.
    Cached,
    /// Free, and its pages have gone back to the OS.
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
        }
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
