//! Memory that was page-locked in place and has been released. Unregistering it blocks launches,
//! so that waits for a call that has just seen the devices catch up.

use crate::handle::Handle;
use crate::handle::deleters::Job;
use crate::policy;
use crate::pool::epoch;
use crate::source::cuda_home as home;
use crate::sys::cuda;
use crate::sys::lock::Lock;
use crate::sys::memory::Extent;
use intrusive_collections::{LinkedList, LinkedListLink, intrusive_adapter};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// All that is needed to undo a registration. It is made ahead of time, so that nothing can fail.
pub struct Unlock {
    link: LinkedListLink,
    /// The home's number for the registration.
    pub id: usize,
    extent: Extent,
    epoch: u64,
    deleter: Option<Box<Job>>,
    /// If the memory is a block of ours, it must not go back to the OS while it is registered.
    _block: Option<Handle>,
}

intrusive_adapter!(Unlocks = Box<Unlock>: Unlock { link => LinkedListLink });

/// Oldest first. Neither lock is taken in a forked child.
static RELEASED: Lock<LinkedList<Unlocks>> = Lock::new(LinkedList::new(Unlocks::NEW));
/// Held from before an unlock leaves the list until its deleter is queued.
static FINISHING: Lock<()> = Lock::new(());
static WEIGHT: AtomicUsize = AtomicUsize::new(0);

impl Unlock {
    pub fn new(
        id: usize,
        extent: Extent,
        deleter: Option<Box<Job>>,
        block: Option<Handle>,
    ) -> Self {
        Self {
            link: LinkedListLink::new(),
            id,
            extent,
            epoch: 0,
            deleter,
            _block: block,
        }
    }

    /// Its last handle and its last mark are gone.
    pub fn release(mut self: Box<Self>) {
        if cuda::is_forked_child() {
            return self.finish();
        }
        let mut released = RELEASED.lock();
        self.epoch = epoch::open();
        WEIGHT.fetch_add(policy::unlock_weight(self.extent.len), Relaxed);
        released.push_back(self);
    }

    fn finish(mut self: Box<Self>) {
        // SAFETY: the devices are done with it, or this is a child, which they cannot reach.
        match unsafe { home::unregister(self.id) } {
            true => self.deleter.take().into_iter().for_each(Job::queue),
            // Whoever got these addresses next would have the device read the old pages.
            false => std::mem::forget(self),
        }
    }
}

pub fn waiting_weight() -> usize {
    if cuda::is_forked_child() {
        0
    } else {
        WEIGHT.load(Relaxed)
    }
}

fn has_any(is_wanted: impl Fn(&Unlock) -> bool) -> bool {
    waiting_weight() > 0 && RELEASED.lock().iter().any(is_wanted)
}

/// Whether any that waits has part of `extent`.
pub fn has_any_of(extent: Extent) -> bool {
    has_any(|unlock| unlock.extent.overlaps(extent))
}

pub fn is_released(id: usize) -> bool {
    has_any(|unlock| unlock.id == id)
}

/// Waits until the unlocks that other threads have begun are done, and their deleters queued.
pub fn await_other_threads() {
    finish(|_| false);
}

/// Undoes the registrations whose epochs `is_over` picks, and queues their deleters.
pub fn finish(is_over: impl Fn(u64) -> bool) {
    if cuda::is_forked_child() {
        return;
    }
    let _finishing = FINISHING.lock();
    let next = || {
        let mut released = RELEASED.lock();
        is_over(released.front().get()?.epoch).then(|| released.pop_front())?
    };
    while let Some(unlock) = next() {
        let weight = policy::unlock_weight(unlock.extent.len);
        unlock.finish();
        WEIGHT.fetch_sub(weight, Relaxed);
    }
}
