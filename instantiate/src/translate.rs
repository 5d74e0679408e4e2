//! From source text to an x86-64 object, through the cache. It knows nothing of expressions.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use offsight_image::{Bytes, Monitor};

use crate::cache::{self, Cache, Stamp};
use crate::compiler::{Compiler, Family};
use crate::complaint::{Complaint, Culprit};
use crate::cuda;
use crate::flags::Flags;
use crate::source::line_marker;
use crate::subprocess::{self, Finished};
use crate::survey::Survey;
use crate::{Failure, Lack, unwritable, work_folder};

const INPUT: &str = "thunk.cpp";
const HOST_IR: &str = "thunk.ll";
const OUTPUT: &str = "output";

/// Which of a source file's programs is compiled. Each runs on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dialect {
    Host,
    /// A kernel's code, with the layouts that it has on a device.
    SyclDevice,
    /// A GPU's code, by way of IR.
    Cuda,
}

/// A compiler, with the flags for one unit.
pub(crate) struct Translator {
    pub compiler: Compiler,
    pub dialect: Dialect,
    source: PathBuf,
    arguments: Vec<OsString>,
    /// What comes before the source's first line.
    prologue: String,
}

/// A source file as it is now.
pub(crate) struct Surveyed {
    pub survey: Survey,
    /// Everything up to the end of the file's preamble.
    head: Vec<u8>,
}

fn words(text: &str) -> impl Iterator<Item = OsString> {
    text.split_whitespace().map(Into::into)
}

fn crashed(finished: &Finished) -> Failure {
    let first = finished.messages.lines().next().unwrap_or("it printed nothing");
    Lack::new(
        format!("the compiler failed: {}", &first[..first.floor_char_boundary(200)]),
        "name another compiler with --cxx",
    )
    .into()
}

impl Translator {
    pub fn new(compiler: Compiler, dialect: Dialect, flags: &Flags, source: &Path) -> Translator {
        // The large code model lets the object lie anywhere, however far from the program's data.
        let placement = "-fPIC -mcmodel=large -ftls-model=initial-exec -ffunction-sections -fdata-sections";
        let mut arguments: Vec<OsString> = words(placement).filter(|_| dialect != Dialect::Cuda).collect();
        arguments.extend(words("-O0 -w -fno-access-control -fno-stack-protector -fcf-protection=none"));
        arguments.extend(words(match compiler.is_gcc() {
            true => "-fmax-errors=1 -fdiagnostics-color=never -fno-diagnostics-show-caret -femit-class-debug-always -fno-gnu-unique",
            false => "-ferror-limit=1 -fno-color-diagnostics -fno-caret-diagnostics -fstandalone-debug -fno-crash-diagnostics",
        }));
        arguments.extend(["-iquote".into(), source.parent().unwrap_or(source).into()]);
        arguments.extend(flags.arguments());
        if flags.is_sycl || dialect == Dialect::SyclDevice {
            // `-fsycl` would compile twice, and cannot use a precompiled header.
            let include = compiler.path.canonicalize().unwrap_or_default().with_file_name("../include");
            arguments.extend([
                "-isystem".into(),
                include.join("sycl/stl_wrappers").into(),
                "-isystem".into(),
                include.into(),
            ]);
        }
        let mut prologue = String::new();
        match dialect {
            Dialect::Host => {
                // What a model would refuse, compiled code must not read either. None of these changes a layout.
                arguments.extend(words(if compiler.is_gcc() {
                    "-fsanitize=bounds,shift-exponent"
                } else {
                    "-fsanitize=array-bounds,shift-exponent"
                }));
                arguments.extend(words("-fno-sanitize-recover=all"));
                arguments.extend(
                    words("-DSYCL_LANGUAGE_VERSION=202012L")
                        .filter(|_| flags.is_sycl && compiler.version.family == Family::Intel),
                );
                prologue += "#ifndef _GLIBCXX_ASSERTIONS\n#define _GLIBCXX_ASSERTIONS 1\n#endif\n";
                prologue += "#ifndef _LIBCPP_HARDENING_MODE\n#define _LIBCPP_HARDENING_MODE _LIBCPP_HARDENING_MODE_FAST\n#endif\n";
                prologue += "#define __OFFSIGHT_EXTERNAL\n";
            }
            Dialect::SyclDevice => {
                arguments.extend(words("-Xclang -fsycl-is-device -Xclang -fdeclare-spirv-builtins"));
                prologue += "#define __OFFSIGHT_EXTERNAL __attribute__((sycl_device))\n";
                prologue += include_str!("spirv.hpp");
            }
            Dialect::Cuda => {
                arguments.extend(words("-ffp-contract=off -fno-fast-math -fno-openmp"));
                prologue += cuda::RUNTIME;
            }
        }
        // After a declaration, g++ no longer loads a precompiled header that it finds beside an included one.
        prologue += include_str!("prelude.hpp");
        let forced =
            flags.forced.iter().filter_map(|file| file.to_str()).filter(|file| !file.contains(['"', '\n', '\r']));
        prologue.extend(forced.map(|file| format!("#include \"{file}\"\n")));
        prologue += &line_marker(1, source);
        Translator { compiler, dialect, source: source.into(), arguments, prologue }
    }

