//! Each decision, by table.

use super::Hold::{For, No, UntilTimeout};
use super::Writes::*;
use super::*;

const PAGE: usize = 4 * KIB;
const NONE: usize = usize::MAX;
const CAP: usize = 256 * MIB;

fn usage(kind: Kind, held: usize) -> Usage {
    Usage {
        tuning: tuning(kind),
        held,
        limit: NONE,
        reserved: 0,
        free_spans: 0,
        writes: Most,
    }
}

fn capacity(total: usize, available: usize, has_address_limit: bool) -> Capacity {
    Capacity {
        total,
        available,
        has_address_limit,
    }
}

#[test]
fn the_allowance_is_small_where_memory_may_soon_be_needed() {
    let second = Duration::from_secs(1);
    for (capacity, allowance, lifetime) in [
        (capacity(256 * MIB, 250 * MIB, false), 16 * MIB, second),
        (capacity(64 * GIB, 2 * GIB, false), 4 * GIB, second),
        (capacity(64 * GIB, 0, false), 4 * GIB, second),
        (capacity(8 * GIB, 20 * GIB, true), 512 * MIB, second),
        (
            capacity(4 * GIB, 3 * GIB, false),
            2 * GIB,
            Duration::from_nanos(80 << 20),
        ),
    ] {
        let decided = (cache_allowance(capacity), allowance_lifetime(capacity));
        assert_eq!(decided, (allowance, lifetime), "{capacity:?}");
        let bounds = cache_bounds(allowance);
        assert!(bounds.all_threads + bounds.shelves + bounds.free_spans <= allowance);
    }
}

#[test]
fn resident_memory_leaves_a_margin() {
    for (len, available, fits) in [
        (200 * MIB, 256 * MIB, true),
        (253 * MIB, 256 * MIB, false),
        (PAGE, MIB, false),
    ] {
        assert_eq!(
            fits_in_memory(len, capacity(GIB, available, false)),
            fits,
            "{len}"
        );
    }
}

#[test]
fn every_thread_may_cache_a_little() {
    for (own, all, allowance, fits) in [
        (100 * MIB, 500 * MIB, 16 * GIB, true),
        (3 * GIB, 3 * GIB, 16 * GIB, false),
        (100 * MIB, 5 * GIB, 16 * GIB, false),
        (4 * MIB, 5 * GIB, 16 * GIB, true),
        (4 * MIB, 8 * MIB, 16 * MIB, false),
    ] {
        assert_eq!(
            stacks_fit(own, all, cache_bounds(allowance)),
            fits,
            "{own} of {all}"
        );
    }
}

#[test]
fn stacks_double_up_to_their_depth() {
    for (size, places, more) in [
        (64, 0, 256),
        (4 * KIB, 0, 16),
        (4 * KIB, 16, 16),
        (4 * KIB, 100, 28),
        (8 * MIB, 0, 1),
    ] {
        assert_eq!(
            stack_growth(size, places, stack_depth(size)),
            more,
            "{size}"
        );
        assert!(batch(size) <= stack_depth(size) / 2);
    }
}

#[test]
fn the_less_is_written_the_more_blocks_stay_whole() {
    for (writes, held, bytes, expected) in [
        (Most, 64 * MIB, 32 * MIB, Merge::Unneeded),
        (Most, 64 * MIB, 40 * MIB, Merge::Own),
        (Most, GIB, 100 * MIB, Merge::Unneeded),
        (Most, GIB, 200 * MIB, Merge::Own),
        (Part, 64 * MIB, 60 * MIB, Merge::Unneeded),
        (Part, GIB, 600 * MIB, Merge::Unneeded),
        (Part, GIB, 800 * MIB, Merge::Own),
        (NextToNothing, GIB, 800 * MIB, Merge::Unneeded),
        (NextToNothing, GIB, 1000 * MIB, Merge::Own),
    ] {
        let usage = Usage {
            writes,
            ..usage(Kind::Aligned, held)
        };
        let whole = WholeBlocks {
            in_cache: bytes,
            others_places: 0,
            shelved: 0,
            threads: 1,
        };
        let decided = merge_before_growing(usage, whole);
        assert_eq!(decided, expected, "{usage:?} {whole:?}");
    }
}

