//! Starting threads, and the hook for thread exit.

use super::Errno;
use crate::policy::MOST_HELPERS;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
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

/// How the process was scheduled when the library was loaded.
struct StartUp {
    cpus: libc::cpu_set_t,
    nice: c_int,
}

/// Set only while the library is loaded, so no fork catches it half-way.
static START_UP: OnceLock<StartUp> = OnceLock::new();

/// Notes the main thread's CPUs and nice value, before the program can narrow them for one thread.
pub fn note_start_up() {
    // SAFETY: all zero is an empty set, and the size passed is its own.
    unsafe {
        let (main, mut cpus) = (libc::getpid(), std::mem::zeroed());
        if libc::sched_getaffinity(main, size_of_val(&cpus), &mut cpus) == 0 {
            let nice = libc::getpriority(libc::PRIO_PROCESS, main as libc::id_t);
            START_UP.get_or_init(|| StartUp { cpus, nice });
        }
    }
}

/// How many CPUs our threads may run on.
pub fn cpu_count() -> usize {
    // SAFETY: the set is valid. Without one, the machine has more CPUs than a set can name.
    (START_UP.get()).map_or(usize::MAX, |start| unsafe { libc::CPU_COUNT(&start.cpus) }
        as usize)
}

/// Gives the calling thread the start-up nice value, where that is permitted.
pub fn take_start_up_nice() {
    if let Some(start) = START_UP.get() {
        // SAFETY: the call takes no pointers. On Linux, 0 names this thread alone.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, start.nice) };
    }
}

/// Starts a thread that takes no signals. `std::thread` cannot, and aborts when memory is short.
///
/// Where that is permitted it has the start-up CPUs and ordinary scheduling. With the caller's, it
/// could wait for ever behind a real-time loop, or interrupt one.
///
/// # Safety
/// `run` may be called with `argument` until the thread ends. The caller joins or detaches it.
pub unsafe fn spawn(
    run: extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> Result<libc::pthread_t, Errno> {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (mut thread, mut ordinary) = (0, MaybeUninit::uninit());
    // SAFETY: each set and the attributes are filled before they are read.
    let failure = unsafe {
        let ordinary = ordinary.as_mut_ptr();
        libc::pthread_attr_init(ordinary);
        libc::pthread_attr_setinheritsched(ordinary, libc::PTHREAD_EXPLICIT_SCHED);
        libc::pthread_attr_setschedpolicy(ordinary, libc::SCHED_OTHER);
        // Left unset, it would be the caller's. All zero is the priority that this policy has.
        libc::pthread_attr_setschedparam(ordinary, &std::mem::zeroed());
        if let Some(StartUp { cpus, .. }) = START_UP.get() {
            libc::pthread_attr_setaffinity_np(ordinary, size_of_val(cpus), cpus);
        }
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let failure = match libc::pthread_create(&mut thread, ordinary, run, argument) {
            failure @ (0 | libc::EAGAIN) => failure,
            _ => libc::pthread_create(&mut thread, null(), run, argument),
        };
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        libc::pthread_attr_destroy(ordinary);
        failure
    };
    (failure == 0).then_some(thread).ok_or(Errno(failure))
}

/// A number for the calling thread, which is not 0 and which a forked child's thread keeps.
pub fn current() -> usize {
    // SAFETY: the call takes no pointers.
    unsafe { libc::pthread_self() as usize }
}

/// Runs `lead` here, and meanwhile `work` on up to `helpers` more threads, as many as can be started.
pub fn with_helpers<F: Fn() + Sync, T>(work: F, helpers: usize, lead: impl FnOnce() -> T) -> T {
    struct Started([Option<libc::pthread_t>; MOST_HELPERS]);
    impl Drop for Started {
        fn drop(&mut self) {
            for thread in self.0.into_iter().flatten() {
                // SAFETY: the thread is ours, and joined once.
                unsafe { libc::pthread_join(thread, null_mut()) };
            }
        }
    }
    extern "C" fn run<F: Fn()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: `work` lives until this thread is joined.
        unsafe { (*work.cast::<F>())() };
        null_mut()
    }
    let _uncancellable = Uncancellable::new();
    let mut started = Started([None; MOST_HELPERS]);
    for thread in started.0.iter_mut().take(helpers) {
        // SAFETY: `work` can be shared, and outlives `started`.
        *thread = unsafe { spawn(run::<F>, (&raw const work).cast_mut().cast()) }.ok();
    }
    lead()
}

pub fn sleep(duration: Duration) {
    let _uncancellable = Uncancellable::new();
    std::thread::sleep(duration);
}
