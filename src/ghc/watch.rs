//! The memory that is freed when a stable name's object dies.

use super::pace::Pace;
use super::runtime::{Clock, Runtime};
use crate::error::Error;
use crate::handle::Handle;
use crate::pool::{self, Owner};
use std::ptr::NonNull;

/// A batch is never larger, since one resurrected member keeps it all.
const MAX_BATCH_BYTES: usize = 4 << 20;
/// Batches double in length for each so many that wait, which keeps the name table small.
const BATCHES_PER_DOUBLING: usize = 64;

/// Something to free. Haskell carries both words in a finalizer.
#[derive(Clone, Copy)]
pub struct Item {
    /// A block's or a handle's address, with one of the tags below in its low bits.
    pub token: usize,
    pub bytes: usize,
}

impl Item {
    pub const BLOCK: usize = 0;
    pub const CHUNK: usize = 1;
    pub const HANDLE: usize = 2;
    const TAGS: usize = 3;

    /// # Safety
    /// The item is live, and this is its only release.
    pub unsafe fn release(self) {
        let address = self.token & !Self::TAGS;
        match self.token & Self::TAGS {
            Self::BLOCK => pool::free(address, Owner::Library),
            Self::CHUNK => pool::free(address, Owner::Chunk),
            // SAFETY: the token holds a count.
            _ => drop(
                NonNull::new(address as *mut _).map(|header| unsafe { Handle::from_raw(header) }),
            ),
        }
    }
}

pub struct Watch {
    /// A stable pointer to the name and, for a young watch, to a weak pointer to its key.
    root: usize,
    name: usize,
    born: Clock,
    is_dead: bool,
    /// It is old, and keeps its name in place of a finalizer.
    is_kept: bool,
    first: Item,
    others: Vec<Item>,
    bytes: usize,
}

impl Watch {
    pub fn new(root: usize, name: usize, item: Item, born: Clock) -> Self {
        Self {
            root,
            name,
            born,
            is_dead: false,
            is_kept: false,
            first: item,
            others: Vec::new(),
            bytes: item.bytes,
        }
    }
}

/// Each list has room for all the watches, so moving one cannot fail.
#[derive(Default)]
pub struct Watches {
    young: Vec<Watch>,
    /// Old enough to trade their name for a finalizer.
    survivors: Vec<Watch>,
    /// Haskell is making that trade, or was interrupted while it did.
    offered: Vec<Watch>,
    /// Their keys' weak pointers have died, but a finalizer may still reach the keys.
    dying: Vec<Watch>,
    /// Items whose keys have a finalizer and no name.
    tenured: usize,
    pub released: usize,
    pub adopted: usize,
}

impl Watches {
    fn lists(&mut self) -> [&mut Vec<Watch>; 4] {
        [
            &mut self.young,
            &mut self.survivors,
            &mut self.offered,
            &mut self.dying,
        ]
    }

    fn named(&self) -> usize {
        self.young.len() + self.survivors.len() + self.offered.len() + self.dying.len()
    }

    fn make_room(&mut self) -> Result<(), Error> {
        let wanted = self.named() + 1;
        self.lists()
            .into_iter()
            .try_for_each(|list| Ok(list.try_reserve(wanted - list.len())?))
    }

    pub fn outstanding(&self) -> usize {
        self.named() + self.tenured
    }

    pub fn add_young(&mut self, watch: Watch, skips_youth: bool) -> Result<(), Error> {
        self.make_room()?;
        if skips_youth {
            &mut self.survivors
        } else {
            &mut self.young
        }
        .push(watch);
        Ok(())
    }

    pub fn has_survivors(&self) -> bool {
        !self.survivors.is_empty()
    }

    /// Whether a collection may yet tell us something. What outlives two major ones was resurrected.
    pub fn expects_news(&self, now: Clock) -> bool {
        let is_recent = |watch: &Watch| now.majors.wrapping_sub(watch.born.majors) <= 2;
        !self.young.is_empty() || self.offered.iter().chain(&self.dying).any(is_recent)
    }

