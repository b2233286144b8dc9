//! Learns whether the program fills its buffers, and gives it huge pages if so.
//!
//! # Note [Huge pages on trial]
//!
//! Huge pages make a first fill six times as fast, and cost up to 512 times the memory where little
//! is written. They also hide how much was written. So new memory gets them only out of a *credit*.
//! Once that is spent it stays on small pages, *on trial*, where `mincore` shows what huge pages
//! would have wasted. A dense trial renews the credit, which goes first to memory still on trial.
//!
//! One huge page's worth of each credit is put on trial as a *sample*, so that a program that fills
//! as it allocates has its verdict before the credit runs out. A program that allocates first and
//! fills later is noticed by the idle thread.

use crate::policy::{self, Density, FIRST_HUGE_CREDIT, Writes};
use crate::sys::lock::Lock;
use crate::sys::memory::{self, Extent};
use crate::sys::{capacity, mappings, residency};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

static TRIALS: Lock<Trials> = Lock::new(Trials::new());
static HAS_NEWS: AtomicBool = AtomicBool::new(false);
/// The latest [`Writes`].
static WRITES: AtomicU8 = AtomicU8::new(Writes::Most as u8);

#[derive(Clone, Copy)]
struct Trial {
    extent: Extent,
    /// What was resident at the last look. Only a change is evidence of what the program does now.
    resident: usize,
    is_sparse: bool,
}

struct Trials {
    /// Oldest first, which is the order in which programs fill what they have allocated.
    open: Vec<Trial>,
    next_to_review: usize,
    /// When a trial last began or proved dense.
    last_news: Option<Instant>,
    credit: usize,
    /// How much is still to be granted before this credit's sample, unless it has been taken.
    before_sample: Option<usize>,
    has_had_large: bool,
    /// What has been given huge pages since the last verdict.
    granted: usize,
    /// What was given huge pages before a dense verdict, and is still in the pool.
    filled: usize,
}

pub fn writes() -> Writes {
    [Writes::Most, Writes::Part, Writes::NextToNothing][WRITES.load(Relaxed) as usize]
}

/// Whether a trial has begun since the last call.
pub fn take_news() -> bool {
    HAS_NEWS.swap(false, Relaxed)
}

/// Gives huge pages with no trial, to memory that will all be resident.
pub fn prefer_huge_pages(extent: Extent) {
    advise(
        extent.shrunk_to(memory::huge_page_size()),
        memory::uses_huge_pages(),
    );
}

fn advise(extent: Extent, wants_huge_pages: bool) {
    if extent.len > 0 && mappings::may_split() {
        memory::prefer_huge_pages(extent, wants_huge_pages);
    }
}

/// Chooses the pages for memory that has just joined the pool on small ones.
pub fn admit(extent: Extent, block_len: usize) {
    let extent = extent.shrunk_to(memory::huge_page_size());
    if extent.len == 0 || !memory::uses_huge_pages() {
        return;
    }
    let mut trials = TRIALS.lock();
    if trials.credit < extent.len
        && let Some(newest) = trials.open.len().checked_sub(1)
    {
        trials.judge(newest);
        if trials.credit < extent.len {
            WRITES.store(trials.sample_writes() as u8, Relaxed);
        }
    }
    let is_first_large = policy::is_large(block_len)
        && !std::mem::replace(&mut trials.has_had_large, true)
        && capacity::check_fits(extent.len).is_ok();
    let len = if is_first_large {
        extent.len
    } else {
        extent.len.min(trials.credit)
    };
    let rest = trials.grant(extent, len);
    rest.pieces(policy::TRIAL_LEN.max(memory::huge_page_size()))
        .for_each(|piece| trials.begin(piece));
}

/// Ends the trials in memory that is about to be emptied or filled by the pool itself.
pub fn end(extent: Extent) {
    let mut trials = TRIALS.lock();
    trials.filled = trials.filled.saturating_sub(extent.len);
    let overlapping =
        |trials: &Trials| (trials.open.iter()).position(|trial| trial.extent.overlaps(extent));
    while let Some(position) = overlapping(&trials) {
        if !trials.judge(position) {
            // Memory goes back from the top, so what lies below stays on trial.
            let trial = &mut trials.open[position];
            trial.extent =
                Extent::between(trial.extent.base, extent.base).shrunk_to(memory::huge_page_size());
            if trial.extent.len == 0 {
                trials.open.remove(position);
            }
        }
    }
}

