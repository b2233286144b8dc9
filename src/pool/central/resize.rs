//! Changing the length of a block that is a whole span.

use super::span::{SpanRef, State};
use super::{Central, Shape};
use crate::error::Error;
use crate::pool::map::{Block, Owner};
use crate::sys::checker;

pub enum InPlace {
    Done,
    /// It would work if the start of a vacant span were cached.
    Short(Shortfall),
    Impossible,
}

#[derive(Clone, Copy)]
pub struct Shortfall {
    pub vacant: SpanRef,
    pub len: usize,
}

impl Central {
    /// Gives a live block of `owner`'s this shape and size, where it is.
    pub fn resize(
        &mut self,
        block: Block,
        shape: Shape,
        size: usize,
        owner: Owner,
    ) -> Result<InPlace, Error> {
        let span = self.span_of(block);
        // Whoever claims a block relies on its size, and a checker should see stale pointers fail.
        let must_move =
            span.claims_on(block).is_any() || checker::is_active() || span.region().is_lost();
        // The tail would be used again at once.
        let cuts_too_soon = shape.len < span.len.get() && self.must_wait(block);
        if must_move
            || cuts_too_soon
            || span.slab.get().is_some()
            || shape.class.is_in_slabs()
            || span.start_for(shape.len, shape.align) != block.address
        {
            return Ok(InPlace::Impossible);
        }
        let more = shape.len.saturating_sub(span.len.get());
        let cached = span
            .above
            .get()
            .filter(|above| above.state.get() == State::Cached);
        if let len @ 1.. = more.saturating_sub(cached.map_or(0, |cached| cached.len.get())) {
            let fits = |next: &SpanRef| next.state.get() == State::Vacant && next.len.get() >= len;
            let vacant = cached.unwrap_or(span).above.get().filter(fits);
            return Ok(vacant.map_or(InPlace::Impossible, |vacant| {
                InPlace::Short(Shortfall { vacant, len })
            }));
        }
        let old_size = span.requested_size(block);
        self.enter(span, None);
        let changed = match cached {
            Some(above) if more > 0 => self.spans.lengthen(span, above, more),
            _ if shape.len < span.len.get() => self.spans.shorten(span, shape.len),
            _ => Ok(()),
        };
        if changed.is_ok() {
            span.class.set(shape.class);
            span.requested.set(size);
            block.slot().hand_out(block.address, size, owner);
            self.add_live(size.wrapping_sub(old_size));
        }
        self.enter(span, Some(span.class.get()));
        changed.map(|()| InPlace::Done)
    }
}
