//! One word of storage for each thread, and the hooks for thread exit and fork.
//!
//! The word is declared in assembly to get the initial-exec TLS model, two loads. In a shared
//! library `thread_local!` calls `__tls_get_addr`, and stable Rust cannot ask for another model.

use std::arch::{asm, global_asm};
use std::ffi::{c_int, c_void};
use std::time::Duration;

global_asm!(
    ".pushsection .tbss.pinfold_thread_word,\"awT\",%nobits",
    ".p2align 3",
    ".globl _pinfold_thread_word",
    ".hidden _pinfold_thread_word",
    ".type _pinfold_thread_word, %tls_object",
    ".size _pinfold_thread_word, 8",
    "_pinfold_thread_word:",
    ".zero 8",
    ".popsection",
);

/// Runs `$x86` or `$arm`, which moves `{word}` to or from this thread's word.
macro_rules! access_word {
    ($x86:literal, $arm:literal, $($word:tt)+) => {{
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov {offset}, qword ptr [rip + _pinfold_thread_word@GOTTPOFF]",
            $x86,
            offset = out(reg) _,
            word = $($word)+,
            options(nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mrs {thread}, tpidr_el0",
            "adrp {offset}, :gottprel:_pinfold_thread_word",
            "ldr {offset}, [{offset}, #:gottprel_lo12:_pinfold_thread_word]",
            $arm,
            thread = out(reg) _,
            offset = out(reg) _,
            word = $($word)+,
            options(nostack, preserves_flags),
        );
    }};
}

/// This thread's word, null at first.
#[inline(always)]
pub fn word() -> *const c_void {
    let word;
    // SAFETY: reads this thread's own word.
    unsafe {
        access_word!("mov {word}, qword ptr fs:[{offset}]", "ldr {word}, [{thread}, {offset}]", lateout(reg) word)
    };
    word
}

pub fn set_word(word: *const c_void) {
    // SAFETY: writes this thread's own word.
    unsafe {
        access_word!("mov qword ptr fs:[{offset}], {word}", "str {word}, [{thread}, {offset}]", in(reg) word)
    };
}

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
