//! Device functions on a GPU's dump, compiled from `fixtures/cuda/blur.cu` and run on the host.
#![cfg(all(feature = "cli", target_os = "linux", target_arch = "x86_64"))]

mod common;

use std::fs::{self, File};

use common::{fixture, offsight, offsight_alone, printed, refusal, value};
use offsight::{Options, Session, Via};
use tempfile::TempDir;

const DUMP: &str = "blur.nvcore";

/// A folder with the dump, and its source after these replacements.
fn folder_with(edits: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::Builder::new().prefix("device é").tempdir().unwrap();
    let source = edits.iter().fold(fs::read_to_string(fixture("cuda/blur.cu")).unwrap(), |source, (was, is)| {
        assert!(source.contains(was), "{was}");
        source.replace(was, is)
    });
    fs::write(folder.path().join("blur.cu"), source).unwrap();
    // A source that is newer than the dump would be refused for that alone.
    let mut packed = xz2::read::XzDecoder::new(File::open(fixture("cuda/blur-debug.nvcore.xz")).unwrap());
    std::io::copy(&mut packed, &mut File::create(folder.path().join(DUMP)).unwrap()).unwrap();
    folder
}

/// In the kernel, at the lane that faulted: block (2,0,0), thread (5,2,0).
fn open(folder: &TempDir) -> Session {
    let mut options = Options::default();
    options.source_dirs = vec![folder.path().into()];
    options.cache_dir = Some(folder.path().join("cache"));
    let mut session = Session::open_core(&folder.path().join(DUMP), None, &options).unwrap();
    session.select_function("blur").unwrap();
    session
}

fn trace_with(mut command: std::process::Command, folder: &TempDir) -> String {
    command.args(["eval", "--frame", "blur", "in.trace()", "--core"]).arg(folder.path().join(DUMP));
    printed(&command.arg("--source-dir").arg(folder.path()).output().unwrap())
}

#[test]
fn without_clang_the_refusal_says_so() {
    let text = trace_with(offsight_alone(), &folder_with(&[]));
    assert!(text.contains("error[never-instantiated]") && text.contains("needs clang++"), "{text}");
}

#[test]
#[ignore = "needs clang"]
fn without_cuda_the_refusal_says_so() {
    let (mut command, folder) = (offsight(), folder_with(&[]));
    command.env("CUDA_PATH", folder.path());
    assert!(trace_with(command, &folder).contains("does not have CUDA's headers"));
}

#[test]
#[ignore = "needs clang and CUDA"]
fn methods_run_on_global_local_and_shared_memory() {
    let folder = folder_with(&[]);
    let answer = open(&folder).evaluate("in.window(2, 3, 2, 2)(1, 1) + mine.trace()").unwrap();
    assert_eq!((answer.value.as_str(), answer.via), ("1782", Via::Compiled));
}

#[test]
#[ignore = "needs clang and CUDA"]
fn variables_are_the_dumps_and_not_the_sources() {
    let folder = folder_with(&[("2.0f, 4.0f}", "9.0f, 4.0f}")]);
    // The host had set `gTable[4]` to -5 and the gain to 1.5. nvcc does not say that `Config` is in `img`.
    let answer =
        open(&folder).evaluate("[&] { return weigh(3.0f, 2) + gTable[4] * kConfig.gain + blockTag; }()").unwrap();
    assert_eq!(answer.value, "700.5");
}

#[test]
#[ignore = "needs clang and CUDA"]
fn each_lane_has_its_own_ids() {
    let (folder, text) =
        (folder_with(&[]), "[] { return blockIdx.x * 100 + threadIdx.y * blockDim.x + threadIdx.x; }()");
    let mut session = open(&folder);
    assert_eq!(value(&mut session, text), "221");
    session.select_lane([1, 0, 0], [4, 6, 0]).unwrap();
    session.select_function("blur").unwrap();
    assert_eq!(value(&mut session, text), "152");
}

#[test]
#[ignore = "needs clang and CUDA"]
fn what_depends_on_the_gpu_is_refused_only_when_it_is_reached() {
    let folder = folder_with(&[]);
    let mut session = open(&folder);
    let text = "[](int n) -> float {
        struct Shape { __device__ virtual float area() { return roundf(sqrtf(6.25f)); } } own;
        if (n == 1) return park(1);
        if (n == 2) return __shfl_sync(~0u, n, 0);
        if (n == 3) __syncthreads();
        if (n == 4) return __sinf(n);
        if (n == 5) return (*(float (**)())gTable)();
        return (&own)->area();
    }($n)";
    for (choice, cause) in (1..).zip(["clock", "other lanes", "barrier", "approximation", "function pointer"]) {
        value(&mut session, &format!("$n = {choice}"));
        let refused = refusal(&mut session, text);
        assert!(refused.code == "needs-gpu" && refused.message.contains(cause), "{refused:?}");
    }
    value(&mut session, "$n = 0");
    assert_eq!(value(&mut session, text), "3");
}

#[test]
#[ignore = "needs clang and CUDA"]
fn a_changed_source_is_refused() {
    for (edit, text, code) in [
        (("int rows, cols, pitch;", "int cols, rows, pitch;"), "in.trace()", "unknown-layout"),
        (("int radius; float gain;", "float gain; int radius;"), "[] { return kConfig.gain; }()", "unknown-layout"),
        (("T sum = 0;", "T sum = 100;"), "in.trace()", "source-changed"),
    ] {
        assert_eq!(refusal(&mut open(&folder_with(&[edit])), text).code, code, "{edit:?}");
    }
}
