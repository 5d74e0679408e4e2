mod sample;

use std::fs;
use std::sync::Arc;

use offsight_image::DebugSearch;
use offsight_machine::Machine;
use offsight_target::{FileLack, MemoryCause, RecordedFrame, Target};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sample::*;

use crate::{HostTarget, OpenError, Recorder, Warning};

fn read<const N: usize>(target: &dyn Target, address: u64) -> Result<[u8; N], MemoryCause> {
    let mut buffer = [0; N];
    target.read(address, &mut buffer).map(|()| buffer).map_err(|error| error.cause)
}

fn names(stop: &HostTarget) -> Vec<String> {
    stop.modules().iter().map(|module| module.image.file_name().into_owned()).collect()
}

#[track_caller]
fn assert_refused(opened: Result<HostTarget, OpenError>, expected: &str) {
    let message = opened.err().expect("it opened").to_string();
    assert!(message.contains(expected), "{message}");
}

const SECOND_VECTOR: u32 = 18;

#[test]
fn registers_go_by_dwarf_number_and_only_the_first_thread_has_the_signal() {
    let stop = Sample::new().open().unwrap();
    let [first, second] = stop.threads() else { panic!("two threads") };
    assert_eq!((first.id, first.signal, second.id, second.signal), (101, Some(11), 100, None));
    assert_eq!(
        [first.registers.word(Machine::DEFAULT.pc), first.registers.word(Machine::DEFAULT.stack_pointer)],
        [Some(16), Some(19)]
    );
    assert_eq!(second.registers.get(SECOND_VECTOR), Some(1 << 64 | 100));
}

#[test]
fn a_thread_that_is_lost_does_not_leave_its_vector_registers_to_another() {
    let sample = Sample::new();
    let mut core = sample.core();
    let second_status = memchr::memmem::find_iter(&core, b"\x01\0\0\0CORE").nth(1).unwrap();
    core[second_status] = 0x77;
    let stop = sample.open_bytes(&core).unwrap();
    let [only] = stop.threads() else { panic!("one thread") };
    assert_eq!((only.id, only.registers.get(SECOND_VECTOR)), (101, Some(1 << 64 | 101)));
}

#[test]
fn modules_are_the_executable_its_libraries_and_then_jit_objects() {
    let stop = Sample::new().open().unwrap();
    assert_eq!(names(&stop), ["app", "libjit.so", "jit-1"]);
    let facts: Vec<_> = stop.modules().iter().map(|module| (module.bias, module.link_map, module.is_device)).collect();
    assert_eq!(facts, [(APP, Some(LINK_MAPS[0]), false), (LIBRARY, Some(LINK_MAPS[1]), false), (0, None, true)]);
    assert_eq!(stop.warnings(), []);
}

#[test]
fn a_core_may_have_more_segments_than_its_header_can_count() {
    const FAR: u64 = 0x1_0000_0000;
    let mut sample = Sample::new();
    sample.memory.extend((0..70_000_u64).map(|number| (FAR + number * 0x1000, number.to_le_bytes().to_vec())));
    let stop = sample.open().unwrap();
    assert_eq!((read(&stop, FAR + 69_999 * 0x1000), stop.warnings()), (Ok(69_999_u64.to_le_bytes()), &[][..]));
}

#[test]
fn a_file_stands_in_only_for_pages_that_cannot_have_changed() {
    let mut sample = Sample::new();
    sample.memory.retain(|(start, _)| *start != LIBRARY + DATA);
    let stop = sample.open().unwrap();
    assert_eq!(read(&stop, LIBRARY + CODE - 2), Ok(*b"\0\0code"));
    assert_eq!(read::<8>(&stop, LIBRARY + DATA - 4), Err(MemoryCause::NotDumped));
    assert_eq!(read::<8>(&stop, 8), Err(MemoryCause::Unmapped));
    assert_eq!(read::<8>(&stop, u64::MAX - 2), Err(MemoryCause::Unmapped));
}

#[test]
fn a_truncated_core_keeps_what_it_has() {
    let sample = Sample::new();
    let core = sample.core();
    let stop = sample.open_bytes(&core[..core.len() - 0x1000]).unwrap();
    assert!(matches!(stop.warnings(), [Warning::Truncated { .. }, Warning::JitList]));
    assert_eq!(read(&stop, STACK), Ok([0x5a]));
    assert_eq!(read::<1>(&stop, HEAP), Err(MemoryCause::Truncated));
    assert_eq!(names(&stop), ["app", "libjit.so"], "found without the dynamic linker's list");
    drop(stop);
    assert_refused(sample.open_bytes(&core[..1000]), "truncated");
}

