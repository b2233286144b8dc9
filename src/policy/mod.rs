//! Every tunable of the core with its reason, and every decision that depends on one.
//!
//! A decision is a pure function of a snapshot: nothing here reads a clock, a global or the OS.
//! Haskell's collector has a policy of its own, in `ghc`.

use crate::kind::Kind;
use std::time::Duration;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
const GIB: usize = 1 << 30;

// ---- Kinds

/// How one kind's pool grows and shrinks.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// Small requests share steps of growth of a size in this range, which rises with the pool.
    step: (usize, usize),
    /// Whether a request may get a block of a larger class. Scarce memory cannot afford that.
    may_oversize: bool,
    /// A reservation is made of parts no longer than this.
    pub largest_reserved: usize,
    /// By default, unused memory goes back within this time.
    pub idle_return: Duration,
}

pub const fn tuning(kind: Kind) -> Tuning {
    let costly = Tuning {
        step: (2 * MIB, 64 * MIB),
        may_oversize: false,
        largest_reserved: usize::MAX,
        idle_return: Duration::from_secs(15),
    };
    let idle_return = Duration::from_secs(3);
    match kind {
        // The cheapest to get again.
        Kind::Aligned => Tuning {
            may_oversize: true,
            idle_return,
            ..costly
        },
        // Small steps leave the rest of a small RLIMIT_MEMLOCK to the program.
        Kind::Locked => Tuning {
            step: (256 * KIB, 64 * MIB),
            idle_return,
            ..costly
        },
        Kind::CudaHost | Kind::CudaWriteCombined => costly,
        // The source rounds each request up to whichever huge page it can get.
        Kind::Contiguous => Tuning {
            step: (0, 0),
            largest_reserved: GRANULE,
            ..costly
        },
    }
}

// ---- Sizes

/// Blocks up to this size are cut from slabs. It is also a slab's least length.
pub const MAX_IN_SLAB: usize = 32 * KIB;
/// Larger blocks have no class, since rounding them up would waste megabytes.
pub const MAX_CACHED: usize = 64 * MIB;
/// Memory is added and cut at multiples of this where it can be, so that huge pages stay whole.
pub const GRANULE: usize = 2 * MIB;
/// How many spans of each free list a request tries before it looks at longer ones.
pub const SPANS_TRIED: usize = 4;
/// Threads beyond this number share slabs.
pub const LANES: usize = 64;
/// The open slabs of one class that a lane keeps to itself, unless memory is short.
pub const SLABS_KEPT_BY_LANE: usize = 2;
/// Records that a thread keeps for reuse, since `malloc` would cost more than the block.
pub const SPARE_HANDLE_RECORDS: usize = 32;

/// Whether a buffer that is resized to `size` stays in a block of `block_size` that it cannot cut.
pub fn stays_in_block(size: usize, block_size: usize) -> bool {
    size <= block_size && block_size - size <= (block_size / 2).max(64)
}

// ---- What may be cached

/// The memory that the process may use, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The least of the machine's memory, its cgroups' limits and its rlimits.
    pub total: usize,
    /// How much more could be made resident now.
    pub available: usize,
    /// Whether an rlimit counts addresses, which the program can use up in an instant.
    pub has_address_limit: bool,
}

/// No program writes memory faster than this many bytes a nanosecond.
const FASTEST_FILL: usize = 32;
/// With less than this available, a program could run out before a background thread notices.
const SAFETY_MARGIN: usize = GIB;
/// The allowance until a pool holds more than a granule. So little cannot matter, and small
/// programs are spared the kernel's files.
pub const FIRST_ALLOWANCE: usize = GIB;

/// What a kind may cache however little is available.
pub fn least_allowance(capacity: Capacity) -> usize {
    capacity.total / 16
}

