//! How many claims a block has.

/// Why a block is claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The program goes on using it after its owner's free.
    Use,
    /// A device works on it. The claim ends by itself, so a request at a limit waits for that.
    InFlight,
}

#[derive(Clone, Copy, Default)]
pub struct ClaimCount([u32; 2]);

impl ClaimCount {
    #[inline]
    pub fn is_any(self) -> bool {
        self.0 != [0; 2]
    }

    pub fn keeps_in_use(self) -> bool {
        self.0[Purpose::Use as usize] > 0
    }

    /// `None` if the count would overflow.
    pub fn changed(mut self, purpose: Purpose, by: i32) -> Option<Self> {
        self.0[purpose as usize] = self.0[purpose as usize].checked_add_signed(by)?;
        Some(self)
    }
}
