//! Evaluating in a frame.

use std::ffi::OsString;
use std::sync::Arc;

use offsight::{Argument, Basis, Explain, Number};
use offsight_report::{explain, json};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat};

use crate::arrays::Array;
use crate::failure::{Either, Failure, Outcome, Remark, either, words};
use crate::owner::{Held, Owner};
use crate::scans::{self, Cells, Question, Runs};
use crate::types::Type;
use crate::value::Value;

#[pyclass(frozen, module = "offsight._native")]
pub struct Frame(Held<offsight::Frame>);

#[derive(IntoPyObject)]
pub struct FrameInfo {
    number: usize,
    function: Option<String>,
    file: Option<OsString>,
    line: Option<u32>,
    pc: Option<u64>,
    module: Option<String>,
    inlined: bool,
    library: bool,
    guessed: bool,
    text: String,
}

pub type Described = (Frame, FrameInfo);
/// The notes on an answer that are not about missing code, and why it could not rest on the source.
pub type Caveats = (Vec<Remark>, Option<(String, String)>);
/// The JSON of `explain`, its text, the user's frame and the stack.
pub type Explained = (String, String, Option<FrameInfo>, Vec<FrameInfo>);

impl From<&offsight::FrameInfo> for FrameInfo {
    fn from(it: &offsight::FrameInfo) -> FrameInfo {
        FrameInfo {
            number: it.number,
            function: it.readable_function(),
            file: it.file.clone().map(Into::into),
            line: it.line,
            pc: it.pc,
            module: it.module.clone(),
            inlined: it.is_inlined,
            library: it.is_library,
            guessed: it.is_guessed,
            text: it.to_string(),
        }
    }
}

enum Given {
    Value(Held<offsight::Value>),
    Plain(Box<Argument>),
}

impl Given {
    fn of(object: &Bound<'_, PyAny>) -> PyResult<Given> {
        let number = if let Ok(value) = object.cast::<Value>() {
            return Ok(Given::Value(value.get().0.clone()));
        } else if let Ok(text) = object.cast::<PyBytes>() {
            return Ok(Given::Plain(Argument::Text(text.as_bytes().into()).into()));
        } else if object.is_instance_of::<PyBool>() {
            Number::Bool(object.extract()?)
        } else if object.is_instance_of::<PyFloat>() {
            Number::Floating(object.extract()?)
        } else {
            object.extract().map(Number::Signed).or_else(|_| object.extract().map(Number::Unsigned))?
        };
        Ok(Given::Plain(Argument::Number(number).into()))
    }

    fn argument(&self, owner: &Arc<Owner>) -> Outcome<Argument> {
        match self {
            Given::Plain(argument) => Ok((**argument).clone()),
            Given::Value(value) if Arc::ptr_eq(value.owner(), owner) => Ok(Argument::Value((*value.get()?).clone())),
            Given::Value(_) => {
                let help = "pass its number, as in `int(value)`";
                Err(Failure::new(offsight_resolver::Code::Stale, "an operand is from another stop", help))
            }
        }
    }
}

/// The notes that a user should see without asking.
pub fn remarks(notes: &[offsight::Diagnostic], text: &str) -> Vec<Remark> {
    notes.iter().filter(|note| !note.names_missing_code()).map(|note| Remark::about(note, text)).collect()
}

pub fn caveats(frame: &offsight::Frame, text: &str, notes: &[offsight::Diagnostic], basis: Basis) -> Caveats {
    (remarks(notes, text), (basis == Basis::Binary).then(|| frame.why_no_source()).flatten().map(words))
}

fn explained(explanation: &offsight::Explanation) -> Explained {
    let mut text = Vec::new();
    explain::write(explanation, &mut text).expect("a vector takes any text");
    (
        serde_json::to_string(&json::Explanation::from(explanation)).expect("all its keys are strings"),
        String::from_utf8_lossy(&text).into(),
        explanation.frame.as_ref().map(FrameInfo::from),
        explanation.stack.iter().map(FrameInfo::from).collect(),
    )
}

impl Frame {
    pub fn described(owner: &Arc<Owner>, frame: offsight::Frame) -> Described {
        let info = FrameInfo::from(&frame.info());
        (Frame(owner.hold(frame)), info)
    }
}

#[pymethods]
impl Frame {
    fn numbered(&self, py: Python<'_>, number: usize) -> PyResult<Described> {
        self.0.at_length(py, move |frame, owner| Ok(Frame::described(owner, frame.numbered(number)?)))
    }

    fn in_function(&self, py: Python<'_>, name: String) -> PyResult<Described> {
        self.0.at_length(py, move |frame, owner| Ok(Frame::described(owner, frame.in_function(&name)?)))
    }

    fn source_line(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.0.briefly(py, |frame, _| Ok(frame.stop().source_line(&frame.info())))
    }

    fn eval(
        &self,
        py: Python<'_>,
        text: String,
        arguments: Vec<(String, Bound<'_, PyAny>)>,
    ) -> PyResult<(Value, Caveats)> {
        let given = arguments.into_iter().map(|(name, object)| Ok((name, Given::of(&object)?)));
        let given = given.collect::<PyResult<Vec<_>>>()?;
        self.0.at_length(py, move |frame, owner| {
            let arguments = given.iter().map(|(name, given)| Ok((name.clone(), given.argument(owner)?)));
            let value = frame.inspect_with(&text, &arguments.collect::<Outcome<Vec<_>>>()?);
            let value = value.map_err(|refusal| Failure::about(&refusal, &text))?;
            let caveats = caveats(frame, &text, &value.notes(), value.provenance().1);
            Ok((Value(owner.hold(value)), caveats))
        })
    }

    fn type_of(&self, py: Python<'_>, text: String) -> PyResult<Type> {
        self.0.at_length(py, move |frame, owner| {
            Ok(Type(owner.hold(frame.type_of(&text).map_err(|refusal| Failure::about(&refusal, &text))?)))
        })
    }

    fn locals(&self, py: Python<'_>) -> PyResult<Vec<(String, Either<Value>)>> {
        self.0.at_length(py, |frame, owner| {
            let locals = frame.locals();
            if let Some(why) = frame.why_no_locals().filter(|_| locals.is_empty()) {
                return Err(why.into());
            }
            Ok(locals.into_iter().map(|it| (it.name, either(it.value.map(|it| Value(owner.hold(it)))))).collect())
        })
    }

    fn explain(&self, py: Python<'_>) -> PyResult<Explained> {
        self.0.at_length(py, |frame, _| Ok(explained(&frame.explain()?)))
    }

    fn matches(&self, py: Python<'_>, question: Question) -> PyResult<Runs> {
        self.0.at_length(py, move |frame, _| scans::matches(frame, &question))
    }

    fn cells(&self, py: Python<'_>, question: Question) -> PyResult<Cells> {
        self.0.at_length(py, move |frame, _| scans::cells(frame, &question))
    }

    fn array(&self, py: Python<'_>, question: Question) -> PyResult<(Array, Caveats)> {
        self.0.at_length(py, move |frame, _| scans::array(frame, &question))
    }
}
