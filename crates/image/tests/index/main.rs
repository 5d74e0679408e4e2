//! The lazy index and its cache.

mod program;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use offsight_image::{Image, Location, Symbolizer};
use program::{Addresses, LIST_ENTRIES, Machine, Packing, Program, UNITS, code_of};

fn size_of_type(image: &Image, name: &str) -> Option<u64> {
    let info = image.debug_info().ok()?;
    let found = info.find(name).next()?;
    assert_eq!(found.namespace?.collect::<Vec<_>>(), [(Some("space"), false)]);
    info.die(found.id)?.unsigned(gimli::DW_AT_byte_size)
}

fn function_at(image: &Image, address: u64) -> Option<&str> {
    image.debug_info().ok()?.scopes_at(address).first()?.name()
}

/// Asks for something from each of the cache's files.
#[track_caller]
fn assert_answers(machine: &Machine) {
    let image = Arc::new(machine.open());
    let info = image.debug_info().unwrap();
    for unit in 0..UNITS {
        assert_eq!(size_of_type(&image, &format!("Type{unit}")), Some(unit));
    }
    assert_eq!(info.functions_named("inner").len() as u64, UNITS);
    assert_eq!(info.find("inner").count(), 0);
    let local = info.scopes_at(code_of(9))[0].children().next().unwrap();
    let location = local.location(gimli::DW_AT_location);
    assert!(matches!(location, Some(Location::List(list)) if list.len() as u64 == LIST_ENTRIES));
    let frames = Symbolizer::new(image.clone()).symbolize(&[code_of(69) + 1, 5, code_of(2) + 0x1000]);
    let names: Vec<Vec<&str>> = frames.iter().map(|frames| frames.iter().map(|it| &*it.function).collect()).collect();
    assert_eq!(names, [&["function_69"][..], &[], &["inner"]]);
}

#[test]
fn a_second_run_answers_from_the_cache() {
    for (packing, addresses) in [
        (Packing::Zlib, Addresses::Aranges),
        (Packing::Zstd, Addresses::Unlisted),
        (Packing::Plain, Addresses::Aranges),
    ] {
        let machine = Machine::with(&Program { packing, addresses, ..Program::default() }.bytes());
        assert_answers(&machine);
        assert!(machine.tasks().contains(&"indexing an app é".to_string()));
        let written =
            || Vec::from_iter(machine.cached_files().iter().map(|it| it.metadata().unwrap().modified().unwrap()));
        let before = written();
        assert_answers(&machine);
        assert!(!machine.tasks().contains(&"indexing an app é".to_string()));
        assert_eq!(written(), before);
        assert_eq!(machine.cached("debug_info").is_none(), packing == Packing::Plain);
    }
}

#[test]
fn a_local_needs_no_index_and_a_later_run_goes_further() {
    let machine = Machine::with(&Program::default().bytes());
    assert_eq!(function_at(&machine.open(), code_of(1)), Some("function_1"));
    assert_eq!((machine.tasks(), machine.cached("names"), machine.cached("debug_loc")), (vec![], None, None));
    assert_eq!(function_at(&machine.open(), code_of(68)), Some("function_68"));
    assert_answers(&machine);
}

#[test]
fn a_damaged_cache_gives_no_answer_and_is_rebuilt() {
    let program = Program { packing: Packing::Zstd, addresses: Addresses::Unlisted, ..Program::default() };
    let machine = Machine::with(&program.bytes());
    assert_answers(&machine);
    let damages: [fn(&mut Vec<u8>); 5] = [
        |data| data.truncate(data.len() / 2),
        |data| data.clear(),
        |data| data.fill(0),
        |data| data.iter_mut().step_by(997).for_each(|byte| *byte ^= 4),
        |data| *data.last_mut().unwrap() ^= 1,
    ];
    let sound = ["debug_info", "debug_loc", "names", "ranges"].map(|name| (name, machine.cached(name).unwrap()));
    for damage in damages {
        for file in machine.cached_files() {
            let mut data = fs::read(&file).unwrap();
            damage(&mut data);
            fs::write(file, data).unwrap();
        }
        assert_answers(&machine);
        sound.iter().for_each(|(name, data)| assert!(machine.cached(name).as_ref() == Some(data), "{name}"));
    }
}

#[test]
fn one_changed_byte_of_a_cached_entry_is_noticed() {
    let machine = Machine::with(&Program { packing: Packing::Zstd, ..Program::default() }.bytes());
    assert_answers(&machine);
    let file = machine.cached_files().into_iter().find(|file| file.ends_with("debug_info")).unwrap();
    let mut data = fs::read(&file).unwrap();
    let size = memchr::memmem::find(&data, b"Type40\0").unwrap() + 8;
    assert_eq!(std::mem::replace(&mut data[size], 41), 40);
    fs::write(file, data).unwrap();
    assert_eq!(size_of_type(&machine.open(), "Type40"), Some(40));
}

