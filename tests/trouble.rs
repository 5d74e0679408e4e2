//! Ordinary trouble with files: each kind gives the right answer, or a message that names its cause.

mod common;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use common::{cost, fixture, offsight_alone, printed, recorded, tools};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

/// What `eval` prints for `view.cols` on a core of `tour`.
fn eval(core: &Path) -> String {
    let mut command = offsight_alone();
    command.args(["eval", "view.cols", "--exe"]).arg(fixture("stops/tour/tour"));
    printed(&command.arg("--core").arg(core).output().unwrap())
}

fn stored(folder: &Path, name: &str, content: &[u8]) -> PathBuf {
    fs::write(folder.join(name), content).unwrap();
    folder.join(name)
}

fn packings(plain: &[u8]) -> [Vec<u8>; 4] {
    let mut xz = xz2::write::XzEncoder::new(Vec::new(), 1);
    let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    for encoder in [&mut xz as &mut dyn Write, &mut lz4, &mut gzip] {
        encoder.write_all(plain).unwrap();
    }
    [zstd::encode_all(plain, 1).unwrap(), xz.finish().unwrap(), lz4.finish().unwrap(), gzip.finish().unwrap()]
}

#[test]
fn a_compressed_core_gives_the_same_answer() {
    let folder = tempfile::tempdir().unwrap();
    for packed in packings(&fs::read(recorded("tour/main")).unwrap()) {
        let output = eval(&stored(folder.path(), "core", &packed));
        assert!(output.contains("view.cols = 3") && !output.contains("warning"), "{output}");
    }
}

#[test]
fn a_compressed_core_that_is_cut_short_or_damaged_says_so() {
    let folder = tempfile::tempdir().unwrap();
    for mut packed in packings(&fs::read(recorded("tour/main")).unwrap()) {
        let output = eval(&stored(folder.path(), "cut", &packed[..packed.len() / 2]));
        assert!(output.contains("truncated") || output.contains("does not unpack"), "{output}");
        packed[6..40].fill(0xff);
        let output = eval(&stored(folder.path(), "damaged", &packed));
        assert!(output.starts_with("error: ") && output.contains("compressed"), "{output}");
    }
}

#[test]
fn an_endless_archive_of_something_else_is_refused_at_its_first_block() {
    let folder = tempfile::tempdir().unwrap();
    let terabyte = zstd::encode_all(&vec![0; 64 << 20][..], 1).unwrap().repeat(16 << 10);
    assert!(eval(&stored(folder.path(), "zeros.zst", &terabyte)).contains("what it holds is not a core"));
}

#[test]
fn a_core_from_another_architecture_is_named_as_such() {
    const RISC_V: u8 = 243;
    let (folder, mut core) = (tempfile::tempdir().unwrap(), fs::read(recorded("tour/main")).unwrap());
    core[18] = RISC_V;
    assert!(eval(&stored(folder.path(), "core", &core)).contains("from another processor"));
}

#[test]
fn files_can_move_together_to_a_folder_with_any_name() {
    let folder = tempfile::Builder::new().prefix("größe und 長さ ").tempdir().unwrap();
    fs::copy(fixture("stops/tour/tour"), folder.path().join("tour")).unwrap();
    let core = stored(folder.path(), "kern 1 ø.core", &fs::read(recorded("tour/main")).unwrap());
    let expressions = stored(folder.path(), "à voir.txt", "\u{feff}view.cols\r\n\r\nview.rows".as_bytes());
    let output = offsight_alone()
        .args(["eval", "--no-compile", "--core"])
        .arg(core)
        .arg("--file")
        .arg(expressions)
        .output()
        .unwrap();
    assert!(output.status.success() && printed(&output).ends_with("view.cols = 3\nview.rows = 2\n"), "{output:?}");
}

#[test]
fn a_cache_that_cannot_be_made_is_no_error() {
    let folder = tempfile::tempdir().unwrap();
    let [packed, ..] = packings(&fs::read(recorded("tour/main")).unwrap());
    let mut command = offsight_alone();
    command.env("XDG_CACHE_HOME", stored(folder.path(), "a file", b""));
    command.args(["eval", "view.cols", "--no-compile", "--exe"]).arg(fixture("stops/tour/tour"));
    let output = command.arg("--core").arg(stored(folder.path(), "core.zst", &packed)).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

#[test]
fn a_disk_that_is_full_is_named_as_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let [packed, ..] = packings(&fs::read(recorded("tour/main")).unwrap());
    let (core, snapshot) = (stored(folder.path(), "core.zst", &packed), folder.path().join("snapshot"));
    let without_room =
        |command: &Command| printed(&cost::after("trap '' XFSZ; ulimit -f 1", command).output().unwrap());
    let output = without_room(offsight_alone().args(["eval", "view.cols", "--core"]).arg(core));
    assert!(output.contains("cannot be unpacked") && output.contains("free disk space"), "{output}");
    let output =
        without_room(offsight_alone().args(["snapshot", "--core"]).arg(recorded("tour/main")).arg("-o").arg(&snapshot));
    assert!(output.contains("File too large") && !snapshot.exists(), "{output}");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn damaged_debug_info_is_named_as_the_cause_of_a_missing_variable() {
    let (folder, source) = (tempfile::tempdir().unwrap(), fixture("suites/tour.cpp"));
    let executable = tools::build("gcc", &source, &[], folder.path());
    let core = tools::dump(&executable, &source, "main");
    let mut bytes = fs::read(&executable).unwrap();
    let file = ElfFile64::<Endianness>::parse(&bytes[..]).unwrap();
    let (start, _) = file.section_by_name(".debug_info").unwrap().file_range().unwrap();
    bytes[start as usize + 200..][..100].fill(0xff);
    fs::write(&executable, bytes).unwrap();
    let output = printed(&offsight_alone().args(["eval", "view", "--core"]).arg(core).output().unwrap());
    for said in ["warning: the debug info of `tour` is damaged", "help: the debug info of `tour` is damaged"] {
        assert!(output.contains(said), "{output}");
    }
}
