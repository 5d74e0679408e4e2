//! Requests by name.

use offsight::Role;

use crate::{Sample, contents, locator, places};

#[test]
fn a_kernel_is_found_for_each_architecture_with_its_stub() {
    let found = Sample::new("kernels-clang-hip").locate("plain").locations;
    assert_eq!(places(&found), ["kernel gfx908 app::plain", "kernel gfx90a app::plain", "stub x86_64 app::plain"]);
    assert_eq!((found[0].line, found[2].kernel.as_deref()), (Some(20), Some("_ZN3app5plainEPii")));
    assert!(found[0].break_address() > found[0].address, "the prologue comes first");
}

#[test]
fn template_arguments_parameters_and_mangling_choose_an_instantiation() {
    let sample = Sample::new("kernels-nvcc-lz4.o");
    let requests =
        ["scale<float,64>", "scale<float>", "void ::scale(float *, Pair)", "_Z5scaleIfLi64EEvPT_4Pair", "sc*<*, 64>"];
    for request in requests {
        assert_eq!(
            sample.places(request),
            ["kernel sm_90 scale<float, 64>", "stub x86_64 scale<float, 64>"],
            "{request}"
        );
    }
    assert!(sample.places("scale<float, 32>").is_empty());
}

#[test]
fn a_glob_lists_all_kernels() {
    let sample = Sample::new("kernels-clang-hip-ccob");
    let found = locator(&sample.path).only(Some(Role::Kernel), None).locate("*").unwrap().locations;
    let names: Vec<&str> = found.iter().map(|location| &*location.name).collect();
    assert_eq!(names, ["app::plain", "c_kernel", "scale<double, 32>", "scale<float, 64>"]);
}

#[test]
fn only_entry_points_are_kernels_and_only_their_launchers_are_stubs() {
    let sample = Sample::new("cells.o");
    assert_eq!(sample.places("fill"), ["kernel sm_90 fill", "function x86_64 fill", "stub x86_64 fill"]);
    assert_eq!(sample.places("Cell::get"), ["function sm_90 Cell::get", "function x86_64 Cell::get"]);
    for request in ["hidden", "apply"] {
        let [kernel, stub] = &sample.locate(request).locations[..] else { panic!("{:?}", sample.places(request)) };
        assert_eq!((kernel.role, stub.role, stub.kernel.as_ref()), (Role::Kernel, Role::Stub, Some(&kernel.symbol)));
    }
}

#[test]
fn a_miss_has_near_matches() {
    let resolution = Sample::new("kernels-clang-hip").locate("app::plian");
    assert_eq!(resolution.miss.unwrap().cause, "no function or kernel is named `app::plian`");
    assert_eq!(resolution.near, ["app::plain"]);
}

#[test]
fn a_search_gives_each_kernel_once_and_no_stub() {
    let sample = Sample::new("kernels-clang-hip");
    let found = locator(&sample.path).search("Sca", 2);
    assert_eq!(places(&found), ["kernel gfx908 scale<double, 32>", "kernel gfx908 scale<float, 64>"]);
}

#[test]
fn a_static_library_has_its_objects_kernels() {
    let object = contents("kernels-nvcc-lz4.o");
    let header = format!("!<arch>\n{:48}{:<10}`\n", "kernels.o/", object.len());
    let found = Sample::holding("libk.a", &[header.as_bytes(), &object].concat()).locate("c_kernel").locations;
    assert_eq!(places(&found), ["kernel sm_90 c_kernel", "stub x86_64 c_kernel"]);
    assert!(found[0].module.ends_with("libk.a(kernels.o)[1:sm_90]"), "{:?}", found[0].module);
}
