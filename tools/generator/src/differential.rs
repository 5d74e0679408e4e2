//! Compares an evaluator with compilers, and shrinks what they disagree on.

use crate::judge::{Verdict, judge};
use crate::{Answer, Compiler, Error, Evaluator, Expected, Expression, Program, Stop, oracle};
use std::collections::HashSet;
use std::path::PathBuf;
use std::{fmt, fs};

const SHRINK_ROUNDS: usize = 8;
const CANDIDATES_PER_ROUND: usize = 40;

/// A comparison of an evaluator with one or more compilers.
#[derive(Clone, Debug)]
pub struct Differential {
    compilers: Vec<Compiler>,
    folder: PathBuf,
    findings: usize,
}

/// How a run went. Each expression is counted once, under its worst outcome on any compiler's build.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    pub agreed: usize,
    pub refused: usize,
    pub wrong: usize,
    /// The compilers disagree with each other, so the evaluator is not judged.
    pub disputed: usize,
    pub findings: Vec<Finding>,
}

/// A shrunk expression that the evaluator refused or got wrong.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Finding {
    pub expression: Expression,
    pub compiler: String,
    pub expected: Expected,
    pub answer: Answer,
    pub stop: Stop,
}

enum Outcome {
    Agreed,
    Disputed,
    Failed(Verdict, Box<Finding>),
}

impl Differential {
    /// Builds and cores go under `folder`, and stay there.
    pub fn new(compilers: Vec<Compiler>, folder: impl Into<PathBuf>) -> Self {
        Self { compilers, folder: folder.into(), findings: 10 }
    }

    /// How many failures of a run are shrunk and reported. The default is 10.
    pub fn findings(self, findings: usize) -> Self {
        Self { findings, ..self }
    }

    /// What each compiler makes of the expressions. No evaluator and no debugger is involved.
    pub fn expected(&self, program: &Program, expressions: &[Expression]) -> Result<Vec<Vec<Expected>>, Error> {
        let texts: Vec<String> = expressions.iter().map(Expression::text).collect();
        let ask = |compiler| oracle::ask(compiler, program, &texts, &self.folder_of(compiler)?);
        self.compilers.iter().map(ask).collect()
    }

    /// Compiles the expressions as one batch, and asks the evaluator for them on a core of each compiler's build.
    pub fn run(
        &self,
        program: &Program,
        expressions: &[Expression],
        evaluator: &mut dyn Evaluator,
    ) -> Result<Report, Error> {
        let stop = |compiler: &Compiler| compiler.stop(program, &self.folder_of(compiler)?);
        let stops = self.compilers.iter().map(stop).collect::<Result<Vec<_>, _>>()?;
        let mut compare = |expressions: &[Expression]| self.compare(program, &stops, expressions, evaluator);
        let (mut report, mut failures) = (Report::default(), Vec::new());
        for outcome in compare(expressions)? {
            match outcome {
                Outcome::Agreed => report.agreed += 1,
                Outcome::Disputed => report.disputed += 1,
                Outcome::Failed(verdict, finding) => {
                    *if verdict == Verdict::Wrong { &mut report.wrong } else { &mut report.refused } += 1;
                    failures.push((verdict, *finding));
                }
            }
        }
        report.findings = shrink(varied(failures, self.findings), &mut compare)?;
        Ok(report)
    }

