//! Keeps a block from being reused after its owner has freed it. Only handles have claims.

use super::central::{self, Found, Purpose};
use super::front::Pool;
use super::map::{Block, Label};
use crate::error::Error;
use crate::kind::Kind;

/// If the block is freed meanwhile, the last claim to go completes that.
pub struct Claim {
    block: Block,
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
                block,
                kind,
                purpose,
            },
            found,
        )))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        Pool::of(self.kind).update(|central| central.release_claim(self.block, self.purpose));
    }
}
