//! Many processes as one target.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use offsight::{Basis, Error, Members, Name, Options, Place, Problem, Processes, ScanError, Scanned, StackGroup};
use offsight_report::{job, json};
use pyo3::prelude::*;

use crate::failure::{Either, Failure, Outcome, Remark, words};
use crate::frame::{Caveats, Explained, FrameInfo, remarks};
use crate::owner::{Held, Owner};
use crate::scans::{self, Cells, Question, Report, Runs, Words};
use crate::stop::Stop;

#[pyclass(frozen, module = "offsight._native")]
pub struct Job(Held<offsight::Job>);

#[derive(Clone, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Wanted {
    cores: Vec<PathBuf>,
    pids: Vec<u32>,
    launcher: Option<u32>,
    slurm: Option<String>,
    launch: Option<String>,
    executable: Option<PathBuf>,
    node_program: Option<PathBuf>,
    node_timeout: Option<f64>,
}

#[derive(Clone, FromPyObject, IntoPyObject)]
pub enum Who {
    Rank(u32),
    Other(String),
}

/// The name, the core, the process id and the node.
type Member = (Who, Option<OsString>, Option<u32>, Option<String>);
/// Whom each is about, its cause and remedy, and whether they answered all the same.
type Problems = Vec<(Vec<Who>, (String, String), bool)>;
/// Those that have one value, with its text and its scalar.
type Values = Vec<(Vec<Who>, Either<(String, Option<String>)>)>;
/// The members, their threads, their stack and signal, and whether all its frames are a library's.
type Stack = (Vec<Who>, Vec<usize>, Vec<FrameInfo>, Option<u32>, bool);
/// One member's part of a scan. One of the three is there: its answer, a refusal, or an error.
type Part<T> = (Who, Option<T>, Option<Remark>, Option<(String, String)>);

impl From<&Name> for Who {
    fn from(name: &Name) -> Who {
        match name {
            Name::Rank(rank) => Who::Rank(*rank),
            Name::Other(name) => Who::Other(name.to_string()),
        }
    }
}

impl From<Who> for Name {
    fn from(who: Who) -> Name {
        match who {
            Who::Rank(rank) => Name::Rank(rank),
            Who::Other(name) => Name::Other(name.into()),
        }
    }
}

fn listed(members: &Members) -> Vec<Who> {
    members.iter().map(|name| Who::from(&name)).collect()
}

fn problems(problems: &[Problem]) -> Problems {
    problems.iter().map(|it| (listed(&it.members), words(it.named()), it.is_warning)).collect()
}

fn part<T>(
    name: &Name,
    scanned: Result<Scanned, ScanError>,
    text: &str,
    answer: impl FnOnce(Scanned, Report, Caveats) -> T,
) -> Part<T> {
    match scanned.map_err(Failure::from) {
        Ok(scanned) => {
            let caveats = (remarks(&scanned.report.notes, text), scanned.why_no_source.clone().map(words));
            let report = Report::of(&scanned.report, text);
            (name.into(), Some(answer(scanned, report, caveats)), None, None)
        }
        Err(Failure::Refused(remark)) => (name.into(), None, Some(*remark), None),
        Err(Failure::Unusable(error)) => (name.into(), None, None, Some(words(error))),
    }
}

impl Job {
    pub fn open(wanted: Wanted, options: &Options) -> Outcome<Job> {
        let timeout = wanted.node_timeout.map(Duration::try_from_secs_f64).transpose();
        let mut it = Processes::default();
        it.node_timeout = timeout.map_err(|_| Error::new("`node_timeout` is no length of time", "give seconds"))?;
        (it.cores, it.pids, it.launcher, it.slurm) = (wanted.cores, wanted.pids, wanted.launcher, wanted.slurm);
        (it.launch, it.executable, it.node_program) = (wanted.launch, wanted.executable, wanted.node_program);
        let job = offsight::Job::open(&it, options)?;
        let canceller = job.canceller();
        let switch = move |is_cancelled| if is_cancelled { canceller.cancel() } else { canceller.reset() };
        Ok(Job(Owner::new(Box::new(switch), []).hold(job)))
    }
}

