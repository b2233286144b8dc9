//! How many claims a block has.

/// Why a block is claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The program goes on using it after its owner's free.
    Use,
    /// A device works on it. The claim ends by itself, so a request at a limit waits for that.
    InFlight,
    /// The same, and nothing else has used it, so its reuse need not be delayed any further.
    OnlyInFlight,
    /// A device may work on it at any time until the claim ends, which nothing waits for.
    Recorded,
}

#[derive(Clone, Copy, Default)]
pub struct ClaimCount([u32; 3]);

impl ClaimCount {
    #[inline]
    pub fn is_any(self) -> bool {
        self.0 != [0; 3]
    }

    pub fn keeps_in_use(self) -> bool {
        self.0[index(Purpose::Use)] > 0
    }

    /// Whether it has claims, and all of them are in flight.
    pub fn ends_by_itself(self) -> bool {
        self.is_any() && !self.keeps_in_use() && self.0[index(Purpose::Recorded)] == 0
    }

    /// `None` if the count would overflow.
    pub fn changed(mut self, purpose: Purpose, by: i32) -> Option<Self> {
        self.0[index(purpose)] = self.0[index(purpose)].checked_add_signed(by)?;
        Some(self)
    }
}

fn index(purpose: Purpose) -> usize {
    match purpose {
        Purpose::Use => 0,
        Purpose::InFlight | Purpose::OnlyInFlight => 1,
        Purpose::Recorded => 2,
    }
}
