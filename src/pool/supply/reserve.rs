//! Memory that the program asks for ahead of its need.

use super::{Request, Supply};
use crate::error::Error;
use crate::layout::Layout;
use crate::pool::cache::threads;
use crate::pool::central::{Lane, Shape, State};
use crate::pool::map::Owner;
use crate::sys::thread::Uncancellable;
use crate::sys::{checker, memory};
use std::sync::atomic::Ordering::Relaxed;

impl Supply {
    /// Sees to it that `bytes` are free and resident, and from then on keeps all that is held.
    pub fn reserve(&self, bytes: usize) -> Result<(), Error> {
        let _uncancellable = Uncancellable::new();
        Layout::new(bytes, 1)?;
        if bytes == 0 {
            self.end_reservation();
            return Ok(());
        }
        threads::drain_all(self.kind, || {});
        let _source_calls = self.source_calls.lock();
        let largest = self
            .usage(0)
            .tuning
            .largest_reserved
            .max(memory::page_size());
        // Each pass looks afresh, since other threads go on allocating and freeing.
        let free_bytes = || self.central().spans.cached.bytes();
        while let missing @ 1.. = bytes.saturating_sub(free_bytes()) {
            let layout = Layout::new(missing.min(largest), 1)?;
            let request = Request {
                layout,
                owner: Owner::Library,
                is_growing: false,
            };
            drop(self.add_memory(Shape::least(layout, Lane::default()), request)?);
        }
        self.make_free_spans_resident()?;
        self.reserved.store(self.held(), Relaxed);
        Ok(())
    }

    pub fn end_reservation(&self) {
        self.reserved.store(0, Relaxed);
    }

    #[inline]
    pub fn has_reservation(&self) -> bool {
        self.reserved.load(Relaxed) > 0
    }

    fn make_free_spans_resident(&self) -> Result<(), Error> {
        let (mut taken, mut result) = (Vec::new(), Ok(()));
        let take_next = |taken: &mut Vec<_>| -> Result<_, Error> {
            taken.try_reserve(1)?;
            let mut central = self.central();
            let free = central.spans.cached.longest_first(0).next();
            let span = free
                .map(|free| central.spans.take(free, free.extent()))
                .transpose()?;
            Ok(span.inspect(|&span| taken.push(span)))
        };
        while result.is_ok()
            && let Some(span) = take_next(&mut taken).transpose()
        {
            // SAFETY: the span is taken, so nothing else uses it.
            let touch =
                |pages| checker::unchecked(pages, || unsafe { self.source().make_resident(pages) });
            result = span.and_then(|span| touch(span.extent()));
        }
        taken
            .into_iter()
            .for_each(|span| self.central().spans.put(span, State::Cached));
        result
    }
}
