//! One word of storage for each thread.
//!
//! It is declared in assembly to get the initial-exec TLS model, two loads. In a shared library
//! `thread_local!` calls `__tls_get_addr`, and stable Rust cannot ask for another model.

use std::arch::{asm, global_asm};
use std::ffi::c_void;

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
