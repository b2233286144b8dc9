//! SIMD loops for the Haskell vectors. They work on raw ranges and know nothing of the pool.
//!
//! Each loop is written once, over lines of 64 bytes, and `fearless_simd` turns a line into the
//! registers of each instruction set. Everything that a kernel calls is `#[inline(always)]`,
//! because only inlined code is compiled for that instruction set.

#![allow(
    clippy::too_many_arguments,
    reason = "a struct would travel through memory"
)]

mod compile;
mod element;
mod ffi;
mod line;
mod map;
mod operations;
mod overlap;
mod reduce;
#[cfg(test)]
mod tests;
