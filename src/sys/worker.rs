//! Background threads, started on first need.

use super::wakeup::{Action, RUNNING, Wakeup};
use super::{Errno, checker, clock, fork, thread};
use crate::policy::{LINGER, THREAD_RETRY};
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// A thread that does one round of work each time it is woken.
pub struct Worker {
    name: &'static CStr,
    /// Returns how soon to run again if nobody wakes the thread.
    round: fn() -> Option<Duration>,
    /// The thread, during a round.
    thread: AtomicUsize,
    /// See [`checker::thread_storage`].
    storage: AtomicUsize,
    /// After a start that failed, the time on the clock, in nanoseconds, of the next attempt.
    retry_at: AtomicU64,
    wakeup: Wakeup,
}

impl Worker {
    pub const fn new(name: &'static CStr, round: fn() -> Option<Duration>) -> Self {
        Self {
            name,
            round,
            thread: AtomicUsize::new(0),
            storage: AtomicUsize::new(0),
            retry_at: AtomicU64::new(0),
            wakeup: Wakeup(AtomicU32::new(0)),
        }
    }

    /// Has the thread run a round that starts after this call. Never waits for it.
    pub fn wake(&'static self) -> Result<(), Errno> {
        fork::settle();
        match self.wakeup.request() {
            Action::Start => self.spawn().inspect_err(|_| self.wakeup.note_no_thread())?,
            Action::Wake => self.futex(libc::FUTEX_WAKE, 1, null()),
            Action::Nothing => {}
        }
        Ok(())
    }

    /// [`Worker::wake`] for work that can do without the thread. After a start has failed it waits
    /// a while before it tries another, since each attempt takes microseconds.
    pub fn wake_if_possible(&'static self) -> bool {
        let retry_at = Duration::from_nanos(self.retry_at.load(Relaxed));
        if !retry_at.is_zero() && clock::now() < retry_at {
            return false;
        }
        let retry_at = self
            .wake()
            .err()
            .map_or(Duration::ZERO, |_| clock::now() + THREAD_RETRY);
        self.retry_at.store(retry_at.as_nanos() as u64, Relaxed);
        retry_at.is_zero()
    }

    /// Shows whether the thread can be had, unless it is there already.
    pub fn start(&'static self) -> Result<(), Errno> {
        match self.wakeup.has_thread() {
            true => Ok(()),
            false => self.wake(),
        }
    }

    pub fn has_thread(&self) -> bool {
        self.wakeup.has_thread()
    }

    pub fn is_current_thread(&self) -> bool {
        self.thread.load(Relaxed) == thread::current()
    }

    /// A forked child has no thread but the one that forked.
    pub fn reset_in_child(&self) {
        if !self.is_current_thread() {
            self.thread.store(0, Relaxed);
            self.wakeup.note_no_thread();
        }
    }

    fn spawn(&'static self) -> Result<(), Errno> {
        // SAFETY: `self` lives for ever, and the thread is ours to detach.
        unsafe {
            let thread = thread::spawn(Self::run, std::ptr::from_ref(self).cast_mut().cast())?;
            self.storage.store(checker::thread_storage(thread), Relaxed);
            libc::pthread_detach(thread);
        }
        Ok(())
    }

    extern "C" fn run(worker: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` passes a static worker.
        let worker = unsafe { &*worker.cast::<Worker>() };
        // SAFETY: the name ends in NUL.
        unsafe { libc::prctl(libc::PR_SET_NAME, worker.name.as_ptr()) };
        thread::take_start_up_nice();
        loop {
            worker.wakeup.begin_round();
            worker.thread.store(thread::current(), Relaxed);
            // A panic has been printed; the next round may fare better.
            let pause = std::panic::catch_unwind(worker.round).unwrap_or(Some(LINGER));
            worker.thread.store(0, Relaxed);
            let timeout = pause.unwrap_or(LINGER);
            let timeout = libc::timespec {
                tv_sec: timeout.as_secs() as _,
                tv_nsec: timeout.subsec_nanos() as _,
            };
            worker.futex(libc::FUTEX_WAIT, RUNNING, &timeout);
            if pause.is_none() && worker.wakeup.try_stop() {
                return null_mut();
            }
        }
    }

    fn futex(&self, operation: i32, value: u32, timeout: *const libc::timespec) {
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word is ours, and the timeout is null or valid.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.wakeup.0.as_ptr(),
                operation,
                value,
                timeout,
            )
        };
    }
}
