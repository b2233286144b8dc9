//! Users' deleters run on a thread of their own: a release may come from a collector that has
//! stopped the world, or from a CUDA callback, where a deleter could deadlock.

use crate::error::{Error, error};
use crate::sys::heap;
use crate::sys::lock::Lock;
use crate::sys::worker::{Worker, wait_while_progressing};
use std::collections::VecDeque;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Clone, Copy)]
pub struct Deleter {
    pub function: unsafe extern "C" fn(context: *mut c_void, data: *mut c_void),
    pub context: *mut c_void,
}

// SAFETY: whoever wraps memory agrees that its deleter runs on another thread.
unsafe impl Send for Deleter {}

impl Deleter {
    /// Moves `owner` to where it will stay, and gives `hand_over` a deleter that drops it. If that
    /// fails, it must not have passed the deleter on, and `owner` is dropped at once.
    pub fn with_owner<O: Send + 'static, T>(
        owner: O,
        hand_over: impl FnOnce(&mut O, Deleter) -> Result<T, Error>,
    ) -> Result<T, Error> {
        unsafe extern "C" fn drop_owner<O>(owner: *mut c_void, _data: *mut c_void) {
            // SAFETY: it was placed below, and this is the only call.
            let owner = unsafe { Box::from_raw(owner.cast::<(O, u8)>()) };
            // A panic has been printed, and must not unwind into C.
            let _ = catch_unwind(AssertUnwindSafe(|| drop(owner)));
        }
        // The byte gives an empty owner an address.
        let mut owner = heap::place((owner, 0u8))?;
        let deleter = Deleter {
            function: drop_owner::<O>,
            context: owner.as_ptr().cast(),
        };
        // SAFETY: until the deleter is passed on, the record is ours alone.
        unsafe {
            hand_over(&mut owner.as_mut().0, deleter).inspect_err(|_| drop(heap::reclaim(owner)))
        }
    }
}

pub struct Queue {
    waiting: VecDeque<(Deleter, usize)>,
    /// Deleters that are not queued yet. `waiting` has room for them, so a release cannot fail.
    expected: usize,
    queued: usize,
    finished: usize,
}

pub static QUEUE: Lock<Queue> = Lock::new(Queue {
    waiting: VecDeque::new(),
    expected: 0,
    queued: 0,
    finished: 0,
});

static DELETER: Worker = Worker::new(c"pinfold-delete", || {
    loop {
        let (deleter, data) = QUEUE.lock().waiting.pop_front()?;
        // SAFETY: the deleter was given for this data, whose last handle is gone.
        unsafe { (deleter.function)(deleter.context, data as *mut c_void) };
        let mut queue = QUEUE.lock();
        queue.finished = queue.queued - queue.waiting.len();
    }
});

pub fn expect_one() -> Result<(), Error> {
    DELETER.start().map_err(|errno| {
        error!(
            OutOfMemory,
            "cannot start the thread that runs deleters: {errno}"
        )
    })?;
    let mut queue = QUEUE.lock();
    let room = queue.expected + 1;
    queue.waiting.try_reserve(room)?;
    queue.expected = room;
    Ok(())
}

pub fn queue(deleter: Deleter, data: usize) {
    let mut queue = QUEUE.lock();
    queue.waiting.push_back((deleter, data));
    queue.expected -= 1;
    queue.queued += 1;
    drop(queue);
    // If the thread has left and cannot be had again, each later release or trim tries anew.
    let _ = DELETER.wake();
}

pub fn is_current_thread() -> bool {
    DELETER.is_current_thread()
}

/// Waits for the deleters that are queued now, and gives up on one that is stuck.
pub fn wait_for_queued() {
    let queue = QUEUE.lock();
    let (queued, finished) = (queue.queued, queue.finished);
    drop(queue);
    if queued > finished && !DELETER.is_current_thread() && DELETER.wake().is_ok() {
        wait_while_progressing(|| queued.saturating_sub(QUEUE.lock().finished));
    }
}

impl Queue {
    /// The parent runs what was queued before the fork; running it twice could do harm.
    pub fn reset_in_child(&mut self) {
        DELETER.reset_in_child();
        self.waiting.clear();
        self.finished = self.queued;
    }
}
