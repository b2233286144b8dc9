//! Users' deleters run on a thread of their own: a release may come from a collector that has
//! stopped the world, or from a CUDA callback, where a deleter could deadlock.

use crate::error::{Error, Status, error};
use crate::policy::PATIENCE;
use crate::sys::lock::Lock;
use crate::sys::worker::Worker;
use crate::sys::{heap, wait};
use intrusive_collections::{LinkedList, LinkedListLink, intrusive_adapter};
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

/// A call of a deleter. It is made ahead of time, so that queueing it cannot fail.
pub struct Job {
    link: LinkedListLink,
    deleter: Deleter,
    data: usize,
}

intrusive_adapter!(Jobs = Box<Job>: Job { link => LinkedListLink });

impl Job {
    pub fn new(deleter: Deleter, data: usize) -> Result<Box<Self>, Error> {
        heap::boxed(Self {
            link: LinkedListLink::new(),
            deleter,
            data,
        })
    }

    pub fn queue(self: Box<Self>) {
        let mut queue = QUEUE.lock();
        queue.waiting.push_back(self);
        queue.queued += 1;
        drop(queue);
        // If the thread has left and cannot be had again, each later release or trim tries anew.
        let _ = DELETER.wake();
    }
}

/// Has a value, which is dropped on the deleters' thread after this is.
pub struct DropLater(Option<Box<Job>>);

impl DropLater {
    pub fn new(value: impl Send + 'static) -> Result<Self, Error> {
        Deleter::with_owner(value, |_, deleter| Ok(Self(Some(Job::new(deleter, 0)?))))
    }
}

impl Drop for DropLater {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Job::queue);
    }
}

struct Queue {
    waiting: LinkedList<Jobs>,
    queued: usize,
    finished: usize,
}

impl Queue {
    const fn new() -> Self {
        Self {
            waiting: LinkedList::new(Jobs::NEW),
            queued: 0,
            finished: 0,
        }
    }
}

static QUEUE: Lock<Queue> = Lock::new(Queue::new());

static DELETER: Worker = Worker::new(c"pinfold-delete", || {
    loop {
        let Job { deleter, data, .. } = *QUEUE.lock().waiting.pop_front()?;
        // SAFETY: the deleter was given for this data, whose last handle is gone.
        unsafe { (deleter.function)(deleter.context, data as *mut c_void) };
        QUEUE.lock().finished += 1;
    }
});

/// Shows that the thread can be had, while a caller is still there to hear of it.
pub fn start_thread() -> Result<(), Error> {
    let refusal = |errno| {
        error!(
            OutOfMemory,
            "cannot start the thread that runs deleters: {errno}"
        )
    };
    DELETER.start().map_err(refusal)
}

pub fn is_current_thread() -> bool {
    DELETER.is_current_thread()
}

/// Counts those of the deleters that are queued now that have yet to finish. A deleter cannot wait
/// for the others, so it counts none.
fn unfinished() -> Result<impl Fn() -> usize, Error> {
    let queued = if is_current_thread() {
        0
    } else {
        QUEUE.lock().queued
    };
    let unfinished = move || queued.saturating_sub(QUEUE.lock().finished);
    if unfinished() > 0 {
        start_thread()?;
    }
    Ok(unfinished)
}

/// Waits for the deleters that are queued now, and gives up on one that seems stuck.
pub fn await_queued() -> Result<(), Error> {
    wait::while_progressing(unfinished()?).then_some(()).ok_or_else(|| {
        error!(TimedOut, "a deleter has not returned after {PATIENCE:?}; it and those behind it go on in the background")
    })
}

/// [`await_queued`], for however long it takes.
pub fn await_queued_patiently() {
    while await_queued().is_err_and(|error| error.status() == Status::TimedOut) {}
}

/// The parent runs what was queued before the fork; running it twice could do harm.
///
/// # Safety
/// This is a forked child's handler.
pub unsafe fn reset_in_child() {
    DELETER.reset_in_child();
    // A deleter that forked has yet to be counted as finished.
    let queued = usize::from(is_current_thread());
    // SAFETY: by the caller's promise.
    unsafe {
        QUEUE.replace_in_child(Queue {
            queued,
            ..Queue::new()
        })
    };
}