#[test]
fn a_larger_block_serves_only_where_its_excess_costs_little() {
    let aligned = |writes, held| Usage {
        writes,
        ..usage(Kind::Aligned, held)
    };
    let part = aligned(Part, GIB);
    for (usage, size, expected) in [
        (part, MIB, Some(2 * MIB)),
        (part, 48 * MIB, Some(MAX_CACHED)),
        (Usage { limit: GIB, ..part }, MIB, None),
        (
            Usage {
                reserved: MIB,
                ..part
            },
            MIB,
            None,
        ),
        (aligned(NextToNothing, GIB), MIB, None),
        (aligned(Most, 40 * MIB), MIB, None),
        (aligned(Most, 64 * MIB), MIB, Some(2 * MIB)),
        (aligned(Most, GIB), MIB, None),
        (usage(Kind::Locked, 64 * MIB), MIB, None),
    ] {
        assert_eq!(largest_oversized(usage, size), expected, "{usage:?}");
    }
}

#[test]
fn other_threads_are_interrupted_only_for_much() {
    for (in_cache, others_places, expected) in [
        (0, 20 * MIB, Merge::Unneeded),
        (100 * MIB, 20 * MIB, Merge::Own),
        (0, GIB, Merge::All),
    ] {
        let whole = WholeBlocks {
            in_cache,
            others_places,
            shelved: 0,
            threads: 4,
        };
        assert_eq!(
            merge_before_growing(usage(Kind::Aligned, 64 * MIB), whole),
            expected,
            "{whole:?}"
        );
    }
}

#[test]
fn steps_rise_with_the_pool_and_shrink_under_a_limit() {
    for (kind, held, limit, needed, step) in [
        (Kind::Aligned, 0, NONE, PAGE, 2 * MIB),
        (Kind::Aligned, 80 * MIB, NONE, PAGE, 10 * MIB),
        (Kind::Aligned, 80 * GIB, NONE, PAGE, 64 * MIB),
        (Kind::Aligned, 0, MIB, PAGE, 128 * KIB),
        (Kind::Locked, 0, NONE, PAGE, 256 * KIB),
        (Kind::CudaHost, 0, NONE, 3 * MIB, 4 * MIB),
        (Kind::CudaHost, 0, NONE, 129 * MIB, 129 * MIB),
        (Kind::Contiguous, GIB, NONE, PAGE, PAGE),
    ] {
        let usage = Usage {
            limit,
            ..usage(kind, held)
        };
        assert_eq!(growth(usage, needed, PAGE), step, "{usage:?}");
    }
    assert_eq!(
        extension(usage(Kind::Aligned, 0), MIB, 4 * MIB, PAGE),
        5 * MIB
    );
    assert_eq!(
        extension(usage(Kind::Locked, 0), MIB, 4 * MIB, PAGE),
        4 * MIB
    );
}

#[test]
fn regions_have_spare_addresses_where_they_cost_nothing() {
    for (len, is_growing, limit, spare, expected) in [
        (2 * MIB, false, NONE, 16 * GIB, 64 * MIB),
        (100 * MIB, false, NONE, 16 * GIB, 400 * MIB),
        (4 * MIB, true, NONE, 16 * GIB, 4 * GIB),
        (GIB, true, NONE, 16 * GIB, 16 * GIB),
        (2 * MIB, false, 8 * MIB, 16 * GIB, 8 * MIB),
        (4 * MIB, true, NONE, 0, 4 * MIB),
    ] {
        let usage = Usage {
            limit,
            ..usage(Kind::Aligned, 0)
        };
        assert_eq!(region_len(usage, len, is_growing, spare), expected, "{len}");
    }
}

#[test]
fn addresses_are_spared_where_a_limit_may_count_them() {
    for (has_address_limit, lock_limit, spare) in [
        (false, None, 16 * GIB),
        (false, Some(8 * MIB), 16 * GIB),
        (false, Some(GIB), 128 * MIB),
        (true, None, 0),
    ] {
        assert_eq!(
            spare_addresses(16 * GIB, has_address_limit, lock_limit),
            spare,
            "{lock_limit:?}"
        );
    }
}

#[test]
fn only_a_limit_takes_what_is_reserved() {
    for (limit, reserved, allowance, expected) in [
        (NONE, 0, GIB, 0),
        (NONE, 0, 160 * MIB, 130 * MIB),
        (NONE, 280 * MIB, 100 * MIB, 20 * MIB),
        (250 * MIB, 300 * MIB, GIB, 50 * MIB),
        (0, 0, GIB, 200 * MIB),
    ] {
        let usage = Usage {
            limit,
            reserved,
            free_spans: 200 * MIB,
            ..usage(Kind::Aligned, 300 * MIB)
        };
        assert_eq!(
            excess(usage, cache_bounds(allowance)),
            expected,
            "{usage:?}"
        );
    }
    for (reserved, bytes, goes_whole) in [
        (0, 60 * MIB, true),
        (0, 40 * MIB, false),
        (250 * MIB, 50 * MIB, false),
    ] {
        let usage = Usage {
            reserved,
            ..usage(Kind::Aligned, 300 * MIB)
        };
        assert_eq!(
            releases_region(usage, 100 * MIB, bytes),
            goes_whole,
            "{bytes}"
        );
    }
}

