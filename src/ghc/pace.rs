//! When to collect. GHC does not see our bytes, so we count them.

use super::chunks::Chunks;
use super::runtime::Runtime;
use crate::kind::Kind;
use crate::pool::Pool;
use crate::sys::memory;

const MIB: usize = 1 << 20;

/// Every collection scans the runtime's whole name table, which never shrinks. So we cap the
/// names that were promoted and await a major one, and those made between two collections. The
/// second cap grows with the capabilities, as the cost of stopping them does.
const MAX_NAMES: usize = 256;
/// Buffers of this size are too few to swell the table.
const LARGE: usize = MIB;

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
    pub chunks: Chunks,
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
            chunks: Chunks::new(),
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
            || self.young_names >= MAX_NAMES * runtime.capabilities().min(8)
    }

    /// A major collection costs in proportion to the Haskell heap, and must be worth that.
    pub fn wants_major(&self, runtime: &Runtime) -> bool {
        let heap = runtime.old_heap_bytes();
        self.old_bytes - self.least_old_bytes > 32 * MIB + heap + self.least_old_bytes.min(8 * heap)
            // What finalizers have given new names is freed by the next one.
            || self.finalized_bytes > 8 * MIB + 4 * heap
            // The detour through finalizers has by now cost as much as ending it would.
            || self.skipped_youths > 16_384 + heap / 256
    }

    /// Whether a new key should get its finalizer at once, so that its name is never promoted.
    pub fn skips_youth(&mut self, bytes: usize) -> bool {
        let skips = self.promoted_names > MAX_NAMES && bytes < LARGE;
        self.skipped_youths += usize::from(skips);
        skips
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

    pub fn survived(&mut self, bytes: usize) {
        self.promoted_names += 1;
        self.chunks.survived(bytes);
    }

    pub fn tenured(&mut self, bytes: usize) {
        self.old_bytes += bytes;
        // By now the last major collection's finalizers have run, so the least is what it left.
        if self.old_bytes - self.least_old_bytes > 4 * MIB {
            self.chunks.major_left(self.least_old_bytes);
        }
    }

    pub fn died_old(&mut self, bytes: usize) {
        self.old_bytes -= bytes;
        self.chunks.died_old(bytes);
        self.least_old_bytes = self.least_old_bytes.min(self.old_bytes);
    }

    pub fn finalized(&mut self, bytes: usize) {
        self.died_old(bytes);
        self.finalized_bytes += bytes;
    }
}
