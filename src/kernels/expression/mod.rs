//! Runs a whole formula in one pass over memory.
//!
//! A `formula` arrives from Haskell as codes and cells. Its codes alone give a `graph`, from which a
//! `program` is made once. To `evaluate` that, each of its kernels runs in turn over a tile that
//! stays in the CPU's first cache.

mod formula;

mod graph;
mod program;

mod cache;
mod evaluate;

pub use evaluate::{Fault, evaluate};
pub use formula::Formula;
pub use program::Goal;
