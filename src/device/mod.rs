//! What allocation and lookup must know of a CUDA device: the work in flight, and lost contexts.

pub mod loss;
pub mod marks;