#[test]
fn a_rebuild_with_the_same_size_and_time_is_noticed_and_replaces_the_old_cache() {
    let program = Program { packing: Packing::Plain, ..Program::default() };
    let machine = Machine::with(&program.bytes());
    assert_eq!(size_of_type(&machine.open(), "Type3"), Some(3));
    let (old, modified) = (machine.cached_files(), machine.binary().metadata().unwrap().modified().unwrap());
    let mut rebuilt = Program { growth: 100, ..program }.bytes();
    let name = memchr::memmem::find(&rebuilt, b"Type3\0").unwrap();
    rebuilt[name] = b'H';
    fs::write(machine.binary(), rebuilt).unwrap();
    fs::File::open(machine.binary()).unwrap().set_modified(modified).unwrap();
    assert_eq!(size_of_type(&machine.open(), "Hype3"), Some(103));
    assert!(old.iter().all(|file| !file.exists()));
}

#[test]
fn runs_share_a_cache_even_while_it_is_deleted() {
    let machine = Machine::with(&Program { packing: Packing::Zstd, ..Program::default() }.bytes());
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_answers(&machine));
        }
        let image = machine.open();
        assert_eq!(function_at(&image, code_of(1)), Some("function_1"));
        let _ = fs::remove_dir_all(machine.cache());
        assert_eq!(size_of_type(&image, "Type60"), Some(60));
    });
    assert_answers(&machine);
}

#[test]
fn a_cache_that_cannot_be_written_is_no_error() {
    let machine = Machine::with(&Program::default().bytes());
    fs::write(machine.cache(), "a file in place of the folder").unwrap();
    assert_answers(&machine);
}

#[test]
fn a_small_binary_is_not_cached() {
    let small = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/stops/tour/tour");
    let machine = Machine::with(&fs::read(small).unwrap());
    assert_eq!(machine.open().debug_info().unwrap().functions_named("brightness").len(), 2);
    assert_eq!((machine.cache().exists(), machine.tasks()), (false, vec![]));
}

#[test]
fn a_section_that_fails_its_checksum_is_reported_and_not_kept() {
    let mut binary = Program::default().bytes();
    let headers = u64::from_le_bytes(*binary[40..].first_chunk().unwrap()) as usize;
    let size = u64::from_le_bytes(*binary[headers + 64 + 32..].first_chunk().unwrap()) as usize;
    binary[64 + size - 1] ^= 1;
    let machine = Machine::with(&binary);
    let image = machine.open();
    assert_eq!(size_of_type(&image, "Type3"), None);
    let why = image.debug_info().map_or_else(Some, |info| info.damage());
    assert!(why.unwrap().ends_with("`.debug_info` does not inflate"));
    assert_eq!(machine.cached_files().len(), 0);
}

#[test]
fn gdbs_index_spares_reading_every_unit_unless_it_is_wrong() {
    for error in [0, 1] {
        let program = Program { packing: Packing::Plain, addresses: Addresses::GdbIndex(error), growth: 0 };
        let machine = Machine::with(&program.bytes());
        assert_eq!(function_at(&machine.open(), code_of(5)), Some("function_5"));
        assert_eq!(machine.cached("ranges").is_some(), error != 0);
    }
}

#[test]
#[ignore = "needs clang"]
fn debug_names_finds_the_same_functions_without_indexing() {
    let folder = tempfile::tempdir().unwrap();
    let shared = "template <class T> [[gnu::always_inline]] inline T pick(T n) { return n * n + 1; }\n";
    let sources = [
        (
            "listed",
            "-gpubnames",
            "int other(int); int third(int); int main(int n, char **) { return pick(n) + other(n) + third(n); }",
        ),
        (
            "also",
            "-gpubnames",
            "struct S { [[gnu::noinline]] int pick(int n) { return n; } }; int other(int n) { return S().pick(n); }",
        ),
        ("unlisted", "-gno-pubnames", "int third(int n) { return pick(n * 1.5); }"),
    ];
    let clang = |arguments: &[&str]| {
        assert!(Command::new("clang++-22").current_dir(&folder).args(arguments).status().unwrap().success());
    };
    for (name, flag, text) in sources {
        fs::write(folder.path().join(name), [shared, text].concat()).unwrap();
        clang(&["-c", "-O1", "-gdwarf-5", flag, "-x", "c++", name]);
    }
    clang(&["listed.o", "also.o", "unlisted.o"]);
    let machine = Machine::with(&fs::read(folder.path().join("a.out")).unwrap());
    let picks = |image: Image| {
        let found = image.debug_info().unwrap().functions_named("pick");
        Vec::from_iter(found.iter().map(|die| die.name().unwrap().to_string()))
    };
    assert_eq!(picks(machine.open()), ["pick<int>", "pick", "pick<double>"]);
    assert_eq!(picks(machine.open().treated_as_large()), ["pick<int>", "pick", "pick<double>"]);
    assert_eq!(machine.tasks(), [""; 0]);
}
