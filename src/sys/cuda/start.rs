//! Starting the driver, and keeping away from it in a forked child and at exit.

use super::api::{self, Api, Code, Failure};
use crate::error::{Error, error};
use crate::sys::fork;
use crate::sys::thread::Uncancellable;
use crate::sys::wait::while_progressing;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

const OLDEST_VERSION: i32 = 10020;

static IS_STARTED: AtomicBool = AtomicBool::new(false);
/// The driver is started or starting, so a child must not call it.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);
static IS_EXITING: AtomicBool = AtomicBool::new(false);
static CALLS_TO_FINISH: AtomicUsize = AtomicUsize::new(0);

const FORK_REMEDY: &str = "CUDA does not work in a child that was forked after its parent started CUDA; \
    fork before the first use of CUDA, or exec";

/// Whether the process was forked after we used the driver. If so, the driver must not be called,
/// nor any lock taken that guards its objects.
#[inline]
pub fn is_forked_child() -> bool {
    fork::settle();
    IS_FORKED_CHILD.load(Relaxed)
}

pub fn note_forked_child() {
    IS_FORKED_CHILD.store(IS_IN_USE.load(Relaxed), Relaxed);
}

/// The driver, which this starts if need be.
#[inline]
pub fn started() -> Result<&'static Api, Error> {
    if is_forked_child() {
        return Err(error!(CudaUnavailable, "{FORK_REMEDY}"));
    }
    let api = api::load()?;
    // Pairs with the store in `start`.
    if !IS_STARTED.load(Acquire) {
        start(api)?;
    }
    Ok(api)
}

#[cold]
fn start(api: &Api) -> Result<(), Error> {
    let _uncancellable = Uncancellable::new();
    let (major, minor) = version(api)?;
    if major * 1000 + minor * 10 < OLDEST_VERSION {
        return Err(error!(
            CudaUnavailable,
            "the CUDA driver is too old: it has API {major}.{minor} and 10.2 is needed; update the NVIDIA driver"
        ));
    }
    // SAFETY: the handler is ours, and the library is never unloaded.
    unsafe {
        IS_IN_USE.store(true, Relaxed);
        api.cuInit(0)
            .map_err(refusal)
            .inspect_err(|_| IS_IN_USE.store(IS_STARTED.load(Acquire), Relaxed))?;
        IS_IN_USE.store(true, Relaxed);
        // Handlers run in reverse, so this one comes before those that cuInit has just added.
        libc::atexit(before_exit);
    }
    IS_STARTED.store(true, Release);
    Ok(())
}

pub fn version(api: &Api) -> Result<(i32, i32), Error> {
    let mut version = 0;
    // SAFETY: `version` is a valid place for the result.
    unsafe { api.cuDriverGetVersion(&mut version) }.map_err(refusal)?;
    Ok((version / 1000, version % 1000 / 10))
}

#[cold]
fn refusal(failure: Failure) -> Error {
    let (cause, remedy) = match failure.code {
        Code::STUB_LIBRARY => (
            "the CUDA driver is the toolkit's stub",
            "take the stubs folder off LD_LIBRARY_PATH, and install the NVIDIA driver",
        ),
        Code::NO_DEVICE => (
            "no CUDA device",
            "check nvidia-smi and CUDA_VISIBLE_DEVICES",
        ),
        Code::NOT_INITIALIZED => ("CUDA cannot start", FORK_REMEDY),
        Code::DRIVER_MISMATCH => (
            "libcuda does not match the kernel module",
            "reboot after updating the driver",
        ),
        _ => (
            "CUDA cannot start",
            "check nvidia-smi, access to /dev/nvidia* and dmesg",
        ),
    };
    error!(CudaUnavailable, "{cause}: {failure}; {remedy}")
}

extern "C" fn before_exit() {
    // SeqCst, as in `unless_exiting`: either we see the call, or it sees us.
    IS_EXITING.store(true, SeqCst);
    if !is_forked_child() {
        while_progressing(|| CALLS_TO_FINISH.load(SeqCst));
    }
}

/// Runs driver calls that nobody asked for, unless the driver may be shutting down under them.
pub fn unless_exiting<T>(calls: impl FnOnce() -> T) -> Option<T> {
    CALLS_TO_FINISH.fetch_add(1, SeqCst);
    let result = (!IS_EXITING.load(SeqCst) && !is_forked_child()).then(calls);
    CALLS_TO_FINISH.fetch_sub(1, SeqCst);
    result
}
