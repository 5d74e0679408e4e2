//! Floating operators follow the stopped thread's rounding, and its treatment of subnormal numbers.

use crate::common::{offsight, printed, refusal, value};
use crate::project::Project;

const EXPRESSIONS: &str = "tiny * one; tiny + tiny; least / three; -least / three; least * nearly; tiny > 0; !tiny; \
    (float)small; (double)speck; speck * 2; one / three; -one / three; one - one; huge * three; (float)(one / three); \
    (float)odd; (double)wide; (double)(longer / 3); (double)(long double)tiny; third(one); third(least); 1.0 / 3";

/// The program writes the bits of each expression's value as it computes it.
fn program(setup: &str) -> String {
    let lines: String = EXPRESSIONS.split("; ").map(|expression| format!("put({expression});\n")).collect();
    format!(
        "#include <fenv.h>\n#include <math.h>\n#include <signal.h>\n#include <stdio.h>
        double tiny = 1e-310, least = 0x1p-1022, nearly = 0x1.fffffffffffffp-1, small = 1e-40, huge = 1e308;
        double one = 1, three = 3, row[4] = {{1e-310, 1, -1e-310, 2}};
        float speck = 1e-40f; int odd = 16777217; long wide = -9007199254740993; long double longer = 1; __float128 quad = 1;
        double third(double x) {{ double result = x / three; return result; }}
        FILE *out;
        void put(double x) {{ fprintf(out, \"%a\\n\", x); }}
        void stop() {{ __builtin_trap(); }}
        int main() {{ out = fopen(\"values\", \"w\"); {setup};\n{lines} fclose(out); stop(); }}"
    )
}

#[test]
#[ignore = "needs g++, clang and gdb"]
fn operators_give_what_the_thread_would_compute() {
    for (compiler, setup, subnormals_count) in [
        ("g++", "__builtin_ia32_ldmxcsr(0x9fc0)", false),
        ("clang++-22", "__builtin_ia32_ldmxcsr(0x9f80)", true),
        // The handler itself starts in the default mode.
        ("g++", "fesetround(FE_TOWARDZERO); signal(SIGILL, [](int) { __builtin_abort(); })", true),
        ("g++", "fesetround(FE_DOWNWARD)", true),
        ("clang++-22", "fesetround(FE_UPWARD); __builtin_ia32_ldmxcsr(0x5fc0)", false),
    ] {
        let project = Project::new(&[("m.cpp", &program(setup))]);
        let mut session = project.shell(&format!("{compiler} -g m.cpp -o m")).crash("./m").open("core");
        let values = std::fs::read_to_string(project.path("values")).unwrap();
        assert_eq!(values.lines().count(), EXPRESSIONS.split("; ").count());
        for function in ["stop", "main"] {
            let thread = session.thread().unwrap();
            let frame = session
                .frames(thread)
                .unwrap()
                .find(|frame| {
                    frame.function.as_deref().is_some_and(|name| name == function || name == format!("{function}()"))
                })
                .unwrap();
            session.select_frame(frame.number).unwrap();
            for (expression, computed) in EXPRESSIONS.split("; ").zip(values.lines()) {
                let expected = match computed {
                    "inf" => "inf".to_string(),
                    literal => value(&mut session, literal),
                };
                assert_eq!(value(&mut session, &format!("(double)({expression})")), expected, "{setup}: {expression}");
            }
        }
        let scan = ["where", "--core", "core", "--for", "i in 0..4", "row[i] > 0"];
        let found = printed(&offsight().current_dir(project.path("")).args(scan).output().unwrap());
        assert!(found.contains(&format!("{} matches in 4 places", 2 + u8::from(subnormals_count))), "{setup}: {found}");
        if setup.contains("fesetround") {
            assert_eq!(value(&mut session, "sqrt(three + 1) + floor(three) + (double)(quad / 4)"), "5.25");
            for expression in ["sqrt(three)", "(double)(quad / 3 + quad / 10)"] {
                assert!(refusal(&mut session, expression).message.contains("the thread rounds"), "{expression}");
            }
        } else {
            assert_eq!(value(&mut session, "sqrt(three)"), "1.7320508075688772");
            assert!(refusal(&mut session, "sqrt(tiny)").message.contains("takes subnormal numbers for zero"));
        }
    }
}
