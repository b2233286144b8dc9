//! A group: the memory that is freed together when one witness dies.

use super::memory::{Memory, Parked};
use super::policy::{self, Placement};
use crate::error::Error;
use crate::kind::Kind;
use spin::mutex::SpinMutex;
use std::sync::atomic::{AtomicUsize, Ordering, Ordering::Relaxed};

/// Sums over all groups, which groups keep up to date without the collector's lock.
pub struct Totals {
    /// Bytes since the last collection, by kind and by `policy::is_nursery_sized`.
    young: [[AtomicUsize; 2]; Kind::ALL.len()],
    shared: [AtomicUsize; Kind::ALL.len()],
    old: AtomicUsize,
}

pub static TOTALS: Totals = Totals {
    young: [const { [const { AtomicUsize::new(0) }; _] }; _],
    shared: [const { AtomicUsize::new(0) }; _],
    old: AtomicUsize::new(0),
};

impl Totals {
    pub fn young(&self, kind: Kind, is_nursery_sized: bool) -> usize {
        self.young[kind as usize][usize::from(is_nursery_sized)].load(Relaxed)
    }

    fn add_young(&self, kind: Kind, is_nursery_sized: bool, bytes: usize) {
        self.young[kind as usize][usize::from(is_nursery_sized)].fetch_add(bytes, Relaxed);
    }

    pub fn clear_young(&self) {
        let counts = self.young.as_flattened().iter();
        counts.for_each(|bytes| bytes.store(0, Relaxed));
    }

    pub fn shared(&self, kind: Kind) -> usize {
        self.shared[kind as usize].load(Relaxed)
    }

    pub fn old(&self) -> usize {
        self.old.load(Relaxed)
    }
}

pub struct Member {
    pub _memory: Memory,
    pub bytes: usize,
}

/// Where a group's members come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intake {
    /// New buffers, of the sort that Haskell keeps in this category.
    New {
        category: usize,
        is_nursery_sized: bool,
    },
    /// The live members of dissolved groups.
    Survivors,
}

pub struct Group {
    pub kind: Kind,
    pub placement: Placement,
    pub intake: Intake,
    /// A block on its way in. If STM abandons the thread that waited for it, it goes with the group.
    pub arriving: Parked,
    /// Held for nanoseconds, by calls that a collection or a fork waits for.
    state: SpinMutex<State>,
}

#[derive(Default)]
struct State {
    /// A member that has moved out leaves a gap, so that the others keep their numbers.
    members: Vec<Option<Member>>,
    bytes: usize,
    is_full: bool,
    is_dissolved: bool,
    /// Whether `bytes` is part of the total of old bytes.
    counts_as_old: bool,
}

impl Group {
    pub fn new(kind: Kind, placement: Placement, intake: Intake) -> Self {
        Self {
            kind,
            placement,
            intake,
            arriving: Parked::default(),
            state: SpinMutex::default(),
        }
    }

    /// Puts a new group into the totals.
    pub fn enlist(&self) {
        self.count_shared(AtomicUsize::fetch_add);
    }

    /// Takes a dead group out of the totals. Its memory goes back when it is dropped.
    pub fn retire(&self) {
        self.state.lock().stop_counting();
        self.count_shared(AtomicUsize::fetch_sub);
    }

    fn count_shared(&self, change: fn(&AtomicUsize, usize, Ordering) -> usize) {
        let total = &TOTALS.shared[self.kind as usize];
        change(total, self.placement.shared_bytes(), Relaxed);
    }

    pub fn bytes(&self) -> usize {
        self.state.lock().bytes
    }

    pub fn members(&self) -> usize {
        self.state.lock().members.len()
    }

    fn capacity(&self) -> usize {
        match self.placement {
            Placement::Shared(bytes) | Placement::Tracked(bytes) => bytes,
            _ => 0,
        }
    }

    /// Gives the member's number, or drops it if there is no room. An empty group has room.
    #[inline(always)]
    pub fn add(&self, member: Member) -> Result<Option<usize>, Error> {
        let mut state = self.state.lock();
        if !self.make_room(&mut state, member.bytes)? {
            // Freeing can take the pool's lock.
            drop(state);
            return Ok(None);
        }
        Ok(Some(self.push(&mut state, member)))
    }

    #[inline(always)]
    fn make_room(&self, state: &mut State, bytes: usize) -> Result<bool, Error> {
        if state.is_full || state.is_dissolved {
            return Ok(false);
        } else if state.bytes + bytes > self.capacity() && !state.members.is_empty() {
            self.close(state);
            return Ok(false);
        } else if state.members.len() == state.members.capacity() {
            let expected = self.capacity() / bytes.max(1);
            let more = expected.clamp(1, self.placement.most_members());
            state.members.try_reserve(more)?;
        }
        Ok(true)
    }

    #[inline(always)]
    fn push(&self, state: &mut State, member: Member) -> usize {
        state.bytes += member.bytes;
        if state.counts_as_old {
            TOTALS.old.fetch_add(member.bytes, Relaxed);
        }
        state.members.push(Some(member));
        if state.bytes >= self.capacity() || state.members.len() == self.placement.most_members() {
            self.close(state);
        }
        state.members.len() - 1
    }

    /// New bytes are counted once for the whole group, which saves each buffer an atomic update.
    fn close(&self, state: &mut State) {
        state.is_full = true;
        if let Intake::New {
            is_nursery_sized, ..
        } = self.intake
        {
            TOTALS.add_young(self.kind, is_nursery_sized, state.bytes);
        }
    }

    pub fn grow_old(&self) {
        let mut state = self.state.lock();
        state.counts_as_old = true;
        TOTALS.old.fetch_add(state.bytes, Relaxed);
    }

    /// Ends a tracked group of which so many members are `live`, if that is worth it. Only one
    /// caller ever succeeds, and so may move members out. It gets an estimate of the dead old bytes.
    pub fn dissolve(&self, live: usize) -> Option<usize> {
        let mut state = self.state.lock();
        let members = state.members.len();
        let was_left_part_full = !state.is_full && self.intake != Intake::Survivors;
        if state.is_dissolved || !policy::should_dissolve(live, members, was_left_part_full) {
            return None;
        }
        state.is_dissolved = true;
        let old_bytes = state.stop_counting();
        Some(old_bytes / members * members.saturating_sub(live))
    }

    /// Moves a member of this dissolved group, and gives its new number if `target` has room.
    pub fn move_member(&self, number: usize, target: &Group) -> Option<usize> {
        // Only a group that is not dissolved is ever held while another is locked, so no cycle forms.
        let mut to = target.state.lock();
        if to.is_dissolved {
            return None;
        }
        let mut from = self.state.lock();
        let bytes = from.members.get(number)?.as_ref()?.bytes;
        target.make_room(&mut to, bytes).ok()?.then_some(())?;
        from.bytes -= bytes;
        if from.counts_as_old {
            TOTALS.old.fetch_sub(bytes, Relaxed);
        }
        Some(target.push(&mut to, from.members[number].take()?))
    }
}

impl State {
    /// Gives the bytes that counted as old.
    fn stop_counting(&mut self) -> usize {
        if !std::mem::take(&mut self.counts_as_old) {
            return 0;
        }
        TOTALS.old.fetch_sub(self.bytes, Relaxed);
        self.bytes
    }
}
