//! Keeps a block from being reused after its owner has freed it. Only handles have claims.

use super::central::{self, Found, Purpose};
use super::front::Pool;
use super::map::Label;
use crate::error::Error;
use crate::kind::Kind;

/// If the block is freed meanwhile, the last claim to go completes that.
pub struct Claim {
    address: usize,
    kind: Kind,
    purpose: Purpose,
}

impl Claim {
    /// Claims the live block around `address`, if there is one.
    pub fn new(address: usize, purpose: Purpose) -> Result<Option<(Claim, Found)>, Error> {
        let Some(kind) = Label::at_or_before(address).map(Label::kind) else {
            return Ok(None);
        };
        let mut central = central::of(kind).lock();
        let Some((found, block)) = central.find(address) else {
            return Ok(None);
        };
        central.claim(block, purpose)?;
        Ok(Some((
            Claim {
                address: block.address,
                kind,
                purpose,
            },
            found,
        )))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        Pool::of(self.kind).update(|central| central.release_claim(self.address, self.purpose));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::Layout;
    use crate::pool::map::Owner;
    use crate::pool::{Request, free};
    use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

    /// No other unit test uses it, so its counters are exact.
    const KIND: Kind = Kind::Locked;

    fn allocate(size: usize) -> usize {
        let (layout, owner) = (Layout::new(size, 16).unwrap(), Owner::Library);
        let request = Request {
            layout,
            owner,
            is_growing: false,
        };
        let grow = || Pool::of(KIND).allocate_growing(request, true).ok();
        let held = Pool::of(KIND).allocate_held(layout, owner).unwrap();
        held.or_else(grow).unwrap().address
    }

    fn assert_nothing_held() {
        Pool::of(KIND).give_back_all();
        let stats = Pool::of(KIND).stats();
        assert_eq!((stats.live_bytes, stats.held_bytes), (0, 0));
    }

    /// The free has read the tag before the claim changes it, and writes it afterwards.
    fn a_late_claim_outlasts_a_trim(size: usize) {
        let address = allocate(size);
        let (claim, _) = Claim::new(address, Purpose::Use).unwrap().unwrap();
        let (_, block) = central::of(KIND).lock().find(address).unwrap();
        block.slot().set_claimed(false);
        free(address, Owner::Library);
        Pool::of(KIND).give_back_all();
        assert!(Pool::of(KIND).stats().held_bytes >= size);
        drop(claim);
        assert_nothing_held();
    }

    fn claims_race_with_frees(size: usize) {
        let (latest, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    drop(Claim::new(latest.load(Relaxed), Purpose::Use));
                }
            });
            for step in 0..50_000 {
                latest.store(allocate(size), Relaxed);
                free(latest.load(Relaxed), Owner::Library);
                if step % 1000 == 0 {
                    Pool::of(KIND).give_back_all();
                }
            }
            is_over.store(true, Relaxed);
        });
        assert_nothing_held();
    }

    #[test]
    fn a_claim_may_come_at_the_instant_of_a_free() {
        for size in [100, 40_000] {
            a_late_claim_outlasts_a_trim(size);
            claims_race_with_frees(size);
        }
    }
}