/// The most that a kind may cache. It is small wherever the program may need the memory soon.
pub fn cache_allowance(capacity: Capacity) -> usize {
    let least = least_allowance(capacity);
    match capacity.has_address_limit {
        true => least,
        false => least.max(capacity.available.saturating_sub(SAFETY_MARGIN)),
    }
}

/// How long an allowance stays safe: the program cannot use up the margin sooner.
pub fn allowance_lifetime(capacity: Capacity) -> Duration {
    if cache_allowance(capacity) == least_allowance(capacity) {
        return Duration::from_secs(1);
    }
    let nanos = (capacity.available - SAFETY_MARGIN / 2) / FASTEST_FILL;
    Duration::from_nanos(nanos as u64)
}

/// How an allowance is shared among the places where free memory waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CacheBounds {
    pub all_threads: usize,
    pub shelves: usize,
    pub free_spans: usize,
}

#[inline]
pub fn cache_bounds(allowance: usize) -> CacheBounds {
    CacheBounds {
        all_threads: allowance / 4,
        shelves: GIB.min(allowance / 4),
        free_spans: allowance / 2,
    }
}

/// Making less than this resident asks the kernel only once for each so many bytes.
pub const UNCHECKED_RESIDENT: usize = MIB;

/// Whether `len` more resident bytes fit. Page tables and the program's next steps need some too.
pub fn fits_in_memory(len: usize, capacity: Capacity) -> bool {
    len + len / 256 + 4 * MIB <= capacity.available
}

// ---- Threads' caches

/// A thread that is refused a stack this often gives up all its stacks, to share them out afresh.
pub const REFUSALS_UNTIL_RESET: usize = 2048;

/// The most blocks of one size that a thread keeps.
pub fn stack_depth(block_size: usize) -> usize {
    match block_size {
        ..=KIB => 256,
        size if size <= MAX_IN_SLAB => (512 * KIB / size).clamp(32, 128),
        size if size <= MIB => 64,
        _ => 16,
    }
}

/// How many blocks move between a thread and the pool for one turn of the pool's lock.
pub fn batch(block_size: usize) -> usize {
    (2 * MIB / block_size).min(stack_depth(block_size) / 2)
}

/// The most blocks of one size that wait whole between threads.
pub fn shelf_depth(block_size: usize) -> usize {
    8 * stack_depth(block_size)
}

/// How many places a stack gains, on its way to `deepest`. It starts at 64 KiB, and doubles.
pub fn stack_growth(block_size: usize, places: usize, deepest: usize) -> usize {
    places.max(64 * KIB / block_size).clamp(1, deepest - places)
}

/// Whether one thread's stacks may have places for `own` bytes, and all threads' for `all`.
/// Each thread may have a little whatever the others have, or a late one would never cache.
pub fn stacks_fit(own: usize, all: usize, bounds: CacheBounds) -> bool {
    own <= 2 * GIB && (all <= bounds.all_threads || own <= (4 * MIB).min(bounds.all_threads / 64))
}

// ---- Growing and shrinking

/// How much of its buffers a program writes. The less, the less its free memory is resident, and
/// the more page faults each new layout of that memory costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    /// A quarter or more, or it is not known yet.
    Most,
    Part,
    NextToNothing,
}

/// One kind's pool, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub tuning: Tuning,
    pub held: usize,
    pub limit: usize,
    /// What the program asked the pool to keep.
    pub reserved: usize,
    pub free_spans: usize,
    pub writes: Writes,
}

/// The free blocks that are still whole, and so serve only their own class.
#[derive(Clone, Copy, Debug)]
pub struct WholeBlocks {
    /// In the cache of the thread that asks.
    pub in_cache: usize,
    /// The bytes that the other threads' stacks have places for. Only their owners can count the blocks.
    pub others_places: usize,
    pub shelved: usize,
    pub threads: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Unneeded,
    /// The shelves, and the cache of the thread that asks.
    Own,
    /// Every thread's cache too, which interrupts them.
    All,
}

