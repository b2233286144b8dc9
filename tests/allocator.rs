//! Collections in pinfold's memory, in safe code. One test, since it reads the process's counters.
#![forbid(unsafe_code)]

use allocator_api2::{boxed::Box, vec::Vec};
use pinfold::{Allocator, Kind, stats, try_trim};

fn empty_collections_hold_nothing(allocator: Allocator) {
    let mut emptied = Vec::<u32, _>::with_capacity_in(100, allocator);
    emptied.shrink_to_fit();
    assert_eq!(emptied.as_ptr().addr() % 4096, 0);
    drop(emptied);
    drop(Box::new_in((), allocator));
    drop(Vec::<u32, _>::new_in(allocator).into_boxed_slice());
}

fn a_vector_grows_and_shrinks_in_place(allocator: Allocator) {
    let mut numbers = Vec::with_capacity_in(1 << 18, allocator);
    let start = numbers.as_ptr();
    numbers.extend(0..1u32 << 20);
    numbers.truncate(1 << 16);
    numbers.shrink_to_fit();
    assert_eq!(
        (numbers.as_ptr(), stats(Kind::Aligned).live_bytes),
        (start, 4 << 16)
    );
    assert!(numbers.into_iter().eq(0..1 << 16));
}

#[test]
fn collections_give_back_all_that_they_take() {
    for case in [
        empty_collections_hold_nothing,
        a_vector_grows_and_shrinks_in_place,
    ] {
        case(Allocator::new(Kind::Aligned, 4096).unwrap());
        try_trim(Kind::Aligned).unwrap();
        let stats = stats(Kind::Aligned);
        assert_eq!(
            (stats.live_bytes, stats.held_bytes, stats.invalid_frees),
            (0, 0, 0)
        );
    }
}
