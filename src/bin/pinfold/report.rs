//! The answers, before they are printed.

use pinfold::doctor::{self, Machine};
use pinfold::{Error, Kind, cuda};

pub struct Report {
    pub machine: Machine,
    pub kinds: [(Kind, Result<(), Error>); Kind::ALL.len()],
    pub physical_addresses: Result<(), Error>,
    pub cuda: Result<cuda::Driver, Error>,
}

impl Report {
    pub fn gather() -> Self {
        Self {
            machine: doctor::machine(),
            kinds: Kind::ALL.map(|kind| (kind, doctor::probe(kind))),
            physical_addresses: doctor::probe_physical_addresses(),
            cuda: cuda::describe(),
        }
    }
}

/// A message that has a remedy ends with it, after a semicolon.
pub fn cause_and_fix(error: &Error) -> (&str, Option<&str>) {
    match error.message().rsplit_once("; ") {
        Some((cause, fix)) => (cause, Some(fix)),
        None => (error.message(), None),
    }
}
