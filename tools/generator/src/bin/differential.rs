//! Compares `offsight eval` with the compilers, on generated expressions.

use clap::Parser;
use offsight_generator::{Answer, Compiler, Differential, Error, Evaluator, Outcome, RandomProgram, Stop, Subject};
use serde_json::Value;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::{env, fs, io};
use tempfile::TempDir;

/// Compares offsight with the compilers on random expressions. Exits with 1 if it refused one or got one wrong.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Decides the programs' contents and the expressions
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many expressions to try
    #[arg(long, default_value_t = 2000)]
    count: usize,
    /// What the expressions are about
    #[arg(long, value_enum, default_value = "language")]
    subject: Subject,
    /// Repeatable [default: those that the subject is meant for]
    #[arg(long, value_parser = ["gcc", "clang", "clang-libc++", "dpcpp", "arm-gcc", "arm-clang"])]
    compiler: Vec<String>,
    /// A further option for the compilers, such as --flag=-gdwarf-4; repeatable
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
    /// The command under test [default: the offsight beside this program]
    #[arg(long, value_name = "PATH")]
    offsight: Option<PathBuf>,
    /// How many expressions share a program. Each batch takes the next seed
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u32).range(1..))]
    batch: u32,
    /// How many failures of each batch, or wrong programs, to shrink and print
    #[arg(long, default_value_t = 10)]
    findings: usize,
    /// Where to build. Only batches with a failure are kept [default: a temporary folder]
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Print each expression with the compilers' answers, and do not run offsight
    #[arg(long)]
    compilers_only: bool,
    /// Try this many random programs of 50 expressions each, and no subject. The compilers take turns
    #[arg(long, value_name = "COUNT", conflicts_with_all = ["subject", "count", "batch", "compilers_only"])]
    programs: Option<u64>,
    /// With --programs: also ask this many expressions that the compiler rejects, and print those that get a value
    #[arg(long, value_name = "COUNT", default_value_t = 0, requires = "programs")]
    ill_formed: usize,
    /// With --programs: offsight preprocesses but compiles nothing. It is quicker, and refusals are no failures
    #[arg(long, requires = "programs")]
    no_calls: bool,
}

const PER_PROGRAM: usize = 50;

/// The command, and its flags.
struct Offsight(PathBuf, &'static [&'static str]);

impl Offsight {
    fn new(options: &Options, flags: &'static [&'static str]) -> io::Result<Offsight> {
        let beside = || env::current_exe().map(|own| own.with_file_name("offsight"));
        Ok(Offsight(options.offsight.clone().map_or_else(beside, Ok)?, flags))
    }
}

impl Evaluator for Offsight {
    fn evaluate(&mut self, stop: &Stop, expressions: &[String]) -> io::Result<Vec<Answer>> {
        let file = stop.core.with_file_name("expressions.txt");
        fs::write(&file, expressions.join("\n") + "\n")?;
        let mut command = Command::new(&self.0);
        command.args(["eval", "--json"]).args(self.1).arg("--file").arg(&file);
        command.arg("--core").arg(&stop.core).arg("--exe").arg(&stop.executable);
        command.args(stop.sysroot.iter().flat_map(|root| ["--sysroot".as_ref(), root.as_os_str()]));
        let name = self.0.display();
        let output = command.output().map_err(|error| io::Error::other(format!("cannot start {name}: {error}")))?;
        let answers = String::from_utf8_lossy(&output.stdout).lines().map(answer).collect::<io::Result<Vec<_>>>()?;
        let Some(unanswered) = expressions.get(answers.len()) else { return Ok(answers) };
        let errors = String::from_utf8_lossy(&output.stderr).replace(char::is_control, " ");
        Err(io::Error::other(format!("{name} ended ({}) before it answered `{unanswered}`: {errors}", output.status)))
    }
}

fn answer(line: &str) -> io::Result<Answer> {
    let line: Value = serde_json::from_str(line)?;
    let text = |value: &Value| value.as_str().unwrap_or("(none)").to_owned();
    Ok(match line["ok"] == true {
        true => Answer::Value { type_name: text(&line["type"]), scalar: text(&line["scalar"]) },
        false => Answer::Refused(text(&line["error"]["message"])),
    })
}

fn compilers(options: &Options) -> Vec<Compiler> {
    let mut chosen = vec![Compiler::gcc(), Compiler::clang(), Compiler::clang_with_libcxx(), Compiler::dpcpp()];
    chosen.extend([Compiler::arm_gcc(), Compiler::arm_clang()]);
    chosen.retain(|compiler| options.compiler.iter().any(|name| name == compiler.name()));
    if chosen.is_empty() {
        chosen = options.subject.compilers();
    }
    chosen.into_iter().map(|compiler| options.flag.iter().fold(compiler, |with, flag| with.flag(flag))).collect()
}

/// It stays unless it is told otherwise, since an error names files in it.
fn folder_for(options: &Options, seed: u64) -> io::Result<TempDir> {
    let parent = options.keep.clone().unwrap_or_else(env::temp_dir);
    fs::create_dir_all(&parent)?;
    tempfile::Builder::new().prefix(&format!("offsight-seed-{seed}-")).disable_cleanup(true).tempdir_in(&parent)
}

