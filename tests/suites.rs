//! Expressions whose right values come from the compiler: on the recorded stops, and on fresh builds.

mod common;

use std::path::Path;
use std::process::Command;

use common::suite::Suite;
use common::tools;
use offsight::{Options, Session};

fn check_recorded(name: &str) {
    let suite = Suite::read(name);
    let at_stop = |stop: &str| suite.failures(stop, &mut common::open(&format!("{name}/{stop}")));
    let failures: Vec<String> = suite.stops().into_iter().flat_map(at_stop).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Compiles the cases into the program, to show that the file holds the compiler's values.
fn check_against_the_compiler(suite: &Suite) {
    let folder = tempfile::tempdir().unwrap();
    let cases: Vec<_> = suite.cases.iter().filter(|case| case.has_value()).collect();
    let mut header = String::new();
    for stop in
        std::fs::read_to_string(&suite.source).unwrap().split("STOP(").skip(1).filter_map(|rest| rest.split(')').next())
    {
        header += &format!("\n#define ORACLE_CASES_{stop}");
        let own = cases.iter().enumerate().filter(|(_, case)| case.stop == stop);
        header.extend(own.map(|(index, case)| format!(" oracle_report({index}, ({}));", case.expression)));
    }
    std::fs::write(folder.path().join("oracle_cases.h"), header + "\n").unwrap();
    let is_sycl = suite.compilers == ["dpcpp"];
    let flags = [if is_sycl { "-g" } else { "-g0" }, "-DORACLE", "-fno-access-control", "-I."];
    let oracle = suite.build(&suite.compilers[0], &flags, folder.path());
    if is_sycl {
        check_what_is_said_to_be_missing(suite, &oracle);
    }
    let output = common::printed(&tools::with_opencl(oracle).output().unwrap());
    for (index, case) in cases.iter().enumerate() {
        let actual =
            output.lines().find_map(|line| line.strip_prefix(&format!("ORACLE {index} "))).unwrap_or("nothing");
        assert!(suite.agrees(&case.expected, actual), "the compiler gives {} => {actual}", case.expression);
    }
}

/// Whether the symbols have a function of the name and the class that a diagnostic speaks of.
fn has_symbol(symbols: &str, message: &str) -> bool {
    let declarator = message.split('`').nth(1).unwrap().replace("sycl::", "");
    let name = declarator.split('(').next().unwrap();
    symbols.contains(&format!("{name}("))
}

/// In this build every case is compiled in at its stop. So only what needed no code may be called never instantiated.
fn check_what_is_said_to_be_missing(suite: &Suite, executable: &Path) {
    let symbols = tools::run(Command::new("nm").args(["--demangle", "--defined-only"]).arg(executable));
    let (symbols, mut options) = (symbols.replace("sycl::_V1::", ""), Options::default());
    options.no_compile = true;
    options.cache_dir = Some(executable.with_file_name("cache"));
    for stop in suite.stops() {
        let core = tools::dump(executable, &suite.source, stop);
        let mut session = Session::open_core(&core, Some(executable), &options).unwrap();
        for case in suite.cases.iter().filter(|case| case.stop == stop && case.has_value()) {
            let said = session.evaluate(&case.expression).map_or_else(|refusal| vec![*refusal], |answer| answer.notes);
            for claim in said.iter().filter(|claim| claim.code == "never-instantiated") {
                let needs_no_code = ["vec_base()`", "vec<float, 1>::operator float()`"];
                let is_true = needs_no_code.iter().any(|name| claim.message.contains(name));
                assert!(is_true && !has_symbol(&symbols, &claim.message), "{}: {}", case.expression, claim.message);
            }
        }
        std::fs::remove_file(core).unwrap();
    }
}

macro_rules! recorded {
    ($($name:ident)*) => {
        mod recorded {
            $(#[test] fn $name() { super::check_recorded(stringify!($name)); })*
        }
    };
}

macro_rules! built {
    ($($name:ident)*) => {
        mod built {
            $(#[test]
            #[ignore = "needs the suite's compilers and gdb"]
            fn $name() {
                let suite = super::Suite::read(stringify!($name));
                suite.check(&[]);
                super::check_against_the_compiler(&suite);
            })*
        }
    };
}

recorded!(cpp_language cpp_optimised cpp_refusals std_containers sycl_first sycl_reduce tour);

built!(
    cpp_constants cpp_corners cpp_language cpp_optimised cpp_refusals tour
    cpp_abi cpp_compiled cpp_overloads cpp_unrecorded
    cpp_checked cpp_coroutine cpp_openmp cpp_reported cpp_source_only sycl_reported
    lib_arrays lib_boost lib_cccl lib_json sycl_calls sycl_vectors
    std_constness std_containers std_mdspan std_more
    sycl_first sycl_functor sycl_reduce sycl_stencil sycl_tiled sycl_usm sycl_corners
);

#[test]
#[ignore = "needs g++, clang and gdb"]
fn an_optimised_lambda_has_the_constants_of_its_function() {
    let mut suite = Suite::read("cpp_constants");
    // These are refused: `inner` is only in inlined copies, and clang leaves no trace of where the block ends.
    suite.cases.retain(|case| !case.expression.contains("inner") && case.stop != "after_block");
    suite.check(&["-O2"]);
}
