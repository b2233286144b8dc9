//! Every number and every decision about collected memory, as pure functions of a [`Snapshot`].

use crate::kind::Kind;
use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The largest size and alignment that may share. Above it, a witness costs little beside a fill.
pub const SMALL: usize = 128 * KIB;
/// The bytes under one witness that small buffers share. At most a quarter is lost at the end.
const SHARED_BYTES: usize = 4 * SMALL;
/// The sharing budget of each capability. It holds a round of temporaries, with room to spare.
const SHARING_BUDGET: usize = 8 * MIB;
/// Each capability allocates at least this much between the minor collections that we ask for.
/// Buffers that cycle through so little stay in the CPU's second cache.
const LEAST_QUOTA: usize = MIB;
/// The same where collections are dear. Its chunks still fit the sharing budget.
const MOST_QUOTA: usize = SHARING_BUDGET - 2 * SHARED_BYTES;
/// Between those two, the program runs so many times as long as the collection that follows.
const RUN_PER_COLLECTION: f64 = 6.0;
/// Old buffers grow by at least this much between the major collections that we ask for.
const LEAST_OLD_GROWTH: usize = 4 * MIB;
/// No more than this share of a limit is young, and no more than this share is shared.
const LIMIT_SHARE: usize = 8;
/// The work between two minor collections costs at least ten times what collecting so many bytes does.
const RETRIED_BYTES_PER_MINOR: usize = 2 * KIB;
/// Every collection goes through all groups' roots, which for so many takes some microseconds.
const MOST_GROUPS: usize = 2000;
/// A tracked group has at most so many members, and a shared one sixteen times as many.
pub const TRACKED_MEMBERS: usize = 256;
/// A tracked group has at most so many bytes, since a member that a finalizer keeps holds them all.
const TRACKED_BYTES: usize = 4 * MIB;
/// GHC takes a smaller object from a nursery, and counts a larger one against `-AL`.
const GHC_LARGE_OBJECT: usize = 3276;

/// What a caller needs of its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Aligned memory from anywhere.
    Plain,
    /// A block of the pool, with exact bounds.
    Exact,
    /// The same, and no other buffer may keep it alive.
    Unshared,
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub need: Need,
    /// The larger of its size and its alignment.
    pub bytes: usize,
    /// Whether the caller's capability has a place to keep a chunk.
    pub can_keep_chunk: bool,
}

/// Where the next buffer goes. A number gives the bytes of its like that may follow it there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// GHC's pinned heap, until the next collection.
    Heap,
    /// One block, under one witness, that is cut into buffers.
    Chunk(usize),
    /// Blocks under one witness, which all live as long as any does.
    Shared(usize),
    /// Blocks under one witness, from which the live ones are moved out when others die.
    Tracked(usize),
    /// One block under a witness of its own.
    Alone,
}

impl Placement {
    /// What it takes from the sharing budget.
    pub fn shared_bytes(self) -> usize {
        match self {
            Self::Chunk(bytes) | Self::Shared(bytes) => bytes,
            _ => 0,
        }
    }

    pub fn most_members(self) -> usize {
        match self {
            Self::Shared(_) => 16 * TRACKED_MEMBERS,
            Self::Tracked(_) => TRACKED_MEMBERS,
            _ => 1,
        }
    }
}

/// The runtime, and the kind that is asked for, at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    pub capabilities: usize,
    /// `-A`, `-AL` and `-F`.
    pub nursery_bytes: usize,
    pub large_quota_bytes: usize,
    pub old_factor: f64,
    /// GHC's own old generation.
    pub heap_bytes: usize,
    /// See [`next_quota`].
    pub quota: usize,
    pub can_track: bool,
    pub groups: usize,
    /// The kind's limit, or `usize::MAX`.
    pub limit: usize,
    /// The kind's chunks and shared groups, of any age.
    pub shared_bytes: usize,
    /// The kind's bytes since the last collection, split by [`is_nursery_sized`].
    pub young_nursery_bytes: usize,
    pub young_large_bytes: usize,
    /// All kinds' young bytes that outlived the last collection, without the largest group of them.
    pub survived_bytes: usize,
    /// All kinds' bytes that have outlived two collections.
    pub old_bytes: usize,
    /// All kinds' bytes that the last major collection left.
    pub kept_bytes: usize,
    pub minors_since_major: usize,
}

pub fn is_small(bytes: usize) -> bool {
    bytes <= SMALL
}

