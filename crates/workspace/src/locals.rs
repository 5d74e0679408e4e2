//! A frame's parameters and local variables.

use std::sync::Arc;

use offsight_resolver::Listed;

use crate::value::{Origin, Position};
use crate::{Basis, Context, Diagnostic, Error, Frame, Severity, Value, adopt};

/// A parameter, a local variable or a lambda's capture.
#[derive(Clone)]
#[non_exhaustive]
pub struct Variable {
    /// As the source has it.
    pub name: String,
    /// It is a parameter of the function.
    pub is_parameter: bool,
    /// Its value, or why it has none.
    pub value: Result<Value, Box<Diagnostic>>,
}

/// A [`Variable`] with its value as text.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Local {
    /// As the source has it.
    pub name: String,
    /// It is a parameter of the function.
    pub is_parameter: bool,
    /// The text for people, or why there is none.
    pub value: Result<String, Box<Diagnostic>>,
}

impl Local {
    /// Also adds the variable's value to `cut`, if its text leaves a part out.
    pub fn noting_cut(variable: Variable, cut: &mut Vec<Value>) -> Local {
        let (value, local) = (variable.value.clone(), Local::from(variable));
        cut.extend(value.ok().filter(|_| local.value.as_deref().is_ok_and(crate::may_be_cut)));
        local
    }
}

impl From<Variable> for Local {
    fn from(Variable { name, is_parameter, value }: Variable) -> Local {
        Local { name, is_parameter, value: value.and_then(|value| Ok(value.answer()?.value)) }
    }
}

fn is_parameter(listed: &Listed) -> bool {
    matches!(listed, Listed::Variable(local) if local.is_parameter)
}

impl Context<'_> {
    /// g++ gives the elements of a parameter pack no name, so that comes from the source.
    fn listing(&self) -> Vec<Listed> {
        let scope = self.frame.scope(self.db);
        let (mut listing, packs) = (scope.listing(self.db), scope.unnamed_packs(self.db));
        if packs.iter().all(Vec::is_empty) {
            return listing;
        }
        let names = Some(self.pack_names()).filter(|names| names.len() == packs.len()).unwrap_or_default();
        let mut end = listing.iter().rposition(is_parameter).map_or(0, |last| last + 1);
        for (index, elements) in packs.into_iter().enumerate() {
            let name = names.get(index).map_or("...", String::as_str);
            for entry in elements {
                let local = offsight_resolver::Local { name: name.into(), entry, is_parameter: true };
                listing.insert(end, Listed::Variable(local));
                end += 1;
            }
        }
        listing
    }

    fn variable(&self, listed: &Listed, position: Position) -> Variable {
        let name = listed.name();
        let value = listed.plan(self.db, self.frame.scope(self.db)).and_then(|plan| {
            let inner = self.evaluator().run(&plan, &[])?;
            let origin = Origin {
                plan,
                inputs: Vec::new(),
                basis: Basis::Binary,
                format: None,
                text: name.into(),
                span: 0..name.len(),
                frame: self.handle(self.frame.clone()),
            };
            Ok(Value { inner, origin: Arc::new(origin), position })
        });
        let value = value.map_err(|refusal| Box::new(adopt(*refusal, Severity::Error, 0)));
        Variable { name: name.to_string(), is_parameter: is_parameter(listed), value }
    }
}

impl Frame {
    /// Its captures, parameters and locals, outermost block first. Those that the compiler made up, such as
    /// `__for_range`, are left out, and can still be evaluated by name.
    pub fn locals(&self) -> Vec<Variable> {
        if self.stop.is_over() {
            return Vec::new();
        }
        self.enter(|context| {
            let listing = context.listing();
            let variable = |(index, listed): (usize, &Listed)| {
                let is_namesake = |other: &Listed| other.name() == listed.name();
                let is_hidden = listing[index + 1..].iter().any(is_namesake);
                let is_in_pack =
                    is_parameter(listed) && listing[..index].iter().filter(|it| is_parameter(it)).any(is_namesake);
                context.variable(listed, if is_hidden || is_in_pack { Position::Unnamed } else { Position::Whole })
            };
            listing.iter().enumerate().map(variable).collect()
        })
    }

    /// Why its locals are not known, if it may have some that [`Frame::locals`] cannot list.
    pub fn why_no_locals(&self) -> Option<Error> {
        self.enter(|context| {
            let mut refusal = context.frame.scope(context.db).unseen(context.db)?.refusal("the locals are not known");
            context.blame_frame(&mut refusal);
            context.blame_missing_library(&mut refusal);
            Some(Error::new(refusal.message, refusal.help.concat()))
        })
    }
}
