//! Learns whether the program fills its buffers, and gives it huge pages if so.
//!
//! # Note [Huge pages on trial]
//!
//! Huge pages make a first fill six times as fast, and cost up to 512 times the memory where little
//! is written. They also hide how much was written. So new memory gets them only out of a *credit*.
//! Once that is spent it stays on small pages, *on trial*, where `mincore` shows what is written.
//!
//! Each stretch that gets huge pages ends in a *sample*, which is a trial too and stands for the
//! stretch. A trial that proves full earns credit, which goes first to the memory still on trial
//! beside it. A stretch that is never filled never gives its credit back. So that this cannot hold up
//! a fill that starts elsewhere, small pages that prove full also bring their neighbours an *advance*.
//!
//! A program that fills as it allocates is judged when the credit runs low, and so meets no small
//! pages. One that allocates first and fills later is followed by the idle thread.

use super::sample;
use crate::policy::{self, Credit, Writes};
use crate::sys::lock::Lock;
use crate::sys::memory::{self, Extent};
use crate::sys::residency::{self, Residency};
use crate::sys::{capacity, mappings};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::time::{Duration, Instant};

static TRIALS: Lock<Trials> = Lock::new(Trials::new());
static HAS_NEWS: AtomicBool = AtomicBool::new(false);
/// The latest [`Writes`].
static WRITES: AtomicU8 = AtomicU8::new(Writes::Most as u8);

#[derive(Clone, Copy)]
struct Trial {
    extent: Extent,
    /// For a sample, the bytes of huge pages that it stands for.
    stretch: Option<usize>,
    /// The longest block that the pool is known to have grown here for.
    block_len: usize,
    /// Huge pages would mostly be wasted here, as of the last look.
    is_sparse: bool,
}

struct Trials {
    /// In the order of their memory's arrival, which is the order in which most programs fill it.
    open: Vec<Trial>,
    /// The position after the last trial that proved full, where a fill is likely to be now.
    front: usize,
    next_to_review: usize,
    /// When a trial last began or proved full.
    last_news: Option<Instant>,
    credit: Credit,
    /// What has been given huge pages since the last sample.
    unsampled: usize,
    has_had_large: bool,
    has_grown_since_verdict: bool,
}

/// What can be done to make a sample quick to fill.
#[derive(Clone, Copy, PartialEq)]
enum Preparation {
    /// The program has yet to be given the memory.
    Unused,
    InUse,
    /// Making it resident is not worth the risk, as a run of writes may just have ended.
    None,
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
    advise(extent.shrunk_to(memory::huge_page_size()), true);
}

fn advise(extent: Extent, wants_huge_pages: bool) {
    if extent.len > 0 && mappings::may_split() {
        memory::prefer_huge_pages(extent, wants_huge_pages && memory::uses_huge_pages());
    }
}

/// Chooses the pages for memory that is about to join the pool on small ones.
///
/// # Safety
/// Nothing uses the extent.
pub unsafe fn admit(extent: Extent, block_len: usize) {
    let huge = memory::huge_page_size();
    let extent = extent.shrunk_to(huge);
    if extent.len == 0 || !memory::uses_huge_pages() {
        return;
    }
    let mut trials = TRIALS.lock();
    // The block may start in free memory just below.
    if let Some(below) = (trials.open.last_mut()).filter(|last| last.extent.end() == extent.base) {
        below.block_len = below.block_len.max(block_len);
    }
    if trials.credit.left < extent.len || writes() != Writes::Most {
        trials.judge_likeliest();
        WRITES.store(trials.sample_writes() as u8, Relaxed);
    }
    trials.has_grown_since_verdict = true;
    let last = trials.open.len();
    let is_first_large = policy::is_large(block_len)
        && !std::mem::replace(&mut trials.has_had_large, true)
        && capacity::check_fits(extent.len).is_ok();
    if is_first_large {
        advise(extent, true);
        let middle = extent.base + extent.len / 2 / huge * huge;
        return trials.begin_sample(last, middle, extent.len, Preparation::Unused);
    }
    trials.grant(last, Trial::new(extent, block_len), Preparation::Unused);
}

/// Ends the trials in memory that is about to be emptied or filled by the pool itself.
pub fn end(extent: Extent) {
    let mut trials = TRIALS.lock();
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
    trials.credit = trials.credit.after_losing(extent.len);
}

/// Looks at the likeliest trials and a few others, and says how soon to look again.
pub fn review() -> Option<Duration> {
    let mut trials = TRIALS.lock();
    trials.judge_likeliest();
    for _ in 0..policy::TRIALS_PER_REVIEW.min(trials.open.len()) {
        let position = trials.next_to_review.checked_rem(trials.open.len())?;
        trials.next_to_review = position + usize::from(!trials.judge(position));
    }
    trials.open.first()?;
    policy::review_pause(trials.last_news?.elapsed())
}

impl Trial {
    fn new(extent: Extent, block_len: usize) -> Self {
        Self {
            extent,
            stretch: None,
            block_len,
            is_sparse: false,
        }
    }

    fn look(&mut self) -> Residency {
        if self.stretch.is_some() {
            return sample::residency(self.extent);
        }
        let now = residency::of(self.extent);
        self.is_sparse = policy::is_sparse(now.resident, now.if_huge, memory::huge_page_size());
        now
    }

    fn wants_huge_pages(&mut self) -> bool {
        if self.stretch.is_some() || self.is_sparse {
            return false;
        }
        self.look();
        !self.is_sparse
    }
}

