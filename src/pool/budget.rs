//! How much each kind may cache just now, from the memory that this process may use.

use crate::policy::{self, CacheBounds};
use crate::sys::{capacity, clock};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

static ALLOWANCE: AtomicUsize = AtomicUsize::new(policy::FIRST_ALLOWANCE);
static LEAST_ALLOWANCE: AtomicUsize = AtomicUsize::new(policy::FIRST_ALLOWANCE);
/// On the [`clock`], in nanoseconds.
static EXPIRY: AtomicU64 = AtomicU64::new(0);

#[inline]
pub fn bounds() -> CacheBounds {
    policy::cache_bounds(ALLOWANCE.load(Relaxed))
}

pub fn waiting_cap() -> usize {
    policy::waiting_cap(ALLOWANCE.load(Relaxed) / 4)
}

/// Asks the kernel again if the allowance has expired, and says how long it now lasts.
pub fn renew() -> Duration {
    let now = clock::now();
    Duration::from_nanos(EXPIRY.load(Relaxed))
        .checked_sub(now)
        .unwrap_or_else(|| {
            let capacity = capacity::read();
            let lifetime = policy::allowance_lifetime(capacity);
            ALLOWANCE.store(policy::cache_allowance(capacity), Relaxed);
            LEAST_ALLOWANCE.store(policy::least_allowance(capacity), Relaxed);
            EXPIRY.store((now + lifetime).as_nanos() as u64, Relaxed);
            lifetime
        })
}

/// [`renew`], if the answer could matter to a pool that holds so much.
pub fn renew_for(held: usize) -> Option<Duration> {
    (held > LEAST_ALLOWANCE.load(Relaxed)).then(renew)
}

/// For a forked child, which may be moved to another cgroup or given other limits.
pub fn expire() {
    EXPIRY.store(0, Relaxed);
}
