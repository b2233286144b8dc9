//! Background threads, started on first need.

use super::wakeup::{Action, RUNNING, Wakeup};
use super::{Errno, checker, thread};
use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

/// How long a thread with no work stays. It must go in the end: a process whose `main` has called
/// `pthread_exit` lasts as long as any thread, and no signal could reach it through ours.
const LINGER: Duration = Duration::from_secs(1);

/// A thread that does one round of work each time it is woken.
pub struct Worker {
    name: &'static CStr,
    /// Returns how soon to run again if nobody wakes the thread.
    round: fn() -> Option<Duration>,
    /// The thread, during a round.
    thread: AtomicUsize,
    /// See [`checker::thread_storage`].
    storage: AtomicUsize,
    wakeup: Wakeup,
}

impl Worker {
    pub const fn new(name: &'static CStr, round: fn() -> Option<Duration>) -> Self {
        Self {
            name,
            round,
            thread: AtomicUsize::new(0),
            storage: AtomicUsize::new(0),
            wakeup: Wakeup(AtomicU32::new(0)),
        }
    }

    /// Has the thread run a round that starts after this call. Never waits for it.
    pub fn wake(&'static self) -> Result<(), Errno> {
        match self.wakeup.request() {
            Action::Start => self.spawn().inspect_err(|_| self.wakeup.note_no_thread())?,
            Action::Wake => self.futex(libc::FUTEX_WAKE, 1, null()),
            Action::Nothing => {}
        }
        Ok(())
    }

    /// Shows whether the thread can be had, unless it is there already.
    pub fn start(&'static self) -> Result<(), Errno> {
        match self.wakeup.has_thread() {
            true => Ok(()),
            false => self.wake(),
        }
    }

    pub fn is_current_thread(&self) -> bool {
        self.thread.load(Relaxed) == current_thread()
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
        loop {
            worker.wakeup.begin_round();
            worker.thread.store(current_thread(), Relaxed);
            // A panic has been printed; the next round may fare better.
            let pause =
                std::panic::catch_unwind(worker.round).unwrap_or(Some(Duration::from_secs(1)));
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

fn current_thread() -> usize {
    // SAFETY: the call takes no pointers.
    unsafe { libc::pthread_self() as usize }
}

/// How long to wait for work that makes no progress: it may be behind a stuck GPU stream.
const PATIENCE: Duration = Duration::from_secs(2);

/// Waits until `remaining` gives 0 or has stopped falling, and returns whether it gave 0.
pub fn wait_while_progressing(mut remaining: impl FnMut() -> usize) -> bool {
    // Counting our own sleeps, not the clock, leaves out time that the process spends stopped.
    let (mut least, mut slept) = (usize::MAX, Duration::ZERO);
    loop {
        match remaining() {
            0 => return true,
            left if left < least => (least, slept) = (left, Duration::ZERO),
            _ if slept > PATIENCE => return false,
            _ => {}
        }
        let pause = Duration::from_micros(50).max(slept / 8);
        thread::sleep(pause);
        slept += pause;
    }
}
