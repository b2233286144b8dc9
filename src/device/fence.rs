//! The thread that runs rounds of fences and ends the pool's epochs, and waiting for it.
//!
//! # Note [Fences]
//!
//! `cudaFreeHost` waits for the device, so programs free buffers that queued work still uses. Our
//! free must not wait. Its block joins the pool's open *epoch* instead, and a *fence* later waits for
//! all work that was queued before that epoch was sealed.
//!
//! The documented ways to wait for a whole context break other threads' graph captures. Two others
//! do not. Freeing a byte of host memory is cheap, but blocks every launch meanwhile. Unloading a
//! module blocks none, but loading it did. So modules are loaded in advance, and spent in the
//! background. All that blocks launches is done only while a caller waits for it, in an allocation
//! or a trim. It is done on this thread all the same, so that the caller can give up.

use super::round::{Audience, Rounds};
use crate::error::Error;
use crate::policy;
use crate::pool::epoch;
use crate::sys::lock::Lock;
use crate::sys::worker::Worker;
use crate::sys::{clock, cuda, wait};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::time::Duration;

static WORKER: Worker = Worker::new(c"pinfold-fence", work);
/// Held during a round. Neither lock is taken in a forked child.
static ROUNDS: Lock<Rounds> = Lock::new(Rounds::new());
static LAST_FAILURE: Lock<Option<Error>> = Lock::new(None);

/// The latest epoch that a round has been asked for, and the latest whose round has finished.
static WANTED: AtomicU64 = AtomicU64::new(0);
static FINISHED: AtomicU64 = AtomicU64::new(0);
/// How many callers wait, for each [`Audience`].
static CALLERS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
/// Whether a round that nobody waits for may start now.
static IS_RESTED: AtomicBool = AtomicBool::new(false);
static STOCK: AtomicUsize = AtomicUsize::new(0);
/// In nanoseconds: when the latest round was asked for or began, and the pause after that.
static BEGUN_AT: AtomicU64 = AtomicU64::new(0);
static PAUSE: AtomicU64 = AtomicU64::new(0);

fn age() -> Duration {
    clock::now().saturating_sub(Duration::from_nanos(BEGUN_AT.load(Relaxed)))
}

fn note_beginning() {
    IS_RESTED.store(false, Relaxed);
    BEGUN_AT.store(clock::now().as_nanos() as u64, Relaxed);
}

fn is_running() -> bool {
    WANTED.load(SeqCst) > FINISHED.load(SeqCst)
}

pub fn running_for() -> Option<Duration> {
    (is_running() && WORKER.has_thread()).then(age)
}

pub fn stock() -> usize {
    STOCK.load(Relaxed)
}

pub fn pause() -> Duration {
    Duration::from_nanos(PAUSE.load(Relaxed))
}

/// Starts a round in the background, if enough has been freed for one. It never waits.
#[inline]
pub fn start_if_due() {
    #[cold]
    fn start() {
        if IS_RESTED.swap(false, Relaxed) {
            ask();
            WORKER.wake_if_possible();
        }
    }
    if epoch::has_batch() && IS_RESTED.load(Relaxed) {
        start();
    }
}

fn ask() -> u64 {
    if !is_running() {
        note_beginning();
    }
    let sealed = epoch::seal();
    WANTED.fetch_max(sealed, SeqCst);
    sealed
}

/// Waits for the round that is running, and returns false if that takes longer than `patience`.
pub fn await_running(patience: Option<Duration>) -> bool {
    let wanted = WANTED.load(SeqCst);
    wait::eagerly(patience, || {
        FINISHED.load(SeqCst) >= wanted || !WORKER.has_thread()
    })
}

pub enum Outcome {
    /// All that was queued before the call is done.
    Passed,
    /// That takes more than this audience allows, or the process is exiting.
    Declined,
    GaveUp,
}

/// Has a round run, and waits for it.
pub fn attend(audience: Audience, patience: Option<Duration>) -> Result<Outcome, Error> {
    let callers = &CALLERS[audience as usize];
    callers.fetch_add(1, SeqCst);
    let sealed = ask();
    WORKER.wake_if_possible();
    let has_finished = wait::eagerly(patience, || {
        if !WORKER.has_thread() && FINISHED.load(SeqCst) < sealed {
            // None could be started, so this caller cannot give up.
            run_round();
        }
        FINISHED.load(SeqCst) >= sealed
    });
    callers.fetch_sub(1, SeqCst);
    match epoch::is_over(sealed) {
        true => Ok(Outcome::Passed),
        false if !has_finished => Ok(Outcome::GaveUp),
        false => LAST_FAILURE
            .lock()
            .clone()
            .map_or(Ok(Outcome::Declined), Err),
    }
}

fn audience() -> Audience {
    let has_callers = |audience: &Audience| CALLERS[*audience as usize].load(SeqCst) > 0;
    let keenest = [Audience::Hurried, Audience::Patient, Audience::Brief]
        .into_iter()
        .find(has_callers);
    keenest.unwrap_or(Audience::Nobody)
}

/// Gives the audience that it began with.
fn run_round() -> Audience {
    let mut rounds = ROUNDS.lock();
    let (wanted, at_first) = (WANTED.load(SeqCst), audience());
    note_beginning();
    let outcome = cuda::unless_exiting(|| rounds.run(audience)).unwrap_or(Ok(false));
    if outcome == Ok(true) {
        epoch::end(wanted);
    }
    STOCK.store(
        if outcome == Ok(false) {
            0
        } else {
            rounds.stock()
        },
        Relaxed,
    );
    PAUSE.store(
        policy::fence_pause(rounds.load_time).as_nanos() as u64,
        Relaxed,
    );
    *LAST_FAILURE.lock() = outcome.err();
    FINISHED.fetch_max(wanted, SeqCst);
    at_first
}

fn work() -> Option<Duration> {
    while is_running() {
        if run_round() == Audience::Hurried {
            // Such callers come again sooner than a thread could be woken.
            wait::eagerly(Some(policy::EAGER_SPIN), is_running);
        }
    }
    let rest = pause().checked_sub(age());
    IS_RESTED.store(rest.is_none() && stock() > 1, Relaxed);
    rest
}