/// Looks at the newest trial and a few others, and says how soon to look again.
pub fn review() -> Option<Duration> {
    let mut trials = TRIALS.lock();
    let newest = trials.open.len().checked_sub(1)?;
    trials.judge(newest);
    for _ in 0..policy::TRIALS_PER_REVIEW.min(newest) {
        let position = trials.next_to_review.checked_rem(trials.open.len())?;
        trials.next_to_review = position + usize::from(!trials.judge(position));
    }
    policy::review_pause(trials.last_news?.elapsed())
}

impl Trials {
    const fn new() -> Self {
        Self {
            open: Vec::new(),
            next_to_review: 0,
            last_news: None,
            credit: FIRST_HUGE_CREDIT,
            before_sample: Some(policy::credit_before_sample(FIRST_HUGE_CREDIT)),
            has_had_large: false,
            granted: 0,
            filled: 0,
        }
    }

    /// With no room to remember it, the memory just stays on small pages.
    fn begin(&mut self, extent: Extent) {
        self.last_news = Some(Instant::now());
        HAS_NEWS.store(true, Relaxed);
        if self.open.try_reserve(1).is_ok() {
            self.open.push(Trial {
                extent,
                resident: 0,
                is_sparse: false,
            });
        }
    }

    /// Gives huge pages to about `len` bytes at the start of `extent`, and returns the rest.
    fn grant(&mut self, extent: Extent, len: usize) -> Extent {
        let huge = memory::huge_page_size();
        let granted = Extent { len, ..extent }.shrunk_to(huge);
        match self.before_sample.take_if(|before| *before < granted.len) {
            Some(before) => {
                let base = granted.base + before / huge * huge;
                advise(Extent::between(granted.base, base), true);
                advise(Extent::between(base + huge, granted.end()), true);
                self.begin(Extent { base, len: huge });
            }
            None => {
                self.before_sample = self.before_sample.map(|before| before - granted.len);
                advise(granted, true);
            }
        }
        self.credit = self.credit.saturating_sub(granted.len);
        self.granted += granted.len;
        Extent::between(granted.end(), extent.end())
    }

    fn sample_writes(&self) -> Writes {
        // The newest alone would mislead, since other threads may not have written theirs yet.
        let sample = self
            .open
            .iter()
            .step_by(self.open.len().div_ceil(policy::TRIALS_SAMPLED).max(1));
        let add = |(len, resident), trial: &Trial| {
            (
                len + trial.extent.len,
                resident + residency::of(trial.extent).resident,
            )
        };
        let (len, resident) = sample.fold((0, 0), add);
        policy::writes_without_filling(len, resident)
    }

    /// Looks at one trial, and returns whether that ended it.
    fn judge(&mut self, position: usize) -> bool {
        let trial = &mut self.open[position];
        let now = residency::of(trial.extent);
        if std::mem::replace(&mut trial.resident, now.resident) == now.resident {
            return false;
        }
        match policy::density(
            trial.extent.len,
            now.resident,
            now.if_huge,
            memory::huge_page_size(),
        ) {
            Density::Unknown => false,
            Density::Sparse => {
                (trial.is_sparse, self.granted, self.filled) = (true, 0, self.filled / 2);
                false
            }
            Density::Dense => {
                WRITES.store(Writes::Most as u8, Relaxed);
                let dense = self.open.remove(position).extent;
                advise(dense, true);
                self.filled += std::mem::take(&mut self.granted);
                self.granted = dense.len;
                self.renew_credit(position);
                true
            }
        }
    }

    /// Spends a fresh credit on the trials that are not sparse, from `first` on and round again.
    fn renew_credit(&mut self, first: usize) {
        self.credit = policy::huge_credit(self.filled);
        self.before_sample = Some(policy::credit_before_sample(self.credit));
        self.last_news = Some(Instant::now());
        let (count, huge) = (self.open.len(), memory::huge_page_size());
        for position in (first..count).chain(0..first) {
            let Trial {
                extent, is_sparse, ..
            } = self.open[position];
            if !is_sparse && self.credit >= huge {
                self.open[position].extent = self.grant(extent, extent.len.min(self.credit));
            }
        }
        self.open.retain(|trial| trial.extent.len > 0);
    }
}

/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    // SAFETY: by the caller's promise. Memory whose trial is forgotten stays on small pages.
    unsafe {
        if TRIALS.reset_in_child() {
            TRIALS.replace_in_child(Trials::new());
        }
    }
}
