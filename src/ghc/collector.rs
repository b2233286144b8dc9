//! Watches each group's name, and tells Haskell what to do next.

use super::group::{Group, Intake, TOTALS};
use super::policy::{self, Need, Placement, Request, Snapshot};
use super::runtime::{Clock, Root, Runtime};
use super::{loans, memory};
use crate::error::Error;
use crate::kind::Kind;
use crate::sys::brief_lock::BriefLock;
use crate::sys::heap;
use std::ptr::NonNull;
use std::time::Instant;

pub static COLLECTOR: BriefLock<Option<Collector>> = BriefLock::new(None);

/// What Haskell should do next. It asks again after each but the last three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// There has been a collection: drop the open groups, before a second one promotes them.
    DropOpenGroups,
    /// Take the name table's lock once, and then call `confirm` with this number.
    Confirm(usize),
    /// Regroup this copy of a root if it is tracked, and then do the chore.
    Review {
        root: usize,
        chore: Chore,
    },
    /// Drop the open groups, and make a collection due unless there have been more than so many.
    Collect(u32),
    /// See that somebody asks again after the next collection.
    ArmJanitor {
        round: usize,
    },
    Place(Placement),
    /// The name table cannot be used, and the request needs it.
    Refuse,
    /// There was no request.
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chore {
    None,
    /// It has outlived one collection, and a second would promote its name.
    Rename,
    /// It has just grown old.
    SetAlarm,
}

/// A group and its name. Dropping it frees the group's memory.
pub struct Watch {
    /// Keeps the name, though not its object.
    root: Root,
    name: usize,
    /// Haskell uses this too, while it holds the name's object.
    group: NonNull<Group>,
    capability: usize,
    /// The collections before it was made or, once it is dead, before that was found.
    since: u32,
    /// The collections before it got its name.
    named_since: u32,
    is_dead: bool,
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
        // SAFETY: the name is dead, so Haskell no longer has the pointer.
        drop(unsafe { heap::reclaim(self.group) });
    }
}

/// A reading of the table that has yet to be trusted.
#[derive(Clone, Copy)]
struct Reading {
    number: usize,
    clock: Clock,
    /// `None` if the table was unmapped meanwhile.
    table: Option<usize>,
    has_old: bool,
}

