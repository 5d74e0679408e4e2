//! The header, the examples, and the rules that the header states.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::ptr::{null, null_mut};
use std::{env, fs};

use offsight_c::*;

fn here(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn kernel_core() -> PathBuf {
    here("../fixtures/stops/sycl_first/kernel.core")
}

fn text(pointer: *const c_char) -> String {
    assert!(!pointer.is_null());
    unsafe { CStr::from_ptr(pointer) }.to_str().unwrap().to_string()
}

/// Frees the error, and gives its code.
fn code(error: *mut OffsightDiagnostic) -> String {
    let code = text(unsafe { offsight_diagnostic_code(error) });
    unsafe { offsight_diagnostic_free(error) };
    code
}

fn open_kernel(options: *const OffsightOptions) -> *mut OffsightSession {
    let core = CString::new(kernel_core().to_str().unwrap()).unwrap();
    unsafe { offsight_open_core(core.as_ptr(), null(), options, null_mut()) }
}

#[test]
fn the_header_is_what_the_source_generates() {
    let config = cbindgen::Config::from_file(here("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(here("src/lib.rs")).generate().unwrap();
    if env::var_os("OFFSIGHT_BLESS").is_some() {
        bindings.write_to_file(here("include/offsight.h"));
    }
    let mut generated = Vec::new();
    bindings.write(&mut generated);
    assert!(generated == fs::read(here("include/offsight.h")).unwrap(), "run this test with OFFSIGHT_BLESS=1");
}

#[test]
fn answers_completions_and_cancellation_cross_the_boundary() {
    let (session, mut error, mut start) = (open_kernel(null()), null_mut(), 0);
    unsafe {
        let answer = offsight_evaluate(session, c"anAccessor[5][3][4]".as_ptr(), &mut error);
        assert_eq!([text(offsight_answer_scalar(answer)), text(offsight_answer_via(answer))], ["1234", "model"]);
        assert!(error.is_null());
        offsight_answer_free(answer);

        let names = offsight_complete(session, c"1 + anAcc".as_ptr(), &mut start, &mut error);
        assert_eq!((start, text(offsight_strings_get(names, 0))), (4, "anAccessor".into()));
        assert!(offsight_strings_get(names, 1).is_null());
        offsight_strings_free(names);

        let canceller = offsight_canceller_new(session);
        offsight_canceller_set(canceller, true);
        assert!(offsight_evaluate(session, c"1".as_ptr(), &mut error).is_null());
        assert_eq!(code(error), "cancelled");
        offsight_session_free(session);
        offsight_canceller_free(canceller);
    }
}

#[test]
fn a_refusal_has_its_span_and_suggestions() {
    let (options, mut error) = (offsight_options_new(), null_mut());
    unsafe {
        offsight_options_disable(options, OFFSIGHT_SOURCE_MODELS | OFFSIGHT_SOURCE_COMPILER);
        let session = open_kernel(options);
        offsight_options_free(options);
        assert!(offsight_evaluate(session, c"index + 5".as_ptr(), &mut error).is_null());
        assert!(offsight_diagnostic_start(error) < offsight_diagnostic_end(error));
        assert!(text(offsight_strings_get(offsight_diagnostic_suggestions(error), 0)).contains("sycl::id<1>"));
        assert_eq!(code(error), "never-instantiated");
        offsight_session_free(session);
    }
}

#[test]
fn an_explanation_has_its_cause_and_its_culprit() {
    let core = CString::new(here("../fixtures/crash/mesh.core").to_str().unwrap()).unwrap();
    unsafe {
        let session = offsight_open_core(core.as_ptr(), null(), null(), null_mut());
        let explanation = offsight_explain(session, null_mut());
        offsight_session_free(session);
        assert_eq!(text(offsight_explanation_cause(explanation)), "null-pointer");
        assert_eq!((*offsight_explanation_address(explanation), *offsight_explanation_frame(explanation)), (0x330, 0));
        assert_eq!(text(offsight_strings_get(offsight_explanation_culprit(explanation), 0)), "cell->next->flux");
        assert!(offsight_explanation_message(explanation).is_null());
        offsight_explanation_free(explanation);
    }
}

#[test]
fn wrong_arguments_are_errors() {
    let (session, mut error) = (open_kernel(null()), null_mut());
    unsafe {
        assert!(offsight_evaluate(null_mut(), c"1".as_ptr(), &mut error).is_null());
        assert_eq!(code(error), "misuse");
        assert!(offsight_evaluate(session, c"\xff".as_ptr(), &mut error).is_null());
        assert_eq!(code(error), "misuse");
        assert!(!offsight_select_thread(session, 9999, &mut error));
        assert_eq!(code(error), "unusable");
        assert!(offsight_open_core(c"no such core".as_ptr(), null(), null(), &mut error).is_null());
        assert_eq!(code(error), "unusable");
        assert!(offsight_open_target(std::ptr::from_ref(&8_usize).cast(), null(), &mut error).is_null());
        assert_eq!(code(error), "misuse");
        offsight_session_free(session);
        offsight_session_free(null_mut());
    }
}

fn run_example(name: &str, arguments: &[&str]) -> Output {
    let (folder, test) = (tempfile::tempdir().unwrap(), env::current_exe().unwrap());
    let (libraries, program) = (test.parent().unwrap(), folder.path().join(name));
    let mut cc = Command::new("gcc");
    cc.args(["-std=c11", "-g", "-Wall", "-Wextra", "-Werror", "-I"]).arg(here("include"));
    cc.arg(here(&format!("examples/{name}.c"))).arg("-L").arg(libraries).args(["-loffsight_c", "-o"]).arg(&program);
    assert!(cc.status().unwrap().success());
    Command::new(program).args(arguments).env("LD_LIBRARY_PATH", libraries).output().unwrap()
}

#[test]
#[ignore = "needs gcc"]
fn the_example_inspects_a_core() {
    let output = run_example("inspect", &[kernel_core().to_str().unwrap(), "index + 5", "idnex"]);
    let expected = "index + 5 = {37}\n  note: never-instantiated\n  [0] = 37\n";
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected);
    assert!(String::from_utf8_lossy(&output.stderr).contains("did you mean `index`?"));
    assert_eq!(output.status.code(), Some(1));
}

#[test]
#[ignore = "needs gcc"]
fn the_example_serves_a_live_program_through_callbacks() {
    let output = run_example("watch", &["squares[step] + step"]);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "0\n2\n6\n", "{}", String::from_utf8_lossy(&output.stderr));
}
