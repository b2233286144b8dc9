//! Reading a thread-local reference in two loads, where that is possible.
//!
//! In a shared object `thread_local!` calls `__tls_get_addr`. Asking for the initial-exec model
//! instead would put all the object's thread-local storage into the loader's small static block,
//! and a plugin with a few kilobytes of its own would then not load. So we use an ordinary
//! thread-local, and where it is in that block anyway, its fixed offset is noted at load time.

use super::loader;
use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::LocalKey;

pub struct FixedOffset<T: 'static> {
    key: &'static LocalKey<Cell<&'static T>>,
    /// From the thread pointer to the value, or 0 if that differs between threads.
    offset: AtomicUsize,
}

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

impl<T> FixedOffset<T> {
    pub const fn new(key: &'static LocalKey<Cell<&'static T>>) -> Self {
        Self {
            key,
            offset: AtomicUsize::new(0),
        }
    }

    pub fn note(&self) {
        if CLAIM_STATIC_TLS.is_some() || loader::is_in_program() {
            let address = self.key.with(|value| value.as_ptr().expose_provenance());
            self.offset
                .store(address.wrapping_sub(thread_pointer()), Relaxed);
        }
    }

    /// This thread's value, unless reading it would take a call.
    #[inline(always)]
    pub fn read(&self) -> Option<&'static T> {
        let offset = Some(self.offset.load(Relaxed)).filter(|&offset| offset != 0)?;
        let value: *const T;
        // SAFETY: each thread's value is at this offset.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("mov {}, fs:[{}]", lateout(reg) value, in(reg) offset, options(nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("ldr {}, [{}, {}]", lateout(reg) value, in(reg) thread_pointer(), in(reg) offset, options(nostack, preserves_flags));
            Some(value.as_ref().unwrap_unchecked())
        }
    }
}
