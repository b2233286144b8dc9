//! What allocation and lookup must know of CUDA's devices: the work in flight, and lost contexts.

// Each group uses only the groups above it.
pub mod contexts;
pub mod unlocks;

pub mod loss;
pub mod marks;
mod round;

pub mod fence;

pub mod reuse;