    fn folder_of(&self, compiler: &Compiler) -> Result<PathBuf, Error> {
        let folder = std::path::absolute(self.folder.join(compiler.name()))?;
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn compare(
        &self,
        program: &Program,
        stops: &[Stop],
        expressions: &[Expression],
        evaluator: &mut dyn Evaluator,
    ) -> Result<Vec<Outcome>, Error> {
        let texts: Vec<String> = expressions.iter().map(Expression::text).collect();
        let expected = self.expected(program, expressions)?;
        let judged = stops.iter().zip(&expected).map(|(stop, expected)| judge(evaluator, stop, &texts, expected));
        let judged = judged.collect::<Result<Vec<_>, _>>()?;
        let outcome = |(at, expression): (usize, &Expression)| {
            if expected.windows(2).any(|pair| pair[0][at] != pair[1][at]) {
                return Outcome::Disputed;
            }
            let failed = (0..stops.len()).filter(|&build| judged[build][at].0 != Verdict::Agreed);
            let Some(build) = failed.min_by_key(|&build| judged[build][at].0) else { return Outcome::Agreed };
            let (verdict, answer) = judged[build][at].clone();
            let (compiler, stop) = (self.compilers[build].name().into(), stops[build].clone());
            let (expression, expected) = (expression.clone(), expected[build][at].clone());
            Outcome::Failed(verdict, Box::new(Finding { expression, compiler, expected, answer, stop }))
        };
        Ok(expressions.iter().enumerate().map(outcome).collect())
    }
}

/// The shortest wrong answers, and the shortest refusal for each message.
fn varied(mut failures: Vec<(Verdict, Finding)>, limit: usize) -> Vec<(Verdict, Finding)> {
    failures.sort_by_cached_key(|(verdict, finding)| (*verdict, finding.expression.text().len()));
    let mut messages = HashSet::new();
    failures.retain(|(_, finding)| match &finding.answer {
        Answer::Refused(why) => {
            messages.insert(why.chars().filter(char::is_ascii_alphabetic).take(60).collect::<String>())
        }
        Answer::Value { .. } => true,
    });
    let wrong = failures.partition_point(|failure| failure.0 == Verdict::Wrong);
    let room_for_wrong = limit - (failures.len() - wrong).min(limit / 2);
    failures.drain(room_for_wrong.min(wrong)..wrong);
    failures.truncate(limit);
    failures
}

/// Shrinks all failures together, since a round costs one build however many candidates it holds.
fn shrink(
    mut shrinking: Vec<(Verdict, Finding)>,
    mut compare: impl FnMut(&[Expression]) -> Result<Vec<Outcome>, Error>,
) -> Result<Vec<Finding>, Error> {
    let mut shrunk = Vec::new();
    for _ in 0..SHRINK_ROUNDS {
        let candidates_of = |(_, finding): &(Verdict, Finding)| {
            finding.expression.simplifications().into_iter().take(CANDIDATES_PER_ROUND).collect::<Vec<_>>()
        };
        let candidates: Vec<_> = shrinking.iter().map(candidates_of).collect();
        let mut outcomes = compare(&candidates.concat())?.into_iter();
        for (failure, candidates) in std::mem::take(&mut shrinking).into_iter().zip(&candidates) {
            let own: Vec<Outcome> = outcomes.by_ref().take(candidates.len()).collect();
            let simpler = own.into_iter().find_map(|outcome| match outcome {
                Outcome::Failed(verdict, finding) if verdict == failure.0 => Some((verdict, *finding)),
                _ => None,
            });
            match simpler {
                Some(simpler) => shrinking.push(simpler),
                None => shrunk.push(failure),
            }
        }
    }
    shrunk.append(&mut shrinking);
    shrunk.sort_by_key(|failure| failure.0);
    let mut texts = HashSet::new();
    Ok(shrunk.into_iter().map(|failure| failure.1).filter(|found| texts.insert(found.expression.text())).collect())
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Expected { type_name, scalar, exact, .. } = &self.expected;
        let exact = exact.as_ref().map_or(String::new(), |exact| format!(" ({exact})"));
        let answer = match &self.answer {
            Answer::Value { type_name, scalar } => format!("wrong: ({type_name}) {scalar}"),
            Answer::Refused(why) => format!("refused: {why}"),
        };
        writeln!(f, "{}\n  {}: ({type_name}) {scalar}{exact}", self.expression, self.compiler)?;
        writeln!(f, "  {}", answer.replace(char::is_control, " "))?;
        write!(f, "  --exe {} --core {}", self.stop.executable.display(), self.stop.core.display())
    }
}
