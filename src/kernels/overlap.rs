//! Makes a forward loop right for arguments that overlap in any way.

use super::line::{LINE, Ranges};

/// The smallest piece worth a call and a copy.
const MIN_PIECE: usize = 8 << 10;

/// Runs `kernel` as if it read every input before it wrote, though it only copes with inputs that
/// overlap the output from its start or later. Gives false, having written nothing, when there is
/// no memory for staging.
///
/// # Safety
/// Each pointer is valid for `bytes`.
#[inline(always)]
pub unsafe fn run(ranges: Ranges, kernel: impl Fn(Ranges)) -> bool {
    if lag(ranges) == 0 {
        kernel(ranges);
        return true;
    }
    // SAFETY: the caller's promise.
    unsafe { run_staged(ranges, kernel) }
}

/// How far the earliest input that runs into the output starts before it.
#[inline(always)]
fn lag(ranges: Ranges) -> usize {
    let lag_of = |input: *const u8| match ranges.out.addr().wrapping_sub(input.addr()) {
        lag if lag < ranges.bytes => lag,
        _ => 0,
    };
    lag_of(ranges.x).max(lag_of(ranges.y)).max(lag_of(ranges.z))
}

/// Holds each piece of the result back until the next has been computed. A piece is at least as
/// long as the lag, so what is then written lies behind every read still to come.
#[cold]
#[inline(never)]
unsafe fn run_staged(ranges: Ranges, kernel: impl Fn(Ranges)) -> bool {
    let piece = lag(ranges).max(MIN_PIECE).next_multiple_of(LINE);
    let mut staging = Vec::<u8>::new();
    if staging
        .try_reserve_exact(ranges.bytes.min(2 * piece))
        .is_err()
    {
        return false;
    }
    let staging = staging.as_mut_ptr();
    let mut held = None;
    let write_back = |held: Option<(usize, Ranges)>| {
        let Some((start, staged)) = held else { return };
        // SAFETY: the kernel filled this stage, and the piece lies within the output.
        unsafe {
            staged
                .out
                .copy_to_nonoverlapping(ranges.out.add(start), staged.bytes)
        }
    };
    for start in (0..ranges.bytes).step_by(piece) {
        let staged = Ranges {
            out: staging.wrapping_add(start % (2 * piece)),
            x: ranges.x.wrapping_add(start),
            y: ranges.y.wrapping_add(start),
            z: ranges.z.wrapping_add(start),
            bytes: piece.min(ranges.bytes - start),
        };
        kernel(staged);
        write_back(held.replace((start, staged)));
    }
    write_back(held);
    true
}
