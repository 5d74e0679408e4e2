//! Names inside OpenMP regions, which compilers move into functions of their own.

use crate::project::{Project, answer};

#[test]
#[ignore = "needs g++, clang, libomp and gdb"]
fn the_counters_of_loops_with_variable_bounds_are_the_current_ones() {
    let app = "
        long total = 0;
        void sweep(int rows, long columns, int from) {
        #pragma omp parallel for collapse(2) num_threads(1)
            for (int row = from; row < rows; ++row)
                for (long column = columns; column > 0; column -= 2) {
                    total += row * column;
                    if (row == 3 && column == 5) {
                        STOP(here);
                    }
                }
        }
        int main() { sweep(6, 9, 1); }";
    Project::check(app, &["-fopenmp"], &[("row", "3"), ("column", "5"), ("row * 100 + column", "305")]);
}

#[test]
#[ignore = "needs g++, clang, libomp and gdb"]
fn a_simd_dynamic_or_task_loop_has_its_current_counter() {
    for directive in ["simd", "parallel for schedule(dynamic) num_threads(1)", "for", "taskloop grainsize(2)"] {
        let app = format!(
            "int cells[64];
            void fill(unsigned n) {{
            #pragma omp {directive}
                for (unsigned i = 4; i < n; i += 5) {{
                    cells[i] = 1;
                    if (i == 19) {{
                        STOP(here);
                    }}
                }}
            }}
            int main() {{ fill(40); }}"
        );
        Project::check(&app, &["-fopenmp"], &[("i", "19")]);
    }
}

#[test]
#[ignore = "needs g++, clang, libomp and gdb"]
fn a_region_sees_its_functions_arrays_namespace_and_unused_locals() {
    let app = "
        int depth = 1, spare = 2;
        namespace sea {
        int depth = 30;
        void sound(int n) {
            short first[n], second[n + 1];
            int spare = 40;
            first[2] = 7, second[3] = 8;
        #pragma omp parallel num_threads(1)
            {
                first[0] = second[3];
                STOP(here);
            }
        }
        }
        int main() { sea::sound(5); }";
    let cases = [("first[2] + second[3]", "15"), ("sizeof second", "12"), ("depth", "30"), ("spare", "40"), ("n", "5")];
    Project::check(app, &["-fopenmp"], &cases);
}

#[test]
#[ignore = "needs g++, clang, OpenMP and gdb"]
fn the_original_never_answers_for_a_private_copy() {
    let regions = [
        ("parallel for simd num_threads(1)\nfor (k = 0; k < n; k++) if (k == 2)", "k", "2"),
        (
            "parallel for num_threads(1) reduction(+ : a[1:2])\nfor (int i = 0; i < n; i++) if ((a[1] += 5) == 15)",
            "a[1]",
            "optimised-out",
        ),
        (
            "taskgroup task_reduction(+ : sum)\n#pragma omp task in_reduction(+ : sum)\nif (sum += 3)",
            "sum",
            "optimised-out",
        ),
        ("parallel num_threads(1) firstprivate(global)\nif (global += 10)", "::global", "not-in-scope"),
    ];
    for (region, expression, expected) in regions {
        let app = format!(
            "int global = 5;
            int main(int count, char **) {{ int n = count + 7, k = 77, a[4] = {{1, 2, 3, 4}}; long sum = 100;
            #pragma omp {region}\n{{ STOP(here); }}\n}}"
        );
        Project::check(&app, &["-fopenmp"], &[(expression, expected)]);
    }
}

#[test]
#[ignore = "needs clang, libomp and gdb"]
fn what_clang_hands_to_a_region_keeps_its_type() {
    let app = "#include \"stop.h\"
        int main() {
            int shared = 3;
            double x = 1.5;
            float f = 2.5f;
        #pragma omp parallel num_threads(1) firstprivate(x, f)
            {
                volatile double sum = shared + x + f;
                STOP(here);
            }
        }";
    let project = Project::new(&[("app.cpp", app)]).build("clang", &["-fopenmp"]);
    let mut session = project.open();
    assert_eq!(answer(&mut session, "(decltype(shared))2.5").value, "2");
    session.select_frame(1).unwrap();
    assert_eq!(answer(&mut session, "x + f").value, "4");
}

#[test]
#[ignore = "needs g++, clang, libomp and gdb"]
fn a_default_that_names_a_copied_global_is_refused() {
    let app = "
        int step = 5;
        inline int next(int from, int by = step) { return from + by; }
        inline int original() { return step; }
        struct Walk { int by = step; };
        struct Trip { int by = step, from = 0; };
        struct Tour { int from = 0, by = step; };
        int main() {
        #pragma omp parallel num_threads(1) firstprivate(step)
            {
                step += 50;
                STOP(here);
            }
        }";
    let refused = ["next(1)", "Walk{}.by", "Trip{.from = 1}.by", "Tour{1}.by"].map(|it| (it, "ambiguous"));
    let given = [("next(1, step)", "56"), ("Walk{step}.by", "55"), ("original()", "5")];
    Project::check(app, &["-fopenmp"], &[&refused[..], &given].concat());
}
