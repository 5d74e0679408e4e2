//! C++ that makes the compiler emit a missing function, in a form that plain debuggers can call.
//!
//! An explicit instantiation of the whole class seldom helps: it often fails to compile, and it emits
//! neither member templates, nor friends, nor the members of bases.

mod whole;

use crate::Type;
use crate::spell::declaration;
pub use whole::suggest;

const KEEP: &str = "[[gnu::used, gnu::retain]]";
/// An explicit instantiation takes attributes in this spelling alone.
const KEEP_INSTANCE: &str = "__attribute__((used, retain))";

/// A function that carries out an operation, or a whole expression.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Wrapper {
    /// A word for the wrapper's name.
    pub verb: String,
    pub params: Vec<Parameter>,
    /// Declarations that the body needs.
    pub prelude: String,
    pub body: String,
    pub returns: Returns,
    /// Whether all its types have names at the end of the source file.
    pub is_nameable: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Parameter {
    pub ty: String,
    pub name: String,
    /// What to pass for it at the stop.
    pub argument: String,
    /// The argument has a `$` variable or a scan's index in it.
    pub is_offsights_own: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Returns {
    Scalar,
    Object,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Remedy {
    Instantiate {
        /// Without `template` and `;`.
        declaration: String,
        /// What to type, if the debugger needs another spelling than the user's.
        call: Option<String>,
    },
    /// Debuggers find neither hidden friends nor operator templates, but do find a plain overload.
    Overload(String),
    Wrap,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suggestion {
    pub(crate) remedy: Remedy,
    pub(crate) wrapper: Wrapper,
    pub(crate) in_kernel: bool,
    /// Whether a debugger can pass the operands. It has no temporaries and no braced lists.
    pub(crate) has_plain_operands: bool,
    /// Nothing declares the function, so it may not exist.
    pub(crate) is_guess: bool,
}

impl From<Type> for Returns {
    fn from(ty: Type) -> Returns {
        match ty.class() {
            Some(_) => Returns::Object,
            None if ty.is_scalar() => Returns::Scalar,
            None => Returns::Unknown,
        }
    }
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
pub(crate) fn is_plain_text(text: &str) -> bool {
    let is_plain = |c: char| c.is_alphanumeric() || " _:<>,*&()[]+-/%^|~!=.'".contains(c);
    text.chars().all(is_plain) && !["//", "/*", "(lambda", "<lambda", "(unnamed"].iter().any(|part| text.contains(part))
}

impl Wrapper {
    fn name(&self) -> String {
        format!("offsight_{}", self.verb)
    }

    fn listed(&self, part: impl Fn(&Parameter) -> String) -> String {
        self.params.iter().map(part).collect::<Vec<_>>().join(", ")
    }

    fn parameters(&self) -> String {
        self.listed(|param| declaration(param.ty.clone(), &param.name))
    }

    /// A scalar is returned by value, so that a reference into a temporary does not dangle. An object may have no copy.
    fn definition(&self) -> String {
        let result = if self.returns == Returns::Object { "decltype(auto)" } else { "auto" };
        format!("{result} {}({}) {{ {}return {}; }}", self.name(), self.parameters(), self.prelude, self.body)
    }

    /// The CPU device returns even a small object in memory, and a debugger expects that of a large one alone.
    fn padded_definition(&self) -> String {
        format!(
            "auto {}({}) {{\n    {}auto offsight_value = {};\n    \
             struct Padded {{ decltype(offsight_value) value; long padding[3]; }};\n    \
             return Padded{{offsight_value, {{}}}};\n}}",
            self.name(),
            self.parameters(),
            self.prelude,
            self.body
        )
    }

    fn call(&self) -> String {
        format!("{}({})", self.name(), self.listed(|param| param.argument.clone()))
    }
}

impl Suggestion {
    fn is_padded(&self) -> bool {
        self.in_kernel && self.wrapper.returns != Returns::Scalar
    }

    fn definitions(&self) -> String {
        let wrapper = &self.wrapper;
        let code = match &self.remedy {
            _ if !wrapper.is_nameable && !self.has_plain_operands => return comment(WRAP_THE_WHOLE),
            _ if !wrapper.is_nameable => {
                return comment(
                    "Its types have no name outside their function: use the expression once, near the stop.",
                );
            }
            _ if self.is_padded() => wrapper.padded_definition(),
            _ if self.in_kernel => wrapper.definition(),
            Remedy::Instantiate { declaration, .. } => format!("template {KEEP_INSTANCE} {declaration};"),
            Remedy::Overload(operator) => format!(
                "static {}\n{KEEP} decltype(auto) {operator}({}) {{ return {}({}); }}",
                wrapper.definition(),
                wrapper.parameters(),
                wrapper.name(),
                wrapper.listed(|param| param.name.clone())
            ),
            Remedy::Wrap => format!("{KEEP} {}", wrapper.definition()),
        };
        match self.is_guess {
            true => comment("The debug info cannot show that this exists. If not, it will not compile.") + "\n" + &code,
            false => code,
        }
    }

    /// The line that keeps the function in device code.
    fn kernel_lines(&self) -> Vec<String> {
        // The source has no `$` variables or indices, and the call never runs.
        let arguments =
            self.wrapper.listed(|param| if param.is_offsights_own { "{}".into() } else { param.argument.clone() });
        let keep = format!("    if (volatile bool never = false; never) {}({arguments});", self.wrapper.name());
        let lines = [
            "Device code keeps only what a kernel calls. In the kernel, before the stop, add:",
            "    #ifndef NDEBUG",
            &keep,
            "    #endif",
        ];
        lines.into_iter().filter(|_| self.in_kernel && self.wrapper.is_nameable).map(comment).collect()
    }

    fn what_to_type(&self) -> Option<String> {
        let call = match &self.remedy {
            _ if !self.wrapper.is_nameable => return None,
            _ if !self.has_plain_operands => return Some(comment(WRAP_THE_WHOLE)),
            _ if self.is_padded() => self.wrapper.call() + ".value",
            Remedy::Instantiate { call, .. } => call.clone()?,
            Remedy::Overload(_) => return None,
            Remedy::Wrap => self.wrapper.call(),
        };
        Some(comment(&format!("Then type: {call}")))
    }

    /// The C++ to add, with comments that say how to use it.
    pub fn text(&self) -> String {
        let place = self.in_kernel.then(|| comment(ABOVE_THE_KERNEL));
        let lines = place.into_iter().chain([self.definitions()]).chain(self.kernel_lines()).chain(self.what_to_type());
        lines.collect::<Vec<_>>().join("\n")
    }
}

const WRAP_THE_WHOLE: &str = "A debugger cannot pass these operands: `offsight suggest` wraps the whole expression.";
const ABOVE_THE_KERNEL: &str = "Add this above the function or class that holds the kernel.";

/// One block for a source file, without repeats. Empty if there is nothing to add.
pub fn suggestion_block<'a>(suggestions: impl IntoIterator<Item = &'a Suggestion>) -> String {
    let mut distinct: Vec<(&Suggestion, Suggestion, Vec<String>)> = Vec::new();
    for suggestion in suggestions {
        let is_repeat = |first: &Suggestion| match (&first.remedy, &suggestion.remedy) {
            (Remedy::Overload(a), Remedy::Overload(b)) => {
                a == b && first.wrapper.parameters() == suggestion.wrapper.parameters()
            }
            _ => first.definitions() == suggestion.definitions(),
        };
        let index = distinct.iter().position(|(first, ..)| is_repeat(first)).unwrap_or(distinct.len());
        // Each wrapper has a name of its own, since debuggers choose among overloads badly.
        let (mut named, mut number) = (suggestion.clone(), 1);
        while distinct[..index].iter().any(|(_, other, _)| other.wrapper.verb == named.wrapper.verb) {
            number += 1;
            named.wrapper.verb = format!("{}_{number}", suggestion.wrapper.verb);
        }
        let typed = named.what_to_type();
        match distinct.get_mut(index) {
            Some((.., lines)) => lines.extend(typed.filter(|line| !lines.contains(line))),
            None => distinct.push((suggestion, named, typed.into_iter().collect())),
        }
    }
    let Some((first, ..)) = distinct.first() else { return String::new() };
    let place = if first.in_kernel { ABOVE_THE_KERNEL } else { "Add this at the end of the source file." };
    let mut lines = vec!["#ifndef NDEBUG".to_string(), comment(&format!("For the debugger. {place}"))];
    if distinct.iter().any(|(first, ..)| first.definitions().contains("std::declval")) {
        lines.push("#include <utility>".into());
    }
    // Overloads come last, so that no wrapper's body finds them in place of the library's operator.
    distinct.sort_by_key(|(first, ..)| matches!(first.remedy, Remedy::Overload(_)));
    for (_, named, typed) in distinct {
        lines.extend([named.definitions()].into_iter().chain(named.kernel_lines()).chain(typed));
    }
    lines.join("\n") + "\n#endif\n"
}