#[pymethods]
impl Job {
    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.owner().close());
    }

    fn is_closed(&self) -> bool {
        self.0.owner().is_closed()
    }

    fn warnings(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        self.0.briefly(py, |job, _| Ok(job.warnings().into_iter().map(words).collect()))
    }

    fn members(&self, py: Python<'_>) -> PyResult<Vec<Member>> {
        let member =
            |it: &offsight::Member| ((&it.name).into(), it.core.clone().map(Into::into), it.pid, it.node.clone());
        self.0.at_length(py, move |job, _| Ok(job.members()?.iter().map(member).collect()))
    }

    fn stop(&self, py: Python<'_>, who: Who) -> PyResult<Stop> {
        self.0.at_length(py, move |job, _| Ok(Stop::owned(job.stop(&who.clone().into())?)))
    }

    fn eval(
        &self,
        py: Python<'_>,
        text: String,
        thread: Option<usize>,
        frame: Option<String>,
    ) -> PyResult<(Values, Caveats, Problems)> {
        let mut place = Place::default();
        (place.thread, place.frame) = (thread, frame);
        self.0.at_length(py, move |job, _| {
            let gathered = job.evaluate(&[&text], &place)?;
            let (mut values, mut caveats) = (Vec::new(), Caveats::default());
            for group in gathered.answer.values.iter().flatten() {
                let value = match &group.value {
                    Ok(answer) => (Some((answer.value.clone(), answer.scalar.clone())), None),
                    Err(refusal) => (None, Some(Remark::about(refusal, &text))),
                };
                values.push((listed(&group.members), value));
                if let Ok(answer) = &group.value {
                    caveats.0.extend(remarks(&answer.notes, &text));
                    if answer.basis == Basis::Binary && caveats.1.is_none() {
                        caveats.1 =
                            gathered.answer.places.iter().find_map(|it| it.value.why_no_source.clone()).map(words);
                    }
                }
            }
            Ok((values, caveats, problems(&gathered.problems)))
        })
    }

    fn stacks(&self, py: Python<'_>) -> PyResult<(Vec<Stack>, Problems)> {
        let stack = |it: &StackGroup| {
            let frames = it.frames.iter().map(FrameInfo::from).collect();
            (listed(&it.members), it.threads.clone(), frames, it.signal, it.is_library)
        };
        self.0.at_length(py, move |job, _| {
            let gathered = job.stacks(false)?;
            Ok((gathered.answer.iter().map(stack).collect(), problems(&gathered.problems)))
        })
    }

    fn explain(&self, py: Python<'_>) -> PyResult<Explained> {
        self.0.at_length(py, |job, _| {
            let (gathered, mut text) = (job.explain()?, Vec::new());
            job::write_whole_explanation(&gathered, &mut text).expect("a vector takes any text");
            let line = serde_json::to_string(&json::JobExplanation::from(&gathered)).expect("all its keys are strings");
            let stack = gathered.answer.explanation.iter().flat_map(|own| &own.stack).map(FrameInfo::from).collect();
            Ok((
                line,
                String::from_utf8_lossy(&text).into(),
                gathered.answer.frame.as_ref().map(FrameInfo::from),
                stack,
            ))
        })
    }

    fn matches(&self, py: Python<'_>, question: Question) -> PyResult<(Vec<Part<Runs>>, Problems)> {
        self.0.at_length(py, move |job, _| {
            let (scan, mut parts) = (question.scan(), Vec::new());
            let gathered = job.scan_matches(&scan, &Place::default(), |name, scanned| {
                parts.push(part(name, scanned, &scan.expression, |scanned, report, caveats| {
                    let mut words = Words::default();
                    words.add(&scanned.runs);
                    (words.bytes, words.count, report, caveats)
                }));
                ControlFlow::Continue(())
            })?;
            Ok((parts, problems(&gathered.problems)))
        })
    }

    /// Each member has a part for each question, one after another.
    fn cells(&self, py: Python<'_>, questions: Vec<Question>) -> PyResult<(Vec<Part<Cells>>, Problems)> {
        self.0.at_length(py, move |job, _| {
            let (all, mut parts) = (questions.iter().map(Question::scan).collect::<Vec<_>>(), Vec::new());
            let gathered = job.scan_values(&all, &Place::default(), |name, columns| {
                for (scanned, scan) in columns.into_iter().zip(&all) {
                    parts.push(part(name, scanned, &scan.expression, |scanned, report, caveats| {
                        (scanned.cells.into_iter().map(scans::cell).collect(), report, caveats)
                    }));
                }
                ControlFlow::Continue(())
            })?;
            Ok((parts, problems(&gathered.problems)))
        })
    }
}
