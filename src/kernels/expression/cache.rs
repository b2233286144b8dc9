//! Each thread's programs, by the shape of their formulas, and the memory that they work in.

use super::program::{Goal, Program};
use fearless_simd::Level;
use std::cell::RefCell;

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

/// A general map would cost a short call a fifth of its time. A formula has one set of places here.
const SETS: usize = 64;
const WAYS: usize = 4;

struct Entry {
    codes: Box<[u32]>,
    goal: Goal,
    program: Program,
}

struct Cache {
    sets: [[Option<Box<Entry>>; WAYS]; SETS],
    codes: usize,
    scratch: Scratch,
}

thread_local! {
    static CACHE: RefCell<Option<Box<Cache>>> = const { RefCell::new(None) };
}

#[inline(always)]
pub fn with_program<T>(
    codes: &[u32],
    goal: Goal,
    run: impl FnOnce(&Program, &mut Scratch) -> T,
) -> T {
    // Two sums, so that order counts too.
    let add = |(sum, sums): (u32, u32), &code: &u32| {
        (sum.wrapping_add(code), sums.wrapping_add(sum) ^ code)
    };
    let hash = codes
        .iter()
        .fold((goal as u32, 0), add)
        .1
        .wrapping_mul(0x9E37_79B9);
    let set = hash as usize >> (u32::BITS - SETS.ilog2());
    let is_meant = |entry: &&Entry| entry.goal == goal && *entry.codes == *codes;
    CACHE.with_borrow_mut(|cache| {
        loop {
            if let Some(Cache { sets, scratch, .. }) = cache.as_deref_mut()
                && let Some(entry) = sets[set].iter().flatten().map(Box::as_ref).find(is_meant)
            {
                return run(&entry.program, scratch);
            }
            add_program(cache, set, codes, goal);
        }
    })
}

#[cold]
fn add_program(cache: &mut Option<Box<Cache>>, set: usize, codes: &[u32], goal: Goal) {
    cache.take_if(|cache| cache.codes > MOST_CODES);
    let cache = cache.get_or_insert_with(|| {
        Box::new(Cache {
            sets: [const { [const { None }; _] }; _],
            codes: 0,
            scratch: Scratch::default(),
        })
    });
    cache.codes += codes.len();
    let program = Program::new(codes, goal, Level::new());
    cache.sets[set].rotate_right(1);
    cache.sets[set][0] = Some(Box::new(Entry {
        codes: codes.into(),
        goal,
        program,
    }));
}
