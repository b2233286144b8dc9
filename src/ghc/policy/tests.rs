use super::Need::*;
use super::Placement::*;
use super::*;

/// One capability with `-A1m`, a small heap, and nothing of ours allocated.
const FRESH: Snapshot = Snapshot {
    capabilities: 1,
    nursery_bytes: MIB,
    large_quota_bytes: MIB,
    old_factor: 2.0,
    heap_bytes: MIB,
    quota: FIRST_QUOTA,
    can_track: true,
    groups: 0,
    limit: usize::MAX,
    shared_bytes: 0,
    young_nursery_bytes: 0,
    young_large_bytes: 0,
    survived_bytes: 0,
    old_bytes: 0,
    kept_bytes: 0,
    minors_since_major: 0,
};

macro_rules! with {
    ($($field:ident: $value:expr),*) => { Snapshot { $($field: $value,)* ..FRESH } };
}

fn request(need: Need, bytes: usize) -> Request {
    Request {
        need,
        bytes,
        can_keep_chunk: true,
    }
}

#[test]
#[rustfmt::skip]
fn placements() {
    let spent = with!(shared_bytes: 9 * MIB);
    let busy = with!(young_nursery_bytes: 1);
    for (need, bytes, now, expected) in [
        (Plain, 100, FRESH, Chunk(512 * KIB)),
        (Plain, SMALL, FRESH, Chunk(512 * KIB)),
        (Plain, SMALL + 1, FRESH, Alone),
        (Plain, 100, spent, Heap),
        (Plain, SMALL + 1, spent, Alone),
        (Plain, 100, with!(shared_bytes: 9 * MIB, capabilities: 2), Chunk(512 * KIB)),
        (Plain, 100, with!(shared_bytes: 9 * MIB, nursery_bytes: 64 * MIB), Chunk(512 * KIB)),
        (Plain, 100, with!(limit: MIB), Chunk(16 * KIB)),
        (Plain, 5000, with!(limit: MIB), Tracked(32 * KIB)),
        (Plain, 100, with!(limit: 64 * MIB, shared_bytes: 8 * MIB), Tracked(64 * KIB)),
        (Plain, MIB, with!(groups: MOST_GROUPS), Tracked(4 * MIB)),
        (Exact, 100, FRESH, Tracked(64 * KIB)),
        (Exact, 100, busy, Shared(512 * KIB)),
        (Exact, 100, with!(young_nursery_bytes: 1, shared_bytes: 9 * MIB), Tracked(64 * KIB)),
        (Exact, 100, with!(can_track: false), Alone),
        (Exact, MIB, busy, Alone),
        (Unshared, 100, busy, Alone),
        (Unshared, 100, with!(groups: MOST_GROUPS), Tracked(64 * KIB)),
    ] {
        let placed = place(request(need, bytes), &now);
        assert_eq!(placed, expected, "{need:?} of {bytes} in {now:?}");
    }
}

#[test]
fn a_request_that_takes_no_chunk_gets_none() {
    let request = Request {
        can_keep_chunk: false,
        ..request(Plain, 100)
    };
    assert_eq!(place(request, &FRESH), Heap);
    assert_eq!(place(request, &with!(limit: 64 * MIB)), Tracked(64 * KIB));
}

/// Takes all the sharing that the policy will give, and compares it with the bound in the manual.
#[test]
fn sharing_never_passes_its_bound() {
    for capabilities in [1, 2, 8, 64] {
        for nursery_bytes in [16 * KIB, 4 * MIB, 64 * MIB] {
            for limit in [0, 1, 4096, 3 * MIB, 100 * MIB, usize::MAX] {
                for need in [Plain, Exact] {
                    let mut now = with!(capabilities: capabilities, nursery_bytes: nursery_bytes, limit: limit, young_nursery_bytes: 1);
                    while let bytes @ 1.. = place(request(need, 1), &now).shared_bytes() {
                        now.shared_bytes += bytes;
                    }
                    let bound = (8 * MIB * capabilities + nursery_bytes / 2).min(limit / 8);
                    assert!(now.shared_bytes <= bound, "{now:?}");
                    assert!(now.shared_bytes >= bound / 2, "{now:?}");
                }
            }
        }
    }
}

#[test]
#[rustfmt::skip]
fn minor_collections() {
    for (now, expected) in [
        (FRESH, false),
        (with!(young_nursery_bytes: MIB - 1), false),
        (with!(young_nursery_bytes: MIB), true),
        (with!(young_large_bytes: MIB), true),
        (with!(young_large_bytes: 3 * MIB, survived_bytes: MIB), false),
        (with!(young_large_bytes: 4 * MIB, survived_bytes: 9 * MIB), true),
        (with!(young_large_bytes: 7 * MIB, quota: 4 * MIB, capabilities: 2), false),
        (with!(young_large_bytes: 8 * MIB, quota: 4 * MIB, capabilities: 2), true),
        (with!(young_nursery_bytes: 63 * MIB, nursery_bytes: 64 * MIB), false),
        (with!(young_nursery_bytes: 64 * MIB, nursery_bytes: 64 * MIB), true),
        (with!(young_large_bytes: 31 * MIB, large_quota_bytes: 32 * MIB), false),
        (with!(young_large_bytes: MIB / 2, limit: 4 * MIB), false),
        (with!(young_large_bytes: MIB / 2 + 1, limit: 4 * MIB), true),
        (with!(limit: 0), false),
    ] {
        assert_eq!(wants_minor(&now), expected, "{now:?}");
    }
}

#[test]
fn quotas_settle_between_their_bounds() {
    for (run_per_mib, collection, expected) in [
        (60, 1, MIB),
        (60, 30, 3 * MIB),
        (1, 900, 7 * MIB),
        (0, 0, MIB),
    ] {
        let mut now = FRESH;
        for _ in 0..60 {
            now.young_large_bytes = now.quota;
            let run = Duration::from_micros(run_per_mib).mul_f64(now.quota as f64 / MIB as f64);
            now.quota = next_quota(&now, run, Duration::from_micros(collection));
        }
        assert!(now.quota.abs_diff(expected) < KIB, "{now:?}");
    }
}

#[test]
#[rustfmt::skip]
fn major_collections() {
    for (now, expected) in [
        (FRESH, false),
        (with!(old_bytes: 4 * MIB), false),
        (with!(old_bytes: 4 * MIB + 1), true),
        (with!(old_bytes: 100 * MIB, heap_bytes: 100 * MIB), false),
        (with!(old_bytes: 101 * MIB, heap_bytes: 100 * MIB), true),
        (with!(old_bytes: 101 * MIB, heap_bytes: 100 * MIB, old_factor: 3.0), false),
        (with!(old_bytes: 100 * MIB, kept_bytes: 50 * MIB), false),
        (with!(old_bytes: 102 * MIB, kept_bytes: 50 * MIB), true),
        (with!(minors_since_major: 1000), false),
        (with!(minors_since_major: 1000, shared_bytes: 9 * MIB), true),
        (with!(minors_since_major: 1000, shared_bytes: 9 * MIB, heap_bytes: 2 * MIB), false),
    ] {
        assert_eq!(wants_major(&now), expected, "{now:?}");
    }
}

#[test]
fn dissolving() {
    for (live, members, was_left_part_full, expected) in [
        (0, 0, true, false),
        (9, 9, false, false),
        (8, 9, false, true),
        (9, 9, true, true),
    ] {
        assert_eq!(should_dissolve(live, members, was_left_part_full), expected);
    }
}
