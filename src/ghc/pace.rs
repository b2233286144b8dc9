//! When to collect, and how large a chunk to share. GHC does not see our bytes, so we count them.

use super::runtime::Runtime;
use crate::kind::Kind;
use crate::pool::Pool;
use crate::sys::memory;

const MIB: usize = 1 << 20;

/// Every collection scans the runtime's whole name table, which never shrinks. So we cap the
/// names made between two collections, and those that were promoted and await a major one.
const MAX_NAMES: usize = 1024;
/// Buffers of this size are too few to swell the table.
const LARGE: usize = MIB;

const CHUNKS: (usize, usize) = (1 << 10, 2 * MIB);
/// A chunk that survives counts as much as this many that die young.
const SURVIVOR_WEIGHT: isize = 200;
const CREDIT_TO_RESIZE: isize = 2 * SURVIVOR_WEIGHT;

pub struct Pace {
    /// Since the last collection.
    young_bytes: [usize; Kind::ALL.len()],
    young_names: usize,
    /// Since the last major collection.
    promoted_names: usize,
    skipped_youths: usize,
    finalized_bytes: usize,
    /// The bytes whose keys have finalizers, and their least since the last major collection.
    old_bytes: usize,
    least_old_bytes: usize,
    chunk: usize,
    credit: isize,
    lock_limit: usize,
}

impl Pace {
    pub fn new() -> Self {
        Self {
            young_bytes: [0; _],
            young_names: 0,
            promoted_names: 0,
            skipped_youths: 0,
            finalized_bytes: 0,
            old_bytes: 0,
            least_old_bytes: 0,
            chunk: 4 * CHUNKS.0,
            credit: 0,
            lock_limit: memory::soft_limit(libc::RLIMIT_MEMLOCK)
                .map_or(usize::MAX, |limit| limit as usize),
        }
    }

    pub fn wants_minor(&self, kind: Kind, runtime: &Runtime) -> bool {
        let budget = match kind.is_cuda() {
            // Page-locked memory is scarce, and staging buffers are best reused while they are warm.
            true => runtime.nursery_bytes().clamp(MIB, 256 * MIB),
            false => (2 * runtime.nursery_bytes()).clamp(8 * MIB, 256 * MIB),
        };
        let os_limit = if kind == Kind::Locked {
            self.lock_limit.max(MIB)
        } else {
            usize::MAX
        };
        let limit = Pool::of(kind).limit().min(os_limit);
        self.young_bytes[kind as usize] > (budget - 1).min(limit / 4)
            || self.young_names >= MAX_NAMES
    }

    /// A major collection costs in proportion to the Haskell heap, and must be worth that.
    pub fn wants_major(&self, runtime: &Runtime) -> bool {
        let heap = runtime.old_heap_bytes();
        self.old_bytes - self.least_old_bytes > 32 * MIB + heap + self.least_old_bytes.min(8 * heap)
            // What finalizers have given new names is freed by the next one.
            || self.finalized_bytes > 8 * MIB + 4 * heap
            // The detour through finalizers has by now cost as much as ending it would.
            || self.skipped_youths > 16 * MAX_NAMES + heap / 256
    }

    /// Whether a new key should get its finalizer at once, so that its name is never promoted.
    pub fn skips_youth(&mut self, bytes: usize) -> bool {
        let skips = self.promoted_names > MAX_NAMES && bytes < LARGE;
        self.skipped_youths += usize::from(skips);
        skips
    }

    /// One survivor keeps its whole chunk, so chunks are only large while nearly all die young.
    pub fn chunk_size(&self) -> usize {
        self.chunk
            .min(1 << (Pool::of(Kind::Aligned).limit() / 64).max(1).ilog2())
    }

    pub fn allocated(&mut self, kind: Kind, bytes: usize) {
        self.young_bytes[kind as usize] += bytes;
        self.young_names += 1;
    }

    pub fn collected(&mut self, was_major: bool) {
        (self.young_bytes, self.young_names) = ([0; _], 0);
        if was_major {
            (
                self.promoted_names,
                self.skipped_youths,
                self.finalized_bytes,
            ) = (0, 0, 0);
            self.least_old_bytes = self.old_bytes;
        }
    }

    pub fn died_young(&mut self, bytes: usize) {
        self.adapt_chunk(bytes, 1);
    }

    pub fn survived(&mut self, bytes: usize) {
        self.promoted_names += 1;
        self.adapt_chunk(bytes, -SURVIVOR_WEIGHT);
    }

    pub fn tenured(&mut self, bytes: usize) {
        self.old_bytes += bytes;
    }

    pub fn finalized(&mut self, bytes: usize) {
        self.old_bytes -= bytes;
        self.least_old_bytes = self.least_old_bytes.min(self.old_bytes);
        self.finalized_bytes += bytes;
    }

    fn adapt_chunk(&mut self, bytes: usize, credit: isize) {
        // The early death of something far smaller says little about a chunk.
        if bytes > CHUNKS.1 || credit > 0 && bytes < self.chunk / 4 {
            return;
        }
        self.credit += credit;
        if self.credit.abs() >= CREDIT_TO_RESIZE {
            let resized = if self.credit > 0 {
                self.chunk * 2
            } else {
                self.chunk / 2
            };
            (self.chunk, self.credit) = (resized.clamp(CHUNKS.0, CHUNKS.1), 0);
        }
    }
}
