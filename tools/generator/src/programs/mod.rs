//! Random programs, in which the same few names are declared at every level and only some declarations are used.

mod build;
mod classes;
mod declarations;
mod expressions;
mod functions;
mod stop;
mod text;
mod writer;

use std::fmt;
use std::path::Path;

use build::Truth;
use text::{File, Text};
use writer::Role;

use crate::judge::{canonical, evaluate, is_fundamental};
use crate::random::Random;
use crate::{Answer, Compiler, Error, Evaluator, Stop};

/// How many programs a seed may give before one builds and has enough well-formed expressions.
const MAX_ATTEMPTS: usize = 20;
/// Each step of shrinking takes two builds.
const MAX_SHRINK_STEPS: usize = 150;

/// How an evaluator's answer compares with the compiler's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Right,
    Refused,
    Wrong,
    /// The value is another compiler's, or the two bind a name differently, so the evaluator is not judged.
    Disputed,
    /// Neither gave a value.
    Rejected,
    /// The evaluator gave a value, though the compiler rejects the expression.
    Lenient,
}

/// An expression, with both answers.
#[derive(Clone, Debug)]
pub struct Judged {
    pub expression: String,
    pub outcome: Outcome,
    truth: Truth,
    answer: Answer,
}

/// A random program that was built and dumped. It displays as its files.
#[derive(Clone, Debug)]
pub struct RandomProgram {
    compiler: Compiler,
    text: Text,
    stop: Stop,
    questions: Vec<(String, Truth)>,
}

fn outcome(truth: &Truth, answer: &Answer) -> Outcome {
    match (truth, answer) {
        (Truth::Rejected, Answer::Refused(_)) => Outcome::Rejected,
        (Truth::Rejected, Answer::Value { .. }) => Outcome::Lenient,
        (Truth::Value { .. }, Answer::Refused(_)) => Outcome::Refused,
        (Truth::Value { type_name: ty, scalar: value }, Answer::Value { type_name, scalar }) => {
            let is_same_number = || ty == "double" && value.parse::<f64>().is_ok_and(|own| scalar.parse() == Ok(own));
            // The name of an alias or an enum says nothing that could be compared.
            let type_name = canonical(type_name);
            let has_its_type = type_name == *ty || !is_fundamental(&type_name);
            if has_its_type && (value == scalar || is_same_number()) { Outcome::Right } else { Outcome::Wrong }
        }
    }
}

impl RandomProgram {
    /// Builds a seed's program in `folder`, with `valid` expressions that compile and up to `invalid` that do not.
    pub fn build(seed: u64, compiler: &Compiler, folder: &Path, valid: usize, invalid: usize) -> Result<Self, Error> {
        let (mut seeds, folder) = (Random(seed), std::path::absolute(folder)?);
        for _ in 0..MAX_ATTEMPTS {
            let (text, texts) = stop::write(Random(seeds.bits()), valid * 5 / 2 + 10);
            let Some(mut program) = RandomProgram::of(compiler, text, &folder, &texts)? else { continue };
            let (rejected, accepted): (Vec<_>, Vec<_>) =
                program.questions.into_iter().partition(|(_, truth)| *truth == Truth::Rejected);
            if accepted.len() >= valid {
                program.questions =
                    accepted.into_iter().take(valid).chain(rejected.into_iter().take(invalid)).collect();
                return Ok(program);
            }
        }
        Err(Error::NoProgram { seed })
    }

    fn of(compiler: &Compiler, text: Text, folder: &Path, texts: &[String]) -> Result<Option<Self>, Error> {
        let Some((text, stop)) = build::program(compiler, text, folder)? else { return Ok(None) };
        let Some(truths) = build::truths(compiler, &text, folder, texts)? else { return Ok(None) };
        let questions = texts.iter().cloned().zip(truths).collect();
        Ok(Some(RandomProgram { compiler: compiler.clone(), text, stop, questions }))
    }

    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    pub fn judge(&self, evaluator: &mut dyn Evaluator) -> Result<Vec<Judged>, Error> {
        let texts: Vec<String> = self.questions.iter().map(|(text, _)| text.clone()).collect();
        let answers = evaluate(evaluator, &self.stop, &texts)?;
        let judged = |((expression, truth), answer): ((String, Truth), Answer)| Judged {
            outcome: outcome(&truth, &answer),
            expression,
            truth,
            answer,
        };
        Ok(self.questions.iter().cloned().zip(answers).map(judged).collect())
    }

