//! Watches each group's witness, and tells Haskell what to do next.

use super::group::{Group, Intake, TOTALS};
use super::policy::{self, Need, Placement, Request, Snapshot};
use super::runtime::{Clock, Root, Runtime, Witness};
use super::{loans, memory};
use crate::error::Error;
use crate::kind::Kind;
use crate::sys::brief_lock::BriefLock;
use crate::sys::heap;
use std::ptr::NonNull;
use std::time::Instant;

pub static COLLECTOR: BriefLock<Option<Collector>> = BriefLock::new(None);

/// What Haskell should do next. It asks again after each but the last two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// There has been a collection: drop the open groups, before a second one promotes them.
    DropOpenGroups,
    /// Regroup this copy of a root if it is tracked. One that has just grown old needs an alarm.
    Review {
        root: usize,
        needs_alarm: bool,
    },
    /// Drop the open groups, and make a collection due unless there have been more than so many.
    Collect(u32),
    /// See that somebody asks again after the next collection.
    ArmJanitor {
        round: usize,
    },
    Place(Placement),
    /// There was no request, or it cannot be met.
    Nowhere,
}

/// A group and its witness. Dropping it frees the group's memory.
pub struct Watch {
    /// A weak way back to Haskell's side of the group.
    root: Root,
    witness: Witness,
    /// Haskell uses this too, while it holds the witness.
    group: NonNull<Group>,
    capability: usize,
    /// The collections before it was made or, once it is dead, before that was found.
    since: u32,
    is_old: bool,
    has_alarm: bool,
}

// SAFETY: a group has a lock of its own.
unsafe impl Send for Watch {}

impl Watch {
    fn group(&self) -> &Group {
        // SAFETY: the watch owns it.
        unsafe { self.group.as_ref() }
    }

    fn is_tracked(&self) -> bool {
        matches!(self.group().placement, Placement::Tracked(_))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: the witness is dead, so Haskell no longer has the pointer.
        drop(unsafe { heap::reclaim(self.group) });
    }
}

pub struct Collector {
    pub runtime: &'static Runtime,
    /// The check at start-up has failed, so no group may be made.
    pub is_distrusted: bool,
    // Each of the four lists has room for all the watches, so moving one cannot fail.
    young: Vec<Watch>,
    /// Only a major collection can kill these.
    old: Vec<Watch>,
    to_review: Vec<Watch>,
    /// Each is freed on the capability that made it, into whose caches its memory then goes.
    dead: Vec<Watch>,
    /// When we last looked for dead witnesses.
    swept: Clock,
    quota: usize,
    /// When we noticed the last collection.
    resumed: Instant,
    /// When we asked for one that we have yet to notice, and how things stood.
    asked: Option<(Instant, Snapshot)>,
    survived_bytes: usize,
    kept_bytes: usize,
    minors_since_major: usize,
    /// How many groups with members have died or been dissolved.
    pub progress: usize,
    /// How often the janitor has run, and the round for which it was last armed. A plain flag
    /// would stick if it ran before its arming was reported.
    janitor_round: usize,
    armed_round: Option<usize>,
}

