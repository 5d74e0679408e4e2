//! Recorded stops, which need no compiler.

use offsight::{Cause, Explain, Moment, Options, Session};

use crate::common::{self, fixture, printed};
use crate::{culprit, values};

fn with_source(core: &str, folder: &str) -> Session {
    let mut options = Options::default();
    options.cache_dir = Some(std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("XDG_CACHE_HOME/offsight"));
    (options.source_dirs, options.trust_files) = (vec![fixture(folder)], true);
    Session::open_core(&fixture(core), None, &options).unwrap()
}

#[test]
fn a_stop_at_a_breakpoint_has_no_cause_and_a_statement() {
    let session = with_source("stops/tour/bottom.core", "suites");
    let explanation = session.stop().explain().unwrap();
    assert_eq!((explanation.cause, culprit(&explanation)), (Cause::None, ""));
    assert_eq!(explanation.frame, Some(session.frame()));
    assert_eq!(session.statement_values(Moment::Before).unwrap().line, session.frame().line.unwrap());
}

#[test]
fn a_crash_has_its_statements_values_at_the_prompt_too() {
    let explanation = with_source("crash/mesh.core", "crash").explain().unwrap();
    assert_eq!((explanation.cause, culprit(&explanation)), (Cause::NullPointer, "cell->next->flux"));
    assert!(values(&explanation).ends_with(&["cell->next->flux = nullptr".into(), "k = 102".into()]));
    let mut repl = common::offsight_alone();
    repl.args(["repl", "--core"]).arg(fixture("crash/mesh.core"));
    let output = common::cost::after("exec <<END\nexplain\nEND", &repl).output().unwrap();
    assert!(printed(&output).contains("`cell->next->flux` is null"), "{}", printed(&output));
}

#[test]
fn a_kernel_that_was_built_for_debugging_has_a_culprit() {
    let explanation = with_source("cuda/blur-debug.nvcore.xz", "cuda").explain().unwrap();
    assert_eq!((explanation.cause, explanation.address), (Cause::BadAddress, Some(0xdead_0000)));
    assert_eq!(culprit(&explanation), "where", "{:?}", values(&explanation));
}

#[test]
fn what_does_not_apply_is_null_in_json() {
    let output = common::offsight_alone().arg(common::recorded("tour/bottom")).arg("--json").output().unwrap();
    let json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&json["cause"], &json["thread"]), (&"none".into(), &1.into()));
    for field in ["message", "address", "block", "rank", "culprit", "values"] {
        assert_eq!(json.get(field), Some(&serde_json::Value::Null), "{field}");
    }
}

#[test]
fn an_executable_alone_is_refused() {
    let output = common::offsight_alone().args(["explain", "--exe"]).arg(fixture("stops/tour/tour")).output().unwrap();
    assert!(output.status.code() == Some(2) && printed(&output).contains("give --core or --pid"));
}
