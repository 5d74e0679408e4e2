//! Paths as debug info and compilers write them.

use std::path::{Component, Path, PathBuf};

/// Resolves `.` and `..` without asking the file system, which may be another machine's.
pub fn normalised(path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if result.file_name().is_some() => _ = result.pop(),
            Component::CurDir => {}
            _ => result.push(part),
        }
    }
    result
}

/// How many of their last parts two paths share.
pub(crate) fn shared_tail(a: &Path, b: &Path) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}

pub fn comes_with_the_compiler(file: &Path) -> bool {
    let path = file.to_string_lossy();
    // A cross compiler has its own C library too.
    let of_cross = ["/lib/gcc-cross/", "/aarch64-linux-gnu/include/", "/x86_64-linux-gnu/include/"];
    ["/include/c++/", "/lib/clang/", "/lib/gcc/", "/sysroot/usr/include/", "/include/sycl/", "/include/CL/"]
        .iter()
        .chain(&of_cross)
        .any(|part| path.contains(part))
}

/// Whether a header is the system's or a compiler's. Those change with each update, and keep their binary interface.
pub(crate) fn is_of_the_system(file: &Path) -> bool {
    let in_libc =
        ["arpa", "asm-generic", "bits", "linux", "net", "netinet", "sys", "x86_64-linux-gnu", "aarch64-linux-gnu"];
    let in_folder = |rest: &Path| rest.iter().count() == 1 || in_libc.iter().any(|folder| rest.starts_with(folder));
    comes_with_the_compiler(file) || file.strip_prefix("/usr/include").is_ok_and(in_folder)
}

/// Whether a header was installed, and is not one of the project's own.
pub fn is_installed(file: &Path) -> bool {
    let folders = ["/usr/include", "/usr/lib", "/usr/local/include", "/usr/local/cuda", "/opt/intel", "/opt/rocm"];
    comes_with_the_compiler(file)
        || folders.iter().any(|folder| file.starts_with(folder))
        || file.to_string_lossy().contains("-linux/include/")
}

/// A path as a line marker has it.
pub(crate) fn quoted(file: &Path) -> String {
    let escaped = |byte: &u8| match byte {
        b' '..=b'~' if !b"\\\"?".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", file.as_os_str().as_encoded_bytes().iter().map(escaped).collect::<String>())
}
