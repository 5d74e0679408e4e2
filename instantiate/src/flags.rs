//! The allow-list: which of a build's flags reach the compiler. Files name these flags, and files may be a stranger's.

use std::path::{Component, Path, PathBuf};

/// No real command has more.
const MAX_ARGUMENTS: usize = 4096;

const FOLDER_OPTIONS: [&str; 5] = ["-isystem", "-iquote", "-idirafter", "-isysroot", "-I"];

/// `-fNAME` and `-fno-NAME` that change the language, a layout or arithmetic, and neither load nor run anything.
const SWITCHES: &[&str] = &[
    "aligned-new",
    "char8_t",
    "concepts",
    "coroutines",
    "exceptions",
    "experimental-library",
    "fast-math",
    "finite-math-only",
    "gnu-keywords",
    "ms-extensions",
    "openmp",
    "openmp-simd",
    "operator-names",
    "pack-struct",
    "permissive",
    "rtti",
    "short-enums",
    "short-wchar",
    "signed-char",
    "sized-deallocation",
    "threadsafe-statics",
    "unsigned-bitfields",
    "unsigned-char",
    "wrapv",
];

/// Switches that take one plain word.
const SETTINGS: &[&str] = &[
    "-std=",
    "-stdlib=",
    "-march=",
    "-mlong-double-",
    "-fabi-version=",
    "-fclang-abi-compat=",
    "-fconstexpr-depth=",
    "-fconstexpr-ops-limit=",
    "-fconstexpr-steps=",
    "-ffp-contract=",
    "-fpack-struct=",
    "-ftemplate-depth=",
    "-ftemplate-depth-",
    "-Wno-",
];

/// Instruction sets decide the alignment that libraries such as Eigen give their types.
const INSTRUCTION_SETS: &[&str] =
    &["aes", "avx", "bmi", "crc32", "cx16", "f16c", "fma", "lzcnt", "ms-bitfields", "pclmul", "popcnt", "sse", "ssse"];

/// What may change the meaning of the source, and cannot be allowed.
const UNSAFE_PREFIXES: &[&str] = &[
    "@",
    "-B",
    "-Wp,",
    "-Xclang",
    "-Xpreprocessor",
    "-fplugin",
    "-fpass-plugin",
    "-fmodule",
    "-specs",
    "--specs",
    "--config",
    "--gcc-",
    "-wrapper",
    "-imacros",
    "-include-pch",
];

