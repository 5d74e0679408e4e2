//! From preprocessed text to an object for this machine, through the cache. It knows nothing of expressions.

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use offsight_image::Monitor;
use offsight_machine::Machine;
use offsight_resolver::{Database, Module, Role};
use offsight_source::{
    Build, Cache, Compiler, Confinement, Failure, Family, Finished, Preprocessor, Recipe, Unavailable, cache,
    subprocess, unwritable, work_folder,
};

use crate::compile_error::{CompileError, Culprit};
use crate::cuda::{self, Toolkit};

const INPUT: &str = "thunk.cpp";
const HOST_IR: &str = "thunk.ll";
const OUTPUT: &str = "output";
/// Less text than this is compiled faster than a precompiled header is checked and read.
const MIN_PRECOMPILED: usize = 128 << 10;

/// Which of a source file's programs is compiled. Each runs on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Dialect {
    Host,
    /// A kernel's code, with the layouts that it has on a device.
    SyclDevice,
    /// A GPU's code, by way of IR.
    Cuda,
}

impl Dialect {
    /// For code that runs on the host's processor.
    pub fn of(db: &Database, module: Module) -> Dialect {
        if module.role(db) == Role::Device { Dialect::SyclDevice } else { Dialect::Host }
    }
}

/// A compiler, with the flags for one unit.
#[derive(Clone)]
pub(crate) struct Translator {
    pub compiler: Compiler,
    pub dialect: Dialect,
    for_preprocessing: Vec<OsString>,
    for_compiling: Vec<OsString>,
    /// What comes before the source's first line.
    pub prologue: String,
    /// The unit, or what is known of its flags, comes from an archive.
    pub confinement: Option<Confinement>,
}

fn words(text: &str) -> impl Iterator<Item = OsString> {
    text.split_whitespace().map(Into::into)
}