    /// Returns false if the table could not be read.
    pub fn scan(&mut self, runtime: &Runtime, table: usize) -> Result<bool, Error> {
        self.lists().into_iter().try_fold(true, |so_far, list| {
            Ok(so_far
                && runtime.read_names(
                    table,
                    list,
                    |watch| watch.name,
                    |watch, is_dead| watch.is_dead = is_dead,
                )?)
        })
    }

    pub fn sweep(&mut self, now: Clock, pace: &mut Pace, runtime: &Runtime) {
        let mut released = 0;
        self.young
            .iter()
            .filter(|watch| watch.is_dead)
            .for_each(|watch| pace.chunks.died_young(watch.bytes));
        for watch in self
            .lists()
            .into_iter()
            .flat_map(|list| list.extract_if(.., |watch| watch.is_dead))
        {
            released += 1 + watch.others.len();
            if watch.is_kept {
                pace.died_old(watch.bytes);
            }
            // SAFETY: nothing in Haskell can reach the items, and the watch alone has the root.
            unsafe {
                watch.first.release();
                watch.others.into_iter().for_each(|item| item.release());
                runtime.free_root(watch.root);
            }
        }
        self.released += released;
        let is_old =
            |watch: &mut Watch| now.collections.wrapping_sub(watch.born.collections) as i32 >= 2;
        for watch in self.young.extract_if(.., is_old) {
            pace.survived(watch.bytes);
            if runtime.finalizes_old_keys() {
                self.survivors.push(watch);
            } else {
                pace.tenured(watch.bytes);
                self.dying.push(Watch {
                    is_kept: true,
                    ..watch
                });
            }
        }
    }

    /// The root of the next survivor.
    pub fn offer(&mut self) -> Option<usize> {
        let watch = self.survivors.pop()?;
        let root = watch.root;
        self.offered.push(watch);
        Some(root)
    }

    /// The offered watch's item.
    pub fn offered_item(&self, name: usize) -> Option<Item> {
        self.offered
            .iter()
            .rev()
            .find(|watch| watch.name == name)
            .map(|watch| watch.first)
    }

    /// Ends an offer. Without a finalizer, which a dead weak pointer rules out, the name stays.
    pub fn settle(&mut self, name: usize, has_finalizer: bool, pace: &mut Pace, runtime: &Runtime) {
        let Some(position) = self.offered.iter().rposition(|watch| watch.name == name) else {
            return;
        };
        let watch = self.offered.swap_remove(position);
        if has_finalizer {
            self.tenured += 1;
            pace.tenured(watch.bytes);
            // SAFETY: the watch alone has the root.
            unsafe { runtime.free_root(watch.root) };
        } else {
            self.dying.push(watch);
        }
    }

    /// Adds an item whose finalizer has run to the batch with this name, if that is the newest
    /// and has room.
    pub fn join(&mut self, name: usize, item: Item) -> bool {
        let longest = 1 << (self.dying.len() / BATCHES_PER_DOUBLING).min(20);
        let Some(batch) = self.dying.last_mut().filter(|batch| batch.name == name) else {
            return false;
        };
        let has_room = batch.others.len() + 1 < longest
            && batch.bytes + item.bytes <= MAX_BATCH_BYTES
            && batch.others.try_reserve(1).is_ok();
        if has_room {
            batch.others.push(item);
            batch.bytes += item.bytes;
        }
        has_room
    }

    pub fn add_dying(&mut self, watch: Watch) -> Result<(), Error> {
        self.make_room()?;
        self.dying.push(watch);
        Ok(())
    }

    /// Notes that an item's finalizer has run, and ends its offer if that was interrupted.
    pub fn finalized(&mut self, item: Item, pace: &mut Pace, runtime: &Runtime) {
        if let Some(watch) = self
            .offered
            .iter()
            .find(|watch| watch.first.token == item.token)
        {
            self.settle(watch.name, true, pace, runtime);
        }
        self.tenured -= 1;
        self.adopted += 1;
        pace.finalized(item.bytes);
    }
}