#[test]
fn free_spans_that_do_not_fit_go_back() {
    for (in_use, free_spans, expected) in [
        (0, 30 * MIB, 0),
        (0, 100 * MIB, 68 * MIB),
        (800 * MIB, 300 * MIB, 200 * MIB),
    ] {
        let usage = Usage {
            free_spans,
            ..usage(Kind::Aligned, in_use + free_spans)
        };
        assert_eq!(misfits(usage), expected, "{usage:?}");
    }
}

#[test]
fn a_tick_gives_back_all_spans_that_were_partly_written() {
    for (writes, reserved, expected) in [
        (Most, 0, 10 * MIB),
        (NextToNothing, 0, 10 * MIB),
        (Part, 0, 100 * MIB),
        (Part, 180 * MIB, 20 * MIB),
    ] {
        let usage = Usage {
            writes,
            reserved,
            free_spans: 100 * MIB,
            ..usage(Kind::Aligned, 200 * MIB)
        };
        assert_eq!(idle(usage, 10 * MIB), expected, "{usage:?}");
    }
}

#[test]
fn credit_is_at_most_the_first_and_half_of_what_is_filled() {
    let credit = |left: usize, filled: usize| Credit {
        left: left * MIB,
        filled: filled * MIB,
    };
    for (before, len, took_credit, after) in [
        (credit(0, 0), 20, true, credit(30, 20)),
        (credit(0, 0), 20, false, credit(10, 20)),
        (credit(40, 0), 1000, true, credit(540, 1000)),
    ] {
        assert_eq!(before.after_fill(len * MIB, took_credit), after);
        assert!(after.stretch() < Credit::most(after.filled));
    }
    assert_eq!(credit(10, 20).with_advance(), credit(60, 20));
    for (lost, after) in [(100, credit(490, 900)), (2000, credit(40, 0))] {
        assert_eq!(credit(540, 1000).after_losing(lost * MIB), after);
    }
}

#[test]
fn a_run_of_writes_tells_only_if_it_is_about_a_block_long() {
    for (block_len, written, if_huge, full, sparse) in [
        (MIB, 0, 0, false, false),
        (MIB, PAGE, 2 * MIB, false, false),
        (MIB, 2 * MIB, 2 * MIB, false, false),
        (MIB, 10 * MIB, 12 * MIB, true, false),
        (MIB, 10 * MIB, 32 * MIB, false, true),
        (100 * MIB, 10 * MIB, 12 * MIB, false, false),
        (100 * MIB, 28 * MIB, 28 * MIB, true, false),
    ] {
        let decided = (
            is_full(TRIAL_LEN, block_len, written, if_huge),
            is_sparse(written, if_huge, 2 * MIB),
        );
        assert_eq!(decided, (full, sparse), "{written} of {block_len}");
    }
}

#[test]
fn probes_span_a_sample_of_any_size() {
    for (pages, count, last) in [(1, 1, 0), (512, 8, 472), (8192, 8, 7672)] {
        assert_eq!(
            (probes(pages).count(), probes(pages).last()),
            (count, Some(last))
        );
    }
}

#[test]
fn writes_are_judged_over_the_whole_pool() {
    for (filled, unproven, written, expected) in [
        (0, 0, 0, Most),
        (GIB, 100 * MIB, 0, Most),
        (0, GIB, 40 * MIB, Most),
        (0, GIB, 6 * MIB, Part),
        (100 * MIB, GIB, 0, Part),
        (0, GIB, 32 * PAGE, NextToNothing),
    ] {
        let decided = writes(filled, unproven, 64 * MIB, written);
        assert_eq!(decided, expected, "{filled}, {written}");
    }
}

#[test]
fn a_block_is_kept_while_it_is_about_half_used() {
    for (size, block_size, stays) in [
        (0, 64, true),
        (600, 1024, true),
        (500, 1024, false),
        (1025, 1024, false),
    ] {
        assert_eq!(stays_in_block(size, block_size), stays, "{size}");
    }
}

