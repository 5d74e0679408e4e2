//! SYCL kernels that were built with optimisation, and the two remedies that their refusals offer.

use std::fs;

use offsight::Session;

use crate::common::{refusal, tools, value};
use crate::project::Project;

/// From the one that keeps least. Each has its flag, and the setting that it runs with.
const BUILDS: [(&str, &str, &str); 3] =
    [("O2", "-O2", ""), ("scalar", "-O2", "CL_CONFIG_CPU_VECTORIZER_MODE=1"), ("O0", "-O0", "")];

struct Case {
    /// The first of [`BUILDS`] that must give the value.
    build: usize,
    expression: &'static str,
    expected: &'static str,
}

/// Each shape, with the frame's name if that is not the default one, and its cases.
fn shapes() -> Vec<(&'static str, Vec<Case>)> {
    let mut shapes = Vec::<(_, Vec<_>)>::new();
    for line in include_str!("kernels.cases").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(shape) = line.strip_prefix('[') {
            shapes.push((shape.trim_end_matches(']'), Vec::new()));
            continue;
        }
        let (build, case) = line.split_once(' ').unwrap();
        let (expression, expected) = case.split_once(" => ").unwrap();
        let build = BUILDS.iter().position(|(name, ..)| *name == build).unwrap_or(BUILDS.len());
        shapes.last_mut().unwrap().1.push(Case { build, expression, expected });
    }
    shapes
}

fn built(flag: &str) -> Project {
    let project = Project::new(&[("kernels.cpp", include_str!("kernels.cpp"))]);
    tools::build("dpcpp", &project.path("kernels.cpp"), &[flag], &project.path(""));
    project
}

fn crashed(project: &Project, setting: &str, shape: &str) -> Session {
    let vendors = tools::toolchain("dpcpp/etc/OpenCL/vendors");
    project.crash(&format!("env 'OCL_ICD_VENDORS={}' {setting} ./kernels {shape}", vendors.display())).open("core")
}

fn check(project: &Project, build: usize) {
    let (name, _, setting) = BUILDS[build];
    for (shape, cases) in shapes() {
        // The less optimised builds are there for what the others refuse.
        if build > 0 && cases.iter().all(|case| case.build < build) {
            continue;
        }
        let (shape, function) = shape.split_once(' ').unwrap_or((shape, ""));
        let mut session = crashed(project, setting, shape);
        if !function.is_empty() {
            session.select_function(function).unwrap();
        }
        for Case { build: needed, expression, expected } in cases {
            match session.evaluate(expression) {
                Ok(answer) => assert_eq!(answer.value, expected, "{name}, {shape}: {expression}"),
                Err(refusal) => {
                    let text = refusal.render(expression, false);
                    assert!(needed > build && !text.contains("-Og"), "{name}, {shape}: {text}");
                }
            }
        }
    }
}

#[test]
#[ignore = "needs DPC++ and gdb 18"]
fn an_optimised_kernel_has_its_captures_and_never_another_work_item() {
    let project = built(BUILDS[0].1);
    check(&project, 0);
    check(&project, 1);

    // How wide the vectors are depends on the processor.
    let text = refusal(&mut crashed(&project, "", "pointers"), "at[0]").render("at[0]", false);
    assert!(text.contains("to 703 at once") && text.contains(BUILDS[1].2), "{text}");

    crashed(&project, BUILDS[1].2, "plane");
    project.offsight("snapshot --core core -o snapshot");
    assert_eq!(value(&mut project.open("snapshot"), "item[0] * 1000 + item[1] + to[1] * width"), "10101");

    // Only the source shows that the kernel leaves its index alone.
    crashed(&project, BUILDS[1].2, "pointers");
    fs::remove_file(project.path("kernels.cpp")).unwrap();
    let mut session = project.open("core");
    assert_eq!(value(&mut session, "width"), "41");
    assert!(refusal(&mut session, "at[0]").message.contains("only the source"));
}

#[test]
#[ignore = "needs DPC++ and gdb 18"]
fn an_unoptimised_kernel_keeps_the_rest_and_what_its_group_shares() {
    check(&built(BUILDS[2].1), 2);
}
