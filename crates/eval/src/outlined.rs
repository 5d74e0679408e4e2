//! The names that compilers give to the bodies of OpenMP's regions and tasks.

use offsight_image::demangle_name;

/// What g++, clang and icpx put after the symbol of the function around the region.
const MARKS: [&str; 5] = ["._omp_", ".omp_", "_omp_outlined", ".extracted", ".DIR.OMP."];

/// The function that a region was written in, which is empty where the name does not say. `None` for any other name.
pub fn outlined_from(name: &str) -> Option<String> {
    if let Some(rest) = name.strip_prefix("__omp_offloading_") {
        // The device's and the file's numbers come first, and the line last.
        let (symbol, _) = rest.splitn(3, '_').nth(2)?.rsplit_once("_l")?;
        return Some(demangle_name(symbol));
    }
    let end = MARKS.iter().filter_map(|mark| name.find(mark)).min()?;
    Some(demangle_name(&name[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_compilers_name_gives_the_function() {
        for (name, function) in [
            ("_ZN3sim4workIdEEvPT_i._omp_fn.1", Some("sim::work<double>")),
            ("_Z4stepi.omp_outlined_debug__", Some("step")),
            ("_Z4stepi.extracted.7", Some("step")),
            ("main._omp_fn.0", Some("main")),
            ("__omp_offloading_fe00_2c1a7_my_loop_l12_debug__", Some("my_loop")),
            (".omp_task_entry.", Some("")),
            ("comp_outlined", None),
        ] {
            assert_eq!(outlined_from(name).as_deref(), function, "{name}");
        }
    }
}
