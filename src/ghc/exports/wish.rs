//! What Haskell asks for, in one word.

use crate::ghc::memory::Order;
use crate::ghc::policy::{self, Need, Request};
use crate::kind::Kind;

/// `Pinfold.Internal.Request.Wish`: a kind in the low three bits, then a need, then these flags.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Wish(usize);

impl Wish {
    const ZEROED: usize = 1 << 5;
    const NO_CHUNK: usize = 1 << 6;

    pub fn kind(self) -> Kind {
        Kind::from_number(self.0 as u32 & 7).unwrap_or(Kind::Aligned)
    }

    pub fn need(self) -> Need {
        [Need::Plain, Need::Exact, Need::Unshared, Need::Unshared][self.0 >> 3 & 3]
    }

    pub fn request(self, size: usize, align: usize) -> Request {
        Request {
            need: self.need(),
            bytes: size.max(align),
            can_keep_chunk: self.0 & Self::NO_CHUNK == 0,
        }
    }

    pub fn order(self, size: usize, align: usize) -> Order {
        Order {
            kind: self.kind(),
            size,
            align,
            is_zeroed: self.0 & Self::ZEROED != 0,
            // Lookups miss a small plain buffer in a chunk or on GHC's heap, so they miss this one too.
            is_hidden: self.need() == Need::Plain && policy::is_small(size.max(align)),
        }
    }

    /// Buffers that may be in one group have the same category. A small exact one's is its kind's number.
    pub fn category(self, size: usize, align: usize) -> usize {
        const KINDS: usize = Kind::ALL.len();
        match (self.need(), policy::is_small(size.max(align))) {
            (Need::Exact, true) => self.kind() as usize,
            (Need::Plain, true) => 2 * KINDS,
            _ => KINDS + self.kind() as usize,
        }
    }
}
