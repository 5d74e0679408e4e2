//! Inputs that are whole files.

use offsight::Session;

use crate::fixtures::{self, all_in, explore, options, temporary};

/// Each snapshot also with its own note renamed, which leaves an ordinary core.
pub fn cores() -> Vec<Vec<u8>> {
    let mut seeds = all_in("fixtures/stops/tour", ".core");
    for mut plain in seeds.clone() {
        let owner = plain.windows(8).position(|bytes| bytes == b"OFFSIGHT").unwrap();
        plain[owner] = b'X';
        seeds.push(plain);
    }
    seeds
}

pub fn core(input: &[u8]) -> bool {
    let executable = fixtures::path("fixtures/stops/tour/tour");
    let Ok(mut session) = Session::open_core(&temporary("core", input), Some(&executable), &options()) else {
        return false;
    };
    let _ = session.warnings();
    explore(&mut session)
}