    /// These come first, so that no folder of the program's hides one of theirs.
    pub fn with_arguments(mut self, first: Vec<OsString>) -> Translator {
        self.arguments.splice(..0, first);
        self
    }

    fn key(&self, parts: &[&[u8]]) -> String {
        let arguments = self.arguments.iter().map(|argument| argument.as_encoded_bytes());
        cache::key(
            [self.compiler.identity.as_bytes(), self.prologue.as_bytes()]
                .into_iter()
                .chain(arguments)
                .chain(parts.iter().copied()),
        )
    }

    fn run(
        &self,
        more: impl IntoIterator<Item = OsString>,
        folder: &Path,
        monitor: &Monitor,
    ) -> Result<Finished, Failure> {
        let arguments: Vec<OsString> =
            self.arguments.iter().cloned().chain(more).chain(words("-o")).chain(words(OUTPUT)).collect();
        for name in cuda::EMPTY_HEADERS.iter().filter(|_| self.dialect == Dialect::Cuda) {
            fs::write(folder.join(name), "").map_err(unwritable)?;
        }
        subprocess::run(&self.compiler.path, &arguments, folder, monitor)
    }

    /// Preprocesses the source, unless none of the files that it reads has changed since that was last done.
    pub fn survey(
        &self,
        source: &[u8],
        preamble: usize,
        cache: &Cache,
        monitor: &Monitor,
    ) -> Result<Result<Surveyed, Complaint>, Failure> {
        let (name, head) =
            (self.key(&[source]) + ".survey", [self.prologue.as_bytes(), &source[..preamble], b"\n"].concat());
        let stored = cache.read(&name).and_then(|bytes| serde_json::from_slice::<Survey>(&bytes).ok());
        if let Some(survey) = stored.filter(Survey::is_current) {
            return Ok(Ok(Surveyed { survey, head }));
        }
        let (_task, folder) = (monitor.start("reading the headers", None), work_folder()?);
        fs::write(folder.path().join(INPUT), [self.prologue.as_bytes(), source, b"\n"].concat()).map_err(unwritable)?;
        let finished = self.run(words("-E -dD").chain(words(INPUT)), folder.path(), monitor)?;
        if finished.status != Some(0) {
            return Complaint::read(&finished.messages).map(Err).ok_or_else(|| crashed(&finished));
        }
        let survey = Survey::read(&Bytes::map(&folder.path().join(OUTPUT)).map_err(|_| crashed(&finished))?);
        cache.write(&name, &serde_json::to_vec(&survey).unwrap_or_default());
        Ok(Ok(Surveyed { survey, head }))
    }

    /// clang refuses a precompiled header whose files were only touched, so their times count and not their content.
    fn header_name(&self, unit: &Surveyed) -> String {
        let headers = unit.survey.files.iter().filter(|(file, _)| *file != self.source);
        let stamps: Vec<&Stamp> = headers.map(|(_, stamp)| stamp).collect();
        self.key(&[&unit.head, format!("{stamps:?}").as_bytes()]) + ".h"
    }

