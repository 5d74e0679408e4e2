//! `explain` without debug info. The cases that no real dump has are edits of Triton's.

use serde_json::{Value, json};

use crate::common::tools::{run, toolchain};
use crate::common::{fixture, offsight_alone, printed};
use crate::dump::{CUBIN, DEVICES, Dump, GLOBAL_MEMORY, LANES, Section, WARPS, number, saved, set_word};

const REGISTERS: u32 = 5;
const PREDICATES: u32 = 17;
const PARAMETERS: u32 = 18;
/// The kernel's first argument, `src`.
const SOURCE: u64 = 0x7fd9_dfe0_0000;
/// `LDG.E R5, desc[UR4][R4.64]`, which faulted, and `LEA R6, P0, R0, UR6, 0x2`, which the warp ran next.
const LOAD: u64 = 0x0000_0004_0405_7981;
const NEXT: u64 = 0x0000_0006_0006_7c11;

fn explained(dump: &Dump, arguments: &[&str]) -> Value {
    let file = saved(&dump.bytes());
    let output =
        offsight_alone().args(["explain", "--json", "--core"]).arg(file.path()).args(arguments).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", printed(&output)))
}

fn who(dump: &Dump) -> Value {
    let found = explained(dump, &[]);
    json!([found["cause"], found["thread"][0], found["address"]])
}

fn address(index: i64) -> String {
    format!("{:#x}", SOURCE.wrapping_add_signed(4 * index))
}

/// The section of this kind of each lane, with the lane's `threadIdx.x`.
fn of_lanes(dump: &mut Dump, kind: u32) -> impl Iterator<Item = (u64, &mut Section)> {
    let tables = dump.sections.clone();
    dump.of_kind(kind).map(move |section| {
        let lanes = &tables[section.table as usize];
        (number(&lanes.data[section.row as usize * lanes.entry_size..], 20..24), section)
    })
}

/// Triton's dump, as it would be had each lane loaded `base[index(thread)]`.
fn gather(base: u64, index: impl Fn(i64) -> i64) -> Dump {
    let mut dump = Dump::read("triton");
    dump.of_kind(PARAMETERS).for_each(|section| section.data[..8].copy_from_slice(&base.to_le_bytes()));
    for (thread, section) in of_lanes(&mut dump, REGISTERS) {
        let index = index(thread as i64);
        section.data[8..16].copy_from_slice(&index.to_le_bytes());
        set_word(&mut section.data, 16, base.wrapping_add_signed(4 * index) as u32);
    }
    dump
}

fn with_memory(mut dump: Dump) -> Dump {
    dump.sections.push(Section { kind: GLOBAL_MEMORY, address: SOURCE, data: vec![0; 8192], ..Section::default() });
    dump
}

fn with_instruction(mut dump: Dump, old: u64, new: u64) -> Dump {
    let find = |section: &Section| section.data.windows(8).position(|bytes| bytes == old.to_le_bytes());
    let (at, cubin) = dump.of_kind(CUBIN).find_map(|section| Some((find(section)?, section))).unwrap();
    cubin.data[at..at + 8].copy_from_slice(&new.to_le_bytes());
    dump
}

#[test]
fn a_load_that_overwrote_its_address_still_has_a_lane_and_an_address() {
    let dump = Dump::read("triton");
    let found = explained(&dump, &[]);
    assert_eq!(who(&dump), json!(["bad-address", 77, address(1 << 40)]));
    assert_eq!(found["notes"][0], "the address is 4 TiB past argument 0: index 1099511627776, for elements of 4 bytes");
    assert_eq!(found["kernel"]["arguments"][1], json!({ "name": null, "type": null, "value": "0x7fd9dfe00200" }));

    let session = dump.open();
    assert_eq!(session.lane().unwrap().thread, [77, 0, 0]);
    let groups = session.lane_groups().unwrap();
    assert_eq!(groups.iter().filter(|group| group.is_at_fault).map(|group| group.count).sum::<usize>(), 1);
}

#[test]
fn the_dumps_memory_shows_which_lanes_left_it() {
    let past = |thread| if thread >= 90 { 2048 + thread - 90 } else { thread };
    let found = explained(&with_memory(gather(SOURCE, past)), &[]);
    assert_eq!(json!([found["thread"][0], found["address"]]), json!([90, address(2048)]));
    assert!(found["summary"].as_str().unwrap().contains("thread (90,0,0) and 5 more of its warp"));
    assert_eq!(found["notes"][1], "it lies just past the end of the nearest device memory, 8 KiB at 0x7fd9dfe00000");
    let before = with_memory(gather(SOURCE, |thread| if thread == 70 { -1 } else { thread }));
    assert_eq!(who(&before), json!(["bad-address", 70, address(-1)]));
}

#[test]
fn a_null_argument_is_every_lanes_fault() {
    let dump = gather(0, |thread| thread);
    assert_eq!(who(&dump), json!(["null-pointer", 64, "0x100"]));
}

#[test]
fn a_misaligned_access_goes_by_its_size() {
    let mut dump = gather(SOURCE, |thread| thread);
    dump.of_kind(LANES).flat_map(Section::rows).filter(|row| row[32] != 0).for_each(|row| set_word(row, 32, 6));
    of_lanes(&mut dump, REGISTERS).filter(|(thread, _)| *thread == 81).for_each(|(_, section)| section.data[16] += 2);
    assert_eq!(who(&dump), json!(["bad-address", 81, format!("{:#x}", SOURCE + 4 * 81 + 2)]));
}

