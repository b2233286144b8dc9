//! Background threads, started on first need.

use super::Errno;
use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};

/// A thread that does one round of work each time it is woken.
pub struct Worker {
    name: &'static CStr,
    /// Returns how soon to run again if nobody wakes the thread.
    round: fn() -> Option<Duration>,
    started: AtomicBool,
    thread: AtomicUsize,
    woken: AtomicU32,
}

impl Worker {
    pub const fn new(name: &'static CStr, round: fn() -> Option<Duration>) -> Self {
        Self {
            name,
            round,
            started: AtomicBool::new(false),
            thread: AtomicUsize::new(0),
            woken: AtomicU32::new(0),
        }
    }

    /// Has the thread run a round that starts after this call. Never waits for it.
    pub fn wake(&'static self) -> Result<(), Errno> {
        // Pairs with the swap in `run`, which shows the round what we wrote.
        if self.woken.swap(1, AcqRel) == 0 {
            self.futex(libc::FUTEX_WAKE, 1, null());
        }
        self.start()
    }

    pub fn start(&'static self) -> Result<(), Errno> {
        if self.started.load(Relaxed) || self.started.swap(true, Relaxed) {
            return Ok(());
        }
        self.spawn()
            .inspect_err(|_| self.started.store(false, Relaxed))
    }

    pub fn is_current_thread(&self) -> bool {
        self.thread.load(Relaxed) == current_thread()
    }

    /// A forked child has no thread but the one that forked.
    pub fn reset_in_child(&self) {
        if !self.is_current_thread() {
            self.thread.store(0, Relaxed);
            self.started.store(false, Relaxed);
        }
    }

    /// `std::thread` would abort when memory is short, and cannot start with signals blocked.
    fn spawn(&'static self) -> Result<(), Errno> {
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let mut thread = 0;
        // SAFETY: each set is filled before it is read, and `self` lives for ever.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
            let argument = std::ptr::from_ref(self).cast_mut().cast();
            let failure = libc::pthread_create(&mut thread, null(), Self::run, argument);
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
            if failure != 0 {
                return Err(Errno(failure));
            }
            libc::pthread_detach(thread);
        }
        Ok(())
    }

    extern "C" fn run(worker: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` passes a static worker.
        let worker = unsafe { &*worker.cast::<Worker>() };
        // SAFETY: the name ends in NUL.
        unsafe { libc::prctl(libc::PR_SET_NAME, worker.name.as_ptr()) };
        worker.thread.store(current_thread(), Relaxed);
        loop {
            worker.woken.swap(0, Acquire);
            // A panic has been printed; the next round may fare better.
            let pause =
                std::panic::catch_unwind(worker.round).unwrap_or(Some(Duration::from_secs(1)));
            let pause = pause.map(|pause| libc::timespec {
                tv_sec: pause.as_secs() as _,
                tv_nsec: pause.subsec_nanos() as _,
            });
            worker.futex(
                libc::FUTEX_WAIT,
                0,
                pause.as_ref().map_or(null(), |pause| pause),
            );
        }
    }

    fn futex(&self, operation: i32, value: u32, timeout: *const libc::timespec) {
        let operation = operation | libc::FUTEX_PRIVATE_FLAG;
        // SAFETY: the word is ours, and the timeout is null or valid.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.woken.as_ptr(),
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

/// Waits until `remaining` gives 0 or has stopped falling.
pub fn wait_while_progressing(mut remaining: impl FnMut() -> usize) {
    let (mut least, mut since) = (usize::MAX, Instant::now());
    loop {
        match remaining() {
            0 => return,
            left if left < least => (least, since) = (left, Instant::now()),
            _ if since.elapsed() > PATIENCE => return,
            _ => {}
        }
        std::thread::sleep(Duration::from_micros(50).max(since.elapsed() / 8));
    }
}
