//! Finds CUDA's headers and its library of mathematical functions. The dump has no say in where they are.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use offsight_source::{Remedy, Unavailable, on_path};

/// clang includes these, but they belong to cuRAND or to an older CUDA. They are made in the compiler's own folder.
pub(crate) const EMPTY_HEADERS: [&str; 2] = ["curand_mtgp32_kernel.h", "texture_fetch_functions.h"];
const USUAL_PLACE: &str = "/usr/local/cuda";
/// Where NVIDIA's installers, conda and Debian put each part.
const INCLUDE: [&str; 4] =
    ["include", "targets/x86_64-linux/include", "targets/sbsa-linux/include", "targets/aarch64-linux/include"];
const LIBDEVICE: [&str; 2] = ["nvvm/libdevice", "lib/nvidia-cuda-toolkit/libdevice"];

pub(crate) struct Toolkit {
    pub include: PathBuf,
    /// Without it, the functions that it defines are refused.
    libdevice: Option<PathBuf>,
}

impl Toolkit {
    fn at(root: &Path) -> Option<Toolkit> {
        let root = std::path::absolute(root).ok()?;
        let include =
            INCLUDE.iter().map(|folder| root.join(folder)).find(|folder| folder.join("cuda_runtime.h").is_file())?;
        let libdevice =
            LIBDEVICE.iter().map(|folder| root.join(folder).join("libdevice.10.bc")).find(|file| file.is_file());
        Some(Toolkit { include, libdevice })
    }

    pub fn find() -> Result<Toolkit, Unavailable> {
        let remedy = Remedy::Other("install the CUDA toolkit, and set CUDA_PATH to its folder");
        if let Some(root) = std::env::var_os("CUDA_PATH").filter(|root| !root.is_empty()) {
            let cause = format!("CUDA_PATH is `{}`, which does not have CUDA's headers", root.display());
            return Toolkit::at(root.as_ref()).ok_or_else(|| Unavailable::new(cause, remedy));
        }
        let nvcc = on_path("nvcc".as_ref());
        let places = [nvcc.as_ref().and_then(|link| link.canonicalize().ok()), nvcc];
        let roots = places.iter().flatten().filter_map(|nvcc| nvcc.ancestors().nth(2));
        roots.chain([Path::new(USUAL_PLACE)]).find_map(Toolkit::at).ok_or_else(|| {
            Unavailable::new(
                format!("CUDA's headers were not found through CUDA_PATH, `nvcc` or {USUAL_PLACE}"),
                remedy,
            )
        })
    }

    /// What makes clang compile for this device. `--cuda-path` is not used, since it knows only NVIDIA's layout.
    pub fn arguments(&self, architecture: &str) -> Result<Vec<OsString>, Unavailable> {
        let number = architecture.strip_prefix("sm_").and_then(|rest| rest.trim_end_matches(['a', 'f']).parse().ok());
        let number: u16 = number.ok_or_else(|| {
            Unavailable::new("the dump does not name its GPU's architecture", Remedy::Other("use a whole dump"))
        })?;
        let fixed = "-x cuda --cuda-device-only -nocudainc -nocudalib --cuda-feature=+ptx80 \
            -Xclang -target-sdk-version=12.0 -Xclang -fcuda-allow-variadic-functions \
            -fdiscard-value-names -Wno-everything \
            -Xclang -disable-llvm-passes \
            -Xclang -fsanitize=array-bounds,shift-exponent,float-cast-overflow";
        let mut arguments: Vec<OsString> = fixed.split(' ').map(Into::into).collect();
        arguments.push(format!("--cuda-gpu-arch=sm_{number}").into());
        if let Some(file) = &self.libdevice {
            arguments.extend(["-Xclang".into(), "-mlink-builtin-bitcode".into(), "-Xclang".into(), file.into()]);
        }
        Ok(arguments)
    }

    /// What makes the preprocessor find CUDA's headers, and read those that nvcc does unasked.
    pub fn headers(&self) -> Vec<OsString> {
        let mut arguments: Vec<OsString> =
            ["-include", "__clang_cuda_runtime_wrapper.h", "-idirafter", "."].map(Into::into).into();
        // Naming a system folder would move it ahead of the C++ library's.
        for folder in [self.include.join("cccl"), self.include.clone()] {
            if folder != Path::new("/usr/include") {
                arguments.extend(["-isystem".into(), folder.into()]);
            }
        }
        arguments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn condas_layout_is_found_and_a_dump_cannot_add_a_flag() {
        let root = tempfile::tempdir().unwrap();
        assert!(Toolkit::at(root.path()).is_none());
        let include = root.path().join("targets/x86_64-linux/include");
        std::fs::create_dir_all(&include).unwrap();
        std::fs::write(include.join("cuda_runtime.h"), "").unwrap();
        let toolkit = Toolkit::at(root.path()).unwrap();
        assert!(toolkit.headers().contains(&include.into()));
        assert!(toolkit.arguments("sm_90 -v").is_err());
    }
}
