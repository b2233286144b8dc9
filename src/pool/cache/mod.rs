//! The threads' caches, which the hot path uses with no lock and no atomic update.

mod bin;
mod gate;
mod own_waiting;
pub mod records;
mod spare_records;
mod stacks;
pub mod threads;

pub use stacks::{Entered, are_over_budget};
