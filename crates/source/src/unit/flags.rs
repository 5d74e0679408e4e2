//! The allow-list: which of a build's flags reach the compiler. Files name these flags, and files may be a stranger's.

use std::path::{Path, PathBuf};

use offsight_image::Bytes;

/// No real command has more.
const MAX_ARGUMENTS: usize = 4096;

const FOLDER_OPTIONS: [&str; 5] = ["-isystem", "-iquote", "-idirafter", "-isysroot", "-I"];

/// `-fNAME` and `-fno-NAME` that change the language, a layout or arithmetic, and neither load nor run anything.
const SWITCHES: &str = "aligned-allocation aligned-new approx-func asm associative-math blocks builtin char8_t check-new \
    concepts coroutines cx-fortran-rules cx-limited-range cxx-exceptions declspec delayed-template-parsing \
    dollars-in-identifiers elide-constructors exceptions experimental-library ext-numeric-literals fast-math \
    finite-math-only float-store freestanding gnu-keywords honor-infinities honor-nans implicit-constexpr \
    lax-vector-conversions math-errno ms-compatibility ms-extensions new-inheriting-ctors new-ttp-matching openacc \
    openmp openmp-simd operator-names pack-struct pcc-struct-return permissive reciprocal-math reg-struct-return \
    rounding-math rtti short-enums short-wchar signaling-nans signed-bitfields signed-char signed-zeros \
    single-precision-constant sized-deallocation strict-enums strict-overflow threadsafe-statics trapping-math trapv \
    trigraphs unsafe-math-optimizations unsigned-bitfields unsigned-char wrapv";

/// Switches that take one plain word.
const SETTINGS: &str = "-std= -stdlib= -march= -mcpu= -mfpmath= -mlong-double- -msve-vector-bits= \
    -fabi-version= -faligned-new= -fclang-abi-compat= \
    -fconstexpr-depth= -fconstexpr-ops-limit= -fconstexpr-steps= -fexcess-precision= -fexec-charset= -ffp-contract= \
    -ffp-eval-method= -ffp-model= -fp-model= -fnew-alignment= -fopenmp-version= -fpack-struct= -fsso-struct= \
    -fstrong-eval-order= -ftemplate-depth= -ftemplate-depth- -fwide-exec-charset= -Wno-";

/// These define macros, and so go to the preprocessor. The expression itself is never optimised or instrumented.
const FOR_MACROS: &str = "-O -fsanitize= -finput-charset= -fgnuc-version= -fPIC -fpic -fPIE -fpie -fno-PI -fno-pi \
    -mbranch-protection=";

/// Instruction sets decide the alignment that libraries such as Eigen give their types.
const INSTRUCTION_SETS: &str = "adx aes amx avx bmi crc32 cx16 f16c fma gfni lzcnt mmx movbe ms-bitfields pclmul popcnt rdrnd \
    rdseed sha sse ssse vaes vpclmul";

/// What may change the meaning of the source, and cannot be allowed.
const UNSAFE_PREFIXES: &str = "@ -B -Wp, -Xclang -Xpreprocessor -fplugin -fpass-plugin -fmodule -specs --specs --config --gcc- \
    -wrapper -include-pch -iprefix -iwithprefix";

