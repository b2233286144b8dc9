//! Starting threads, and the hooks for thread exit and fork.

pub use super::thread_word::{set_word, word};

use super::Errno;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::time::Duration;

/// A function that runs when a thread exits, after its `thread_local` destructors.
#[derive(Clone, Copy)]
pub struct ExitHook(libc::pthread_key_t);

impl ExitHook {
    pub fn new(on_exit: unsafe extern "C" fn(*mut c_void)) -> Option<Self> {
        let mut key = 0;
        // SAFETY: `key` is a valid place for the result.
        (unsafe { libc::pthread_key_create(&mut key, Some(on_exit)) } == 0).then_some(Self(key))
    }

    /// Asks for a call with `argument` when this thread exits.
    pub fn arm(self, argument: *const c_void) -> bool {
        // SAFETY: the key is never deleted.
        unsafe { libc::pthread_setspecific(self.0, argument) == 0 }
    }
}

/// Puts off `pthread_cancel`, which would unwind through our locks, and which `malloc` never heeds.
pub struct Uncancellable(c_int);

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

impl Uncancellable {
    pub fn new() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut previous = 0;
        // SAFETY: `previous` is a valid place for the result.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous) };
        Self(previous)
    }
}

impl Drop for Uncancellable {
    fn drop(&mut self) {
        // SAFETY: the result has a valid place.
        unsafe { pthread_setcancelstate(self.0, &mut 0) };
    }
}

/// Starts a thread that takes no signals. `std::thread` cannot, and aborts when memory is short.
///
/// # Safety
/// `run` may be called with `argument` until the thread ends. The caller joins or detaches it.
pub unsafe fn spawn(
    run: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> Result<libc::pthread_t, Errno> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let mut thread = 0;
    // SAFETY: each set is filled before it is read.
    let failure = unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let failure = libc::pthread_create(&mut thread, null(), run, argument);
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        failure
    };
    (failure == 0).then_some(thread).ok_or(Errno(failure))
}

/// Runs `work` here and on up to `helpers` more threads, as many as have a CPU and can be started.
pub fn share_out<F: Fn() + Sync>(work: F, helpers: usize) {
    extern "C" fn run<F: Fn()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: `work` lives until this thread is joined.
        unsafe { (*work.cast::<F>())() };
        null_mut()
    }
    let _uncancellable = Uncancellable::new();
    let mut started = [None; MOST_HELPERS];
    for thread in started.iter_mut().take(helpers.min(cpu_count() - 1)) {
        // SAFETY: `work` can be shared, and the thread is joined below.
        *thread = unsafe { spawn(run::<F>, (&raw const work).cast_mut().cast()) }.ok();
    }
    work();
    for thread in started.into_iter().flatten() {
        // SAFETY: the thread is ours, and joined once.
        unsafe { libc::pthread_join(thread, null_mut()) };
    }
}

const MOST_HELPERS: usize = 15;

/// How many CPUs this thread may run on.
fn cpu_count() -> usize {
    // SAFETY: all zero is an empty set, and the size passed is its own.
    unsafe {
        let mut cpus = std::mem::zeroed();
        match libc::sched_getaffinity(0, size_of_val(&cpus), &mut cpus) {
            0 => libc::CPU_COUNT(&cpus).max(1) as usize,
            // The machine has more than the set can name.
            _ => usize::MAX,
        }
    }
}

pub fn sleep(duration: Duration) {
    let _uncancellable = Uncancellable::new();
    std::thread::sleep(duration);
}

pub type ForkHandler = unsafe extern "C" fn();

/// # Safety
/// The handlers may be called around every fork from now on.
pub unsafe fn on_fork(prepare: ForkHandler, parent: ForkHandler, child: ForkHandler) {
    // SAFETY: by the caller's promise.
    unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
}
