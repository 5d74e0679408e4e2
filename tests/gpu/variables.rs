//! Values, which follow from the programs' source.

use offsight::{Options, Session};

use crate::common::{fixture, refusal, value};
use crate::dump::{self, Dump, open};

#[track_caller]
pub fn check(session: &mut Session, frame: &str, cases: &[(&str, &str)]) {
    session.select_function(frame).unwrap();
    for (expression, expected) in cases {
        assert_eq!(value(session, expression), *expected, "`{expression}` in {frame}");
    }
}

#[track_caller]
pub fn refused(session: &mut Session, expression: &str, code: &str, reason: &str) {
    let refusal = refusal(session, expression);
    assert_eq!(refusal.code, code, "{refusal}");
    assert!(refusal.render(expression, false).contains(reason), "{}", refusal.render(expression, false));
}

pub fn stack(session: &Session) -> Vec<String> {
    let describe = |frame: offsight::FrameInfo| format!("{}:{}", frame.function.unwrap(), frame.line.unwrap_or(0));
    session.frames(1).unwrap().map(describe).collect()
}

#[test]
fn callers_beneath_an_inlined_frame_have_their_own_registers() {
    let mut session = open("blur-debug");
    assert_eq!(stack(&session), ["fetch:58", "probe:68", "blur<float, 8>:101"]);
    check(&mut session, "fetch", &[("salt", "171"), ("mixed", "254"), ("where", "0xdead0000")]);
    check(&mut session, "probe", &[("twice", "170"), ("bias", "77.25"), ("view.data[41]", "101")]);
    check(&mut session, "blur", &[("gid", "85"), ("wide", "85.125"), ("acc", "77.25"), ("scale", "0.5")]);
}

#[test]
fn every_address_space_is_read_directly_and_through_generic_pointers() {
    let cases = [
        ("history", "{850, 851, 852, 853, 854}"),
        ("*cursor", "852"),
        ("cursor == &history[2]", "true"),
        ("tile[threadIdx.y][threadIdx.x]", "110.5"),
        ("mine.data == &tile[0][0]", "true"),
        ("kConfig", "{radius = 3, gain = 1.5, edge = Wrap}"),
        ("*weight", "0.25"),
        ("gTable[4]", "-5"),
        ("wild", "0xdead0000"),
        ("*(@shared int *)0x400", "702"),
        ("*(@local int *)cursor", "852"),
        ("*(@global int *)&gArrived", "186"),
        ("*(@parameter float *)0x260", "0.5"),
    ];
    let mut session = open("blur-debug");
    check(&mut session, "blur", &cases);
    refused(&mut session, "*wild", "unreadable-memory", "nothing mapped");
    refused(&mut session, "(@shared int)4", "ill-formed", "pointer type");
    refused(&mut session, "(@texture int *)4", "syntax", "@shared");
}

#[test]
fn coordinates_and_registers_come_from_the_tables() {
    let mut session = open("blur-debug");
    let cases = [
        ("threadIdx", "{x = 5, y = 2, z = 0}"),
        ("blockIdx.x * blockDim.x + threadIdx.x", "21"),
        ("gridDim.x * warpSize", "128"),
        ("(long)$pc - (long)$errorpc", "16"),
        ("$R23", "170"),
    ];
    check(&mut session, "fetch", &cases);
    refused(&mut session, "$rax", "unknown-name", "$R0");
    refused(&mut session, "clusterIdx", "undefined", "without clusters");
    session.select_function("blur").unwrap();
    refused(&mut session, "$R4", "optimised-out", "not saved across the call");
    assert_eq!(session.lower("threadIdx.x").unwrap(), "threadIdx.x");
}

#[test]
fn what_nvcc_leaves_out_is_restored() {
    let cases = [
        ("sizeof(img::MatrixView<float>)", "24"),
        ("kConfig.edge == img::Edge::Wrap", "true"),
        ("whatis taps", "cuda::std::array<int, 4>"),
        ("whatis in(1, 2)", "float"),
    ];
    check(&mut open("blur-debug"), "blur", &cases);
    let mut session = open("library");
    check(
        &mut session,
        "static_kernel",
        &[("whatis op.op.first", "thrust::device_ptr<float>"), ("op.op.first.m_iterator[5]", "105")],
    );
    assert!(value(&mut session, "whatis op.op.grid").contains("cuda::std::extents<int, 18446744073709551615"));
}

#[test]
fn an_assert_leaves_memory_and_saved_registers() {
    let mut session = open("library");
    assert_eq!(session.frame().line, Some(30));
    check(&mut session, "operator()", &[("point.y", "137"), ("threadIdx.x", "37")]);
    refused(&mut session, "value", "undefined", "`assert` has overwritten");
    check(&mut session, "consume_tile", &[("items_in_tile", "48")]);
    assert!(session.select_lane([0; 3], [36, 0, 0]).unwrap_err().cause.contains("the rest of its warp"));
}

