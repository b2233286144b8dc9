//! The word by which a worker's thread is started, woken and let go, so that no request is missed.

use crate::sys::atomic::AtomicU32;
use crate::sys::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

const NO_THREAD: u32 = 0;
/// The thread may sleep for as long as the word says this.
pub const RUNNING: u32 = 1;
const REQUESTED: u32 = 2;

/// Zero at first.
pub struct Wakeup(pub AtomicU32);

/// What is left to do for a request.
pub enum Action {
    Start,
    Wake,
    Nothing,
}

impl Wakeup {
    /// Asks for a round that sees all that the caller wrote.
    pub fn request(&self) -> Action {
        // Pairs with the swap in `begin_round`, and with the exchange in `try_stop`.
        match self.0.swap(REQUESTED, AcqRel) {
            NO_THREAD => Action::Start,
            RUNNING => Action::Wake,
            _ => Action::Nothing,
        }
    }

    pub fn begin_round(&self) {
        self.0.swap(RUNNING, Acquire);
    }

    /// Returns whether the thread may leave: nothing was requested since its round began.
    pub fn try_stop(&self) -> bool {
        let stopped = self
            .0
            .compare_exchange(RUNNING, NO_THREAD, Release, Relaxed);
        stopped.is_ok()
    }

    pub fn has_thread(&self) -> bool {
        self.0.load(Relaxed) != NO_THREAD
    }

    /// After a start that failed, or a fork.
    pub fn note_no_thread(&self) {
        self.0.swap(NO_THREAD, Relaxed);
    }
}