impl Trials {
    const fn new() -> Self {
        Self {
            open: Vec::new(),
            front: 0,
            next_to_review: 0,
            last_news: None,
            credit: Credit::FIRST,
            unsampled: 0,
            has_had_large: false,
            has_grown_since_verdict: false,
        }
    }

    /// With no room to remember it, the memory just stays on small pages.
    fn begin(&mut self, position: usize, trial: Trial) {
        self.last_news = Some(Instant::now());
        HAS_NEWS.store(true, Relaxed);
        if self.open.try_reserve(1).is_ok() {
            self.open.insert(position, trial);
        }
    }

    fn begin_sample(&mut self, position: usize, base: usize, stretch: usize, how: Preparation) {
        let len = memory::huge_page_size();
        let extent = Extent { base, len };
        if how == Preparation::Unused {
            // SAFETY: by the promise of `admit`'s caller.
            unsafe { sample::prepare_unused(extent) };
        }
        // Otherwise khugepaged would fill in the probes.
        advise(extent, false);
        if how == Preparation::InUse {
            sample::prepare_in_use(extent);
        }
        let mut sample = Trial::new(extent, len);
        sample.stretch = Some(stretch);
        self.begin(position, sample);
    }

    /// Gives huge pages to as much of `whole` as the credit allows, and puts the rest on trial.
    /// The new trials go in at `position`.
    fn grant(&mut self, position: usize, whole: Trial, how: Preparation) {
        let (extent, huge) = (whole.extent, memory::huge_page_size());
        let len = extent.len.min(self.credit.left) / huge * huge;
        let (mut base, end) = (extent.base, extent.base + len);
        let later = self.open.len() - position;
        self.credit.left -= len;
        loop {
            let missing = self.credit.stretch().saturating_sub(self.unsampled);
            let stretch_end = base + missing.max(1).next_multiple_of(huge);
            if stretch_end > end {
                break;
            }
            // The program could fault a huge page into a sample that it already has.
            let advised = stretch_end - if how == Preparation::Unused { 0 } else { huge };
            advise(Extent::between(base, advised), true);
            let stretch = std::mem::take(&mut self.unsampled) + (stretch_end - base);
            self.begin_sample(self.open.len() - later, stretch_end - huge, stretch, how);
            base = stretch_end;
        }
        advise(Extent::between(base, end), true);
        self.unsampled += end - base;
        for piece in Extent::between(end, extent.end()).pieces(policy::TRIAL_LEN.max(huge)) {
            self.begin(self.open.len() - later, Trial::new(piece, whole.block_len));
        }
    }

    fn sample_writes(&mut self) -> Writes {
        // The newest alone would mislead, since other threads may not have written theirs yet.
        let step = self.open.len().div_ceil(policy::TRIALS_SAMPLED).max(1);
        let add = |(len, written), trial: &mut Trial| {
            (len + trial.extent.len, written + trial.look().resident)
        };
        let (len, written) = self.open.iter_mut().step_by(step).fold((0, 0), add);
        let stands_for = |trial: &Trial| trial.stretch.unwrap_or(trial.extent.len);
        let unproven = self.open.iter().map(stands_for).sum();
        policy::writes(self.credit.filled, unproven, len, written)
    }

    /// Looks at the trials at the front for as long as they are full, and then at the newest.
    fn judge_likeliest(&mut self) {
        while self.front < self.open.len() && self.judge(self.front) {}
        for from_end in (1..=policy::NEWEST_TRIALS).rev() {
            if let Some(position) = self.open.len().checked_sub(from_end) {
                self.judge(position);
            }
        }
    }

    /// Looks at one trial, and returns whether that ended it.
    fn judge(&mut self, position: usize) -> bool {
        let trial = &mut self.open[position];
        let Residency { resident, if_huge } = trial.look();
        if !policy::is_full(trial.extent.len, trial.block_len, resident, if_huge) {
            return false;
        }
        let full = self.open.remove(position);
        advise(full.extent, true);
        self.credit =
            (self.credit).after_fill(full.stretch.unwrap_or(resident), full.stretch.is_some());
        (self.front, self.last_news) = (position, Some(Instant::now()));
        let earned = self.credit.left;
        // Trials before this one have been passed over, and get no credit that new memory may need.
        let is_growing = std::mem::take(&mut self.has_grown_since_verdict);
        let kept = if is_growing { earned } else { 0 };
        if full.stretch.is_some() {
            self.spend_beside(position, kept, Preparation::InUse);
        } else {
            self.credit = self.credit.with_advance();
            self.spend_beside(position, kept, Preparation::None);
            self.credit.left = self.credit.left.min(earned);
        }
        true
    }

    /// Spends the credit on the trials from `position` on, and then all but `kept` on those before it.
    fn spend_beside(&mut self, position: usize, kept: usize, how: Preparation) {
        while self.credit.left >= memory::huge_page_size() {
            let mut nearest = (position..self.open.len()).chain((0..position).rev());
            let wants = |&at: &usize| self.open.get_mut(at).is_some_and(Trial::wants_huge_pages);
            let Some(next) = nearest.find(wants) else {
                return;
            };
            // A fill that goes backwards would come last to the part that got huge pages.
            if next < position && self.open[next].extent.len + kept > self.credit.left {
                return;
            }
            let trial = self.open.remove(next);
            self.grant(next, trial, how);
        }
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
