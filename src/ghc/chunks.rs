//! How large a chunk small buffers share. A large one is cheap, but one survivor keeps it all.

use crate::kind::Kind;
use crate::pool::Pool;

const MIB: usize = 1 << 20;
const SMALLEST: usize = 1 << 10;
const LARGEST: usize = 2 * MIB;
/// A chunk that survives counts as much as this many that die young.
const SURVIVOR_WEIGHT: isize = 200;
const CREDIT_TO_RESIZE: isize = 2 * SURVIVOR_WEIGHT;

/// Buffers that pass through a queue all grow old, and then die in order, so they may as well share.
const QUEUE_CHUNK: usize = 64 << 10;
/// We take a program to have a queue once this much has died old, while less than this stays,
const QUEUE_BYTES: usize = 64 * MIB;
/// and until what stays has grown by this much. That bounds what a wrong guess can waste.
const QUEUE_GROWTH: usize = 16 * MIB;

pub struct Chunks {
    size: usize,
    credit: isize,
    /// Since we last decided against a queue.
    old_dead_bytes: usize,
    /// While we see a queue: the old bytes at which we no longer will.
    queue_ceiling: Option<usize>,
}

impl Chunks {
    pub fn new() -> Self {
        Self {
            size: 4 * SMALLEST,
            credit: 0,
            old_dead_bytes: 0,
            queue_ceiling: None,
        }
    }

    /// A power of two.
    pub fn size(&self) -> usize {
        let size = self.size.max(self.queue_ceiling.map_or(0, |_| QUEUE_CHUNK));
        size.min(1 << (Pool::of(Kind::Aligned).limit() / 64).max(1).ilog2())
    }

    pub fn died_young(&mut self, bytes: usize) {
        // The early death of something far smaller says little about a chunk.
        if bytes >= self.size / 4 {
            self.adapt(bytes, 1);
        }
    }

    pub fn survived(&mut self, bytes: usize) {
        self.adapt(bytes, -SURVIVOR_WEIGHT);
    }

    pub fn died_old(&mut self, bytes: usize) {
        if bytes <= QUEUE_CHUNK {
            self.old_dead_bytes += bytes;
        }
    }

    /// The last major collection left so many old bytes.
    pub fn major_left(&mut self, old_bytes: usize) {
        if old_bytes > self.queue_ceiling.unwrap_or(QUEUE_BYTES) {
            (self.queue_ceiling, self.old_dead_bytes) = (None, 0);
        } else if self.old_dead_bytes >= QUEUE_BYTES {
            self.queue_ceiling.get_or_insert(old_bytes + QUEUE_GROWTH);
        }
    }

    fn adapt(&mut self, bytes: usize, credit: isize) {
        if bytes > LARGEST {
            return;
        }
        self.credit += credit;
        if self.credit.abs() >= CREDIT_TO_RESIZE {
            let resized = if self.credit > 0 {
                self.size * 2
            } else {
                self.size / 2
            };
            (self.size, self.credit) = (resized.clamp(SMALLEST, LARGEST), 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_grow_while_they_die_young_and_shrink_when_one_in_a_hundred_survives() {
        let mut chunks = Chunks::new();
        (0..10_000).for_each(|_| chunks.died_young(chunks.size));
        assert_eq!(chunks.size, LARGEST);
        for _ in 0..100 {
            (0..99).for_each(|_| chunks.died_young(chunks.size));
            chunks.survived(chunks.size);
        }
        assert_eq!(chunks.size, SMALLEST);
    }

    #[test]
    fn a_queue_is_believed_only_while_the_old_bytes_stay_level() {
        let mut chunks = Chunks::new();
        chunks.major_left(10 * MIB);
        assert_eq!(chunks.queue_ceiling, None);
        (0..QUEUE_BYTES / SMALLEST).for_each(|_| chunks.died_old(SMALLEST));
        chunks.major_left(10 * MIB);
        chunks.major_left(20 * MIB);
        assert_eq!(chunks.queue_ceiling, Some(26 * MIB));
        chunks.major_left(30 * MIB);
        chunks.major_left(30 * MIB);
        assert_eq!(chunks.queue_ceiling, None);
    }
}
