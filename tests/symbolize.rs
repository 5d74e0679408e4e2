//! `symbolize`, in host and device code.

mod common;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use common::tools::{build, run};
use common::{fixture, offsight, printed};
use offsight::{Options, Symbolizer};
use serde_json::{Value, json};

const OPTIMISED: &str = "fixtures/stops/cpp_optimised/cpp_optimised";

fn symbolize(arguments: &[&str]) -> Output {
    offsight().args(["symbolize", "--exe"]).args(arguments).output().unwrap()
}

fn with_input(command: &mut Command, input: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    command.stdin(file.reopen().unwrap()).output().unwrap()
}

fn json_lines(output: &Output) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

fn unpacked(sample: &str, folder: &Path) -> PathBuf {
    let mut packed = xz2::read::XzDecoder::new(std::fs::File::open(fixture(&format!("offload/{sample}.xz"))).unwrap());
    std::io::copy(&mut packed, &mut std::fs::File::create(folder.join(sample)).unwrap()).unwrap();
    folder.join(sample)
}

#[test]
fn inlined_calls_come_before_their_function() {
    let frames = "inlined(int, Range const&)\n./cpp_optimised.cpp:27:9\nmain\n./cpp_optimised.cpp:42:12\n\n";
    let output = symbolize(&[OPTIMISED, "0x10e0", "main+0xa0", "4320", "5"]);
    assert_eq!(printed(&output), format!("{frames}{frames}{frames}??\n??:0:0\n\n"));
    assert!(output.status.success());
}

#[test]
fn json_is_llvm_symbolizers() {
    let file = "./cpp_optimised.cpp";
    let expected = json!({"Address": "0x10e0", "ModuleName": OPTIMISED, "Symbol": [
        {"Column": 9, "Discriminator": 0, "FileName": file, "FunctionName": "inlined(int, Range const&)", "Line": 27,
         "StartAddress": "", "StartFileName": file, "StartLine": 26},
        {"Column": 12, "Discriminator": 0, "FileName": file, "FunctionName": "main", "Line": 42,
         "StartAddress": "0x1040", "StartFileName": file, "StartLine": 36},
    ]});
    assert_eq!(printed(&symbolize(&[OPTIMISED, "--json", "0x10e0", "0x10e0"])), format!("[{expected},{expected}]\n"));
    let output = with_input(offsight().args(["symbolize", "--exe", OPTIMISED, "--json"]), &b"0x10e0\n".repeat(3000));
    assert!(printed(&output) == format!("{expected}\n").repeat(3000));
}

#[test]
fn each_line_is_answered_before_the_next_is_sent() {
    let mut command = offsight();
    command.args(["symbolize", "--exe", OPTIMISED, "--json"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut input, mut answers) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    // The first write ends inside the second address.
    for (sent, address) in [("0x10e0\n0x10", "0x10e0"), ("40\n", "0x1040")] {
        input.write_all(sent.as_bytes()).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&answers.next().unwrap().unwrap()).unwrap()["Address"], address);
    }
    drop(input);
    assert!(child.wait().unwrap().success());
}

#[test]
fn every_line_gets_an_answer_whatever_it_holds() {
    let input = b"\xef\xbb\xbf0x1040\r\n\n0xfffffffffffffffff\nno\x1b[2J\xff\"\xc2\x9b\nCODE 0x1040";
    let output = with_input(offsight().args(["symbolize", "--exe", OPTIMISED, "--json"]), input);
    let names = Vec::from_iter(json_lines(&output).iter().map(|it| it["Symbol"][0]["FunctionName"].clone()));
    assert_eq!(names, [json!("main"), json!(""), json!(""), Value::Null, json!("main")]);
    assert_eq!(output.status.code(), Some(1));
    assert!(printed(&output).contains("`0xfffffffffffffffff` is not an address"));
    assert!(!printed(&output).contains(['\x1b', '\u{9b}']));

    let endless = with_input(offsight().args(["symbolize", "--exe", OPTIMISED]), &[b'1'; 100_000]);
    assert!(printed(&endless).contains("longer than 65536 bytes") && endless.status.code() == Some(2));
}