/// Whether to merge whole blocks before the pool grows.
///
/// Merging keeps the pool small, and costs a miss for each block. That is nothing beside filling
/// the block. But a block that is hardly written costs little memory while it stays whole, and
/// merging would move its successors' writes to new pages.
pub fn merge_before_growing(usage: Usage, whole: WholeBlocks) -> Merge {
    let threads = whole.threads.max(1);
    // A stack gains places by doubling, when it is full. Emptying every cache costs every thread its
    // misses, so a moderate amount is left to the owners, who are taken to have what this one has.
    let in_others =
        Some(whole.others_places / 2).filter(|&bytes| bytes > (64 * MIB).max(usage.held / 8));
    let bytes =
        whole.in_cache + in_others.unwrap_or(whole.in_cache * (threads - 1)) + whole.shelved;
    let cut = usage.held.saturating_sub(usage.free_spans);
    let kept = match usage.writes {
        Writes::Most => 32 * MIB,
        Writes::Part => (64 * MIB).max(cut / 3 * 2),
        Writes::NextToNothing => (64 * MIB).max(cut / 8 * 7),
    };
    match in_others {
        _ if bytes <= (kept + 2 * MIB * (threads - 1)).max(usage.held / 8) => Merge::Unneeded,
        Some(_) => Merge::All,
        None => Merge::Own,
    }
}

/// The largest free block that a request for a span of `block_size` takes whole, if its own class has
/// none at hand. That reuses pages that have been written, and spares a merge. It also makes the next
/// such request miss, which is not worth it where blocks cost no memory or the pool is small.
#[inline]
pub fn largest_oversized(usage: Usage, block_size: usize) -> Option<usize> {
    let is_worth_it = match usage.writes {
        // All of the excess is resident, so only a pool that might stay in the CPU's cache risks it.
        Writes::Most => usage.held > FIRST_HUGE_CREDIT && usage.held <= 128 * MIB,
        Writes::Part => true,
        Writes::NextToNothing => false,
    };
    let is_budgeted = usage.limit != usize::MAX || usage.reserved > 0;
    (usage.tuning.may_oversize && is_worth_it && !is_budgeted)
        .then(|| MAX_CACHED.min(2 * block_size))
}

/// What small requests share when the pool grows.
fn step(usage: Usage) -> usize {
    let (least, most) = usage.tuning.step;
    (usage.held / 8).clamp(least, most).min(usage.limit / 8)
}

/// How many bytes to add for a request that needs `needed`, a multiple of `page`.
pub fn growth(usage: Usage, needed: usize, page: usize) -> usize {
    let step = step(usage);
    // A step that is shared by blocks of over a quarter of it could waste as much.
    let len = if needed <= step / 4 { step } else { needed };
    let is_rounded = step >= GRANULE && needed <= 16 * MIB;
    len.next_multiple_of(if is_rounded { GRANULE } else { page })
}

/// [`growth`] from `base`, inside a region. It ends where a huge page does, since the next step
/// goes on from there and nothing is wasted.
pub fn extension(usage: Usage, base: usize, needed: usize, page: usize) -> usize {
    let step = step(usage);
    let len = if needed <= step / 4 { step } else { needed };
    (base + len).next_multiple_of(if step >= GRANULE { GRANULE } else { page }) - base
}

/// How many vacant addresses a block of `len` bytes should start in. One that `is_growing` stays in
/// place only while it has some above it.
pub fn addresses_wanted(len: usize, is_growing: bool) -> usize {
    if is_growing && len >= GRANULE {
        4 * len
    } else {
        len
    }
}

/// How many addresses a region may take before they are needed. An rlimit on addresses counts them.
/// So does `mlockall`, which a program may yet call if its lock limit is above the usual ones.
pub fn spare_addresses(
    installed: usize,
    has_address_limit: bool,
    lock_limit: Option<usize>,
) -> usize {
    match lock_limit {
        _ if has_address_limit => 0,
        Some(limit) if limit > 64 * MIB => installed.min(limit / 8),
        _ => installed,
    }
}