#[test]
fn large_or_empty_blocks_are_zeroed_by_discarding() {
    for (size, is_resident, discards) in [
        (PAGE, false, false),
        (MIB, true, false),
        (MIB, false, true),
        (GIB, true, true),
    ] {
        assert_eq!(
            zeroes_by_discarding(size, || is_resident),
            discards,
            "{size}"
        );
    }
}

#[test]
fn waits_and_reviews_slow_down_and_end() {
    let millis = Duration::from_millis;
    assert_eq!(
        [0, 8, 1000].map(millis).map(next_nap),
        [NAP, millis(1), millis(10)]
    );
    assert_eq!(
        [0, 160, 60_000].map(millis).map(review_pause),
        [Some(millis(1)), Some(millis(10)), None]
    );
    assert_eq!(
        [0, 3000].map(millis).map(idle_tick),
        [millis(1), millis(1000)]
    );
}

#[test]
fn helpers_need_work_and_cpus() {
    for (len, cpus, helpers) in [
        (4 * MIB, 8, 0),
        (16 * MIB, 8, 3),
        (GIB, 2, 1),
        (GIB, NONE, MOST_HELPERS),
    ] {
        assert_eq!(populate_helpers(len, cpus), helpers, "{len}");
    }
}

#[test]
fn a_producer_is_held_by_what_waits() {
    let (idle, millis) = (
        Fences {
            stock: 9,
            ..Fences::default()
        },
        Duration::from_millis,
    );
    let running = |age| Fences {
        running_for: Some(millis(age)),
        ..idle
    };
    let with_stock = |stock| Fences { stock, ..idle };
    let hurried = Fences {
        is_hurried: true,
        ..idle
    };
    // In MiB: unfenced, fenced, in other threads, and the request.
    for ([unfenced, fenced, in_other_threads, size], fences, expected) in [
        ([0, 0, 0, 1], with_stock(0), No),
        ([255, 0, 0, 1], idle, No),
        ([256, 0, 0, 1], idle, For(PATIENCE)),
        ([256, 0, 0, 1], hurried, UntilTimeout),
        ([64, 0, 255, 1], idle, No),
        ([64, 0, 256, 1], idle, For(PATIENCE)),
        ([127, 0, 0, 1], running(9000), No),
        ([128, 0, 0, 1], running(0), UntilTimeout),
        ([0, 4000, 0, 1], running(500), For(millis(1500))),
        ([0, 4000, 0, 1], running(2000), No),
        ([1, 0, 0, 1], with_stock(1), For(PATIENCE)),
        ([31, 0, 0, 20], with_stock(0), No),
        ([32, 0, 0, 1], with_stock(0), UntilTimeout),
        ([20, 0, 0, 20], idle, For(Duration::from_nanos(MIB as u64))),
        ([19, 0, 0, 20], idle, No),
        ([0, 20, 0, 20], running(2), No),
    ] {
        let backlog = Backlog {
            unfenced: unfenced * MIB,
            fenced: fenced * MIB,
            in_other_threads: in_other_threads * MIB,
            cap: CAP,
        };
        assert_eq!(
            hold(backlog, fences, size * MIB),
            expected,
            "{backlog:?}, {fences:?}"
        );
    }
}

#[test]
fn the_threads_lists_are_bounded() {
    assert_eq!(waiting_list_growth(4 * KIB, 0, 0, CAP), Some(MIB));
    assert_eq!(
        waiting_list_growth(64 * MIB, 64 * MIB, CAP, CAP),
        Some(64 * MIB)
    );
    assert_eq!(waiting_list_growth(4 * KIB, CAP, CAP, CAP), None);
    assert_eq!(waiting_list_growth(4 * KIB, 0, 4 * CAP, CAP), None);
}

#[test]
fn a_transfers_pieces_are_whole_grains_within_the_limit() {
    for size in (0..40).flat_map(|log| [(1 << log) - 1, 1 << log]) {
        for limit in [0, 3 * MIB, 8 * MIB, 100 * MIB, usize::MAX] {
            let piece = piece_len(size, limit);
            assert!(piece > 0 && piece.is_multiple_of(COPY_GRAIN));
            assert!(piece * PIECES_IN_FLIGHT <= (limit / 4).clamp(512 * KIB, 32 * MIB));
        }
    }
    let helpers = [(MIB, 16), (4 * MIB, 16), (1 << 30, 2), (1 << 30, 64)]
        .map(|(size, cpus)| copy_helpers(size, cpus));
    assert_eq!(helpers, [0, 1, 1, 11]);
}