#[test]
fn a_file_without_code_is_refused() {
    for (file, why) in
        [("Cargo.toml", "not an ELF file"), ("fixtures", "not a regular file"), ("no such", "No such file")]
    {
        let output = symbolize(&[file, "0"]);
        assert!(printed(&output).contains(why) && output.status.code() == Some(2), "{}", printed(&output));
    }
}

#[test]
fn rust_and_c_names_are_readable() {
    for (mangled, readable) in [
        ("_ZN3app14Grid$LT$u8$GT$4fill17h0123456789abcdefE", "app::Grid<u8>::fill"),
        ("_RNvNtCs1234_3app4grid4fill", "app::grid::fill"),
        ("_Render", "_Render"),
    ] {
        assert_eq!(offsight_image::demangle(mangled), readable);
    }
}

#[test]
fn an_architecture_chooses_the_kernel_over_its_stub() {
    let folder = tempfile::tempdir().unwrap();
    let binary = unpacked("kernels-clang-hip", folder.path());
    let mut device = Symbolizer::open_device(&binary, "gfx90a", &Options::default()).unwrap();
    let kernel = device.symbolize_in("_ZN3app5plainEPii", 0).unwrap();
    assert_eq!((&*kernel[0].function, kernel[0].line), ("app::plain(int*, int)", 20));
    let start = kernel[0].start_address.unwrap();
    let body = device.symbolize(&Vec::from_iter((start..start + 0x800).step_by(4))).unwrap();
    assert!(body.iter().flatten().any(|frame| frame.file.ends_with("kernels.hip") && frame.line == 22));

    let output = symbolize(&[binary.to_str().unwrap(), "--arch", "sm_90", "0"]);
    assert!(printed(&output).contains("choose one of gfx908, gfx90a"), "{}", printed(&output));
}

#[test]
fn a_cubins_places_go_by_symbol() {
    let folder = tempfile::tempdir().unwrap();
    let binary = unpacked("kernels-nvcc-lz4.o", folder.path());
    let mut device = Symbolizer::open_device(&binary, "sm_90", &Options::default()).unwrap();
    assert!(device.symbolize(&[0x10]).unwrap_err().remedy.contains("SYMBOL+OFFSET"));
    let frames = device.symbolize_in("c_kernel", 0x10).unwrap();
    assert_eq!((&*frames[0].function, frames[0].start_address), ("c_kernel", Some(0)));
    assert!(device.symbolize_in("c_kernel", 0x10000).unwrap_err().cause.contains("bytes long"));
}

#[test]
#[ignore = "needs g++, clang and llvm-symbolizer"]
fn every_address_agrees_with_llvm_symbolizer() {
    let builds: [(&str, &[&str]); 5] = [
        ("gcc", &["-O2", "-gz"]),
        ("gcc", &["-O2", "-gdwarf-4"]),
        ("gcc", &["-O2", "-flto"]),
        ("clang", &["-O2"]),
        ("clang", &["-O2", "-gsplit-dwarf"]),
    ];
    for (compiler, flags) in builds {
        let folder = tempfile::tempdir().unwrap();
        let binary = build(compiler, &fixture("suites/cpp_optimised.cpp"), flags, folder.path());
        let symbols = run(Command::new("nm").arg("-S").arg(&binary));
        let code = symbols.lines().filter_map(|line| match Vec::from_iter(line.split(' '))[..] {
            [start, size, "T" | "t", _] => Some([start, size].map(|hex| u64::from_str_radix(hex, 16).unwrap())),
            _ => None,
        });
        let input = String::from_iter(code.flat_map(|[start, size]| start..start + size).map(|at| format!("{at}\n")));
        let answers = |command: &mut Command| {
            let mut all = json_lines(&with_input(command.arg(&binary), input.as_bytes()));
            // LLVM does not read a `DW_AT_decl_file` that is an implicit constant.
            for frame in all.iter_mut().flat_map(|answer| answer["Symbol"].as_array_mut().unwrap()) {
                frame["StartFileName"].take();
            }
            all
        };
        let ours = answers(offsight().args(["symbolize", "--json", "--exe"]));
        let theirs = answers(Command::new("llvm-symbolizer-22").args(["--output-style=JSON", "--obj"]));
        assert!(ours.len() == theirs.len() && ours.len() > 100);
        ours.iter().zip(&theirs).for_each(|(ours, theirs)| assert_eq!(ours, theirs, "{compiler} {flags:?}"));
    }
}
