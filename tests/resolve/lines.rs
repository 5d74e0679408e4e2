//! Requests by line.

use offsight::Role;

use crate::{Sample, common, contents, locator, places};

#[test]
fn a_kernels_line_is_in_each_instantiation_and_never_in_a_stub() {
    let expected =
        ["gfx908 scale<double, 32>", "gfx90a scale<double, 32>", "gfx908 scale<float, 64>", "gfx90a scale<float, 64>"];
    assert_eq!(Sample::new("kernels-clang-hip").places("kernels.hip:14"), expected.map(|it| format!("kernel {it}")));
    let cuda = Sample::new("cells.o");
    assert_eq!(cuda.places("cells.cu:22"), ["kernel sm_90 fill"]);
    assert_eq!(cuda.places("cells.cu:11"), ["function sm_90 twice"]);
    assert_eq!(cuda.places("cells.cu:36"), ["function x86_64 main"]);
}

#[test]
fn a_line_without_code_leads_to_the_next() {
    let resolution = Sample::new("kernels-clang-hip-ccob").locate("kernels.hip:12");
    assert_eq!((resolution.next_line, resolution.locations.len()), (Some(14), 2));
}

#[test]
fn a_functions_first_line_is_past_its_prologue() {
    let sample = Sample::new("kernels-clang-hip");
    let (function, line) = (&sample.locate("main").locations[0], &sample.locate("kernels.hip:30").locations[0]);
    assert!(line.address > function.address);
    assert_eq!(line.address, function.break_address());
}

#[test]
fn an_amdgpu_statement_names_the_instruction_that_a_trap_replaces() {
    let mut file = contents("kernels-clang-hip");
    let statement = |file: &[u8]| Sample::holding("app", file).locate("kernels.hip:27").locations[0].statements[0];
    let first = statement(&file);
    let instruction = first.instruction.unwrap();
    assert_eq!((instruction.is_nop, instruction.trap), (false, Some(0xBF92_0007)));
    assert!(first.end > first.address);

    for at in 0..file.len() - 4 {
        if at % 4 == 0 && file[at..at + 4] == instruction.word.to_le_bytes() {
            file[at..at + 4].copy_from_slice(&0xBF80_0000_u32.to_le_bytes());
        }
    }
    assert!(statement(&file).instruction.unwrap().is_nop);
}

#[test]
fn a_zebins_addresses_are_offsets_in_its_kernels_section() {
    let found = Sample::new("reverse.zebin").locate("reverse.cl:4").locations;
    assert_eq!(places(&found), ["kernel intelgt reverse"]);
    assert_eq!((found[0].statements[0].address, found[0].statements[0].end), (0x490, 0x5f0));
}

#[test]
fn a_target_regions_line_has_no_host_function() {
    let sample = Sample::new("maps-x86");
    let found = sample.locate("maps.cpp:27").locations;
    let mut roles: Vec<Role> = found.iter().map(|location| location.role).collect();
    roles.dedup();
    assert_eq!(roles, [Role::Kernel, Role::Stub, Role::HostCopy]);
    assert!(found.iter().all(|it| it.kernel.as_ref().unwrap_or(&it.symbol).ends_with("secondR4Meshb_l22")));
    assert_eq!(sample.places("maps.cpp:35"), ["function x86_64 second"]);
}

#[test]
fn a_miss_tells_a_wrong_file_from_a_late_line() {
    let sample = Sample::new("kernels-clang-hip");
    assert_eq!(sample.locate("kernels.hip:99").miss.unwrap().cause, "there is no code at or after kernels.hip:99");
    assert!(sample.locate("kernel.hip:14").near[0].ends_with("kernels.hip:14"));
    for malformed in ["", ":3", "kernels.hip:0", "kernels.hip:99999999999"] {
        assert!(locator(&sample.path).locate(malformed).is_err(), "{malformed}");
    }
}

#[test]
fn a_jit_compiled_kernel_has_its_run_time_address() {
    let session = common::open("sycl_first/kernel");
    let frame = session.frame();
    let found = session.locator().locate_line(&frame.file.unwrap(), frame.line.unwrap()).unwrap().locations;
    let kernel =
        found.iter().find(|it| it.role == Role::Kernel && it.is_loaded).unwrap_or_else(|| panic!("{found:#?}"));
    assert!(kernel.statements.iter().any(|it| (it.address..it.end).contains(&frame.pc.unwrap())));
    assert!(found.iter().filter(|it| !it.is_device).all(|it| it.role == Role::HostCopy), "{found:#?}");
}
