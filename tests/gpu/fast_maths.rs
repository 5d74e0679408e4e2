//! Flags that change a kernel's arithmetic. The PTX that nvcc writes with them is put into a dump that lacks its own.

use std::process::Command;

use object::{Object, ObjectSection};
use offsight::{Options, Session};
use tempfile::TempDir;

use crate::common::{fixture, tools};
use crate::dump::{CUBIN, Dump};
use crate::variables::{check, refused};

const KERNEL: &str = "__global__ void k(float *p) { p[0] = (p[1] * p[2] + p[3]) / p[4]; p[5] = sqrtf(p[6]); }";
const PTX: &str = ".nv_debug_ptx_txt";

fn built_with(flags: &str) -> (Session, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cu"), KERNEL).unwrap();
    let mut nvcc = Command::new(tools::toolchain("cuda/bin/nvcc"));
    tools::run(nvcc.current_dir(&folder).args(["-ccbin", "g++", "-G", "-cubin", "k.cu"]).args(flags.split(' ')));
    let cubin = std::fs::read(folder.path().join("k.cubin")).unwrap();
    let ptx = object::File::parse(&*cubin).unwrap().section_by_name(PTX).unwrap().data().unwrap();
    let mut dump = Dump::read("blur-debug");
    for cubin in dump.of_kind(CUBIN) {
        let start = object::File::parse(&*cubin.data).ok().and_then(|file| file.section_by_name(PTX)?.file_range());
        if let Some((start, size)) = start {
            cubin.data[start as usize..][..size as usize][..ptx.len()].copy_from_slice(ptx);
        }
    }
    std::fs::write(folder.path().join("dump"), dump.bytes()).unwrap();
    let source = std::fs::read_to_string(fixture("cuda/blur.cu")).unwrap();
    let source = source.replace("return v * kWeights[k & 3];", "return v*0 + __CUDA_ARCH__;");
    std::fs::write(folder.path().join("blur.cu"), source).unwrap();
    let mut options = Options::default();
    (options.source_dirs, options.cache_dir) = (vec![folder.path().into()], Some(folder.path().join("cache")));
    options.trust_files = true;
    (Session::open_core(&folder.path().join("dump"), None, &options).unwrap(), folder)
}

#[test]
#[ignore = "needs clang and CUDA"]
fn operators_and_compiled_code_follow_the_flags_or_are_refused() {
    // `scale` is 0.5, and `acc` is 77.25.
    let (tiny, tiny_double) = ("scale * 2e-38f > 0", "scale * 3e-308 > 0");
    let (mut session, _folder) = built_with("-arch=sm_80");
    let cases =
        [(tiny, "true"), ("acc / 3", "25.75"), ("sqrtf(scale * 8)", "2"), ("[] { return weigh(1, 0); }()", "800")];
    check(&mut session, "blur", &cases);

    let (mut session, _folder) = built_with("-arch=sm_90 -ftz=true");
    check(&mut session, "blur", &[(tiny, "false"), (tiny_double, "true"), ("acc / 3", "25.75")]);
    check(&mut session, "blur", &[(&format!("[&] {{ return {tiny}; }}()"), "false")]);

    let (mut session, _folder) = built_with("-arch=sm_90 -prec-div=false");
    check(&mut session, "blur", &[(tiny, "true"), ("sqrtf(scale * 8)", "2")]);
    refused(&mut session, "acc / 3", "needs-gpu", "`double`");

    let (mut session, _folder) = built_with("-arch=sm_90 --use_fast_math");
    check(&mut session, "blur", &[(tiny, "false"), ("acc / 2", "38.625"), ("(double)acc / 3", "25.75")]);
    for expression in ["acc / 3", "sqrtf(acc)", "[&] { return acc / 3; }()"] {
        refused(&mut session, expression, "needs-gpu", "approximate");
    }
}
