//! Waiting for another thread or a device, without a wake-up from either.

use super::{clock, thread};
use crate::policy::{self, PATIENCE};
use std::time::Duration;

/// Waits for as long as it takes.
pub fn until(mut is_done: impl FnMut() -> bool) {
    let mut slept = Duration::ZERO;
    while !is_done() {
        nap(&mut slept);
    }
}

/// For what is likely to take microseconds: it spins at first. Returns false if `patience` runs out.
pub fn eagerly(patience: Option<Duration>, mut is_done: impl FnMut() -> bool) -> bool {
    let (mut start, mut slept) = (None, Duration::ZERO);
    while !is_done() {
        let now = clock::now();
        let spun = (now - *start.get_or_insert(now)).min(policy::EAGER_SPIN);
        if patience.is_some_and(|patience| spun + slept >= patience) {
            return false;
        } else if spun < policy::EAGER_SPIN {
            std::hint::spin_loop();
        } else {
            nap(&mut slept);
        }
    }
    true
}

/// Waits until `remaining` gives 0 or has stopped falling, and returns whether it gave 0.
pub fn while_progressing(mut remaining: impl FnMut() -> usize) -> bool {
    // Counting our own sleeps, not the clock, leaves out time that the process spends stopped.
    let (mut least, mut slept) = (usize::MAX, Duration::ZERO);
    loop {
        match remaining() {
            0 => return true,
            left if left < least => (least, slept) = (left, Duration::ZERO),
            _ if slept > PATIENCE => return false,
            _ => {}
        }
        nap(&mut slept);
    }
}

fn nap(slept: &mut Duration) {
    let pause = policy::next_nap(*slept);
    thread::sleep(pause);
    *slept += pause;
}