/// Options whose value is the next argument, and must not be read as a flag.
const WITH_VALUE: &[&str] = &[
    "-o",
    "-MF",
    "-MT",
    "-MQ",
    "-x",
    "-Xclang",
    "-Xlinker",
    "-Xassembler",
    "-Xpreprocessor",
    "-mllvm",
    "-dumpdir",
    "-wrapper",
    "-B",
    "-include-pch",
    "-imacros",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Flags {
    /// Each absolute, with its option.
    pub folders: Vec<(&'static str, PathBuf)>,
    /// `-DNAME=VALUE` and `-UNAME`, in order.
    pub macros: Vec<String>,
    /// What `-include` names. Generated source includes these, since the option also loads precompiled headers.
    pub forced: Vec<PathBuf>,
    pub switches: Vec<String>,
    pub is_sycl: bool,
    /// Flags that may matter, and were left out.
    pub ignored: Vec<String>,
}

/// Resolves `.` and `..` without asking the file system, which may be another machine's.
pub(crate) fn normalised(path: &Path) -> PathBuf {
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

/// Splits a command line that debug info records: a backslash escapes, and quotes are ordinary characters.
pub(crate) fn split_recorded(line: &str) -> Vec<String> {
    let (mut words, mut characters) = (vec![String::new()], line.chars());
    while let Some((character, word)) = characters.next().zip(words.last_mut()) {
        match character {
            ' ' => words.push(String::new()),
            '\\' => word.extend(characters.next()),
            _ => word.push(character),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn is_plain(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-_.".contains(&byte))
}

fn is_allowed_switch(flag: &str) -> bool {
    let name = |prefix| flag.strip_prefix(prefix).map(|name: &str| name.strip_prefix("no-").unwrap_or(name));
    ["-pthread", "-nostdinc++", "-fiopenmp", "-qopenmp"].contains(&flag)
        || name("-f").is_some_and(|name| SWITCHES.contains(&name))
        || name("-m").is_some_and(|name| is_plain(name) && INSTRUCTION_SETS.iter().any(|set| name.starts_with(set)))
        || SETTINGS.iter().any(|setting| flag.strip_prefix(setting).is_some_and(is_plain))
}

impl Flags {
    /// `directory` is where the command ran.
    pub fn allowed(arguments: &[String], directory: &Path) -> Flags {
        let mut flags = Flags::default();
        let mut arguments = arguments.iter().take(MAX_ARGUMENTS).map(String::as_str);
        while let Some(flag) = arguments.next() {
            let mut value_of = |option: &str| {
                let attached = flag.strip_prefix(option)?;
                if attached.is_empty() { arguments.next() } else { Some(attached) }
            };
            // A relative path could start with `@`, and so name a file of further flags.
            let path = |value: &str| Path::new("/").join(directory).join(value);
            if UNSAFE_PREFIXES.iter().any(|prefix| flag.starts_with(prefix)) {
                flags.ignored.push(flag.to_string());
            } else if let Some((option, folder)) =
                FOLDER_OPTIONS.iter().find_map(|option| Some((*option, value_of(option)?)))
            {
                flags.folders.push((option, path(folder)));
            } else if let Some(root) = value_of("--sysroot") {
                // As itself, it would also choose the assembler.
                flags.folders.push(("-isysroot", path(root.trim_start_matches('='))));
            } else if let Some(file) = value_of("-include") {
                flags.forced.push(Some(path(file)).filter(|path| path.is_file()).unwrap_or(file.into()));
            } else if let Some((option, text)) =
                ["-D", "-U"].iter().find_map(|option| Some((option, value_of(option)?)))
            {
                flags.add_macro(option, text);
            } else if is_allowed_switch(flag) {
                flags.switches.push(flag.to_string());
            }
            flags.is_sycl |= flag == "-fsycl";
            if WITH_VALUE.contains(&flag) {
                arguments.next();
            }
        }
        flags
    }

    pub fn add_macro(&mut self, option: &str, text: &str) {
        let is_macro =
            text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && !text.contains(char::is_control);
        if is_macro { &mut self.macros } else { &mut self.ignored }.push(format!("{option}{text}"));
    }

    pub fn setting(&self, prefix: &str) -> Option<&str> {
        self.switches.iter().rev().find_map(|switch| switch.strip_prefix(prefix))
    }

    pub fn arguments(&self) -> Vec<std::ffi::OsString> {
        // g++ includes this header before any other, and would load a precompiled one that it found in its place.
        let is_safe = |folder: &Path| {
            ["", "usr/include"].iter().all(|inner| !folder.join(inner).join("stdc-predef.h.gch").exists())
        };
        let folders = self
            .folders
            .iter()
            .filter(|(_, folder)| is_safe(folder) && !folder.as_os_str().as_encoded_bytes().contains(&0));
        let folders = folders.flat_map(|(option, folder)| [option.into(), folder.into()]);
        self.switches.iter().chain(&self.macros).map(Into::into).chain(folders).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed(line: &str) -> String {
        let arguments = Flags::allowed(&split_recorded(line), Path::new("/build")).arguments();
        arguments.join(" ".as_ref()).into_string().unwrap()
    }

    #[test]
    fn what_decides_the_meaning_is_kept() {
        assert_eq!(
            passed(
                r#"g++ -O2 -std=c++20 -D NAME="a\ b" -UOLD -Iinclude -isystem /my\ libs -mavx2 -fno-rtti -c a.cpp -o -DOUT"#
            ),
            r#"-std=c++20 -mavx2 -fno-rtti -DNAME="a b" -UOLD -I /build/include -isystem /my libs"#
        );
    }

    #[test]
    fn nothing_that_loads_runs_or_writes_is_kept() {
        for flag in [
            "@more.rsp",
            "-fplugin=/x.so",
            "-fpass-plugin=/x.so",
            "-B/x",
            "-B -Ix",
            "-specs=/x",
            "--specs=/x",
            "-wrapper sh,-c,x",
            "-Xclang -load -Xclang /x.so",
            "-Wp,-MD,/x",
            "-Wa,-o,/x",
            "-Wl,-plugin,/x",
            "-MF /x",
            "-MD",
            "-o /x",
            "--config /x",
            "-fuse-ld=/x",
            "-mllvm -load=/x",
            "-include-pch /x",
            "-fmodule-mapper=|x",
            "-fopenmp=/x",
            "-std=@x",
            "-march=/x",
            "-D @x",
            "-DA\nB",
            "-save-temps",
            "-fprofile-use=/x",
            "--gcc-toolchain=/x",
            "-msse,/x",
            "-include /x.h",
        ] {
            assert_eq!(passed(flag), "", "{flag}");
        }
        assert_eq!(passed("-I@x --sysroot=/root"), "-I /build/@x -isysroot /root");
    }
}
