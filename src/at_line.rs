//! A place that is chosen by its line.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use offsight_grammar::{CppToken, Lexical, cpp_tokens};
use offsight_image::Image;
use offsight_resolver::{Code, Diagnostic, Outcome, Span};
use offsight_target::Target;

use crate::resolve::{Scope, Unloaded};
use crate::session::Opened;
use crate::{Error, Session};

/// The operands of `sizeof`, `alignof` and `offsetof`. One without parentheses runs to the end.
fn measured(text: &str) -> Vec<Range<usize>> {
    const OPERATORS: [&str; 5] = ["sizeof", "alignof", "__alignof__", "_Alignof", "offsetof"];
    let tokens: Vec<CppToken> = cpp_tokens(text.as_bytes()).collect();
    let operand = |at: usize| {
        let (start, mut depth) = (tokens[at].range.end, 0);
        let Some([open, rest @ ..]) = tokens.get(at + 1..) else { return start..text.len() };
        let is_end = |token: &&CppToken| {
            match token.kind {
                Lexical::Symbol(b'(') => depth += 1,
                Lexical::Symbol(b')') => depth -= 1,
                _ => {}
            }
            depth < 0
        };
        match rest.iter().find(is_end).filter(|_| open.kind == Lexical::Symbol(b'(')) {
            Some(close) => open.range.end..close.range.start,
            None => start..text.len(),
        }
    };
    (0..tokens.len()).filter(|at| OPERATORS.contains(&&text[tokens[*at].range.clone()])).map(operand).collect()
}

impl Session {
    /// Moves to the scope at a line of the file whose path ends with `file`. Its locals have types, but no values.
    ///
    /// A line that only device code has is in that code, with the device's layouts and functions. If that code has no
    /// DWARF, a host copy of it stands in, and [`Session::warnings`] says so. The layouts of classes are then refused.
    pub fn select_line(&mut self, file: &Path, line: u32) -> Result<(), Error> {
        let scope = self.locator().scope_at(file, line)?;
        self.opened.warnings.retain(|warning| warning.remedy != ADD_DEVICE_DWARF);
        let frame = match scope {
            Scope::Loaded(address) => self.process.frame_at_address(address, file),
            Scope::Embedded(image, address) if self.is_executable_alone() => {
                self.show_device(Some(image));
                self.process.frame_at_address(address, file)
            }
            Scope::Untyped => {
                let cause = format!("{}:{line} is in device code that has no types in its debug info", file.display());
                return Err(Error::new(cause, ADD_DEVICE_DWARF));
            }
            other => {
                self.show_device(None);
                if !matches!(other, Scope::Host) {
                    let cause = format!(
                        "no device types are known for {}:{line}, so the host's copy stands in, without its layouts",
                        file.display()
                    );
                    self.opened.warnings.push(Error::new(cause, ADD_DEVICE_DWARF));
                }
                self.process.frame_at_line(&self.db, file, line)
            }
        };
        self.move_to(frame.ok_or_else(|| {
            let cause = format!("there is no code at or after {}:{line}", file.display());
            Error::new(cause, "choose a line in a function, in a file that was built with -g")
        }))
    }

    /// Where a host copy stands in for a kernel, refuses to measure a class, as the device may lay it out otherwise.
    /// `is_layout` says that the whole text is to be measured.
    pub(crate) fn refuse_hosts_layout(&mut self, text: &str, is_layout: bool) -> Outcome<()> {
        if !self.opened.warnings.iter().any(|warning| warning.remedy == ADD_DEVICE_DWARF) {
            return Ok(());
        }
        for operand in measured(text).into_iter().chain(is_layout.then_some(0..text.len())) {
            let mut ty = self.bind_for_type(&text[operand.clone()]).ok().map(|bound| bound.plan.ty);
            while let Some((element, _)) = ty.and_then(|ty| ty.without_reference(&self.db).elements(&self.db)) {
                ty = Some(element);
            }
            if ty.is_none_or(|ty| ty.without_reference(&self.db).class().is_some()) {
                let message = "the device's layout of this is not known, and may differ from the host's";
                let span = Span::new(operand.start, operand.end);
                return Err(Diagnostic::new(Code::UnknownLayout, message, span).help(ADD_DEVICE_DWARF));
            }
        }
        Ok(())
    }

    pub(crate) fn is_executable_alone(&self) -> bool {
        self.opened.stop.as_ref().is_some_and(|stop| stop.threads().is_empty())
    }

    /// One embedded image at a time joins an executable, since two architectures would define the same names.
    fn show_device(&mut self, device: Option<Arc<Image>>) {
        let Some(stop) = self.opened.stop.clone().filter(|_| self.is_executable_alone()) else { return };
        let target: Arc<dyn Target> = match device {
            Some(device) => Arc::new(Unloaded::beside(stop, device)),
            None if self.opened.target.modules().len() == stop.modules().len() => return,
            None => stop,
        };
        self.replace_target(Opened { target, ..self.opened.clone() });
    }
}

const ADD_DEVICE_DWARF: &str =
    "build the device code with -g (nvcc: -G); for SPIR-V, open a core or a process that has run the kernel";
