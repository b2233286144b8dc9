//! One word of storage for each thread, which the hot path reads in two loads where it can.
//!
//! In a shared object `thread_local!` calls `__tls_get_addr`. Asking for the initial-exec model
//! instead would put all the object's thread-local storage into the loader's small static block,
//! and a plugin with a few kilobytes of its own would then not load. So the word is an ordinary
//! thread-local, and where it is in that block anyway, its fixed offset is noted at load time.

use super::loader;
use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

thread_local! {
    static WORD: Cell<*const c_void> = const { Cell::new(std::ptr::null()) };
}

/// From the thread pointer to the word, or 0 if that differs between threads.
static OFFSET: AtomicUsize = AtomicUsize::new(0);

// A weak reference, which stable Rust cannot spell, to what only libpinfold.so defines.
global_asm!(
    ".pushsection .data.rel.ro.pinfold_static_tls,\"aw\",%progbits",
    ".p2align 3",
    ".globl _pinfold_static_tls",
    ".hidden _pinfold_static_tls",
    "_pinfold_static_tls:",
    ".weak pinfold_claim_static_tls",
    ".quad pinfold_claim_static_tls",
    ".popsection",
);

// SAFETY: the word above has this type, and only the loader writes it.
unsafe extern "C" {
    #[link_name = "_pinfold_static_tls"]
    safe static CLAIM_STATIC_TLS: Option<extern "C" fn()>;
}

pub fn note_offset() {
    if CLAIM_STATIC_TLS.is_some() || loader::is_in_program() {
        let word = WORD.with(|word| word.as_ptr().expose_provenance());
        OFFSET.store(word.wrapping_sub(thread_pointer()), Relaxed);
    }
}

#[inline(always)]
fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: this is where each ABI keeps it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:[0]", out(reg) pointer, options(nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, preserves_flags));
    }
    pointer
}

/// This thread's word, or null if reading it would take a call.
#[inline(always)]
pub fn get_quickly() -> *const c_void {
    let offset = OFFSET.load(Relaxed);
    if offset == 0 {
        return std::ptr::null();
    }
    // SAFETY: each thread's word is at this offset.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            let word;
            asm!("mov {}, fs:[{}]", lateout(reg) word, in(reg) offset, options(nostack, preserves_flags));
            word
        }
        #[cfg(target_arch = "aarch64")]
        *(thread_pointer().wrapping_add(offset) as *const *const c_void)
    }
}

/// This thread's word, null at first.
#[inline]
pub fn get() -> *const c_void {
    match get_quickly() {
        word if word.is_null() => WORD.get(),
        word => word,
    }
}

pub fn set(word: *const c_void) {
    WORD.set(word);
}
