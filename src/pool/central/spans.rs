//! Splits regions into spans and merges them again. It calls no source.
//!
//! A region's chain of spans, from its first and upwards, is whole at every instant, so that a
//! forked child can rebuild all else from it.

use super::free_lists::FreeLists;
use super::record::Record;
use super::span::{RegionRecord, RegionRef, Span, SpanList, SpanRef, State};
use crate::error::Error;
use crate::source::Region;
use crate::sys::memory::Extent;
use crate::sys::roster::{Roster, in_order};
use std::cell::Cell;

pub struct Spans {
    pub cached: FreeLists,
    pub vacant: FreeLists,
    /// The fewest bytes cached since the last idle tick: so many were never needed.
    pub least_cached: usize,
    regions: Roster<RegionRecord>,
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
            regions: Roster::new(),
            emptied: SpanList::EMPTY,
            spare: SpanList::EMPTY,
            spare_count: 0,
        }
    }

    pub fn regions(&self) -> impl Iterator<Item = RegionRef> + use<> {
        self.regions.iter()
    }

    /// Adds a region that counts `held` bytes, and gives its first `len` as a taken span.
    /// The rest is vacant.
    pub fn add_region(
        &mut self,
        region: Region,
        held: usize,
        len: usize,
    ) -> Result<SpanRef, Error> {
        self.stock_records(2)?;
        let span = self.fresh_span(region.extent, State::Taken, region.zeroed);
        let record = self.regions.add(RegionRecord {
            region: Cell::new(region),
            first: span,
            held: Cell::new(held),
        });
        span.region
            .set(Some(record.inspect_err(|_| self.recycle(span))?));
        if len < region.extent.len {
            let rest = self.split(span, region.extent.base + len);
            self.put(rest, State::Vacant);
        }
        Ok(span)
    }

    /// Frees the part of a taken span that lies beyond `len`.
    pub fn shorten(&mut self, span: SpanRef, len: usize) -> Result<(), Error> {
        self.stock_records(1)?;
        let tail = self.split(span, span.base.get() + len);
        self.put(tail, State::Cached);
        Ok(())
    }

    /// Adds the first `more` bytes of the cached span `above` to the taken span below it.
    pub fn lengthen(&mut self, span: SpanRef, above: SpanRef, more: usize) -> Result<(), Error> {
        let base = above.base.get();
        let part = self.take(above, Extent { base, len: more })?;
        self.join(span, part);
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
        span.state.set(state);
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
        if state == State::Vacant && span.is_whole_region() {
            self.emptied.push(span);
        } else if !lost {
            self.lists(state).insert(span);
        }
    }

    /// [`Spans::put`] for a walk up a region, which has yet to deal with the span above.
    pub fn put_in_turn(&mut self, span: SpanRef, state: State) {
        let above = (span.above.get()).map(|above| (above, above.state.replace(State::Taken)));
        self.put(span, state);
        if let Some((above, state)) = above {
            above.state.set(state);
        }
    }

    /// Forgets every list, and mends each chain's other fields. Each free span must be put again.
    pub fn unlist_all(&mut self) {
        self.regions.mend();
        let regions = std::mem::replace(&mut self.regions, Roster::new());
        *self = Self {
            regions,
            ..Self::new()
        };
        for record in self.regions() {
            let (mut below, region_end) = (None, record.region.get().extent.end());
            for span in record.spans() {
                let end = span
                    .above
                    .get()
                    .map_or(region_end, |above| above.base.get());
                span.len.set(end - span.base.get());
                span.below.set(below.replace(span));
                span.region.set(Some(record));
            }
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
            self.put_in_turn(span, State::Vacant);
        }
        self.least_cached = self.least_cached.min(self.cached.bytes());
    }

    /// Forgets a region that has nothing left in it, and gives it with the bytes it held.
    pub fn pop_emptied(&mut self) -> Option<(Region, usize)> {
        let span = self.emptied.pop()?;
        let record = span.region();
        // SAFETY: the only span is about to be spare, and nothing else points to the record.
        let record = unsafe { self.regions.remove(record) };
        self.recycle(span);
        Some((record.region.get(), record.held.get()))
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
        let upper = self.fresh_span(extent, lower.state.get(), lower.zeroed.get());
        upper.region.set(lower.region.get());
        lower.len.set(at - lower.base.get());
        upper.below.set(Some(lower));
        upper.above.set(lower.above.get());
        in_order(|| lower.above.set(Some(upper)));
        if let Some(above) = upper.above.get() {
            above.below.set(Some(upper));
        }
        upper
    }

    #[inline]
    fn join(&mut self, lower: SpanRef, upper: SpanRef) {
        lower.len.set(lower.len.get() + upper.len.get());
        lower.zeroed.set(lower.zeroed.get() && upper.zeroed.get());
        in_order(|| lower.above.set(upper.above.get()));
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
    fn fresh_span(&mut self, extent: Extent, state: State, zeroed: bool) -> SpanRef {
        let span = self.spare.pop().expect("records are stocked first");
        self.spare_count -= 1;
        span.base.set(extent.base);
        span.len.set(extent.len);
        span.zeroed.set(zeroed);
        span.state.set(state);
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
        while let Some(span) = self.spare.pop() {
            self.spare_count -= 1;
            // SAFETY: the span is in no list and no region.
            unsafe { span.destroy() };
        }
    }
}
