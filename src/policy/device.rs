use super::{KIB, MIB, MOST_HELPERS, PATIENCE};
use crate::kind::Kind;
use std::time::Duration;

// ---- Freed memory that waits for the devices; see Note [Fences]

/// Whether a kind's freed blocks wait for a fence, until the program says otherwise.
pub const fn delays_reuse(kind: Kind) -> bool {
    kind.is_cuda()
}

/// A fence is worth starting for so many freed bytes. Few keep a pipeline within the CPU's caches.
pub const FENCE_BATCH: usize = MIB;
/// The default time for which a held producer waits for a device that finishes nothing.
pub const DEVICE_TIMEOUT: Duration = Duration::from_secs(300);
/// How many modules are loaded for each context at a time, while one allocation waits.
pub const MODULE_STOCK: usize = 32;
/// How long a waiting thread spins before it sleeps. A fence on an idle device takes about 5 µs.
pub const EAGER_SPIN: Duration = Duration::from_micros(100);
/// The self-test's work lasts so long after its fence has begun, in each of two tries.
pub const SELF_TEST_DELAY: Duration = Duration::from_millis(2);

/// What a waiting block counts as. The floor bounds how many one fence lets go of.
#[inline]
pub fn waiting_weight(block_size: usize) -> usize {
    block_size.max(4 * KIB)
}

/// What a released registration counts as. Its deleter waits too, so few may gather.
pub fn unlock_weight(len: usize) -> usize {
    len.max(MIB)
}

/// Whether released registrations are undone before another is made.
pub fn has_too_many_unlocks(weight: usize) -> bool {
    weight >= 64 * MIB
}

/// The most of a kind that waits before its producer is held, given a quarter of the allowance.
/// It covers four large batches, and one fence costs each 1 MiB block of it under 20 ns.
pub fn waiting_cap(quarter_allowance: usize) -> usize {
    quarter_allowance.min(256 * MIB)
}

/// How many more bytes a thread's own list of waiting blocks gets places for, if any. It has
/// `own`, and all threads' lists have `all`.
pub fn waiting_list_growth(weight: usize, own: usize, all: usize, cap: usize) -> Option<usize> {
    let more = weight.max(own / 8).max(FENCE_BATCH);
    (own < cap && all + more <= 4 * cap).then_some(more)
}

/// The pause from one fence in the background to the next, which keeps the loading of their
/// modules to a twentieth of the time.
pub fn fence_pause(load_time: Duration) -> Duration {
    (20 * load_time).clamp(Duration::from_micros(200), Duration::from_millis(10))
}

/// The freed bytes of one kind that one thread cannot have again yet.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backlog {
    /// Freed since the latest fence began, or still marked on a stream.
    pub unfenced: usize,
    /// Freed before that fence began.
    pub fenced: usize,
    /// What the other threads' own lists have places for.
    pub in_other_threads: usize,
    pub cap: usize,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Fences {
    /// For how long a fence has been running, if one is.
    pub running_for: Option<Duration>,
    /// How many more can run without blocking launches.
    pub stock: usize,
    /// Whether the last producer was held less than a [`fence_pause`] ago.
    pub is_hurried: bool,
}

/// Whether a producer waits for a fence, before the pool grows for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    No,
    /// It may grow after this time.
    For(Duration),
    /// It fails at the timeout. The fence may be one that blocks launches.
    UntilTimeout,
}

/// A thread has a share of the cap whatever the others have, or a late one would wait at each block.
fn own_cap(backlog: Backlog) -> usize {
    match backlog.in_other_threads >= backlog.cap {
        true => backlog.cap / 4,
        false => backlog.cap,
    }
}

pub fn is_at_cap(backlog: Backlog) -> bool {
    backlog.unfenced + backlog.fenced >= own_cap(backlog)
}

/// For a request of `size` bytes.
///
/// A kernel that never ends may have been launched after the frees that a fence covers, and so these
/// hold a producer only briefly. Frees during the fence are another matter: `cudaFreeHost` would
/// have waited for the same work.
pub fn hold(backlog: Backlog, fences: Fences, size: usize) -> Hold {
    let (waiting, cap) = (backlog.unfenced + backlog.fenced, own_cap(backlog));
    // A large block that waits is worth as long a wait as page-locking another would take.
    let is_worth_a_wait = |bytes: usize| size >= 16 * MIB && bytes >= size;
    let time_to_grow = Duration::from_nanos(size as u64 / 20).min(PATIENCE);
    match fences.running_for {
        Some(_) if backlog.unfenced >= cap / 2 => Hold::UntilTimeout,
        Some(age) if waiting >= cap && age < PATIENCE => Hold::For(PATIENCE - age),
        Some(age) if is_worth_a_wait(backlog.fenced) && age < time_to_grow => {
            Hold::For(time_to_grow - age)
        }
        Some(_) => Hold::No,
        // With no fence to run in the background, waiting longer gains little.
        None if fences.stock == 0 && waiting >= backlog.cap / 8 => Hold::UntilTimeout,
        None if waiting >= cap && fences.is_hurried => Hold::UntilTimeout,
        // The last module goes while a caller waits, since only then may more be loaded.
        None if waiting >= cap || fences.stock == 1 && waiting >= FENCE_BATCH => {
            Hold::For(PATIENCE)
        }
        None if fences.stock > 0 && is_worth_a_wait(waiting) => Hold::For(time_to_grow),
        None => Hold::No,
    }
}

/// Whether a pool that is about to grow has so much that does not fit that it is worth waiting for
/// the devices to give that back.
pub fn sheds_at_a_wait(free_spans: usize, held: usize, cap: usize) -> bool {
    free_spans > (2 * cap).max(held / 2)
}

// ---- Uploads and downloads

/// A smaller download gains nothing by staging, and is left to the driver.
pub const LEAST_STAGED_DOWNLOAD: usize = 4 * MIB;
/// So many pieces of one transfer are in flight at most.
pub const PIECES_IN_FLIGHT: usize = 4;
/// Threads share out a piece in parts of this size, which take about 20 µs.
pub const COPY_GRAIN: usize = 128 * KIB;

/// How a transfer is cut up. Each piece costs about 5 µs of driver calls, and the last one's trip
/// over the link overlaps nothing. Under a limit, the pieces in flight take a quarter of that at most.
pub fn piece_len(size: usize, limit: usize) -> usize {
    let most = (limit / 4 / PIECES_IN_FLIGHT / COPY_GRAIN).max(1) * COPY_GRAIN;
    (size / 8)
        .next_power_of_two()
        .clamp(256 * KIB, 8 * MIB)
        .min(most)
}

/// How many more threads copy. Each takes about 40 µs to start, and twelve fill the link.
pub fn copy_helpers(size: usize, cpus: usize) -> usize {
    (size / (2 * MIB))
        .min(cpus)
        .saturating_sub(1)
        .min(MOST_HELPERS - 4)
}

#[cfg(test)]
mod tests;