#[test]
fn a_release_build_has_its_inlined_stack_and_its_symbols() {
    let mut session = open("blur-lineinfo");
    assert_eq!(stack(&session), ["fetch:59", "probe:68", "blur<float, 8>:101"]);
    check(
        &mut session,
        "blur",
        &[("*(int *)&gArrived", "186"), ("((float *)&kWeights)[2]", "2"), ("threadIdx.y", "2")],
    );
    refused(&mut session, "gid", "no-debug-info", "nvcc -G");
    assert_eq!(session.gpu_stop().unwrap().fault.unwrap().place.line, Some(58));
}

#[test]
fn a_symbol_does_not_answer_for_a_name_that_the_source_gives_to_something_else() {
    let folder = tempfile::tempdir().unwrap();
    let source = std::fs::read_to_string(fixture("cuda/blur.cu")).unwrap();
    let source = source.replace("int mixed =", "int gArrived =").replace("int rows, cols", "int gTable, cols");
    std::fs::write(folder.path().join("blur.cu"), source).unwrap();
    std::fs::write(folder.path().join("dump"), Dump::read("blur-lineinfo").bytes()).unwrap();
    let mut options = Options::default();
    (options.source_dirs, options.cache_dir) = (vec![folder.path().into()], Some(folder.path().join("cache")));
    let mut session = Session::open_core(&folder.path().join("dump"), None, &options).unwrap();
    check(&mut session, "fetch", &[("*(int *)&::gArrived", "186"), ("((float *)&kWeights)[2]", "2")]);
    refused(&mut session, "*(int *)&gArrived", "no-debug-info", "`::gArrived`");
    refused(&mut session, "*(long *)&gTable", "no-debug-info", "`::gTable`");
    check(&mut session, "blur", &[("*(int *)&gArrived", "186")]);
}

#[test]
fn a_function_without_variables_may_hide_a_global_that_is_described() {
    let mut session = open("library");
    assert_eq!(value(&mut session, "sizeof(gSink)"), "4");
    check(&mut session, "__assert_fail", &[("sizeof(::gSink)", "4"), ("threadIdx.x + sizeof(float4)", "53")]);
    refused(&mut session, "sizeof(gSink)", "no-debug-info", "`::gSink`");
}

#[test]
fn clangs_optimised_code_gives_what_it_kept() {
    let mut session = open("blur-clang");
    refused(&mut session, "got", "undefined", "faulting instruction");
    check(
        &mut session,
        "blur",
        &[("gid", "85"), ("wide", "85.125"), ("blockTag", "702"), ("Tile", "8"), ("threadIdx.x", "5")],
    );
    refused(&mut session, "history[0]", "optimised-out", "history");
    refused(&mut session, "near", "optimised-out", "near");
}

#[test]
fn a_light_dump_names_the_memory_that_it_lacks() {
    let mut session =
        Dump::read("blur-debug").without(&[dump::GLOBAL_MEMORY, dump::LOCAL_MEMORY, dump::SHARED_MEMORY]).open();
    check(&mut session, "blur", &[("wide", "85.125"), ("wild", "0xdead0000")]);
    refused(&mut session, "gid", "unreadable-memory", "skip_local_memory");
    refused(&mut session, "blockTag", "unreadable-memory", "skip_shared_memory");
    // The cubin has its initial value, which the host has changed.
    refused(&mut session, "gTable[4]", "unreadable-memory", "skip_global_memory");
}

#[test]
fn an_idle_device_has_globals_and_types_but_no_threads() {
    let mut session = Dump::read("blur-debug").without(&[dump::GRIDS, dump::SMS]).open();
    assert!(session.threads().is_empty() && session.lane().is_none());
    assert_eq!(session.gpu_stop().map(|stop| (stop.fault, stop.kernels)), Some((None, Vec::new())));
    assert_eq!(value(&mut session, "gTable[4] * kConfig.radius"), "-15");
    assert_eq!(value(&mut session, "sizeof(img::MatrixView<float>)"), "24");
    refused(&mut session, "threadIdx.x", "no-such-lane", "idle");
}

#[test]
fn only_nvccs_debug_build_is_sure_not_to_fuse() {
    for (name, is_sure) in [("blur-debug", true), ("blur-clang", false), ("blur-lineinfo", false)] {
        let mut session = open(name);
        value(&mut session, "$tenth = 0.1");
        assert_eq!(value(&mut session, "$tenth * 10 - 1 < 1"), "true");
        let exact = session.evaluate("$tenth * 10 - 1").map(|answer| answer.value).map_err(|refusal| refusal.code);
        assert_eq!(exact, if is_sure { Ok("0".into()) } else { Err("ambiguous") }, "{name}");
    }
}
