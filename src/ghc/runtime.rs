//! What `cbits/runtime.c` tells us about GHC's runtime.

use crate::error::{Error, error};
use crate::sys::{Errno, memory};

/// How many collections there have been. Both counts wrap.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    pub collections: u32,
    pub majors: u32,
}

/// `struct pinfold_hs_runtime`.
#[repr(C)]
pub struct Runtime {
    clock: extern "C" fn() -> Clock,
    old_heap_bytes: extern "C" fn() -> usize,
    nursery_bytes: extern "C" fn() -> usize,
    capabilities: extern "C" fn() -> usize,
    name_table: extern "C" fn() -> usize,
    free_root: unsafe extern "C" fn(usize),
    finalizes_old_keys: extern "C" fn() -> bool,
    /// An entry's first word is its object, or null once that is dead.
    words_per_name: usize,
}

impl Runtime {
    pub fn clock(&self) -> Clock {
        (self.clock)()
    }

    /// What a major collection has to go through.
    pub fn old_heap_bytes(&self) -> usize {
        (self.old_heap_bytes)()
    }

    /// Of all capabilities together.
    pub fn nursery_bytes(&self) -> usize {
        (self.nursery_bytes)()
    }

    pub fn capabilities(&self) -> usize {
        (self.capabilities)()
    }

    pub fn has_one_capability(&self) -> bool {
        self.capabilities() == 1
    }

    /// If not, old blocks must keep their names, though every collection then scans them.
    pub fn finalizes_old_keys(&self) -> bool {
        (self.finalizes_old_keys)()
    }

    pub fn table(&self) -> usize {
        (self.name_table)()
    }

    /// # Safety
    /// `root` is a stable pointer that nothing uses afterwards.
    pub unsafe fn free_root(&self, root: usize) {
        // SAFETY: by the caller's promise.
        unsafe { (self.free_root)(root) }
    }

    /// Calls `tell` with each of `named` and whether its object is dead. Returns false if the table
    /// has been unmapped, which another capability's `makeStableName` can do at any moment.
    ///
    /// The caller is in an unsafe foreign call, and keeps the names themselves alive.
    pub fn read_names<T>(
        &self,
        table: usize,
        named: &mut [T],
        name: impl Fn(&T) -> usize,
        tell: impl Fn(&mut T, bool),
    ) -> Result<bool, Error> {
        let entry = |name: usize| (table as *const usize).wrapping_add(name * self.words_per_name);
        if self.has_one_capability() {
            // SAFETY: the table has the name, and the only capability is ours.
            named
                .iter_mut()
                .for_each(|each| tell(each, unsafe { entry(name(each)).read_volatile() } == 0));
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
                    .for_each(|each| tell(each, copy[offset(each)] == 0)),
                Err(Errno(libc::EFAULT)) => return Ok(false),
                Err(errno) => return Err(error!(Unsupported, "process_vm_readv failed: {errno}")),
            }
        }
        Ok(true)
    }
}
