//! Arrays for numpy, and pictures.

use std::fs;
use std::io::Cursor;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use offsight::{Canceller, Scan, ScanExports};

use crate::common::{self, open, tools};
use crate::{read_npy, to_npy};

#[test]
fn an_array_has_the_type_and_shape_of_its_value() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut session) = (folder.path().join("größe 1.npy"), open("std_containers/main"));
    let mut export = |scan: Scan| {
        session.scan_numbers(&scan, &to_npy(&path)).unwrap();
        read_npy(&path)
    };
    let header =
        |descr: &str, shape: &str| format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}");
    assert_eq!(export(Scan::new("corners")), (header("<i2", "(4,)"), vec![9, 0, 8, 0, 7, 0, 6, 0]));
    assert_eq!(export(Scan::new("sieve[i]").over("i in 69..71")), (header("|b1", "(2,)"), vec![1, 0]));
    assert_eq!(export(Scan::new("corners").over("i in 0..3")).0, header("<i2", "(3, 4)"));
    assert_eq!(export(Scan::new("i ? z : w").over("i in 0..2")).0, header("<c16", "(2,)"));
}

#[test]
fn a_failed_or_cancelled_export_leaves_the_old_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut exports = to_npy(&folder.path().join("old.npy"));
    exports.png = Some(folder.path().join("new.png"));
    fs::write(folder.path().join("old.npy"), "old").unwrap();
    let canceller = Arc::new(OnceLock::<Canceller>::new());
    let listener = std::panic::AssertUnwindSafe(canceller.clone());
    let mut session = common::open_with("std_containers/main", |options| {
        options.on_progress(move |progress| {
            let _whole = &listener;
            if progress.task == "scanning" && progress.done > 1000 {
                listener.get().unwrap().cancel();
            }
        });
    });
    canceller.set(session.canceller()).unwrap();
    let failing = [
        (Scan::new("primes[i]").over("i in 0..7"), "out of range"),
        (Scan::new("rows"), "ragged"),
        (Scan::new("i").over("i in 0..3").over("j in 0..=i"), "ragged"),
        (Scan::new("(__int128)i").over("i in 0..3"), "numpy has no type"),
        (Scan::new("i").over("i in 0..1000000"), "cancelled"),
    ];
    for (scan, cause) in failing {
        let error = session.scan_numbers(&scan, &exports).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        assert_eq!(fs::read(folder.path().join("old.npy")).unwrap(), b"old");
    }
}

#[test]
fn nans_and_missing_values_have_colours_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut exports) = (folder.path().join("map.png"), ScanExports::default());
    exports.png = Some(path.clone());
    let mut session = open("tour/main");
    let mut pixels = |text: &str| {
        session.scan_numbers(&Scan::new(text).over("i in 0..3").over("j in 0..4"), &exports).unwrap();
        let mut reader = png::Decoder::new(Cursor::new(fs::read(&path).unwrap())).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        reader.next_frame(&mut bytes).unwrap();
        [[255, 30, 20], [170; 3]].map(|colour| bytes.as_chunks().0.iter().filter(|pixel| **pixel == colour).count())
    };
    assert_eq!(pixels("i * j"), [0, 0]);
    let (cell, key) = (48 * 48, 13 * 13);
    assert_eq!(pixels("std::sqrt(samples[i * 4 + j])"), [2 * cell + key, 4 * cell + key]);
}

#[test]
#[ignore = "needs python3 with numpy"]
fn numpy_loads_an_exported_accessor() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cube.npy");
    let script = "import numpy, sys
cube = numpy.load(sys.argv[1])
assert cube.dtype == numpy.int32 and cube.shape == (8, 6, 7), (cube.dtype, cube.shape)
assert (cube == 999 + numpy.arange(cube.size).reshape(cube.shape)).all() and cube[5, 3, 4] == 1234";
    for (stop, accessor) in [("sycl_first/kernel", "anAccessor"), ("sycl_first/host", "onHost")] {
        tools::run(
            common::offsight().args(["table", accessor, "--core"]).arg(common::recorded(stop)).arg("--npy").arg(&path),
        );
        tools::run(Command::new(tools::toolchain("checks/bin/python3")).args(["-c", script]).arg(&path));
    }
}