/// Whether offsight gave no wrong value.
fn run_programs(options: &Options, count: u64) -> Result<bool, Error> {
    let mut offsight = Offsight::new(options, if options.no_calls { &["--no-calls"] } else { &[] })?;
    let (compilers, mut outcomes, mut shrunk) = (compilers(options), Vec::new(), 0);
    let total = |outcomes: &[Outcome], outcome| outcomes.iter().filter(|own| **own == outcome).count();
    let summary = |outcomes: &[Outcome]| {
        let [right, refused, wrong, disputed] =
            [Outcome::Right, Outcome::Refused, Outcome::Wrong, Outcome::Disputed].map(|own| total(outcomes, own));
        let programs = (right + refused + wrong + disputed) / PER_PROGRAM;
        format!(
            "{programs} programs: {right} right, {refused} refused, {wrong} wrong, {disputed} on which the compilers disagree"
        )
    };
    for seed in (0..count).map(|index| options.seed.wrapping_add(index)) {
        let (mut folder, compiler) = (folder_for(options, seed)?, &compilers[(seed % compilers.len() as u64) as usize]);
        let program = RandomProgram::build(seed, compiler, folder.path(), PER_PROGRAM, options.ill_formed)?;
        let mut judged = program.judge(&mut offsight)?;
        for wrong in judged.iter_mut().filter(|own| own.outcome == Outcome::Wrong) {
            for other in compilers.iter().filter(|other| other.name() != compiler.name()) {
                if program.is_disputed(wrong, other, &folder.path().join(other.name()))? {
                    wrong.outcome = Outcome::Disputed;
                }
            }
        }
        outcomes.extend(judged.iter().map(|own| own.outcome));
        judged.retain(|own| match own.outcome {
            Outcome::Right | Outcome::Rejected => false,
            Outcome::Refused => !options.no_calls,
            Outcome::Wrong | Outcome::Disputed | Outcome::Lenient => true,
        });
        judged.iter().for_each(|own| println!("{:?}, seed {seed}, {}: {own}", own.outcome, compiler.name()));
        if let Some(wrong) = judged.iter().find(|own| own.outcome == Outcome::Wrong && shrunk < options.findings) {
            let small = program.shrink(wrong, &mut offsight, &folder.path().join("shrunk"))?;
            let stop = small.stop();
            println!("{small}// {}", small.judge(&mut offsight)?[0]);
            println!("// --exe {} --core {}\n", stop.executable.display(), stop.core.display());
            shrunk += 1;
        }
        folder.disable_cleanup(!judged.is_empty());
        eprintln!("seed {seed}, {}", summary(&outcomes));
    }
    println!("{}", summary(&outcomes));
    if options.ill_formed > 0 {
        let (lenient, rejected) = (total(&outcomes, Outcome::Lenient), total(&outcomes, Outcome::Rejected));
        println!("{lenient} of {} ill-formed expressions got a value", lenient + rejected);
    }
    Ok(total(&outcomes, Outcome::Wrong) == 0)
}

/// Whether offsight agreed throughout.
fn run(options: &Options) -> Result<bool, Error> {
    if let Some(count) = options.programs {
        if options.compiler.iter().any(|name| name.starts_with("arm-")) {
            return Err(io::Error::other("--programs needs a compiler for this machine").into());
        }
        return run_programs(options, count);
    }
    let mut offsight = Offsight::new(options, &["--no-calls", "--no-compile"])?;
    let (mut agreed, mut refused, mut wrong, mut disputed) = (0, 0, 0, 0);
    for (batch, start) in (0..).zip((0..options.count).step_by(options.batch as usize)) {
        let seed = options.seed.wrapping_add(batch);
        let mut folder = folder_for(options, seed)?;
        let program = options.subject.program(seed);
        let expressions = program.generator().sample(seed, (options.count - start).min(options.batch as usize));
        let differential = Differential::new(compilers(options), folder.path()).findings(options.findings);
        if options.compilers_only {
            let expected = differential.expected(&program, &expressions)?;
            for (at, expression) in expressions.iter().enumerate() {
                let mut answers: Vec<_> = expected.iter().map(|all| &all[at]).collect();
                answers.dedup();
                *if answers.len() == 1 { &mut agreed } else { &mut disputed } += 1;
                let shown: Vec<_> = answers.iter().map(|one| format!("({}) {}", one.type_name, one.scalar)).collect();
                println!("{expression} => {}", shown.join(" versus "));
            }
            folder.disable_cleanup(false);
            continue;
        }
        let report = differential.run(&program, &expressions, &mut offsight)?;
        report.findings.iter().for_each(|finding| println!("{finding}\n"));
        folder.disable_cleanup(!report.findings.is_empty());
        agreed += report.agreed;
        refused += report.refused;
        wrong += report.wrong;
        disputed += report.disputed;
        eprintln!("seed {seed}: {} of {} done, {} failed", start + expressions.len(), options.count, refused + wrong);
    }
    println!("{agreed} agreed, {refused} refused, {wrong} wrong, {disputed} on which the compilers disagree");
    Ok(refused + wrong == 0)
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(all_agreed) => ExitCode::from(u8::from(!all_agreed)),
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}