/// How many addresses a new region takes, when `len` of them are needed now and the process can
/// spare `spare`. Spans merge only within a region.
pub fn region_len(usage: Usage, len: usize, is_growing: bool, spare: usize) -> usize {
    let wanted = match is_growing && len >= GRANULE {
        true => len.saturating_mul(1024),
        false => (4 * (usage.held + len)).max(64 * MIB),
    };
    len.max(wanted.min(spare).min(usage.limit) / GRANULE * GRANULE)
}

/// How many bytes of free spans to give back when none of them fits a request. Otherwise a program
/// whose sizes keep rising would keep them all.
pub fn misfits(usage: Usage) -> usize {
    let in_use = usage.held.saturating_sub(usage.free_spans);
    let kept = (in_use / 8).max(32 * MIB);
    unreserved(usage, usage.free_spans.saturating_sub(kept))
}

/// How many bytes of free spans an idle tick gives back, when `unneeded` have lain since the last.
/// A tick merges all whole blocks. If those were partly written, each new layout would touch more
/// of their pages until all were resident, so they all go.
pub fn idle(usage: Usage, unneeded: usize) -> usize {
    match usage.writes {
        Writes::Part => unreserved(usage, usage.free_spans),
        Writes::Most | Writes::NextToNothing => unreserved(usage, unneeded),
    }
}

/// How many bytes of free spans must go back at once. It is a little more than the bound asks, so
/// that the next free need not do the same.
pub fn excess(usage: Usage, bounds: CacheBounds) -> usize {
    let over_bound = match usage.free_spans > bounds.free_spans {
        true => usage.free_spans - bounds.free_spans / 8 * 7,
        false => 0,
    };
    over_limit(usage).max(unreserved(usage, over_bound))
}

#[inline]
fn over_limit(usage: Usage) -> usize {
    usage.held.saturating_sub(usage.limit).min(usage.free_spans)
}

/// As many of `bytes` as can go back without touching what the program reserved.
#[inline]
pub fn unreserved(usage: Usage, bytes: usize) -> usize {
    bytes.min(usage.held.saturating_sub(usage.reserved))
}

/// Whether a free region that holds `held` bytes goes back whole, when `bytes` should go back.
/// Only then do its addresses go too, which an rlimit counts.
pub fn releases_region(usage: Usage, held: usize, bytes: usize) -> bool {
    bytes >= held || bytes >= held / 2 && unreserved(usage, held) == held
}

/// A last resort ends after so many rounds, as a source may refuse for ever to take pages back.
pub const LAST_RESORT_ROUNDS: usize = 32;

/// Idle memory goes back within this many ticks: one to leave a thread's cache, one to be seen
/// unused, and one for delays.
pub const TICKS_TO_RETURN: u32 = 3;

pub fn idle_tick(idle_return: Duration) -> Duration {
    (idle_return / TICKS_TO_RETURN).max(Duration::from_millis(1))
}

// ---- Huge pages; see Note [Huge pages on trial]

/// What gets huge pages before there is any evidence that the program fills its buffers.
const FIRST_HUGE_CREDIT: usize = 40 * MIB;
/// Memory on trial is judged in pieces of this size, which bounds the wait for a verdict.
pub const TRIAL_LEN: usize = 32 * MIB;
/// So many trials are looked at in turn each time, which takes about 0.1 ms,
pub const TRIALS_PER_REVIEW: usize = 8;
/// and so many of the newest: as many as one credit can have samples.
pub const NEWEST_TRIALS: usize = 3;

/// The right to huge pages, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Credit {
    pub left: usize,
    /// What the program has been seen to fill, and is still in the pool.
    pub filled: usize,
}

impl Credit {
    pub const FIRST: Self = Self {
        left: FIRST_HUGE_CREDIT,
        filled: 0,
    };