    /// Whether another compiler gives an expression the evaluator's answer, or binds one of its names to another object.
    ///
    /// A compiler that binds a name wrongly does so in the program's own statements too, and may then print the value
    /// that is right for another variable. So both are also asked whether each name is on the stack.
    pub fn is_disputed(&self, judged: &Judged, other: &Compiler, folder: &Path) -> Result<bool, Error> {
        let (folder, mut texts) = (std::path::absolute(folder)?, vec![judged.expression.clone()]);
        let is_name = |word: &&str| [Role::Value, Role::Object].iter().any(|role| role.names().contains(word));
        let names = judged.expression.split(|c: char| !c.is_alphanumeric() && !"'.:>".contains(c)).filter(is_name);
        texts.extend(names.map(|name| format!("((long)&{name} - (long)__builtin_frame_address(0)) / 1000000 == 0")));
        let Some(theirs) = RandomProgram::of(other, self.text.clone(), &folder, &texts)? else { return Ok(false) };
        // The other compiler may have rejected some lines, and the first must give its value without them too.
        let own = RandomProgram::of(&self.compiler, theirs.text.clone(), &folder.join("again"), &texts)?;
        let Some(own) = own.filter(|own| own.text.groups() == theirs.text.groups()) else { return Ok(false) };
        let differ =
            |((_, a), (_, b)): (&(String, Truth), &(String, Truth))| a != b && ![a, b].contains(&&Truth::Rejected);
        Ok(own.questions[0].1 == judged.truth
            && (outcome(&theirs.questions[0].1, &judged.answer) == Outcome::Right
                || own.questions.iter().zip(&theirs.questions).skip(1).any(differ)))
    }

    /// Drops declarations for as long as an expression keeps its outcome. What is left is built in `folder`.
    pub fn shrink(&self, failure: &Judged, evaluator: &mut dyn Evaluator, folder: &Path) -> Result<Self, Error> {
        let (folder, texts) = (std::path::absolute(folder)?, [failure.expression.clone()]);
        let mut text = self.text.clone();
        let mut groups = text.groups();
        // What comes later may need what comes before, so it goes first.
        let (mut size, mut end) = (groups.len().div_ceil(4), groups.len());
        for _ in 0..MAX_SHRINK_STEPS {
            if end == 0 && size <= 1 {
                break;
            } else if end == 0 {
                (size, end) = (size.div_ceil(3), groups.len());
            }
            let start = end.saturating_sub(size);
            let (smaller, first) =
                (text.without(&groups[start..end].iter().copied().collect()), groups.get(start).copied());
            if let Some(smaller) = RandomProgram::of(&self.compiler, smaller, &folder, &texts)?
                && smaller.judge(evaluator)?[0].outcome == failure.outcome
            {
                text = smaller.text;
                groups = text.groups();
            }
            end = groups.partition_point(|group| Some(*group) < first);
        }
        Ok(RandomProgram::of(&self.compiler, text, &folder, &texts)?.unwrap_or_else(|| self.clone()))
    }
}

impl fmt::Display for RandomProgram {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for file in File::ALL {
            let text = self.text.render(file);
            if !text.is_empty() {
                write!(f, "// {}\n{text}", file.name())?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Judged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} => ", self.expression)?;
        match &self.truth {
            Truth::Value { type_name, scalar } => write!(f, "({type_name}) {scalar}")?,
            Truth::Rejected => write!(f, "ill-formed")?,
        }
        match &self.answer {
            Answer::Value { type_name, scalar } => write!(f, "; got ({type_name}) {scalar}"),
            Answer::Refused(why) => write!(f, "; refused: {}", why.replace(char::is_control, " ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_decides_the_program_which_lacks_the_expressions() {
        for seed in 0..20 {
            let ((text, questions), (again, _)) = (stop::write(Random(seed), 100), stop::write(Random(seed), 100));
            let (file, _) = text.stop().unwrap();
            assert_eq!(text.render(file), again.render(file));
            assert!(questions.iter().all(|own| !text.render(file).contains(&format!("(long)({own}); }}"))));
        }
    }
}
