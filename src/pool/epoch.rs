//! Delayed reuse goes by epochs. A freed block joins the open one, and is used again once that is
//! over. The layers above say when that is, and the pool does not know why.

use crate::kind::{Kind, for_each_kind};
use crate::policy;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

static OPEN: AtomicU64 = AtomicU64::new(1);
static OVER: AtomicU64 = AtomicU64::new(0);
static HAS_BATCH: AtomicBool = AtomicBool::new(false);
/// A change takes effect by the draining that follows it.
static IS_DELAYED: [AtomicBool; 5] =
    for_each_kind!(|kind| AtomicBool::new(policy::delays_reuse(kind)));

#[inline]
pub fn open() -> u64 {
    // With the update in `seal`: a free that sees the old epoch came before all that follows that.
    OPEN.load(SeqCst)
}

#[inline]
pub fn is_over(epoch: u64) -> bool {
    // Pairs with the update in `end`.
    epoch <= OVER.load(Acquire)
}

/// Opens a new epoch, and gives the one that was open.
pub fn seal() -> u64 {
    HAS_BATCH.store(false, Relaxed);
    OPEN.fetch_add(1, SeqCst)
}

/// Lets the blocks of this sealed epoch and of all earlier ones be used again.
pub fn end(epoch: u64) {
    OVER.fetch_max(epoch, Release);
}

/// Whether the open epoch has enough bytes to be worth ending.
#[inline]
pub fn has_batch() -> bool {
    HAS_BATCH.load(Relaxed)
}

#[inline]
pub(super) fn note_batch() {
    if !has_batch() {
        HAS_BATCH.store(true, Relaxed);
    }
}

#[inline]
pub fn is_delayed(kind: Kind) -> bool {
    IS_DELAYED[kind as usize].load(Relaxed)
}

pub(super) fn set_delayed(kind: Kind, is_delayed: bool) {
    IS_DELAYED[kind as usize].store(is_delayed, Relaxed);
}