impl Translator {
    /// `device` has CUDA and the GPU's architecture.
    pub fn new(
        compiler: Compiler,
        dialect: Dialect,
        machine: &Machine,
        recipe: &Recipe,
        device: Option<(&Toolkit, &str)>,
    ) -> Result<Translator, Unavailable> {
        let (flags, is_gcc) = (&recipe.flags, compiler.is_gcc());
        let mut shared: Vec<OsString> =
            device.map(|(toolkit, architecture)| toolkit.arguments(architecture)).transpose()?.unwrap_or_default();
        shared.extend(words(match is_gcc {
            true => "-w -fmax-errors=1 -fdiagnostics-color=never -fno-diagnostics-show-caret",
            false => "-w -Wno-parentheses -ferror-limit=1 -fno-color-diagnostics -fno-caret-diagnostics -fno-crash-diagnostics",
        }));
        shared.extend(
            words("-Xclang -fsycl-is-device -Xclang -fdeclare-spirv-builtins")
                .filter(|_| dialect == Dialect::SyclDevice),
        );

        shared.extend((!machine.is_host() && !is_gcc).then(|| format!("--target={}-linux-gnu", machine.name).into()));

        // CUDA's folders come first, so that no folder of the program's hides one of theirs.
        let mut for_preprocessing =
            [shared.clone(), device.map(|(toolkit, _)| toolkit.headers()).unwrap_or_default()].concat();
        for_preprocessing.extend(["-iquote".into(), recipe.source.parent().unwrap_or(&recipe.source).into()]);
        for_preprocessing.extend(flags.arguments());
        let named_from =
            recipe.named_from.as_ref().and_then(|folder| folder.to_str()).filter(|folder| !folder.contains('='));
        for_preprocessing
            .extend(named_from.map(|folder| format!("-fmacro-prefix-map={}/=", folder.trim_end_matches('/')).into()));
        if flags.is_sycl || dialect == Dialect::SyclDevice {
            // `-fsycl` would compile twice, and cannot use a precompiled header.
            let include = compiler.path.canonicalize().unwrap_or_default().with_file_name("../include");
            for_preprocessing.extend([
                "-isystem".into(),
                include.join("sycl/stl_wrappers").into(),
                "-isystem".into(),
                include.into(),
            ]);
        }

        // The text has no macros left, and must meet none of the compiler's.
        let mut for_compiling = [shared, flags.switches.iter().map(Into::into).collect()].concat();
        for_compiling
            .extend(words("-undef -nostdinc -O0 -fno-access-control -fno-stack-protector -fcf-protection=none"));
        // Code that must be fused is compiled again, by `Translator::fusing`.
        for_compiling.extend(words("-ffp-contract=off"));
        for_compiling.extend(words(if is_gcc {
            "-femit-class-debug-always -fno-gnu-unique"
        } else {
            "-fstandalone-debug"
        }));
        for_compiling.extend(words(machine.placement).filter(|_| dialect != Dialect::Cuda));
        for_compiling.extend(
            words("-ftls-model=initial-exec -ffunction-sections -fdata-sections").filter(|_| dialect != Dialect::Cuda),
        );
        let mut prologue = String::new();
        // Another machine's macros and types would give wrong answers, and the user may have named any compiler.
        if dialect != Dialect::Cuda && (machine != Machine::DEFAULT || !machine.is_host()) {
            let name = machine.name;
            prologue += &format!("#ifndef __{name}__\n#error the program needs a compiler for {name}\n#endif\n");
        }
        match dialect {
            Dialect::Host => {
                for_compiling.extend(words("-fsanitize=integer-divide-by-zero").filter(|_| !machine.traps_division));
                // What a model would refuse, compiled code must not read either. None of these changes a layout.
                for_compiling.extend(words(if is_gcc {
                    "-fsanitize=bounds,shift-exponent"
                } else {
                    "-fsanitize=array-bounds,shift-exponent"
                }));
                for_compiling.extend(words("-fno-sanitize-recover=all"));
                for_preprocessing.extend(
                    words("-DSYCL_LANGUAGE_VERSION=202012L")
                        .filter(|_| flags.is_sycl && compiler.version.family == Family::Intel),
                );
                prologue += "#ifndef _GLIBCXX_ASSERTIONS\n#define _GLIBCXX_ASSERTIONS 1\n#endif\n";
                prologue += "#ifndef _LIBCPP_HARDENING_MODE\n#define _LIBCPP_HARDENING_MODE _LIBCPP_HARDENING_MODE_FAST\n#endif\n";
                prologue += "#define __OFFSIGHT_EXTERNAL\n";
            }
            Dialect::SyclDevice => {
                prologue += "#define __OFFSIGHT_EXTERNAL __attribute__((sycl_device))\n";
                prologue += include_str!("spirv.hpp");
            }
            Dialect::Cuda => {
                for arguments in [&mut for_preprocessing, &mut for_compiling] {
                    arguments.extend(words("-fno-fast-math -ffp-contract=off -fno-openmp"));
                }
                prologue += cuda::RUNTIME;
            }
        }
        prologue += include_str!("prelude.hpp");
        Ok(Translator { compiler, dialect, for_preprocessing, for_compiling, prologue, confinement: None })
    }

    /// The same, but it fuses each product with the sum that it is in.
    pub fn fusing(&self, machine: &Machine) -> Translator {
        let mut own = self.clone();
        // g++ fuses only where it optimises. It must still read each variable, and call each function.
        own.for_compiling.extend(words(match self.compiler.is_gcc() {
            true => "-ffp-contract=fast -O1 -fexpensive-optimizations -fno-inline -fno-toplevel-reorder",
            false => "-ffp-contract=on",
        }));
        own.for_compiling.extend(words(machine.with_fma).filter(|_| self.dialect != Dialect::Cuda));
        own
    }