    /// The arguments that bring in the precompiled preamble, which is built first if need be.
    fn precompiled(&self, unit: &Surveyed, cache: &Cache, monitor: &Monitor) -> Result<Option<Vec<OsString>>, Failure> {
        // icpx crashes when it reads one for a device.
        if self.dialect != Dialect::Host {
            return Ok(None);
        }
        let header = self.header_name(unit);
        let compiled = format!("{header}.gch");
        if !cache.path(&header).is_file() || !cache.touch(&compiled) {
            let (_task, folder) = (monitor.start("precompiling the headers", None), work_folder()?);
            if cache.create(&header, |file| file.write_all(&unit.head)).is_err() {
                return Ok(None);
            }
            let own = words(if self.compiler.is_gcc() {
                ""
            } else {
                "-fpch-instantiate-templates -Xclang -fno-pch-timestamp"
            });
            let finished = self.run(
                words("-g -x c++-header").chain(own).chain([cache.path(&header).into()]),
                folder.path(),
                monitor,
            )?;
            if finished.status != Some(0) || cache.adopt(&compiled, &folder.path().join(OUTPUT)).is_err() {
                return Ok(None);
            }
        }
        cache.touch(&header);
        Ok(Some(match self.compiler.is_gcc() {
            true => vec!["-include".into(), cache.path(&header).into()],
            false => vec!["-include-pch".into(), cache.path(&compiled).into()],
        }))
    }

    fn compile(
        &self,
        text: &[u8],
        more: Vec<OsString>,
        monitor: &Monitor,
    ) -> Result<Result<Vec<u8>, Finished>, Failure> {
        let (_task, folder) = (monitor.start("compiling the expression", None), work_folder()?);
        fs::write(folder.path().join(INPUT), text).map_err(unwritable)?;
        let goal = if self.dialect == Dialect::Cuda { "-g -S -emit-llvm" } else { "-g -c" };
        let mut finished = self.run(more.into_iter().chain(words(goal)).chain(words(INPUT)), folder.path(), monitor)?;
        if self.dialect == Dialect::Cuda && finished.status == Some(0) {
            let ir = fs::read_to_string(folder.path().join(OUTPUT)).map_err(unwritable)?;
            fs::write(folder.path().join(HOST_IR), cuda::retarget(&ir)).map_err(unwritable)?;
            let arguments = [cuda::host_arguments(), vec![HOST_IR.into(), "-o".into(), OUTPUT.into()]].concat();
            finished = subprocess::run(&self.compiler.path, &arguments, folder.path(), monitor)?;
            if finished.status != Some(0) {
                return Err(crashed(&finished));
            }
        }
        Ok(fs::read(folder.path().join(OUTPUT)).ok().filter(|_| finished.status == Some(0)).ok_or(finished))
    }

    /// Compiles the unit with `rest` in place of what follows its preamble. Errors are cached as objects are.
    pub fn object(
        &self,
        unit: &Surveyed,
        rest: &[u8],
        cache: &Cache,
        monitor: &Monitor,
    ) -> Result<Result<Vec<u8>, Complaint>, Failure> {
        let name = self.key(&[unit.survey.digest.as_bytes(), rest]) + ".o";
        match cache.read(&name) {
            Some(object) if object.starts_with(b"\x7fELF") => return Ok(Ok(object)),
            Some(printed) if let Some(complaint) = Complaint::read(&String::from_utf8_lossy(&printed)) => {
                return Ok(Err(complaint));
            }
            _ => {}
        }
        let culprit = |finished: &Finished| {
            Complaint::read(&finished.messages).map_or(Culprit::Source, |complaint| complaint.culprit)
        };
        let quick =
            self.precompiled(unit, cache, monitor)?.map(|header| self.compile(rest, header, monitor)).transpose()?;
        // The precompiled header may be damaged, or another process may just have removed it.
        let outcome = match quick {
            Some(outcome) if !outcome.as_ref().is_err_and(|finished| culprit(finished) == Culprit::Source) => outcome,
            _ => self.compile(&[&unit.head, rest].concat(), Vec::new(), monitor)?.inspect(|_| {
                _ = fs::remove_file(cache.path(&(self.header_name(unit) + ".gch")));
            }),
        };
        match outcome {
            Ok(object) => {
                cache.write(&name, &object);
                Ok(Ok(object))
            }
            Err(finished) => {
                let complaint = Complaint::read(&finished.messages)
                    .filter(|_| finished.status == Some(1))
                    .ok_or_else(|| crashed(&finished))?;
                // A full disk is no property of the source.
                if !["No space", "quota", "memory", "File too large"]
                    .iter()
                    .any(|part| complaint.message.contains(part))
                {
                    cache.write(&name, finished.messages.as_bytes());
                }
                Ok(Err(complaint))
            }
        }
    }
}
