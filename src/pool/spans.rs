//! Splits regions into spans and merges them again. It calls no source.

use super::free_lists::FreeLists;
use super::span::{Record, RegionRecord, RegionRef, Span, SpanList, SpanRef, State};
use crate::error::Error;
use crate::source::Region;
use crate::sys::memory::Extent;
use std::cell::Cell;

const KEPT_SPARE_RECORDS: usize = 256;

pub struct Spans {
    pub cached: FreeLists,
    pub vacant: FreeLists,
    /// The fewest bytes cached since the housekeeper last looked: so many were never needed.
    pub least_cached: usize,
    regions: Vec<RegionRef>,
    /// Free spans that are a whole region, and wait to be released.
    emptied: SpanList,
    spare: SpanList,
    spare_count: usize,
}

impl Spans {
    pub const fn new() -> Self {
        Self {
            cached: FreeLists::new(),
            vacant: FreeLists::new(),
            least_cached: 0,
            regions: Vec::new(),
            emptied: SpanList::EMPTY,
            spare: SpanList::EMPTY,
            spare_count: 0,
        }
    }

    pub fn regions(&self) -> &[RegionRef] {
        &self.regions
    }

    pub fn add_region(&mut self, region: Region) -> Result<(), Error> {
        self.regions.try_reserve(1)?;
        self.stock_records(1)?;
        let span = self.spare.first().expect("just stocked");
        let record = Record::new(RegionRecord {
            region: Cell::new(region),
            first: span,
            held: Cell::new(region.extent.len),
            position: Cell::new(self.regions.len()),
        })?;
        self.regions.push(record);
        self.fresh_span(region.extent, record, region.zeroed);
        self.put(span, State::Cached);
        Ok(())
    }

    /// Takes `part` out of the free span that holds it.
    #[inline]
    pub fn take(&mut self, mut span: SpanRef, part: Extent) -> Result<SpanRef, Error> {
        self.stock_records(2)?;
        let state = span.state.get();
        self.lists(state).remove(span);
        if part.base > span.base.get() {
            let head = span;
            span = self.split(head, part.base);
            self.lists(state).insert(head);
        }
        if part.len < span.len.get() {
            let tail = self.split(span, part.end());
            tail.state.set(state);
            self.lists(state).insert(tail);
        }
        span.state.set(State::Taken);
        self.least_cached = self.least_cached.min(self.cached.bytes());
        Ok(span)
    }

    /// Frees a taken span, and merges it with neighbours in the same state.
    #[inline]
    pub fn put(&mut self, mut span: SpanRef, state: State) {
        // The free spans of a lost region are in no list, so they are never used.
        let lost = span.region().is_lost();
        let state = if lost { State::Vacant } else { state };
        let is_alike = |neighbour: &SpanRef| neighbour.state.get() == state;
        if let Some(above) = span.above.get().filter(is_alike) {
            if !lost {
                self.lists(state).remove(above);
            }
            self.join(span, above);
        }
        if let Some(below) = span.below.get().filter(is_alike) {
            if !lost {
                self.lists(state).remove(below);
            }
            self.join(below, span);
            span = below;
        }
        span.state.set(state);
        if state == State::Vacant && span.is_whole_region() {
            self.emptied.push(span);
        } else if !lost {
            self.lists(state).insert(span);
        }
    }

    /// Stops using a region's free spans. It is emptied when its last taken span comes back.
    pub fn lose(&mut self, record: RegionRef) {
        let was_emptied =
            record.first.is_whole_region() && record.first.state.get() == State::Vacant;
        record.region.set(Region {
            lost: true,
            ..record.region.get()
        });
        if was_emptied {
            return;
        }
        let mut next = Some(record.first);
        while let Some(span) = next {
            next = span.above.get();
            let state = span.state.get();
            if state == State::Taken {
                continue;
            }
            self.lists(state).remove(span);
            // `put` would absorb a vacant neighbour above, which is still listed.
            let above = span
                .above
                .get()
                .map(|above| (above, above.state.replace(State::Taken)));
            self.put(span, State::Vacant);
            if let Some((above, state)) = above {
                above.state.set(state);
            }
        }
        self.least_cached = self.least_cached.min(self.cached.bytes());
    }

    /// Forgets a region that has nothing left in it, and gives it with the bytes it held.
    pub fn pop_emptied(&mut self) -> Option<(Region, usize)> {
        let span = self.emptied.pop()?;
        let record = span.region();
        self.regions.swap_remove(record.position.get());
        if let Some(moved) = self.regions.get(record.position.get()) {
            moved.position.set(record.position.get());
        }
        self.recycle(span);
        // SAFETY: the list and the only span no longer point to the record.
        let record = unsafe { record.destroy() };
        Some((record.region.get(), record.held.get()))
    }

    pub fn emptied(&self) -> impl Iterator<Item = RegionRef> + use<> {
        self.emptied.iter().map(|span| span.region())
    }

    #[inline]
    fn lists(&mut self, state: State) -> &mut FreeLists {
        match state {
            State::Cached => &mut self.cached,
            _ => &mut self.vacant,
        }
    }

    #[inline]
    fn split(&mut self, lower: SpanRef, at: usize) -> SpanRef {
        let extent = Extent {
            base: at,
            len: lower.extent().end() - at,
        };
        let upper = self.fresh_span(extent, lower.region(), lower.zeroed.get());
        lower.len.set(at - lower.base.get());
        upper.below.set(Some(lower));
        upper.above.set(lower.above.replace(Some(upper)));
        if let Some(above) = upper.above.get() {
            above.below.set(Some(upper));
        }
        upper
    }

    #[inline]
    fn join(&mut self, lower: SpanRef, upper: SpanRef) {
        lower.len.set(lower.len.get() + upper.len.get());
        lower.zeroed.set(lower.zeroed.get() && upper.zeroed.get());
        lower.above.set(upper.above.get());
        if let Some(above) = upper.above.get() {
            above.below.set(Some(lower));
        }
        self.recycle(upper);
    }

    /// Gets records ahead of time, so that nothing fails half-way.
    #[inline]
    fn stock_records(&mut self, count: usize) -> Result<(), Error> {
        while self.spare_count < count {
            self.spare.push(Record::new(Span::blank())?);
            self.spare_count += 1;
        }
        Ok(())
    }

    #[inline]
    fn fresh_span(&mut self, extent: Extent, region: RegionRef, zeroed: bool) -> SpanRef {
        let span = self.spare.pop().expect("records are stocked first");
        self.spare_count -= 1;
        span.base.set(extent.base);
        span.len.set(extent.len);
        span.zeroed.set(zeroed);
        span.region.set(Some(region));
        span.below.set(None);
        span.above.set(None);
        span
    }

    #[inline]
    fn recycle(&mut self, span: SpanRef) {
        self.spare.push(span);
        self.spare_count += 1;
    }

    /// # Safety
    /// Nothing points to the slot of a spare record.
    pub unsafe fn free_spare_records(&mut self) {
        while self.spare_count > KEPT_SPARE_RECORDS
            && let Some(span) = self.spare.pop()
        {
            self.spare_count -= 1;
            // SAFETY: the span is in no list and no region.
            unsafe { span.destroy() };
        }
    }
}
