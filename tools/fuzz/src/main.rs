//! Runs the target that `OFFSIGHT_FUZZ` names under libFuzzer. `tools/fuzz/run.sh` builds and starts it.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use offsight_fuzz::{FuzzTarget, TARGETS};

static TARGET: LazyLock<&FuzzTarget> = LazyLock::new(|| {
    let names: Vec<&str> = TARGETS.iter().map(|target| target.name).collect();
    offsight_fuzz::target(&env::var("OFFSIGHT_FUZZ").unwrap_or_default())
        .unwrap_or_else(|| panic!("the targets are {names:?}"))
});

fn write_seeds() {
    let Some(corpus) = env::var_os("OFFSIGHT_FUZZ_CORPUS").map(PathBuf::from) else { return };
    for (number, seed) in (TARGET.seeds)().iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
