use super::*;
use Hold::{For, No, UntilTimeout};

const CAP: usize = 256 * MIB;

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
