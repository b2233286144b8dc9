//! GHC's runtime, as `cbits/runtime.h` shows it.

use crate::sys::memory;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many collections there have been. Both counts wrap.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub collections: u32,
    pub majors: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Settings {
    /// With those that `setNumCapabilities` has disabled, which can still run a bound thread.
    pub capabilities: usize,
    pub enabled_capabilities: usize,
    /// `-A`, `-AL` and `-F`.
    pub nursery_bytes: usize,
    pub large_quota_bytes: usize,
    pub old_factor: f64,
    pub is_threaded: bool,
    /// The non-moving collector frees old witnesses between collections.
    pub is_concurrent: bool,
    pub weak_pointers_die: bool,
}

#[repr(C)]
pub struct Runtime {
    clock: extern "C" fn() -> Clock,
    settings: extern "C" fn() -> Settings,
    old_heap_bytes: extern "C" fn() -> usize,
    make_collection_due: extern "C" fn(),
    make_next_collection_major: extern "C" fn(),
    use_heap: extern "C" fn(usize),
    has_witness_block: unsafe extern "C" fn(usize) -> bool,
    /// The unit in which GHC gives its heap back to the OS.
    megablock_bytes: usize,
    copy_root: unsafe extern "C" fn(usize) -> usize,
    free_root: unsafe extern "C" fn(usize),
}

/// A stable pointer, which is freed when this is dropped.
///
/// `forkProcess` takes the lock on stable pointers before our fork handlers run. So a root is used
/// under a lock of ours only in an unsafe foreign call, for which `forkProcess` waits.
pub struct Root {
    pointer: usize,
    runtime: &'static Runtime,
}

impl Root {
    /// # Safety
    /// `pointer` is a stable pointer that is the caller's to give.
    pub unsafe fn new(pointer: usize, runtime: &'static Runtime) -> Self {
        Self { pointer, runtime }
    }

    /// Another stable pointer to the same value, for Haskell to free.
    pub fn copy(&self) -> usize {
        // SAFETY: the stable pointer is ours.
        unsafe { (self.runtime.copy_root)(self.pointer) }
    }

    pub fn runtime(&self) -> &'static Runtime {
        self.runtime
    }
}

impl Drop for Root {
    fn drop(&mut self) {
        // SAFETY: the stable pointer is ours.
        unsafe { (self.runtime.free_root)(self.pointer) }
    }
}

impl Runtime {
    pub fn clock(&self) -> Clock {
        (self.clock)()
    }

    pub fn settings(&self) -> Settings {
        (self.settings)()
    }

    /// What a major collection has to go through, large objects included.
    pub fn old_heap_bytes(&self) -> usize {
        (self.old_heap_bytes)()
    }

    /// The runtime then collects when Haskell next makes a pinned array.
    pub fn make_collection_due(&self) {
        (self.make_collection_due)()
    }

    pub fn make_next_collection_major(&self) {
        (self.make_next_collection_major)()
    }

    /// Whether small plain buffers go to GHC's heap without asking, until the next collection.
    pub fn use_heap(&self, is_used: bool) {
        (self.use_heap)(if is_used { super::policy::SMALL } else { 0 })
    }

    /// Gives a test of whether a witness is dead, for use within this unsafe foreign call.
    ///
    /// A major collection may have unmapped a dead witness, so `after_major` asks the kernel first.
    pub fn death_test(&self, after_major: bool) -> impl FnMut(Witness) -> bool {
        let mut readable_megablock = None;
        move |Witness { payload, stamp }| {
            let megablock = Some(payload / self.megablock_bytes);
            if after_major && megablock != readable_megablock {
                if !memory::is_readable(payload) {
                    return true;
                }
                readable_megablock = megablock;
            }
            // SAFETY: the megablock is mapped, and holds the payload and its block's descriptor.
            unsafe {
                !(self.has_witness_block)(payload)
                    || (payload as *const u64).read_volatile() != stamp
            }
        }
    }
}

/// A large object on GHC's heap, which this does not keep alive.
#[derive(Clone, Copy)]
pub struct Witness {
    pub payload: usize,
    /// The payload's first word, which tells it from a later object in the same block.
    pub stamp: u64,
}

impl Witness {
    /// # Safety
    /// `payload` is that of a new witness, which is alive.
    pub unsafe fn new(payload: usize) -> Self {
        // It starts far from the numbers that programs usually store.
        static NEXT_STAMP: AtomicU64 = AtomicU64::new(0x9e37_79b9_7f4a_7c15);
        let stamp = NEXT_STAMP.fetch_add(1, Relaxed);
        // SAFETY: by the caller's promise.
        unsafe { (payload as *mut u64).write_volatile(stamp) };
        Self { payload, stamp }
    }
}
