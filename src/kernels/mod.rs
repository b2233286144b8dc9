//! SIMD loops for the Haskell vectors, and the evaluator that strings them into formulas. They work
//! on raw ranges and know nothing of the pool.
//!
//! Each operation is written once, for one element. A loop applies it to a line of 64 bytes at a
//! time, which the compiler turns into the registers of each instruction set. Everything that a loop
//! calls is `#[inline(always)]`, because only inlined code is compiled for that instruction set.

#![allow(
    clippy::too_many_arguments,
    reason = "a struct would travel through memory"
)]

mod element;
mod kernel;

mod extreme;
mod map;
mod overlap;
mod sum;

mod arithmetic;
mod elementary;
mod galois;
mod operations;

mod expression;
mod ffi;

#[cfg(test)]
mod tests;