#[test]
fn foreign_files_are_refused_with_their_cause() {
    let sample = Sample::new();
    let mut risc_v = sample.core();
    risc_v[18] = 243;
    assert_refused(sample.open_bytes(&risc_v), "another processor");
    assert_refused(sample.open_bytes(b""), "empty");
    assert_refused(sample.open_bytes(b"\x28\xb5\x2f\xfd..."), "compressed");
    assert_refused(sample.open_bytes(b"int main() {}"), "not an ELF file");
    assert_refused(open(&sample.recorded[0]), "pass it with --exe");
    assert_refused(open(&sample.path("absent")), "no such file");
    assert_refused(open(sample.folder.path()), "not a regular file");
}

#[test]
fn another_build_of_the_executable_is_refused_and_of_a_library_is_skipped() {
    let sample = Sample::new();
    fs::write(&sample.recorded[1], binary(1, false)).unwrap();
    let stop = sample.open().unwrap();
    assert_eq!(names(&stop), ["app"]);
    assert!(matches!(stop.warnings(), [Warning::MismatchedLibrary { .. }]));
    assert_eq!(read::<1>(&stop, LIBRARY + CODE), Err(MemoryCause::InFile(FileLack::Binary)));
    drop(stop);
    fs::write(&sample.recorded[0], binary(2, true)).unwrap();
    assert_refused(sample.open(), "does not match");
}

#[test]
fn a_library_that_was_rebuilt_without_a_build_id_is_left_out() {
    let (mut sample, mut file) = (Sample::new(), binary(LIBRARY, true));
    put(&mut file, 0x200, &[0, 0, 0]);
    sample.poke(LIBRARY + 0x200, &[0, 0, 0]);
    fs::write(&sample.recorded[1], &file).unwrap();
    sample.memory.push((LIBRARY + CODE, file[CODE as usize..DATA as usize].to_vec()));
    assert_eq!(sample.open().unwrap().warnings(), []);
    sample.poke(LIBRARY + CODE, &[1]);
    let stop = sample.open().unwrap();
    assert!(names(&stop) == ["app"] && stop.warnings()[0].to_string().contains("code or constants differ"));
}

#[test]
fn without_a_build_id_the_dumped_bytes_decide() {
    let mut sample = Sample::new();
    let mut file = binary(APP, true);
    put(&mut file, 0x200, &[0, 0, 0]);
    sample.poke(APP + 0x200, &[0, 0, 0]);
    fs::write(&sample.recorded[0], &file).unwrap();
    assert_eq!(sample.open().unwrap().warnings(), []);
    let mut code = file[CODE as usize..DATA as usize].to_vec();
    code[0] = 0xcc;
    sample.memory.push((APP + CODE, code));
    assert_eq!(read(&sample.open().unwrap(), APP + CODE), Ok([0xcc]), "a breakpoint is no mismatch");
    sample.poke(APP + CODE, &[1]);
    assert_refused(sample.open(), "code or constants differ");
    file[0x300] = 1;
    fs::write(&sample.recorded[0], &file).unwrap();
    assert_refused(sample.open(), "headers differ");
}

#[test]
fn moved_files_are_found_beside_the_core_and_under_a_sysroot() {
    let mut sample = Sample::new();
    sample.recorded = ["/elsewhere/app (deleted)".into(), "/bin/libjit.so".into()];
    assert_refused(sample.open(), "`/elsewhere/app` was not found");
    fs::rename(sample.path("bin/app"), sample.path("app")).unwrap();
    assert_eq!(sample.open().unwrap().warnings(), [Warning::MissingLibrary("/bin/libjit.so".into())]);
    let search = DebugSearch { sysroot: Some(sample.path("")), ..DebugSearch::default() };
    assert_eq!(names(&HostTarget::core(&sample.path("core"), None, &search).unwrap()), ["app", "libjit.so", "jit-1"]);
}

#[test]
fn lists_that_loop_or_claim_too_much_end() {
    let mut sample = Sample::new();
    sample.poke(LINK_MAPS[1] + 24, &[LINK_MAPS[0]]);
    sample.poke(JIT_ENTRY, &[JIT_ENTRY]);
    assert_eq!(names(&sample.open().unwrap()), ["app", "libjit.so", "jit-1"]);
    sample.poke(JIT_ENTRY + 24, &[1 << 60]);
    assert_eq!(sample.open().unwrap().warnings(), [Warning::JitList]);
}

