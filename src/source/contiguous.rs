//! Refuses every request: this kind is not built yet.

use super::{Policy, Region, Source};
use crate::error::{Error, error};

pub struct Contiguous;

impl Source for Contiguous {
    fn policy(&self) -> Policy {
        Policy {
            shared_region: (2 << 20, 2 << 20),
            idle_seconds: 5,
            vacates: false,
            release_waits: false,
        }
    }

    fn acquire(&self, _len: usize, _align: usize) -> Result<Region, Error> {
        Err(error!(Unsupported, "this kind of memory is not built yet"))
    }

    unsafe fn release(&self, _region: Region) {}
}
