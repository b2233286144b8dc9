//! Each thread's programs, by the shape of their formulas, and the memory that they work in.

use super::program::{Goal, Program};
use fearless_simd::Level;
use rustc_hash::FxBuildHasher;
use std::cell::RefCell;
use std::collections::HashMap;

/// A thread forgets its programs when their formulas have so many codes in all.
const MOST_CODES: usize = 1 << 15;

#[repr(align(64))]
pub struct Line(#[expect(dead_code, reason = "kernels use it by address")] [u8; 64]);

/// Empty vectors, whose spare capacity an evaluation uses.
#[derive(Default)]
pub struct Scratch {
    pub tiles: Vec<Line>,
    pub bases: Vec<*const u8>,
}

#[derive(Default)]
struct Cache {
    programs: [HashMap<Box<[u32]>, Program, FxBuildHasher>; Goal::MaxIndex as usize + 1],
    codes: usize,
    scratch: Scratch,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

#[inline(always)]
pub fn with_program<T>(
    codes: &[u32],
    goal: Goal,
    run: impl FnOnce(&Program, &mut Scratch) -> T,
) -> T {
    CACHE.with_borrow_mut(|cache| {
        let program = match cache.programs[goal as usize].get(codes) {
            Some(program) => program,
            None => {
                cache.add(codes, goal);
                &cache.programs[goal as usize][codes]
            }
        };
        run(program, &mut cache.scratch)
    })
}

impl Cache {
    #[cold]
    fn add(&mut self, codes: &[u32], goal: Goal) {
        if self.codes > MOST_CODES {
            *self = Self::default();
        }
        self.codes += codes.len();
        self.programs[goal as usize].insert(codes.into(), Program::new(codes, goal, Level::new()));
    }
}
