//! Memory that GHC's collector frees: when to collect, and what has died.
//!
//! All the policy is here. `Pinfold.Internal.Lifetime` makes the heap objects, does what
//! [`Collector::advise`] says, and holds Note [Lifetimes], which explains the whole.

mod chunks;
mod exports;
mod pace;
mod runtime;
mod watch;

use crate::error::Error;
use crate::kind::Kind;
use crate::sys::lock::Lock;
use pace::Pace;
use runtime::{Clock, Runtime};
use watch::{Item, Watch, Watches};

pub static COLLECTOR: Lock<Option<Collector>> = Lock::new(None);

/// What Haskell should do next. It asks again after each step but the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Advice {
    /// Take the name table's lock once, then call `sweep` with this number.
    Sweep(u32),
    /// Give the next survivor a finalizer.
    Tenure,
    CollectMinor,
    CollectMajor,
    /// See that somebody asks again after the next collection.
    ArmJanitor {
        round: usize,
    },
    /// The name table cannot be read.
    Fail,
    /// Allocate. Small buffers share chunks of this size.
    Proceed {
        chunk: usize,
    },
}

pub struct Collector {
    runtime: &'static Runtime,
    watches: Watches,
    pace: Pace,
    /// When the names were last read.
    scanned: Clock,
    /// The table that was read, while what it said has yet to be confirmed.
    unconfirmed_table: Option<usize>,
    /// How often the janitor has run, and the round for which it was last armed. A plain flag
    /// would stick if it ran before its arming was reported.
    janitor_round: usize,
    armed_round: Option<usize>,
}

impl Collector {
    fn new(runtime: &'static Runtime) -> Self {
        Self {
            runtime,
            watches: Watches::default(),
            pace: Pace::new(),
            scanned: runtime.clock(),
            unconfirmed_table: None,
            janitor_round: 0,
            armed_round: None,
        }
    }

    /// `request` is the kind about to be allocated. Without one, no collection is advised
    /// unless `may_collect`.
    fn advise(&mut self, request: Option<Kind>, may_collect: bool) -> Advice {
        let now = self.runtime.clock();
        if now != self.scanned && self.scan(now).is_err() {
            return Advice::Fail;
        }
        if self.unconfirmed_table.is_some() {
            Advice::Sweep(now.collections)
        } else if self.watches.has_survivors() {
            Advice::Tenure
        } else if may_collect && self.pace.wants_major(self.runtime) {
            Advice::CollectMajor
        } else if request.is_some_and(|kind| self.pace.wants_minor(kind, self.runtime)) {
            Advice::CollectMinor
        } else if self.armed_round != Some(self.janitor_round)
            && (request.is_some() || self.watches.expects_news(now))
        {
            Advice::ArmJanitor {
                round: self.janitor_round,
            }
        } else {
            Advice::Proceed {
                chunk: self.pace.chunks.size(),
            }
        }
    }

    /// Reads which names have died. With one capability, nothing can be moving the table.
    fn scan(&mut self, now: Clock) -> Result<(), Error> {
        let table = self.runtime.table();
        let is_readable = self.watches.scan(self.runtime, table)?;
        self.pace.collected(now.majors != self.scanned.majors);
        self.scanned = now;
        // No table is at address 0, so an unreadable one is never confirmed.
        self.unconfirmed_table = Some(if is_readable { table } else { 0 });
        if self.runtime.has_one_capability() {
            self.sweep(now.collections);
        }
        Ok(())
    }

    /// Frees what the scan at `collections` found dead, if its table is still the table.
    fn sweep(&mut self, collections: u32) {
        if collections != self.scanned.collections {
            return;
        }
        match self.unconfirmed_table.take() {
            Some(table) if table == self.runtime.table() => {
                self.watches
                    .sweep(self.scanned, &mut self.pace, self.runtime)
            }
            // Makes the next advice scan again.
            Some(_) => self.scanned.collections = collections.wrapping_sub(1),
            None => {}
        }
    }

    /// Frees `item` once the name has died.
    fn watch_new(&mut self, root: usize, name: usize, item: Item, kind: Kind) -> Result<(), Error> {
        let watch = Watch::new(root, name, item, self.runtime.clock());
        self.watches.add_young(
            watch,
            self.runtime.finalizes_old_keys() && self.pace.skips_youth(item.bytes),
        )?;
        self.pace.allocated(kind, item.bytes);
        Ok(())
    }
}

/// # Safety
/// Follows `COLLECTOR.hold()` and the fork.
pub unsafe fn finish_fork(is_child: bool) {
    // SAFETY: by the caller's promise.
    if let Some(collector) = unsafe { COLLECTOR.resume() }.as_mut() {
        // `forkProcess` ends every other Haskell thread.
        collector.janitor_round += usize::from(is_child);
    }
}
