//! Cores, binaries and debug files in their less usual forms and places.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::assert_says;
use crate::common::value;
use crate::project::Project;

pub const LIBRARY: &str = "
struct Point { int x, y; };
Point origin{3, 4};
extern const char motto[] = \"onward\";
static void inner(int depth) { __builtin_trap(); }
void enter() { inner(7); }";

pub const PROGRAM: &str = "void enter(); int main() { long own = 12; enter(); }";

pub const BUILD: &str = "g++ -g -shared -fPIC lib.cpp -o libpoint.so; g++ -g m.cpp -L. -lpoint -Wl,-rpath,$PWD -o m";

fn crashed() -> Project {
    let project = Project::new(&[("lib.cpp", LIBRARY), ("m.cpp", PROGRAM)]);
    project.shell(BUILD).crash("./m");
    project
}

/// Gives the first note with this type and owner an unknown type.
pub fn drop_note(core: &Path, header: &[u8]) {
    let mut bytes = fs::read(core).unwrap();
    let at = bytes.windows(header.len()).position(|window| window == header).unwrap();
    bytes[at + 3] = 0x77;
    fs::write(core, bytes).unwrap();
}

#[test]
#[ignore = "needs g++, dwz and gdb"]
fn a_supplementary_file_is_matched_by_its_checksum() {
    let project = crashed();
    project.shell("cp libpoint.so twin; dwz --dwarf-5 -m common.debug libpoint.so twin");
    assert_eq!(value(&mut project.open("core"), "origin.y + depth"), "11");
    project.shell("mkdir debug; mv common.debug debug; cp m a; cp m b; dwz --dwarf-5 -m common.debug a b");
    assert_says(&project.offsight("eval --core core --frame 0 depth"), "needs `common.debug`");
    assert_says(&project.offsight("eval --core core --debug-dir debug origin.y"), "= 4");
}

#[test]
#[ignore = "needs g++, binutils and gdb"]
fn links_under_a_sysroot_stay_inside_it() {
    let project = crashed();
    project.shell(
        r#"id=$(readelf -n libpoint.so | sed -n 's/.*Build ID: \(..\)/\1\//p')
        mkdir -p root/store/debug root$(dirname $PWD) $(dirname root/usr/lib/debug/.build-id/$id) away
        objcopy --only-keep-debug libpoint.so root/store/debug/point; strip libpoint.so
        ln -s /store/debug/point root/usr/lib/debug/.build-id/$id.debug
        ln -s /store root$PWD; mv libpoint.so root/store/real.so; ln -s ../../../../store/real.so root/store/libpoint.so
        mv lib.cpp root/store; mv m root/store; mv core away; ln -s /loop root/loop; ln -s /loop root/lib"#,
    );
    assert_says(&project.offsight("eval --core away/core --sysroot root origin.y+depth"), "= 11");
    assert_says(&project.offsight("doctor --core away/core --sysroot root"), "ok       source");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_core_without_its_list_of_files_opens() {
    let project = crashed();
    project.crash("env PWD=$PWD LD_PRELOAD=./libpoint.so ./m").shell("mkdir away; mv core away");
    drop_note(&project.path("away/core"), b"ELIFCORE");
    let mut session = project.open("away/core");
    assert_eq!([value(&mut session, "origin.y + depth"), value(&mut session, "motto")], ["11", "\"onward\""]);
    session.select_function("main").unwrap();
    assert_eq!(value(&mut session, "own"), "12");
    assert_eq!(session.warnings().len(), 0);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_core_may_have_a_long_window() {
    let project = crashed();
    let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
    encoder.window_log(31).unwrap();
    encoder.write_all(&fs::read(project.path("core")).unwrap()).unwrap();
    let mut packed = encoder.finish().unwrap();
    fs::write(project.path("core.zst"), &packed).unwrap();
    assert_eq!(value(&mut project.open("core.zst"), "depth"), "7");
    // The window's exponent is in the upper five bits, and counts from 10.
    packed[5] = (32 - 10) << 3;
    fs::write(project.path("core.zst"), &packed).unwrap();
    assert_says(&project.offsight("eval --core core.zst depth"), "too much memory");
}

#[test]
#[ignore = "needs g++, binutils and gdb"]
fn mini_debug_info_names_private_functions() {
    let project = crashed();
    project.shell("objcopy --only-keep-debug libpoint.so mini; objcopy -S -K _ZL5inneri mini; strip libpoint.so");
    let mut encoder = xz2::write::XzEncoder::new(Vec::new(), 6);
    encoder.write_all(&fs::read(project.path("mini")).unwrap()).unwrap();
    fs::write(project.path("mini.xz"), encoder.finish().unwrap()).unwrap();
    project.shell("cp libpoint.so bare; objcopy --add-section .gnu_debugdata=mini.xz libpoint.so");
    assert_says(&project.offsight("threads --core core"), "inner");
    assert_says(&project.offsight("resolve --exe libpoint.so inner"), "inner(int)");
    project.shell("head -c 100 mini.xz >cut; objcopy --add-section .gnu_debugdata=cut bare libpoint.so");
    let stack = project.offsight("threads --core core");
    assert!(stack.contains("enter") && !stack.contains("inner"), "{stack}");
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_sysroot_is_offered_only_where_a_file_is_missing() {
    let project = crashed();
    project.shell("mkdir -p root$PWD; mv libpoint.so root$PWD");
    assert_says(&project.offsight("eval --core core --frame 0 depth"), "help: the library `");
    assert_says(&project.offsight("eval --core core --frame 0 *(char*)$pc"), "libpoint.so`, which is missing");
    assert_says(&project.offsight("eval --core core --frame 0 --sysroot root depth+*(char*)$pc"), "= 22");

    project.shell("echo 'int main() { ((void (*)())0x10000)(); }' >m.cpp; g++ -g m.cpp -o m").crash("./m");
    let refusal = project.offsight("eval --core core --frame 0 depth");
    assert!(refusal.contains("choose another frame") && !refusal.contains("sysroot"), "{refusal}");
}