impl Collector {
    pub fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            is_distrusted: false,
            young: Vec::new(),
            old: Vec::new(),
            to_review: Vec::new(),
            dead: Vec::new(),
            swept: runtime.clock(),
            quota: policy::FIRST_QUOTA,
            resumed: Instant::now(),
            asked: None,
            survived_bytes: 0,
            kept_bytes: 0,
            minors_since_major: 0,
            progress: 0,
            janitor_round: 0,
            armed_round: None,
        }
    }

    /// For lists that a fork has torn. Their groups are never freed.
    pub fn start_afresh(&mut self) {
        let fresh = Self {
            is_distrusted: self.is_distrusted,
            janitor_round: self.janitor_round,
            ..Self::new(self.runtime)
        };
        std::mem::forget(std::mem::replace(self, fresh));
    }

    /// The groups that are not known to be dead.
    pub fn groups(&self) -> usize {
        self.young.len() + self.old.len() + self.to_review.len()
    }

    /// Of those, the ones that have members.
    pub fn occupied_groups(&self) -> usize {
        let all = self.young.iter().chain(&self.to_review).chain(&self.old);
        all.filter(|watch| watch.group().members() > 0).count()
    }

    /// A caller that `has_swept` does not sweep again, or other threads' collections could keep it
    /// at that for ever.
    pub fn advise(&mut self, request: Option<(Kind, Request)>, has_swept: bool) -> Advice {
        let advice = self.next_step(request, has_swept);
        // A caller with no request may have just set a limit.
        if advice == Advice::Place(Placement::Heap) || request.is_none() {
            self.runtime.use_heap(request.is_some());
        }
        advice
    }

    fn next_step(&mut self, request: Option<(Kind, Request)>, has_swept: bool) -> Advice {
        let now = self.runtime.clock();
        if self.is_distrusted {
            return match request {
                Some((_, request)) if request.need == Need::Plain => Advice::Place(Placement::Heap),
                _ => Advice::Nowhere,
            };
        }
        if now != self.swept && !has_swept {
            self.time_collection();
            let has_young = !self.young.is_empty();
            self.sweep(now);
            if has_young {
                return Advice::DropOpenGroups;
            }
        }
        if let Some(advice) = self.next_review() {
            return advice;
        }
        let advice = request.map_or(Advice::Nowhere, |(kind, request)| self.pace(kind, request));
        let expects_news = match advice {
            Advice::Collect(_) => return advice,
            Advice::Place(Placement::Heap) => false,
            Advice::Place(_) => true,
            _ => loans::free_returned() || !self.young.is_empty(),
        };
        if expects_news && self.armed_round != Some(self.janitor_round) {
            let round = self.janitor_round;
            return Advice::ArmJanitor { round };
        }
        advice
    }

    fn pace(&mut self, kind: Kind, request: Request) -> Advice {
        let now = self.snapshot(kind);
        if policy::wants_major(&now) {
            self.runtime.make_next_collection_major();
        }
        if policy::wants_minor(&now) {
            self.asked.get_or_insert_with(|| (Instant::now(), now));
            return Advice::Collect(self.runtime.clock().collections);
        }
        Advice::Place(policy::place(request, &now))
    }

    fn time_collection(&mut self) {
        let now = Instant::now();
        if let Some((asked, then)) = self.asked.take() {
            self.quota = policy::next_quota(&then, asked - self.resumed, now - asked);
        }
        self.resumed = now;
    }

    pub fn snapshot(&self, kind: Kind) -> Snapshot {
        let settings = self.runtime.settings();
        Snapshot {
            capabilities: settings.enabled_capabilities,
            nursery_bytes: settings.nursery_bytes,
            large_quota_bytes: settings.large_quota_bytes,
            old_factor: settings.old_factor,
            heap_bytes: self.runtime.old_heap_bytes(),
            quota: self.quota,
            can_track: settings.weak_pointers_die,
            groups: self.groups(),
            limit: memory::limit(kind),
            shared_bytes: TOTALS.shared(kind),
            young_nursery_bytes: TOTALS.young(kind, true),
            young_large_bytes: TOTALS.young(kind, false),
            survived_bytes: self.survived_bytes,
            old_bytes: TOTALS.old(),
            kept_bytes: self.kept_bytes,
            minors_since_major: self.minors_since_major,
        }
    }

    fn sweep(&mut self, clock: Clock) {
        let was_major = clock.majors != self.swept.majors;
        let settings = self.runtime.settings();
        // GHC promotes an object at its second collection.
        let age = |since: u32| clock.collections.wrapping_sub(since) as i32;
        self.minors_since_major += age(self.swept.collections) as usize;
        if was_major {
            self.minors_since_major = 0;
        }
        self.swept = clock;
        TOTALS.clear_young();

        let mut dead_old_bytes = 0;
        let mut is_dead = self.runtime.death_test(was_major);
        let lists = [&mut self.young, &mut self.to_review, &mut self.old];
        let may_old_be_dead = was_major || settings.is_concurrent;
        for list in lists.into_iter().take(2 + usize::from(may_old_be_dead)) {
            for mut watch in list.extract_if(.., |watch| is_dead(watch.witness)) {
                dead_old_bytes += usize::from(watch.is_old) * watch.group().bytes();
                watch.group().retire();
                watch.since = clock.collections;
                self.progress += usize::from(watch.group().members() > 0);
                self.dead.push(watch);
            }
        }
        self.kept_bytes = self.kept_bytes.saturating_sub(dead_old_bytes);
        if was_major {
            let all = self.young.iter().chain(&self.to_review).chain(&self.old);
            self.kept_bytes = all.map(|watch| watch.group().bytes()).sum();
            let tracked = self.old.extract_if(.., |watch| watch.is_tracked());
            self.to_review.extend(tracked);
        }

        let survivors = || self.young.iter().map(|watch| watch.group().bytes());
        self.survived_bytes = survivors()
            .sum::<usize>()
            .saturating_sub(survivors().max().unwrap_or(0));

        let is_due = |watch: &mut Watch| age(watch.since) >= 2 - i32::from(watch.is_tracked());
        for mut watch in self.young.extract_if(.., is_due) {
            watch.is_old = age(watch.since) >= 2;
            if watch.is_old {
                watch.group().grow_old();
            }
            match settings.weak_pointers_die {
                true => self.to_review.push(watch),
                false => self.old.push(watch),
            }
        }
    }

    fn next_review(&mut self) -> Option<Advice> {
        let mut watch = self.to_review.pop()?;
        let advice = Advice::Review {
            root: watch.root.copy(),
            needs_alarm: watch.is_old && !watch.has_alarm,
        };
        watch.has_alarm = watch.is_old;
        match watch.is_old {
            true => self.old.push(watch),
            false => self.young.push(watch),
        }
        Some(advice)
    }

    /// The dead groups that `capability` should free, or all of them. One that its own capability
    /// has left since an earlier collection is anyone's.
    pub fn take_dead(&mut self, capability: Option<usize>) -> Vec<Watch> {
        let now = self.swept.collections;
        let is_taken = |watch: &Watch| {
            capability.is_none_or(|own| watch.capability == own || watch.since != now)
        };
        let mut taken = Vec::new();
        let count = self.dead.iter().filter(|watch| is_taken(watch)).count();
        match taken.try_reserve_exact(count) {
            Ok(()) => taken.extend(self.dead.extract_if(.., |watch| is_taken(watch))),
            Err(_) => self.dead.clear(),
        }
        taken
    }

    /// Makes an empty group, which lasts until `witness` dies.
    pub fn watch(
        &mut self,
        (root, witness): (Root, Witness),
        capability: usize,
        (kind, placement, intake): (Kind, Placement, Intake),
    ) -> Result<NonNull<Group>, Error> {
        let all = self.groups() + self.dead.len() + 1;
        for list in [
            &mut self.young,
            &mut self.old,
            &mut self.to_review,
            &mut self.dead,
        ] {
            list.try_reserve(all - list.len())?;
        }
        let group = heap::place(Group::new(kind, placement, intake))?;
        let watch = Watch {
            root,
            witness,
            group,
            capability,
            since: self.runtime.clock().collections,
            is_old: false,
            has_alarm: false,
        };
        watch.group().enlist();
        self.young.push(watch);
        Ok(group)
    }

    /// See [`Group::dissolve`].
    pub fn dissolve(&mut self, group: &Group, live: usize) -> bool {
        let dead_bytes = group.dissolve(live);
        self.kept_bytes = self.kept_bytes.saturating_sub(dead_bytes.unwrap_or(0));
        self.progress += usize::from(dead_bytes.is_some());
        dead_bytes.is_some()
    }

    pub fn janitor_armed(&mut self, round: usize) {
        self.armed_round = Some(round);
    }

    pub fn janitor_woke(&mut self) {
        self.janitor_round += 1;
    }
}
