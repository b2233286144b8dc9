//! From a request to the span that serves it.

use super::lane::Lane;
use crate::layout::Layout;
use crate::policy::SPANS_TRIED;
use crate::pool::class::{Class, UNIT};

/// The span that a request needs when no free block serves it.
#[derive(Clone, Copy)]
pub struct Shape {
    pub class: Class,
    pub len: usize,
    pub align: usize,
    /// How many spans of each free list to try.
    pub patience: usize,
    /// Whose slabs to use.
    pub lane: Lane,
}

impl Shape {
    #[inline]
    pub fn usual(layout: Layout, lane: Lane) -> Self {
        let class = Class::of(layout.size().max(1), layout.align()).unwrap_or(Class::UNCACHED);
        let len = match class {
            Class::UNCACHED => layout.size().max(1).next_multiple_of(UNIT),
            _ if class.is_in_slabs() => class.slab_len(),
            _ => class.size(),
        };
        Self {
            class,
            len,
            align: layout.align().max(UNIT),
            patience: SPANS_TRIED,
            lane,
        }
    }

    /// For a class that is no smaller, and is this one unless both are whole spans.
    #[inline]
    pub fn raise_to(&mut self, class: Class) {
        (self.class, self.len) = (class, self.len.max(class.size()));
    }

    pub(super) fn is_least(self) -> bool {
        self.patience == usize::MAX
    }

    /// For when memory is short: no more than the request's own units.
    pub fn least(layout: Layout, lane: Lane) -> Self {
        let usual = Self::usual(layout, lane);
        let len = layout.size().max(1).next_multiple_of(UNIT);
        let fits_class = usual.class != Class::UNCACHED && usual.class.size() <= len;
        let class = if fits_class {
            usual.class
        } else {
            Class::UNCACHED
        };
        Self {
            class,
            len,
            patience: usize::MAX,
            ..usual
        }
    }
}
