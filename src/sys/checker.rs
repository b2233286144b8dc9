//! Tells Valgrind's Memcheck and AddressSanitizer which bytes a program may use.
//!
//! Under either, threads keep no caches, so the hot path never has to ask.

use super::memory::Extent;
use std::arch::{asm, global_asm};
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

const ABSENT: u8 = 0;
const ACTIVE: u8 = 1;
const UNKNOWN: u8 = 2;

/// Whether this process runs under a checker.
#[inline(always)]
pub fn is_active() -> bool {
    static STATE: AtomicU8 = AtomicU8::new(UNKNOWN);
    #[cold]
    fn ask() -> bool {
        if STATE.load(Relaxed) == UNKNOWN {
            // Valgrind's profilers do not answer this request, and should see the usual code.
            let is_memcheck = valgrind(GET_VBITS, [0; 4]) != 0;
            // A sanitized build checks the library itself, caches and all.
            let is_active = is_memcheck || SANITIZER.poison.is_some() && !cfg!(sanitized);
            STATE.store(if is_active { ACTIVE } else { ABSENT }, Relaxed);
        }
        STATE.load(Relaxed) == ACTIVE
    }
    STATE.load(Relaxed) != ABSENT && ask()
}

/// A region has joined the pool. Pointers kept in it keep `malloc`'s blocks from counting as leaks.
pub fn region_added(region: Extent) {
    call(SANITIZER.add_root, region);
}

/// Pages have become usable by the pool, and not yet by the program.
pub fn pages_added(pages: Extent) {
    if is_active() {
        call(SANITIZER.poison, pages);
        valgrind(MAKE_MEM_NOACCESS, [pages.base, pages.len, 0, 0]);
    }
}

/// Runs `touch`, which may write free pages.
pub fn unchecked<T>(pages: Extent, touch: impl FnOnce() -> T) -> T {
    allow(pages);
    let result = touch();
    pages_added(pages);
    result
}

/// A region is about to leave the pool, and anyone may get its addresses next.
pub fn region_removed(region: Extent) {
    call(SANITIZER.remove_root, region);
    allow(region);
}

fn allow(pages: Extent) {
    if is_active() {
        call(SANITIZER.unpoison, pages);
        valgrind(MAKE_MEM_DEFINED, [pages.base, pages.len, 0, 0]);
    }
}

/// Memcheck cannot see a device's writes, so what a device may fill is `defined` from the start.
#[cold]
pub fn allocated(buffer: Extent, defined: bool) {
    call(SANITIZER.unpoison, buffer);
    valgrind(
        MALLOCLIKE_BLOCK,
        [buffer.base, buffer.len, 0, defined.into()],
    );
}

#[cold]
pub fn freed(buffer: Extent) {
    call(SANITIZER.poison, buffer);
    valgrind(FREELIKE_BLOCK, [buffer.base, 0, 0, 0]);
}

/// A hash table points only into the middle of its memory, which Memcheck would call a leak.
#[inline]
pub fn free_if_empty<K: Eq + Hash, V, S: BuildHasher>(table: &mut HashMap<K, V, S>) {
    if is_active() && table.is_empty() {
        table.shrink_to_fit();
    }
}

/// Where the heap block starts that glibc has made for a new thread's table of thread-local
/// storage. glibc keeps only a pointer into its middle, so Memcheck would report a thread of ours
/// that is still there at exit as a leak, unless this value is kept too.
///
/// # Safety
/// The thread has been neither joined nor detached.
pub unsafe fn thread_storage(thread: libc::pthread_t) -> usize {
    if !is_active() {
        return 0;
    }
    // The pointer is in the thread's control block, and points past the table's first entry.
    #[cfg(target_arch = "x86_64")]
    let offset = 8;
    #[cfg(target_arch = "aarch64")]
    // SAFETY: it only reads the register that points to this thread's control block.
    let offset = unsafe {
        let own: usize;
        asm!("mrs {}, tpidr_el0", out(reg) own, options(nostack, nomem));
        own.wrapping_sub(libc::pthread_self() as usize)
    };
    // SAFETY: the control block lasts until the thread is joined or detached.
    unsafe { ((thread as usize).wrapping_add(offset) as *const usize).read() }.wrapping_sub(16)
}

type Hook = Option<extern "C" fn(base: usize, len: usize)>;

#[repr(C)]
struct Sanitizer {
    poison: Hook,
    unpoison: Hook,
    add_root: Hook,
    remove_root: Hook,
}

// Weak references, which stable Rust cannot spell. `dlsym` would miss a runtime that is linked
// statically: a program exports its symbols only if a library refers to them.
global_asm!(
    ".pushsection .data.rel.ro.pinfold_sanitizer,\"aw\",%progbits",
    ".p2align 3",
    ".globl _pinfold_sanitizer",
    ".hidden _pinfold_sanitizer",
    "_pinfold_sanitizer:",
    ".irp hook, __asan_poison_memory_region, __asan_unpoison_memory_region, __lsan_register_root_region, __lsan_unregister_root_region",
    ".weak \\hook",
    ".quad \\hook",
    ".endr",
    ".popsection",
);

// SAFETY: the table above has this layout, and only the loader writes it.
unsafe extern "C" {
    #[link_name = "_pinfold_sanitizer"]
    safe static SANITIZER: Sanitizer;
}

fn call(hook: Hook, extent: Extent) {
    if let Some(hook) = hook {
        hook(extent.base, extent.len);
    }
}

const MALLOCLIKE_BLOCK: usize = 0x1301;
const FREELIKE_BLOCK: usize = 0x1302;
const MAKE_MEM_NOACCESS: usize = 0x4d43_0000;
const MAKE_MEM_DEFINED: usize = 0x4d43_0002;
const GET_VBITS: usize = 0x4d43_0008;

/// Makes a client request. Outside Valgrind the instructions do nothing, and the answer is 0.
fn valgrind(request: usize, [first, second, third, fourth]: [usize; 4]) -> usize {
    let words = [request, first, second, third, fourth, 0];
    let mut answer = 0;
    // SAFETY: the rotations add up to whole turns, and Valgrind only reads the six words.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") &words,
            inout("rdx") answer,
            options(nostack),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61",
            "orr x10, x10, x10",
            in("x4") &words,
            inout("x3") answer,
            options(nostack),
        );
    }
    answer
}
