//! C++ that makes the compiler emit a missing function, in a form that plain debuggers can call.
//!
//! An explicit instantiation of the whole class seldom helps: it often fails to compile, and it emits
//! neither member templates, nor friends, nor the members of bases.

use std::fmt::Write;

use crate::spell::declaration;

const KEEP: &str = "[[gnu::used, gnu::retain]]";

/// An operation over parameters `a`, `b` and so on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wrapper {
    /// A word for the wrapper's name.
    pub verb: String,
    /// Each parameter's type, and the text that the user wrote for it.
    pub params: Vec<(String, String)>,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Remedy {
    /// An explicit instantiation, without `template` and `;`.
    Instantiate(String),
    /// Debuggers find neither hidden friends nor operator templates, but do find a plain overload.
    Overload(String),
    Wrap,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Suggestion {
    pub(crate) remedy: Remedy,
    pub(crate) wrapper: Wrapper,
    pub(crate) in_kernel: bool,
}

pub(crate) fn parameter_name(index: usize) -> String {
    u8::try_from(index)
        .ok()
        .filter(|index| *index < 26)
        .map_or_else(|| format!("p{index}"), |index| char::from(b'a' + index).to_string())
}

/// Keeps text from ending the comment that it stands in, or joining the next line to it.
fn comment(text: &str) -> String {
    let line: String = text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("// {}", line.trim_end_matches(['\\', ' ']))
}

/// Whether the text is a type or declaration that can stand at the end of a source file.
/// A name from debug info could otherwise carry code of its own into the user's source.
fn is_nameable(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || " _:<>,*&()[]+-/%^|~!=.'".contains(c);
    text.chars().all(is_plain) && !["//", "/*", "(lambda", "<lambda", "(unnamed"].iter().any(|part| text.contains(part))
}

impl Wrapper {
    fn name(&self) -> String {
        format!("offsight_{}", self.verb)
    }

    fn head(&self, name: &str) -> String {
        let params: Vec<String> = self
            .params
            .iter()
            .enumerate()
            .map(|(index, (ty, _))| declaration(ty.clone(), &parameter_name(index)))
            .collect();
        format!("{name}({})", params.join(", "))
    }

    /// Returns by value, so that a proxy or a reference into a temporary does not dangle.
    fn definition(&self) -> String {
        format!("auto {} {{ return {}; }}", self.head(&self.name()), self.body)
    }

    fn call_as_written(&self) -> String {
        format!("{}({})", self.name(), self.params.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join(", "))
    }
}

impl Suggestion {
    fn definitions(&self) -> String {
        let wrapper = &self.wrapper;
        match &self.remedy {
            Remedy::Instantiate(declaration) if !self.in_kernel && is_nameable(declaration) => {
                format!("template {declaration};")
            }
            _ if !wrapper.params.iter().all(|(ty, _)| is_nameable(ty)) || !is_nameable(&wrapper.body) => {
                comment("Its types have no name outside their function: use the expression once, near the stop.")
            }
            _ if self.in_kernel => wrapper.definition(),
            Remedy::Overload(operator) => {
                let arguments: Vec<String> = (0..wrapper.params.len()).map(parameter_name).collect();
                let overload = format!(
                    "auto {} {{ return {}({}); }}",
                    wrapper.head(operator),
                    wrapper.name(),
                    arguments.join(", ")
                );
                format!("static {}\n{KEEP} {overload}", wrapper.definition())
            }
            _ => format!("{KEEP} {}", wrapper.definition()),
        }
    }

    fn instructions(&self) -> Vec<String> {
        let call = self.wrapper.call_as_written();
        let mut lines = Vec::new();
        if self.in_kernel {
            lines.push(
                "Device code keeps only what a kernel calls. Put the function above the kernel, and in the kernel:"
                    .into(),
            );
            lines.push(format!("    if (volatile bool never = false; never) {call};"));
        }
        if self.in_kernel || self.remedy == Remedy::Wrap {
            lines.push(format!("Then type: {call}"));
        }
        lines
    }

    /// The C++ to add, with comments that say how to use it.
    pub fn text(&self) -> String {
        std::iter::once(self.definitions())
            .chain(self.instructions().iter().map(|line| comment(line)))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// One block for the end of a source file, without repeats. Empty if there is nothing to add.
pub fn suggestion_block<'a>(suggestions: impl IntoIterator<Item = &'a Suggestion>) -> String {
    let mut distinct: Vec<(Suggestion, Vec<String>)> = Vec::new();
    for suggestion in suggestions {
        let mut suggestion = suggestion.clone();
        let (verb, mut number) = (suggestion.wrapper.verb.clone(), 1);
        let clashes = |ours: &Wrapper, theirs: &Wrapper| {
            ours.head(&ours.name()) == theirs.head(&theirs.name()) && ours.body != theirs.body
        };
        while distinct.iter().any(|(other, _)| clashes(&suggestion.wrapper, &other.wrapper)) {
            number += 1;
            suggestion.wrapper.verb = format!("{verb}{number}");
        }
        let instructions = suggestion.instructions();
        match distinct.iter_mut().find(|(other, _)| other.definitions() == suggestion.definitions()) {
            Some((_, known)) => known.extend(instructions.last().filter(|line| !known.contains(line)).cloned()),
            None => distinct.push((suggestion, instructions)),
        }
    }
    if distinct.is_empty() {
        return String::new();
    }
    // Overloads come last, so that no wrapper's body finds them in place of the library's operator.
    distinct.sort_by_key(|(suggestion, _)| matches!(suggestion.remedy, Remedy::Overload(_)));
    let mut block = "#ifndef NDEBUG\n// For the debugger. Add this at the end of the source file.\n".to_string();
    for (suggestion, instructions) in distinct {
        let _ = writeln!(block, "{}", suggestion.definitions());
        block.extend(instructions.iter().map(|line| comment(line) + "\n"));
    }
    block + "#endif\n"
}
