//! A thread's stack of unused records for handles.

use crate::policy::SPARE_HANDLE_RECORDS;
use crate::sys::heap;
use crate::sys::roster::in_order;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr::NonNull;

pub type Blank = MaybeUninit<[usize; 8]>;

/// All zero is empty.
pub struct SpareRecords {
    count: Cell<usize>,
    records: [Cell<Option<NonNull<Blank>>>; SPARE_HANDLE_RECORDS],
}

impl SpareRecords {
    #[inline(always)]
    pub fn pop(&self) -> Option<NonNull<Blank>> {
        let top = self.count.get().wrapping_sub(1);
        self.records
            .get(top)
            .inspect(|_| self.count.set(top))?
            .get()
    }

    #[inline(always)]
    pub fn push(&self, record: NonNull<Blank>) -> Option<()> {
        self.records.get(self.count.get())?.set(Some(record));
        in_order(|| self.count.update(|count| count + 1));
        Some(())
    }
}

impl Drop for SpareRecords {
    fn drop(&mut self) {
        while let Some(record) = self.pop() {
            // SAFETY: a spare record came from `heap::place`, and holds nothing.
            unsafe { heap::reclaim(record) };
        }
    }
}