/// Whether a block is better merged with its neighbours than cached for its size.
pub fn merges(kind: Kind, bytes: usize) -> bool {
    kind == Kind::Aligned && !is_small(bytes)
}

pub fn is_nursery_sized(bytes: usize) -> bool {
    bytes < GHC_LARGE_OBJECT
}

/// The most of a kind that chunks and shared groups ever hold, and so the most that they strand.
/// Half of `-A` keeps a program within one and a half times the memory that base would use.
fn sharing_budget(now: &Snapshot) -> usize {
    (SHARING_BUDGET * now.capabilities + now.nursery_bytes / 2).min(now.limit / LIMIT_SHARE)
}

/// A power of two.
fn shared_bytes(now: &Snapshot) -> usize {
    SHARED_BYTES.min(1 << (sharing_budget(now) / 8).max(1).ilog2())
}

fn is_sharing_budget_spent(now: &Snapshot) -> bool {
    now.shared_bytes + shared_bytes(now) > sharing_budget(now)
}

/// The largest size and alignment that a chunk of so many bytes takes.
pub fn largest_in_chunk(chunk_bytes: usize) -> usize {
    chunk_bytes / 4
}

pub fn place(request: Request, now: &Snapshot) -> Placement {
    let shared = shared_bytes(now);
    let may_share = request.bytes <= largest_in_chunk(shared) && !is_sharing_budget_spent(now);
    // A program that allocates a few buffers gains nothing by sharing, and keeps exact counters.
    let is_busy = now.young_nursery_bytes + now.young_large_bytes > 0;
    let is_small = is_small(request.bytes);
    match request.need {
        Need::Plain if may_share && request.can_keep_chunk => Placement::Chunk(shared),
        Need::Plain if is_small && now.limit == usize::MAX => Placement::Heap,
        Need::Exact if may_share && is_busy => Placement::Shared(shared),
        need if now.can_track
            && (now.groups >= MOST_GROUPS || is_small && need != Need::Unshared) =>
        {
            let wanted = request.bytes.saturating_mul(64).max(SHARED_BYTES / 8);
            Placement::Tracked(wanted.min(most_tracked_bytes(now.limit)))
        }
        _ => Placement::Alone,
    }
}

pub fn most_tracked_bytes(limit: usize) -> usize {
    TRACKED_BYTES.min(limit / LIMIT_SHARE / 4)
}

pub const FIRST_QUOTA: usize = LEAST_QUOTA;

/// A capability's quota, after the program took `run` to allocate and `collection` to collect.
/// It moves only part of the way, since one timing can be far off.
pub fn next_quota(now: &Snapshot, run: Duration, collection: Duration) -> usize {
    let bytes = (now.young_nursery_bytes + now.young_large_bytes) / now.capabilities;
    let wanted = bytes as f64 * RUN_PER_COLLECTION * collection.div_duration_f64(run);
    (3 * now.quota + (wanted as usize).clamp(LEAST_QUOTA, MOST_QUOTA)) / 4
}

/// Never sooner than GHC would collect for the same buffers on its heap, unless a limit is near.
pub fn wants_minor(now: &Snapshot) -> bool {
    // Where buffers outlive one collection, an early second one would promote them.
    let quota = now.quota.max((4 * now.survived_bytes).min(MOST_QUOTA / 2));
    let nurseries = now.nursery_bytes.max(quota) * now.capabilities;
    let large = (quota * now.capabilities).max(now.large_quota_bytes);
    now.young_nursery_bytes >= nurseries
        || now.young_large_bytes >= large
        || now.young_nursery_bytes + now.young_large_bytes > now.limit / LIMIT_SHARE
}

/// When GHC would collect its old generation if our old bytes were in it; or when dead chunks may be
/// what has spent the sharing budget, and finding out is cheap.
pub fn wants_major(now: &Snapshot) -> bool {
    let growth = (now.old_factor - 1.0) * (now.heap_bytes + now.kept_bytes) as f64;
    now.old_bytes > now.kept_bytes + LEAST_OLD_GROWTH.max(growth as usize)
        || is_sharing_budget_spent(now)
            && now.minors_since_major * RETRIED_BYTES_PER_MINOR > now.heap_bytes
}

/// Whether to move a tracked group's live members out. That frees its dead ones, or saves the witness
/// of a group that will get no more.
pub fn should_dissolve(live: usize, members: usize, was_left_part_full: bool) -> bool {
    members > 0 && (live < members || was_left_part_full)
}

#[cfg(test)]
mod tests;
