//! Runs a program over its vectors, a tile at a time.

use super::cache::{Scratch, with_program};
use super::formula::Formula;
use super::program::{
    Base, FIXED_BASES, Fold, Goal, LEAST_TILE, OUTPUT, Operand, Program, TILE_ROOM,
};
use crate::kernels::element::Bits;
use crate::kernels::extreme::{Best, Rule};
use crate::kernels::kernel::LINE;
use crate::kernels::operations::{DIVISION_BY_ZERO, OVERFLOW};
use crate::kernels::overlap::{self, Elements};
use crate::kernels::sum::{self, Partial};
use std::ops::Range;

/// `Pinfold.Vector.Expression.Run` turns each into an exception.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Overflow = OVERFLOW,
    DivisionByZero = DIVISION_BY_ZERO,
    OutOfMemory,
}

/// Gives the total, or 0 if the goal is to write to `out`.
///
/// # Safety
/// Each vector that the formula reads has `count` elements, and so has `out` if it is written.
#[inline(always)]
pub unsafe fn evaluate(
    formula: Formula,
    goal: Goal,
    arguments: [*const u8; 3],
    out: *mut u8,
    count: usize,
) -> Result<Bits, Fault> {
    // SAFETY: the caller's promise.
    with_program(formula.codes, goal, |program, scratch| unsafe {
        run(program, scratch, formula, goal, arguments, out, count)
    })
}

/// # Safety
/// As [`evaluate`], and the program is the formula's.
#[inline(always)]
unsafe fn run(
    program: &Program,
    scratch: &mut Scratch,
    formula: Formula,
    goal: Goal,
    [x, y, z]: [*const u8; 3],
    out: *mut u8,
    count: usize,
) -> Result<Bits, Fault> {
    static ZERO: Bits = 0;
    let room = scratch.tiles.try_reserve(program.tiles * TILE_ROOM / LINE);
    room.and(scratch.bases.try_reserve(FIXED_BASES + program.bases.len()))
        .or(Err(Fault::OutOfMemory))?;
    let (tiles, bases) = (
        scratch.tiles.as_mut_ptr().cast::<u8>(),
        scratch.bases.as_mut_ptr(),
    );
    let best = |rule, wants_index| Best {
        rule,
        wants_index,
        value: 0,
        index: 0,
    };
    let mut pass = Pass {
        program,
        bases,
        worst_fault: best(Rule::FirstGreatest, false),
    };

    // SAFETY: there is room for the bases and the tiles, and the rest is the caller's promise.
    let result = unsafe {
        bases
            .cast::<[_; FIXED_BASES]>()
            .write([x, y, z, out.cast_const()]);
        for (number, &base) in program.bases.iter().enumerate() {
            bases.add(FIXED_BASES + number).write(match base {
                Base::Captured(cell) => formula.cells.add(cell).read() as *const u8,
                Base::Constant(cell) => formula.cells.add(cell).cast(),
                Base::Zero => (&raw const ZERO).cast(),
                Base::Tile(number) => tiles.add(number * TILE_ROOM),
            });
        }
        match goal {
            Goal::WriteApart => pass.over(0..count, |_, _| 0),
            Goal::WriteInPlace => pass.write_in_place(out, count)?,
            Goal::Sum => {
                let mut partial = Partial::fresh();
                pass.total(count, partial.as_mut_ptr().cast(), |tile| {
                    sum::detail(tile.start, tile.end == count)
                })
            }
            _ => {
                let mut best = match goal {
                    Goal::Minimum => best(Rule::FirstLeast, false),
                    Goal::Maximum => best(Rule::LastGreatest, false),
                    Goal::MinIndex => best(Rule::FirstLeast, true),
                    _ => best(Rule::FirstGreatest, true),
                };
                pass.total(count, (&raw mut best).cast(), |tile| tile.start);
                if best.wants_index {
                    best.index as Bits
                } else {
                    best.value
                }
            }
        }
    };
    match pass.worst_fault.value as u8 {
        0 => Ok(result),
        OVERFLOW => Err(Fault::Overflow),
        _ => Err(Fault::DivisionByZero),
    }
}

/// Vectors of fewer tiles than this are likely to be in a cache already.
const FETCH_AHEAD_FROM: usize = 4096;
/// More vectors than this are mostly slices of one, as in a filter.
const MOST_FETCHED: usize = 4;