#[test]
fn a_lane_that_its_predicate_held_back_is_not_blamed() {
    let wild = gather(SOURCE, |thread| if thread == 66 || thread == 77 { 1 << 40 } else { thread });
    let mut guarded = with_instruction(wild.clone(), LOAD, LOAD & !0x7000 | 0x3000);
    of_lanes(&mut guarded, PREDICATES)
        .for_each(|(thread, section)| set_word(&mut section.data, 12, (thread != 66).into()));
    assert_eq!(who(&guarded), json!(["bad-address", 77, address(1 << 40)]));
    // P0 has been set again since.
    assert_eq!(who(&with_instruction(wild, LOAD, LOAD & !0x7000))[1], json!(null));
}

#[test]
fn what_is_not_certain_is_not_said() {
    let unknown = json!(["bad-address", null, null]);
    // A light dump does not show whether there was memory 4 GiB further on.
    let light = gather(SOURCE, |thread| if thread == 77 { 1 << 30 } else { thread });
    assert_eq!(who(&light), unknown);
    let highest =
        format!("the highest address is {}, 4 GiB past argument 0, in block (0,0,0) thread (77,0,0)", address(1 << 30));
    assert_eq!(explained(&light, &[])["notes"][1], highest);

    let triton = || Dump::read("triton");
    let (overwrites_index, branch, unknown_instruction) = (NEXT & !0xff_0000 | 0x3_0000, 0x0947, 0x7123);
    for next in [overwrites_index, branch, unknown_instruction] {
        assert_eq!(who(&with_instruction(triton(), NEXT, next)), unknown, "{next:#x}");
    }
    let mut other_gpu = triton();
    other_gpu.of_kind(DEVICES).flat_map(Section::rows).for_each(|row| set_word(row, 56, 13));
    assert_eq!(who(&other_gpu), unknown);
    let mut no_pc = triton();
    no_pc.of_kind(WARPS).flat_map(Section::rows).for_each(|row| set_word(row, 24, 0));
    assert_eq!(who(&no_pc), unknown);
}

#[test]
fn arguments_have_the_types_of_the_mangled_name_or_of_debug_info() {
    let found = explained(&Dump::read("blur-lineinfo"), &[]);
    assert_eq!(
        json!([found["address"], found["thread"], found["frame"]["line"]]),
        json!(["0xdead0000", [5, 2, 0], 58])
    );
    assert_eq!(found["notes"][0], "the address is argument 5");
    let arguments = &found["kernel"]["arguments"];
    assert_eq!(
        json!([arguments[4], arguments[5]["type"]]),
        json!([{ "name": null, "type": "float", "value": "0.5" }, "float const*"])
    );
    for name in ["blur-debug", "blur-clang"] {
        let found = explained(&Dump::read(name), &[]);
        assert_eq!(json!([found["address"], found["kernel"]["arguments"][4]["value"]]), json!(["0xdead0000", "0.5"]));
    }
    let taps = &explained(&Dump::read("blur-debug"), &[])["kernel"]["arguments"][2];
    assert_eq!(json!([taps["name"], taps["value"]]), json!(["taps", "{7, 11, 13, 17}"]));
}

#[test]
#[ignore = "needs g++"]
fn the_hosts_debug_info_counts_if_it_is_for_the_same_code() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"struct Output { float *data; };
        asm(".pushsection .nv_fatbin, \"a\"; .incbin \"fatbin\"; .popsection");
        extern "C" void gather(const float *src, const long *idx, Output out, void *, void *) {}
        int main() {}"#;
    std::fs::write(folder.path().join("m.cpp"), source).unwrap();
    let argument = |mut built: Dump| {
        let cubin = &built.of_kind(CUBIN).next().unwrap().data;
        let size = cubin.len() as u64;
        let headers = [0x0010_0001_ba55_ed50, 64 + size, 64 << 32 | 2, size, 0, 90 << 32, 0, 0, 0, 0];
        std::fs::write(folder.path().join("fatbin"), [headers.map(u64::to_le_bytes).as_flattened(), cubin].concat())
            .unwrap();
        run(std::process::Command::new("g++").current_dir(&folder).args(["-g", "m.cpp", "-o", "m"]));
        explained(&Dump::read("triton"), &["--exe", folder.path().join("m").to_str().unwrap()])["kernel"]["arguments"]
            [2]
        .clone()
    };
    assert_eq!(
        argument(Dump::read("triton")),
        json!({ "name": "out", "type": "Output", "value": "{data = 0x7fd9dfe00600}" })
    );
    assert_eq!(argument(with_instruction(Dump::read("triton"), NEXT, NEXT + (1 << 16)))["type"], json!(null));
}

#[test]
#[ignore = "needs nvdisasm"]
fn the_code_around_the_fault_is_listed() {
    let mut command = offsight_alone();
    command.env("PATH", toolchain("cuda/bin")).args(["explain", "--core"]).arg(fixture("cuda/triton.nvcore.xz"));
    let text = run(&mut command);
    let lines = "  0x7fd9e77a15b0  ULDC.64 UR6, c[0x0][0x220]\n> 0x7fd9e77a15c0  LDG.E R5, desc[UR4][R4.64]\n";
    assert!(text.contains(lines), "{text}");
}