    /// The cost of being wrong stays a share of what the program has really filled.
    fn most(filled: usize) -> usize {
        FIRST_HUGE_CREDIT + filled / 2
    }

    fn capped(left: usize, filled: usize) -> Self {
        let left = left.min(Self::most(filled));
        Self { left, filled }
    }

    /// `len` bytes that prove full earn half as much, and give back the credit that they took.
    pub fn after_fill(self, len: usize, took_credit: bool) -> Self {
        let earned = len / 2 + if took_credit { len } else { 0 };
        Self::capped(self.left + earned, self.filled + len)
    }

    /// With what only the trials beside one that filled on small pages may spend. A program that fills
    /// in an order of its own has left its credit where it has yet to write.
    pub fn with_advance(self) -> Self {
        let left = self.left + Self::most(self.filled);
        Self { left, ..self }
    }

    pub fn after_losing(self, len: usize) -> Self {
        Self::capped(self.left, self.filled.saturating_sub(len))
    }

    /// How much one sample stands for. The rest of the credit gives its verdict time to arrive, and
    /// a program that fills a lot meets few samples.
    pub fn stretch(self) -> usize {
        Self::most(self.filled) / 2
    }
}

/// Which of a sample's pages are left for the program to bring in. Each costs a system call and a
/// fault. Their distance is odd, so that they do not all fall on the starts of equal buffers.
pub fn probes(pages: usize) -> impl Iterator<Item = usize> {
    let distance = (pages / 8).saturating_sub(1) | 1;
    (distance / 2..pages).step_by(distance).take(8)
}

/// The first large block gets huge pages throughout if it would fit in memory, so that a program
/// with one great array never waits for a verdict.
pub fn is_large(block_len: usize) -> bool {
    block_len > FIRST_HUGE_CREDIT
}

/// Whether a trial of `len` bytes, among blocks of `block_len`, shows that the program fills them.
/// `written` bytes are in use, where huge pages would have taken `if_huge`. A run that is shorter than
/// a block may be all that the block gets. Rounding up to classes leaves some of each unwritten.
pub fn is_full(len: usize, block_len: usize, written: usize, if_huge: usize) -> bool {
    let telling = len.min(block_len.max(10 * MIB));
    written >= telling.max(if_huge) / 4 * 3
}

/// Whether huge pages would be wasted on small pages of which `resident` bytes are in use, where huge
/// ones would have taken `if_huge`. One that is partly written may be where a fill has got to.
pub fn is_sparse(resident: usize, if_huge: usize, huge_page: usize) -> bool {
    if_huge > huge_page && resident < if_huge / 2
}

/// How many trials, of all ages, show how much the program writes.
pub const TRIALS_SAMPLED: usize = 4;

/// Judges a pool with `filled` bytes and `unproven` ones, of which `sampled` were looked at and had
/// `written`. A program that writes over a sixty-fourth would in time touch all that it holds.
pub fn writes(filled: usize, unproven: usize, sampled: usize, written: usize) -> Writes {
    let estimate = unproven as u128 * written as u128 / sampled.max(1) as u128;
    let (written, all) = (filled + estimate as usize, filled + unproven);
    match written {
        _ if written >= all / 4 => Writes::Most,
        _ if written > all / 64 => Writes::Part,
        _ => Writes::NextToNothing,
    }
}

/// When to look at trials again, `quiet` after the last news. A fill that starts late then spends
/// at most a sixteenth of its wait on small pages. The looking ends, so that the thread can.
pub fn review_pause(quiet: Duration) -> Option<Duration> {
    (quiet < Duration::from_secs(30)).then(|| (quiet / 16).max(Duration::from_millis(1)))
}

// ---- Zeroing

/// From this size, asking which pages are resident costs little beside writing them.
pub const LEAST_TO_DISCARD: usize = 512 * KIB;
/// How many pages are asked about.
pub const PAGES_SAMPLED: usize = 32;

