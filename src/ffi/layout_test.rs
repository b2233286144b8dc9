//! Checks that Rust lays the structs out as `tests/layout.txt` says. C and Haskell check it too.

use super::control::pinfold_stats;
use super::error::pinfold_error;
use super::lookup::pinfold_info;
use memoffset::offset_of;

macro_rules! describe {
    ($name:ident: $($field:ident),+) => {
        [
            format!("{} {}\n", stringify!($name), size_of::<$name>()),
            $(format!("{}.{} {}\n", stringify!($name), stringify!($field), offset_of!($name, $field))),+
        ]
        .concat()
    };
}

#[test]
fn structs_have_the_recorded_layout() {
    let actual = [
        describe!(pinfold_error: status, message),
        describe!(pinfold_info: base, size, origin, kind),
        describe!(pinfold_stats: live_bytes, held_bytes, peak_held_bytes, limit_bytes, invalid_frees),
    ];
    assert_eq!(actual.concat(), include_str!("../../tests/layout.txt"));
}