pub struct Collector {
    pub runtime: &'static Runtime,
    /// Why the name table cannot be used.
    pub refusal: Option<Error>,
    // Each of the four lists has room for all the watches, so moving one cannot fail.
    young: Vec<Watch>,
    /// Only a major collection can kill these.
    old: Vec<Watch>,
    to_review: Vec<Watch>,
    /// Each is freed on the capability that made it, into whose caches its memory then goes.
    dead: Vec<Watch>,
    /// The time of the last reading that was trusted.
    swept: Clock,
    reading: Option<Reading>,
    readings: usize,
    quota: usize,
    /// When we noticed the last collection.
    resumed: Instant,
    /// When we asked for one that we have yet to notice, and how things stood.
    asked: Option<(Instant, Snapshot)>,
    survived_bytes: usize,
    kept_bytes: usize,
    minors_since_major: usize,
    /// Dead groups' names that only a major collection can clear, and how often minor ones have met them.
    stale_names: usize,
    stale_visits: usize,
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
            refusal: None,
            young: Vec::new(),
            old: Vec::new(),
            to_review: Vec::new(),
            dead: Vec::new(),
            swept: runtime.clock(),
            reading: None,
            readings: 0,
            quota: policy::FIRST_QUOTA,
            resumed: Instant::now(),
            asked: None,
            survived_bytes: 0,
            kept_bytes: 0,
            minors_since_major: 0,
            stale_names: 0,
            stale_visits: 0,
            progress: 0,
            janitor_round: 0,
            armed_round: None,
        }
    }

    /// For lists that a fork has torn. Their groups are never freed.
    pub fn start_afresh(&mut self) {
        let (refusal, janitor_round) = (self.refusal.take(), self.janitor_round);
        let fresh = Self {
            refusal,
            janitor_round,
            ..Self::new(self.runtime)
        };
        std::mem::forget(std::mem::replace(self, fresh));
    }

    /// The groups that are not known to be dead.
    pub fn names(&self) -> usize {
        self.young.len() + self.old.len() + self.to_review.len()
    }

    /// Of those, the ones that have members.
    pub fn occupied_groups(&self) -> usize {
        let all = self.young.iter().chain(&self.to_review).chain(&self.old);
        all.filter(|watch| watch.group().members() > 0).count()
    }

    /// A caller that `has_read` is not sent to the table again, or other threads' collections could
    /// keep it there for ever.
    pub fn advise(&mut self, request: Option<(Kind, Request)>, has_read: bool) -> Advice {
        let advice = self.next_step(request, has_read);
        // A caller with no request may have just set a limit.
        if advice == Advice::Place(Placement::Heap) || request.is_none() {
            self.runtime.use_heap(request.is_some());
        }
        advice
    }

    fn next_step(&mut self, request: Option<(Kind, Request)>, has_read: bool) -> Advice {
        let now = self.runtime.clock();
        let is_read = now == self.reading.map_or(self.swept, |reading| reading.clock);
        if !is_read && !has_read && self.refusal.is_none() {
            self.time_collection();
            let has_young = !self.young.is_empty();
            self.refusal = self.read_names(now).err();
            if has_young {
                return Advice::DropOpenGroups;
            }
        }
        if self.refusal.is_some() {
            return match request {
                None => Advice::Done,
                // GHC ends the program when its heap cannot grow.
                Some((
                    kind,
                    Request {
                        need: Need::Plain,
                        bytes,
                        ..
                    },
                )) if memory::may_fit_later(kind, bytes) => Advice::Place(Placement::Heap),
                Some(_) => Advice::Refuse,
            };
        }
        if let Some(reading) = self.reading {
            return Advice::Confirm(reading.number);
        }
        if let Some(advice) = self.next_review() {
            return advice;
        }
        let advice = request.map_or(Advice::Done, |(kind, request)| self.pace(kind, request));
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
            names: self.names(),
            limit: memory::limit(kind),
            shared_bytes: TOTALS.shared(kind),
            young_nursery_bytes: TOTALS.young(kind, true),
            young_large_bytes: TOTALS.young(kind, false),
            survived_bytes: self.survived_bytes,
            old_bytes: TOTALS.old(),
            kept_bytes: self.kept_bytes,
            minors_since_major: self.minors_since_major,
            stale_visits: self.stale_visits,
        }
    }

    fn read_names(&mut self, clock: Clock) -> Result<(), Error> {
        let (runtime, settings) = (self.runtime, self.runtime.settings());
        let table = runtime.table();
        let has_old = clock.majors != self.swept.majors || settings.is_concurrent;
        let lists = [&mut self.young, &mut self.to_review, &mut self.old];
        let (mut is_mapped, mut is_empty) = (true, true);
        for list in lists.into_iter().take(2 + usize::from(has_old)) {
            let note = |watch: &mut Watch, object| watch.is_dead = object == 0;
            is_empty &= list.is_empty();
            is_mapped &= runtime.read_names(table, list, |watch| watch.name, note)?;
        }
        self.readings += 1;
        self.reading = Some(Reading {
            number: self.readings,
            clock,
            table: is_mapped.then_some(table),
            has_old,
        });
        // With one capability, nothing can be moving the table.
        if settings.capabilities == 1 || is_empty {
            self.confirm(self.readings);
        }
        Ok(())
    }

    /// Trusts the reading with this number, if its table is still the table.
    pub fn confirm(&mut self, number: usize) {
        if let Some(reading) = self.reading.take_if(|reading| reading.number == number)
            && reading.table == Some(self.runtime.table())
        {
            self.sweep(reading);
        }
    }

    fn sweep(&mut self, Reading { clock, has_old, .. }: Reading) {
        let was_major = clock.majors != self.swept.majors;
        let has_reviews = self.runtime.settings().weak_pointers_die;
        // GHC promotes an object at its second collection.
        let age = |since: u32| clock.collections.wrapping_sub(since) as i32;
        let elapsed = age(self.swept.collections) as usize;
        self.minors_since_major += elapsed;
        self.stale_visits += self.stale_names * elapsed;
        if was_major {
            (self.minors_since_major, self.stale_names, self.stale_visits) = (0, 0, 0);
        }
        self.swept = clock;
        TOTALS.clear_young();

        let mut dead_old_bytes = 0;
        let lists = [&mut self.young, &mut self.to_review, &mut self.old];
        for list in lists.into_iter().take(2 + usize::from(has_old)) {
            for mut watch in list.extract_if(.., |watch| watch.is_dead) {
                dead_old_bytes += usize::from(watch.is_old) * watch.group().bytes();
                watch.group().retire();
                self.stale_names += usize::from(age(watch.named_since) >= 2);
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

        let least_age = if has_reviews { 1 } else { 2 };
        for mut watch in self
            .young
            .extract_if(.., |watch| age(watch.since) >= least_age)
        {
            watch.is_old = age(watch.since) >= 2;
            if watch.is_old {
                watch.group().grow_old();
            }
            match has_reviews {
                true => self.to_review.push(watch),
                false => self.old.push(watch),
            }
        }
    }

    fn next_review(&mut self) -> Option<Advice> {
        let mut watch = self.to_review.pop()?;
        let advice = Advice::Review {
            root: watch.root.copy(),
            chore: match (watch.is_old, watch.has_alarm) {
                (false, _) => Chore::Rename,
                (true, false) => Chore::SetAlarm,
                (true, true) => Chore::None,
            },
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

    /// Makes an empty group, which lasts until `name` dies.
    pub fn watch(
        &mut self,
        (root, name): (Root, usize),
        capability: usize,
        (kind, placement, intake): (Kind, Placement, Intake),
    ) -> Result<NonNull<Group>, Error> {
        let all = self.names() + self.dead.len() + 1;
        for list in [
            &mut self.young,
            &mut self.old,
            &mut self.to_review,
            &mut self.dead,
        ] {
            list.try_reserve(all - list.len())?;
        }
        let group = heap::place(Group::new(kind, placement, intake))?;
        let now = self.runtime.clock().collections;
        let watch = Watch {
            root,
            name,
            group,
            capability,
            since: now,
            named_since: now,
            is_dead: false,
            is_old: false,
            has_alarm: false,
        };
        watch.group().enlist();
        self.young.push(watch);
        Ok(group)
    }

    /// Watches a young group by another name. Its old witness is still alive, and so is the new.
    pub fn rename(&mut self, group: &Group, (root, name): (Root, usize)) {
        let is_meant = |watch: &&mut Watch| std::ptr::eq(watch.group(), group);
        if let Some(watch) = self.young.iter_mut().rfind(is_meant) {
            (watch.root, watch.name) = (root, name);
            watch.named_since = self.runtime.clock().collections;
        }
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
