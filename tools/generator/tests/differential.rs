use offsight_generator::{
    Answer, Compiler, Differential, Evaluator, Generator, Kind, Outcome, Program, RandomProgram, Stop,
};
use std::process::Command;
use std::{env, io};

fn succeeds(arguments: &str) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_offsight-differential"));
    command.args(arguments.split(' '));
    if let Some(offsight) = env::var_os("OFFSIGHT_BIN") {
        command.arg("--offsight").arg(offsight);
    }
    let output = command.output().unwrap();
    let (printed, errors) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{printed}{errors}");
}

#[test]
#[ignore = "needs g++"]
fn no_expression_has_undefined_behaviour() {
    let sanitised =
        "--flag=-fsanitize=undefined,float-cast-overflow,float-divide-by-zero --flag=-fno-sanitize-recover=all";
    for subject in ["language", "standard"] {
        succeeds(&format!("--subject {subject} --count 1000 --compilers-only --compiler gcc {sanitised}"));
    }
}

#[test]
#[ignore = "needs g++, clang++-22, gdb and a built offsight"]
fn offsight_agrees_on_the_language() {
    succeeds("--subject language --count 2000");
}

#[test]
#[ignore = "needs g++, clang++-22 with libc++, gdb and a built offsight"]
fn offsight_agrees_on_the_standard_library() {
    succeeds("--subject standard --count 1000");
}

#[test]
#[ignore = "needs DPC++, gdb and a built offsight"]
fn offsight_agrees_on_sycl() {
    succeeds("--subject sycl-host --count 500");
    succeeds("--subject sycl-kernel --count 500");
}

#[test]
#[ignore = "needs g++, clang++-22, gdb and a built offsight"]
fn offsight_gives_no_wrong_value_in_random_programs() {
    succeeds("--programs 4 --findings 0");
}

struct AlwaysSeven;

impl Evaluator for AlwaysSeven {
    fn evaluate(&mut self, _: &Stop, expressions: &[String]) -> io::Result<Vec<Answer>> {
        Ok(vec![Answer::Value { type_name: "int".into(), scalar: "7".into() }; expressions.len()])
    }
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_wrong_evaluator_is_caught_and_its_failure_shrunk() {
    let generator = Generator::new().forms(Kind::Integer, ["seven"]);
    let program =
        Program::new("#include <compare>\nint main() {\n int seven = 7;\n /*STOP*/ return 0;\n}\n", generator);
    let mut expressions = program.generator().sample(1, 200);
    expressions.retain(|expression| expression.text() == "seven" || expression.text().len() > 40);
    let folder = tempfile::tempdir().unwrap();
    let differential = Differential::new(vec![Compiler::gcc()], folder.path());
    let report = differential.run(&program, &expressions, &mut AlwaysSeven).unwrap();
    assert!(report.agreed > 0 && report.wrong > 0, "{report:?}");
    assert!(report.findings[0].expression.text().len() < 12, "{}", report.findings[0]);
}

#[test]
#[ignore = "needs g++ and gdb"]
fn a_program_is_shrunk_to_what_its_failure_needs() {
    let folder = tempfile::tempdir().unwrap();
    let program = RandomProgram::build(1, &Compiler::gcc(), folder.path(), 5, 0).unwrap();
    let judged = program.judge(&mut AlwaysSeven).unwrap();
    let wrong = judged.iter().find(|own| own.outcome == Outcome::Wrong).unwrap();
    let small = program.shrink(wrong, &mut AlwaysSeven, &folder.path().join("small")).unwrap();
    assert_eq!(small.judge(&mut AlwaysSeven).unwrap()[0].outcome, Outcome::Wrong);
    assert!(small.to_string().lines().count() < 40 && program.to_string().lines().count() > 100, "{small}");
}
