//! Whether code is the user's, or that of the system, a compiler or a runtime.
//!
//! Debug info does not say which headers were system headers, so this goes by where they are installed. It only chooses
//! the frame to start at and the frames to fold, and no value depends on it.

use std::path::Path;

use offsight_image::is_runtime_library;
use offsight_source::{is_installed, normalised};

/// How the libraries of SYCL, OpenMP, CUDA, HIP, MPI and the sanitizers start their names, after `lib`.
const RUNTIMES: &str = "sycl. sycl- ur_ umf. pi_ OpenCL. intelocl. tbb. tbbmalloc. ze_ gomp. gomp- omp. iomp5. omptarget \
    cuda. cudart. amdhip64. hsa- mpi. mpi_ mpich. mpicxx. open-pal. open-rte. pmix. ucp. uct. ucs. fabric. event_core \
    asan. ubsan. tsan. clang_rt.";

/// The folders that these libraries install under any `include`.
const LIBRARY_FOLDERS: [&str; 11] =
    ["ATen", "boost", "c10", "cub", "cuda", "eigen3", "hip", "oneapi", "tbb", "thrust", "torch"];

pub(crate) fn is_runtime_module(file_name: &str) -> bool {
    let is_listed = |rest: &str| RUNTIMES.split_whitespace().any(|start| rest.starts_with(start));
    is_runtime_library(file_name)
        || file_name.starts_with("mca_")
        || file_name.strip_prefix("lib").is_some_and(is_listed)
}

pub(crate) fn is_library_header(file: &Path) -> bool {
    let file = normalised(file);
    let installed = file.iter().skip_while(|part| *part != "include").nth(1).and_then(|part| part.to_str());
    is_installed(&file) || installed.is_some_and(|name| LIBRARY_FOLDERS.contains(&name) || name.starts_with("Kokkos_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projects_own_include_folder_is_the_users() {
        for file in ["/usr/include/c++/12/vector", "./dpcpp/bin/../include/sycl/id.hpp", "/env/include/ATen/Tensor.h"] {
            assert!(is_library_header(Path::new(file)), "{file}");
        }
        for file in ["/home/me/app/include/mesh.hpp", "src/cuda/blur.cu", "/usr/src/app/main.cpp"] {
            assert!(!is_library_header(Path::new(file)), "{file}");
        }
    }

    #[test]
    fn a_name_must_match_up_to_its_end() {
        assert!(["libgomp.so.1", "libur_loader.so.0", "libc.so.6"].into_iter().all(is_runtime_module));
        assert!(!["libompute.so", "libmpitools.so", "app"].into_iter().any(is_runtime_module));
    }
}