/// Whether to zero a used block by dropping its pages. `is_mostly_resident` asks the kernel.
///
/// Pages that were only read count as resident too, so a very large block is always dropped, as
/// glibc's would be.
pub fn zeroes_by_discarding(size: usize, is_mostly_resident: impl FnOnce() -> bool) -> bool {
    size >= 32 * MIB || size >= LEAST_TO_DISCARD && !is_mostly_resident()
}

// ---- Threads and waits

/// Tries at a spin lock: some tens of microseconds. A slower holder has been descheduled.
pub const SPINS: usize = 1000;
/// The shortest sleep of a thread that waits for another.
pub const NAP: Duration = Duration::from_micros(20);
/// How long to wait for work that makes no progress: it may be behind a stuck GPU stream.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// How long a background thread with no work stays. It must go in the end: a process whose `main`
/// has called `pthread_exit` lasts as long as any thread, and no signal could reach it through ours.
pub const LINGER: Duration = Duration::from_secs(1);
/// How long after a background thread could not be started it is tried again.
pub const THREAD_RETRY: Duration = Duration::from_secs(1);
/// How often pending device events are polled when no call does it.
pub const EVENT_POLL: Duration = Duration::from_secs(1);
/// Stands in for `membarrier` where a filter has since forbidden it. Stores reach other cores in
/// far less than this, and a thread that is descheduled has passed a barrier.
pub const BARRIER_BY_WAITING: Duration = Duration::from_millis(10);
/// Making pages resident is shared among at most so many more threads.
pub const MOST_HELPERS: usize = 15;

/// The next sleep of a wait that has lasted `so_far`: it ends at most an eighth late.
pub fn next_nap(so_far: Duration) -> Duration {
    (so_far / 8).clamp(NAP, Duration::from_millis(10))
}

/// How many more threads should make `len` bytes resident. Under 4 MiB does not repay starting one.
pub fn populate_helpers(len: usize, cpus: usize) -> usize {
    (len / (4 * MIB))
        .min(cpus)
        .saturating_sub(1)
        .min(MOST_HELPERS)
}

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

// ---- What the kernel limits

/// Counting the process's mappings reads a line for each, so it is done once in so many splits.
pub const SPLITS_PER_COUNT: isize = 1024;

/// How many more mappings may be split in three. Three quarters of the limit are the program's.
pub fn splits_left(mappings: usize, max_map_count: usize) -> usize {
    (max_map_count / 4).saturating_sub(mappings) / 2
}

/// The kernel searches an io_uring's whole table to account for each huge page, so tables stay short.
pub const ANCHORS_PER_RING: usize = 1024;
/// The lock limit counts the rings of a process that has just exited. A restarted program waits so
/// long for them to go, once in `RING_WAIT_INTERVAL`.
pub const RING_WAIT: Duration = Duration::from_millis(200);
pub const RING_WAIT_INTERVAL: Duration = Duration::from_secs(2);
/// How often a step that can fail by bad luck is tried: anchoring a page, or a driver's release.
pub const ATTEMPTS: usize = 3;

/// How many reserved bytes a search for `len` adjacent ones may take. The kernel hands out pages in
/// no useful order.
pub fn contiguous_search(len: usize) -> usize {
    2 * len + GIB
}

// ---- Under Valgrind or AddressSanitizer

/// Freed bytes that are kept from reuse, so that a stale pointer points to no new buffer.
pub const QUARANTINE: usize = 32 * MIB;

/// The unused bytes after a buffer: a whole vector of the widest SIMD. They must not cost a program
/// a buffer, so there are none under a limit, or where they could call for a larger huge page.
pub fn red_zone(kind: Kind, size: usize, limit: usize) -> usize {
    let could_cost = limit != usize::MAX || kind == Kind::Contiguous && size >= MIB;
    if could_cost { 0 } else { 64 }
}

#[cfg(test)]
mod tests;
