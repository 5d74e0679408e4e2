//! Inputs that are whole files.

use offsight::{Locator, Session};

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

pub fn containers() -> Vec<Vec<u8>> {
    all_in("fixtures/offload", ".xz")
}

pub fn container(input: &[u8]) -> bool {
    let Ok(locator) = Locator::open(&temporary("binary", input), &options()) else { return false };
    let all = locator.locate("*").map(|found| found.locations).unwrap_or_default();
    for location in all.iter().filter(|location| location.is_device).take(3) {
        let _ = locator.locate(&location.name);
        let _ = location
            .file
            .as_ref()
            .zip(location.line)
            .map(|(file, line)| locator.locate_line(file, line.saturating_add(2)));
    }
    let _ = locator.locate("misspelt");
    !all.is_empty()
}