#[test]
fn an_executable_alone_has_only_its_constants() {
    let stop = HostTarget::executable(&Sample::new().recorded[0], &DebugSearch::default()).unwrap();
    assert!(stop.threads().is_empty());
    assert_eq!(read(&stop, CODE), Ok(*b"code"));
    assert_eq!(read::<1>(&stop, DATA), Err(MemoryCause::NoProcess));
}

/// Writes `bin/small`, after reading two nearby words, a far one, the environment and some code.
fn snapshot(sample: &Sample) -> Vec<u8> {
    let recorder = Recorder::new(Arc::new(sample.open().unwrap()));
    for address in [STACK, STACK + 24, STACK + 0x400, ENVIRONMENT, APP + CODE, LIBRARY + CODE] {
        read::<8>(&recorder, address).unwrap();
    }
    let registers = recorder.threads()[0].registers.clone();
    let frame =
        RecordedFrame { registers, is_after_call: true, is_guessed: true, symbol: Some("abort".into()), module: None };
    recorder.write(&sample.path("bin/small"), vec![vec![frame]], [("key".to_string(), 2)].into(), &[]).unwrap();
    fs::read(sample.path("bin/small")).unwrap()
}

#[test]
fn a_snapshot_keeps_what_was_read_and_says_so_of_the_rest() {
    let sample = Sample::new();
    snapshot(&sample);
    fs::remove_file(&sample.recorded[1]).unwrap();
    fs::rename(sample.path("bin"), sample.path("moved")).unwrap();
    let stop = open(&sample.path("moved/small")).unwrap();
    assert_eq!((names(&stop), stop.warnings()), (vec!["app".to_string(), "jit-1".to_string()], &[][..]));
    assert_eq!(read(&stop, STACK), Ok([0x5a; 32]));
    assert_eq!(read(&stop, APP + CODE), Ok(*b"code"));
    for dropped in [STACK + 32, ENVIRONMENT, LIBRARY + CODE, APP + DATA] {
        assert_eq!(read::<1>(&stop, dropped), Err(MemoryCause::NotInSnapshot));
    }
    assert_eq!(read::<1>(&stop, 8), Err(MemoryCause::Unmapped));
    let [frame] = stop.recorded_stack(0).unwrap() else { panic!("one frame") };
    assert_eq!((&frame.registers, frame.symbol.as_deref()), (&stop.threads()[0].registers, Some("abort")));
    assert!(frame.is_guessed);
    assert_eq!(stop.recorded_fact("key"), Some(2));
}

#[test]
fn a_snapshot_beside_its_executable_holds_no_path_and_no_environment() {
    let sample = Sample::new();
    let text = String::from_utf8_lossy(&snapshot(&sample)).into_owned();
    assert!(!text.contains(sample.folder.path().to_str().unwrap()) && !text.contains("KEY="));
}

#[test]
fn a_snapshot_refuses_another_build_and_another_format_version() {
    let sample = Sample::new();
    let mut bytes = snapshot(&sample);
    fs::write(&sample.recorded[0], binary(2, true)).unwrap();
    assert_refused(open(&sample.path("bin/small")), "does not match");
    let owner = bytes.windows(8).position(|window| window == b"OFFSIGHT").unwrap();
    bytes[owner + 12] = 9;
    assert_refused(sample.open_bytes(&bytes), "version 9");
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_damaged_core_opens_or_is_refused_with_a_remedy(
        is_snapshot: bool,
        damage in prop::collection::vec((0..750_u64, prop_oneof![any::<u64>(), Just(u64::MAX), 0..4096_u64]), 1..6),
    ) {
        let sample = Sample::new();
        let mut core = if is_snapshot { snapshot(&sample) } else { sample.core() };
        fs::copy(&sample.recorded[0], sample.path("app")).unwrap();
        damage.iter().for_each(|(position, word)| put(&mut core, position * 4, &[*word]));
        match sample.open_bytes(&core) {
            Ok(stop) => {
                prop_assert!(!stop.threads().is_empty() && !stop.modules().is_empty());
                damage.iter().for_each(|(_, address)| _ = read::<64>(&stop, *address));
            }
            Err(error) => prop_assert!(!error.remedy.is_empty()),
        }
    }
}
