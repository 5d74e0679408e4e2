//! Calls for which the compiler may choose another overload than the debug info suggests.

use std::sync::Arc;

use gimli::{DW_AT_decl_file, DW_AT_decl_line};

use super::Checker;
use super::operand::Operand;
use super::overload::{Call, Viable};
use super::standard::Rank;
use crate::{Code, Diagnostic, Entry, Step, function};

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
        let note =
            Diagnostic::new(Code::Assumed, message, call.span).help("with the source and a compiler, this is checked");
        result.map(|body| Arc::new(Step::Remarked { body, notes: vec![*note], help: Vec::new() }))
    }
}