#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: a prefetch never faults.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}

struct Pass<'a> {
    program: &'a Program,
    bases: *mut *const u8,
    worst_fault: Best,
}

/// Each method needs what [`run`] is promised.
impl Pass<'_> {
    #[inline(always)]
    unsafe fn address(&self, operand: Operand, first: usize) -> *const u8 {
        // SAFETY: every operand has a base.
        unsafe { self.bases.add(operand.base as usize).read() }
            .wrapping_add(first * operand.stride as usize)
    }

    /// Asks for one step's share of the next tile. The CPU fetches ahead only in the vectors that the
    /// current step reads, so the others would wait for memory in turn.
    #[inline(never)]
    unsafe fn fetch_ahead(&self, next: usize, step: usize) {
        let program = self.program;
        let share = program.tile_elements.div_ceil(program.steps.len());
        for &vector in program.vectors.iter().take(MOST_FETCHED) {
            // SAFETY: every operand has a base.
            let start = unsafe { self.address(vector, next + step * share) };
            for offset in (0..share * vector.stride as usize).step_by(LINE) {
                prefetch(start.wrapping_add(offset));
            }
        }
    }

    /// Runs the steps on each tile of the range, and then `finish`, whose last answer it gives.
    #[inline(always)]
    unsafe fn over(
        &mut self,
        range: Range<usize>,
        finish: impl Fn(&Self, Range<usize>) -> Bits,
    ) -> Bits {
        let (program, mut first, mut answer) = (self.program, range.start, 0);
        let is_long = range.len() > FETCH_AHEAD_FROM * program.tile_elements;
        while first < range.end {
            let left = range.end - first;
            let count = if left < program.tile_elements + LEAST_TILE {
                left
            } else {
                program.tile_elements
            };
            // SAFETY: the tile lies in each vector, and fits the evaluator's own.
            unsafe {
                for (number, step) in program.steps.iter().enumerate() {
                    if is_long {
                        self.fetch_ahead(first + count, number);
                    }
                    let [x, y, z] = step.inputs;
                    let [x, y, z] = [
                        self.address(x, first),
                        self.address(y, first),
                        self.address(z, first),
                    ];
                    (step.kernel)(
                        self.address(step.out, first).cast_mut(),
                        x,
                        y,
                        z,
                        count,
                        step.constants,
                    );
                }
                if let Some(fold) = program.faults {
                    let state = (&raw mut self.worst_fault).cast();
                    self.fold(fold, state, first..first + count, first);
                }
            }
            answer = finish(self, first..first + count);
            first += count;
        }
        answer
    }

    #[inline(always)]
    unsafe fn fold(&self, fold: Fold, state: *mut u8, tile: Range<usize>, detail: usize) -> Bits {
        // SAFETY: as for a step, and the state is the kernel's own.
        unsafe {
            let [x, y] = [
                self.address(fold.inputs[0], tile.start),
                self.address(fold.inputs[1], tile.start),
            ];
            (fold.kernel)(state, x, y, y, tile.len(), detail)
        }
    }

    #[inline(always)]
    unsafe fn total(
        &mut self,
        count: usize,
        state: *mut u8,
        detail: impl Fn(&Range<usize>) -> usize,
    ) -> Bits {
        let Some(fold) = self.program.total else {
            return 0;
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.over(0..count, |pass, tile| {
                pass.fold(fold, state, tile.clone(), detail(&tile))
            })
        }
    }

    unsafe fn write_in_place(&mut self, start: *mut u8, count: usize) -> Result<Bits, Fault> {
        let width = self.program.result_width;
        let out = Elements { start, width };
        // SAFETY: the caller's promise.
        unsafe {
            let input = |&vector: &Operand| Elements {
                start: self.address(vector, 0),
                width: vector.stride as usize,
            };
            let lags = self
                .program
                .vectors
                .iter()
                .map(|vector| overlap::lag(out, input(vector), count));
            let is_written = overlap::run(out, count, lags.max().unwrap_or(0), |range, to| {
                self.bases
                    .add(OUTPUT as usize)
                    .write(to.wrapping_sub(range.start * width));
                self.over(range, |_, _| 0);
            });
            if is_written {
                Ok(0)
            } else {
                Err(Fault::OutOfMemory)
            }
        }
    }
}
