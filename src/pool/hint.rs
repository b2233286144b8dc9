//! The hot path's time is its instruction count, so it steers the compiler.

/// Has `value` computed once. LLVM would redo parts of it at each use.
#[inline(always)]
pub fn in_register(mut value: usize) -> usize {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags))
    };
    value
}