/// The long names of options.
const ALIASES: [(&str, &str); 9] = [
    ("--define-macro", "-D"),
    ("--undefine-macro", "-U"),
    ("--include-directory-after", "-idirafter"),
    ("--include-directory", "-I"),
    ("--include", "-include"),
    ("--imacros", "-imacros"),
    ("--optimize", "-O"),
    ("--stdlib", "-stdlib="),
    ("--std", "-std="),
];
const MAX_RESPONSE_FILES: usize = 32;
const MAX_RESPONSE_FILE: usize = 1 << 20;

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
    "-iprefix",
    "-iwithprefix",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags {
    /// Each absolute, with its option.
    pub folders: Vec<(&'static str, PathBuf)>,
    /// `-DNAME=VALUE` and `-UNAME`, in order.
    pub macros: Vec<String>,
    /// What `-include` names. Generated source includes these, since the option also loads precompiled headers.
    pub forced: Vec<PathBuf>,
    pub switches: Vec<String>,
    /// Flags that define macros, such as `-O2`. Only the preprocessor gets them.
    pub for_macros: Vec<String>,
    pub is_sycl: bool,
    /// Flags that may matter, and were left out.
    pub ignored: Vec<String>,
}

/// Flags that the user gave, with the folder that their paths start from.
#[derive(Clone, Debug, PartialEq)]
pub struct GivenFlags {
    pub arguments: Vec<String>,
    pub directory: PathBuf,
}

fn is_listed(list: &str, test: impl Fn(&str) -> bool) -> bool {
    list.split_whitespace().any(test)
}

/// Gives each flag its short spelling, and reads response files. What is in them passes the allow-list like the rest.
fn canonical(arguments: &[String], directory: &Path) -> Vec<String> {
    let (mut pending, mut plain): (Vec<String>, _) =
        (arguments.iter().take(MAX_ARGUMENTS).rev().cloned().collect(), Vec::new());
    let mut files = 0;
    for _ in 0..2 * MAX_ARGUMENTS {
        let Some(flag) = pending.pop() else { break };
        let read = |name: &str| {
            let bytes = Bytes::map(&directory.join(name)).ok().filter(|bytes| bytes.len() <= MAX_RESPONSE_FILE)?;
            shlex::split(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace('\r', "").as_str())
        };
        let is_macro = |flag: &str| flag.starts_with("-D") || flag.starts_with("-U");
        let (name, value) = flag.split_once('=').map_or((&*flag, None), |(name, value)| (name, Some(value)));
        match &*flag {
            _ if let Some(inner) = flag.strip_prefix('@').filter(|_| files < MAX_RESPONSE_FILES).and_then(read) => {
                files += 1;
                pending.extend(inner.into_iter().take(MAX_ARGUMENTS).rev())
            }
            _ if let Some(inner) = flag.strip_prefix("-Wp,").filter(|inner| inner.split(',').all(is_macro)) => {
                plain.extend(inner.split(',').map(String::from));
            }
            // These only write the dependencies to a file.
            _ if flag.starts_with("-Wp,-M") => {}
            "-Xpreprocessor" | "-Xclang" if pending.last().is_some_and(|next| is_macro(next) || next == "-fopenmp") => {
            }
            "-ansi" | "--ansi" => plain.push("-std=c++98".into()),
            "-fopenmp=libomp" | "-fopenmp=libiomp5" => plain.push("-fopenmp".into()),
            "-fp-model" => plain.extend(pending.pop().map(|model| format!("-fp-model={model}"))),
            "--signed-char" | "--unsigned-char" => plain.push(format!("-f{}", &flag[2..])),
            _ if let Some((_, short)) = ALIASES.iter().find(|(long, _)| *long == name) => {
                let value = value.map(String::from).or_else(|| pending.pop_if(|_| *short != "-O"));
                plain.push(format!("{short}{}", value.unwrap_or_default()));
            }
            _ => plain.push(flag),
        }
    }
    plain
}

/// Splits a command line that debug info records: a backslash escapes, and quotes are ordinary characters.
pub fn split_recorded(line: &str) -> Vec<String> {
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
    ["-pthread", "-nostdinc++", "-fiopenmp", "-qopenmp", "-trigraphs"].contains(&flag)
        || name("-f").is_some_and(|name| is_listed(SWITCHES, |switch| switch == name))
        || name("-m").is_some_and(|name| is_plain(name) && is_listed(INSTRUCTION_SETS, |set| name.starts_with(set)))
        || is_listed(SETTINGS, |setting| flag.strip_prefix(setting).is_some_and(is_plain))
}

impl Flags {
    /// `directory` is where the command ran.
    pub fn allowed(arguments: &[String], directory: &Path) -> Flags {
        let mut flags = Flags::default();
        let arguments = canonical(arguments, directory);
        let mut arguments = arguments.iter().map(String::as_str);
        while let Some(flag) = arguments.next() {
            let mut value_of = |option: &str| {
                let attached = flag.strip_prefix(option)?;
                if attached.is_empty() { arguments.next() } else { Some(attached) }
            };
            // A relative path could start with `@`, and so name a file of further flags.
            let path = |value: &str| Path::new("/").join(directory).join(value);
            if is_listed(UNSAFE_PREFIXES, |prefix| flag.starts_with(prefix)) {
                flags.ignored.push(flag.to_string());
            } else if let Some((option, folder)) =
                FOLDER_OPTIONS.iter().find_map(|option| Some((*option, value_of(option)?)))
            {
                flags.folders.push((option, path(folder)));
            } else if let Some(root) = value_of("--sysroot") {
                // As itself, it would also choose the assembler.
                flags.folders.push(("-isysroot", path(root.trim_start_matches('='))));
            } else if let Some(file) = value_of("-include").or_else(|| value_of("-imacros")) {
                flags.forced.push(Some(path(file)).filter(|path| path.is_file()).unwrap_or(file.into()));
            } else if let Some((option, text)) =
                ["-D", "-U"].iter().find_map(|option| Some((option, value_of(option)?)))
            {
                flags.add_macro(option, text);
            } else if is_allowed_switch(flag) {
                flags.switches.push(flag.to_string());
            } else if is_listed(FOR_MACROS, |prefix| {
                flag.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.split(',').all(is_plain))
            }) {
                flags.switches.extend((flag == "-Ofast").then(|| "-ffast-math".into()));
                flags.for_macros.push(flag.to_string());
            }
            flags.is_sycl |= flag == "-fsycl";
            if WITH_VALUE.contains(&flag) {
                arguments.next();
            }
        }
        flags
    }

    pub fn add_macro(&mut self, option: &str, text: &str) {
        // A byte that was not UTF-8 is lost by now.
        let is_lost = |c: char| c.is_control() || c == char::REPLACEMENT_CHARACTER;
        let is_macro = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && !text.contains(is_lost);
        if is_macro { &mut self.macros } else { &mut self.ignored }.push(format!("{option}{text}"));
    }

    /// Adds flags that count more than these.
    pub fn extend(&mut self, more: Flags) {
        self.folders.splice(..0, more.folders);
        self.macros.extend(more.macros);
        self.forced.extend(more.forced);
        self.switches.extend(more.switches);
        self.for_macros.extend(more.for_macros);
        self.is_sycl |= more.is_sycl;
    }

    pub fn setting(&self, prefix: &str) -> Option<&str> {
        self.switches.iter().rev().find_map(|switch| switch.strip_prefix(prefix))
    }

    /// What the preprocessor is given. Text that is preprocessed needs only the switches.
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
        self.switches.iter().chain(&self.for_macros).chain(&self.macros).map(Into::into).chain(folders).collect()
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
            r#"-std=c++20 -mavx2 -fno-rtti -O2 -DNAME="a b" -UOLD -I /build/include -isystem /my libs"#
        );
        assert_eq!(
            passed(
                "--define-macro=A=1 --define-macro B --undefine-macro=C -Wp,-DD,-UE -Xpreprocessor -DF --std c++17 --include-directory=i"
            ),
            "-std=c++17 -DA=1 -DB -UC -DD -UE -DF -I /build/i"
        );
        assert_eq!(
            passed("-Ofast -fsingle-precision-constant -fexec-charset=latin1"),
            "-ffast-math -fsingle-precision-constant -fexec-charset=latin1 -Ofast"
        );
    }

    #[test]
    fn a_response_file_passes_the_same_list_and_cannot_go_on_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.rsp"), "\u{feff}-DA=\"x y\"\r\n-fplugin=x.so @b.rsp\r\n").unwrap();
        std::fs::write(folder.path().join("b.rsp"), "@b.rsp").unwrap();
        let flags = Flags::allowed(&["@a.rsp".into()], folder.path());
        assert_eq!(
            (flags.macros, flags.ignored),
            (vec!["-DA=x y".into()], vec!["-fplugin=x.so".into(), "@b.rsp".into()])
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