    pub fn preprocessor<'a>(&'a self, recipe: &'a Recipe, build: &'a Build, trusts_files: bool) -> Preprocessor<'a> {
        Preprocessor {
            compiler: &self.compiler,
            recipe,
            build,
            arguments: &self.for_preprocessing,
            prologue: &self.prologue,
            empty_headers: if self.dialect == Dialect::Cuda { &cuda::EMPTY_HEADERS } else { &[] },
            is_other_compiler: recipe.producer != Some(self.compiler.version),
            trusts_files,
            confinement: self.confinement.as_ref(),
        }
    }

    fn key(&self, parts: &[&str]) -> String {
        let arguments = self.for_compiling.iter().map(|argument| argument.as_encoded_bytes());
        cache::key(
            [self.compiler.identity.as_bytes()]
                .into_iter()
                .chain(arguments)
                .chain(parts.iter().map(|part| part.as_bytes())),
        )
    }

    fn run(
        &self,
        more: impl IntoIterator<Item = OsString>,
        folder: &Path,
        monitor: &Monitor,
    ) -> Result<Finished, Failure> {
        let arguments: Vec<OsString> =
            self.for_compiling.iter().cloned().chain(more).chain(words("-o")).chain(words(OUTPUT)).collect();
        Confinement::run(self.confinement.as_ref(), &self.compiler.path, &arguments, folder, monitor)
    }

    /// The arguments that bring in the precompiled preamble, which is built first if need be.
    fn precompiled(&self, preamble: &str, cache: &Cache, monitor: &Monitor) -> Result<Option<Vec<OsString>>, Failure> {
        // icpx crashes when it reads one for a device.
        if self.dialect != Dialect::Host || preamble.len() < MIN_PRECOMPILED {
            return Ok(None);
        }
        let header = self.key(&[preamble]) + ".h";
        let compiled = format!("{header}.gch");
        if !cache.holds_adopted(&header) || !cache.holds_adopted(&compiled) {
            let (_task, folder) = (monitor.start("precompiling the headers", None), work_folder()?);
            fs::write(folder.path().join(INPUT), preamble).map_err(unwritable)?;
            if cache.adopt(&header, &folder.path().join(INPUT)).is_err() {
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
        Ok(Some(match self.compiler.is_gcc() {
            true => vec!["-include".into(), cache.path(&header).into()],
            false => vec!["-include-pch".into(), cache.path(&compiled).into()],
        }))
    }

    fn compile(
        &self,
        text: &str,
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
                return Err(Failure::from(finished.failure()));
            }
        }
        Ok(fs::read(folder.path().join(OUTPUT)).ok().filter(|_| finished.status == Some(0)).ok_or(finished))
    }

    /// Compiles a unit that is in two parts, of which the first may be precompiled. Errors are cached as objects are.
    pub fn object(
        &self,
        preamble: &str,
        rest: &str,
        cache: &Cache,
        monitor: &Monitor,
    ) -> Result<Result<Vec<u8>, CompileError>, Failure> {
        let name = self.key(&[preamble, rest]) + ".o";
        match cache.read(&name) {
            Some(object) if object.starts_with(b"\x7fELF") => return Ok(Ok(object.to_vec())),
            Some(printed) if let Some(compile_error) = CompileError::read(&String::from_utf8_lossy(&printed)) => {
                return Ok(Err(compile_error));
            }
            _ => {}
        }
        let is_ours = |finished: &Finished| {
            CompileError::read(&finished.messages).is_some_and(|compile_error| compile_error.culprit != Culprit::Source)
        };
        let quick = self
            .precompiled(preamble, cache, monitor)?
            .map(|header| self.compile(rest, header, monitor))
            .transpose()?;
        // Another process may just have removed the precompiled header.
        let outcome = match quick {
            Some(outcome) if outcome.as_ref().err().is_none_or(is_ours) => outcome,
            _ => self.compile(&[preamble, rest].concat(), Vec::new(), monitor)?,
        };
        match outcome {
            Ok(object) => {
                cache.write(&name, &object);
                Ok(Ok(object))
            }
            Err(finished) => {
                let compile_error = CompileError::read(&finished.messages)
                    .filter(|_| finished.status == Some(1))
                    .ok_or_else(|| Failure::from(finished.failure()))?;
                // A full disk is no property of the source.
                if !["No space", "quota", "memory", "File too large"]
                    .iter()
                    .any(|part| compile_error.message.contains(part))
                {
                    cache.write(&name, finished.messages.as_bytes());
                }
                Ok(Err(compile_error))
            }
        }
    }
}
