//! Names for which the compiler may choose another overload or instance than the debug info suggests.

use std::sync::Arc;

use gimli::{DW_AT_decl_file, DW_AT_decl_line};

use super::Checker;
use super::operand::Operand;
use super::overload::{Call, Viable};
use super::standard::Rank;
use crate::templates::{Argument, converted_value};
use crate::{Code, Diagnostic, Entry, Node, Span, Step, function};

const CAN_BE_CHECKED: &str = "with the source and a compiler, this is checked";

impl Checker<'_> {
    /// The debug info has a function's definition, and not the prototypes before it.
    fn is_defined_after_the_stop(&self, callee: Entry) -> bool {
        let place = |entry: Entry| {
            let die = entry.die(self.db).declaration();
            Some((
                (entry.module(self.db), die.id().unit, die.unsigned(DW_AT_decl_file)?),
                die.unsigned(DW_AT_decl_line)?,
            ))
        };
        let here = self.scope.blocks(self.db).first().copied().and_then(place);
        here.zip(place(callee)).is_some_and(|((own_file, own_line), (file, line))| own_file == file && own_line < line)
    }

    /// Adds an `assumed` note if need be. The session takes that as a reason to ask the compiler.
    pub(super) fn with_doubts(&self, call: &Call<'_>, chosen: &Viable, callee: Entry, result: Operand) -> Operand {
        let is_inexact = |rank| !matches!(rank, Rank::Exact | Rank::Ellipsis);
        let unless = if chosen.conversions.iter().any(|conversion| is_inexact(conversion.rank)) {
            "an inline overload or a template that the program never uses fits better"
        } else if function::owner(self.db, callee).is_none() && self.is_defined_after_the_stop(callee) {
            "it is not yet declared at this line"
        } else {
            return result;
        };
        let message = format!("this calls `{}`, unless {unless}", function::declarator(self.db, callee));
        let note = Diagnostic::new(Code::Assumed, message, call.span).help(CAN_BE_CHECKED);
        result.map(|body| Arc::new(Step::Remarked { body, notes: vec![*note], help: Vec::new() }))
    }

    /// An `auto` parameter would not convert its argument, and the debug info shows only the type that it got.
    pub(super) fn doubt_instance(&mut self, instance: Entry, args: &[Argument], span: Span) {
        let Some([written, taken]) = self.frame.is_none().then(|| converted_value(self.db, instance, args)).flatten()
        else {
            return;
        };
        let message = format!("the `{written}` argument is converted to `{taken}`, unless its parameter is `auto`");
        self.doubts.push(*Diagnostic::new(Code::Assumed, message, span).help(CAN_BE_CHECKED));
    }

    /// The notes go around the whole plan, since a type or a constant leaves no step.
    pub(super) fn with_doubted_instances(&self, root: Node) -> Node {
        if self.doubts.is_empty() {
            return root;
        }
        // The parser may have a name checked more than once.
        let mut notes = self.doubts.clone();
        notes.sort_by(|a, b| a.message.cmp(&b.message));
        notes.dedup_by(|a, b| a.message == b.message);
        Arc::new(Step::Remarked { body: root, notes, help: Vec::new() })
    }
}
