//! Every lane of a GPU's dump.

use std::fs::File;
use std::process::Output;

use crate::common::{fixture, offsight, printed};

/// Three blocks of 8 × 8 threads, of which the last two in each have exited.
fn on_blur(arguments: &[&str]) -> Output {
    let mut dump = tempfile::NamedTempFile::new().unwrap();
    let packed = File::open(fixture("cuda/blur-debug.nvcore.xz")).unwrap();
    std::io::copy(&mut xz2::read::XzDecoder::new(packed), &mut dump).unwrap();
    let output = offsight().args(arguments).args(["--no-compile", "--core"]).arg(dump.path()).output().unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    output
}

#[test]
fn lanes_in_different_functions_find_the_kernels_variables() {
    let output = on_blur(&["where", "row < 2 && col % 8 == 5"]);
    assert_eq!(printed(&output), "block (0..=2,0,0) thread (5,0..=1,0)\n6 matches in 186 lanes\n");
}

#[test]
fn lanes_outside_a_function_are_counted_and_matches_come_in_order() {
    let output = on_blur(&["where", "--json", "--frame", "park", "threadIdx.x == 3 && threadIdx.y == 1"]);
    let line = |block| format!("{{\"block\":[{block},0,0],\"thread\":[3,1,0],\"grid\":1}}\n");
    assert_eq!(str::from_utf8(&output.stdout).unwrap(), [0, 1, 2].map(line).concat());
    assert!(printed(&output).contains("139 lanes have no frame for this"), "{}", printed(&output));
}
