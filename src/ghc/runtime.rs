//! GHC's runtime, as `cbits/runtime.h` shows it.

use crate::error::{Error, error};
use crate::sys::{Errno, memory};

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
    /// The non-moving collector clears old names between collections.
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
    name_table: extern "C" fn() -> usize,
    /// An entry's first word is its object, or null once that is dead.
    words_per_name: usize,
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

    /// The runtime then collects when Haskell next makes a name.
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

    pub fn table(&self) -> usize {
        (self.name_table)()
    }

    /// One name's object as [`Runtime::read_names`] gives it, or `None` if the table has moved.
    pub fn object_of(&self, name: usize) -> Result<Option<usize>, Error> {
        let mut object = [None];
        self.read_names(
            self.table(),
            &mut object,
            |_| name,
            |to, read| *to = Some(read),
        )?;
        Ok(object[0])
    }

    /// Calls `tell` with each of `named` and its object, which is 0 once dead. Returns false if the
    /// table has been unmapped, which another capability's `makeStableName` can do at any moment.
    ///
    /// The caller is in an unsafe foreign call, and keeps the names themselves alive.
    pub fn read_names<T>(
        &self,
        table: usize,
        named: &mut [T],
        name: impl Fn(&T) -> usize,
        tell: impl Fn(&mut T, usize),
    ) -> Result<bool, Error> {
        let entry = |name: usize| (table as *const usize).wrapping_add(name * self.words_per_name);
        if self.settings().capabilities == 1 {
            // SAFETY: the table has the name, and the only capability is ours.
            named
                .iter_mut()
                .for_each(|each| tell(each, unsafe { entry(name(each)).read_volatile() }));
            return Ok(true);
        }
        named.sort_unstable_by_key(&name);
        let mut window = [const { std::mem::MaybeUninit::<usize>::uninit() }; 1024];
        let mut rest = named;
        while let Some(first) = rest.first().map(&name) {
            let offset = |each: &T| (name(each) - first) * self.words_per_name;
            let run;
            (run, rest) =
                rest.split_at_mut(rest.partition_point(|each| offset(each) < window.len()));
            let words = run.last().map_or(0, offset) + 1;
            match memory::read_if_mapped(entry(first) as usize, &mut window[..words]) {
                Ok(copy) => run
                    .iter_mut()
                    .for_each(|each| tell(each, copy[offset(each)])),
                Err(Errno(libc::EFAULT)) => return Ok(false),
                Err(errno) => {
                    return Err(error!(
                        Unsupported,
                        "cannot read GHC's stable name table: with more than one capability that takes \
                         process_vm_readv, which failed: {errno}; permit it, or run with +RTS -N1"
                    ));
                }
            }
        }
        Ok(true)
    }
}
