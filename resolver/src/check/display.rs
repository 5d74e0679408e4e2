//! Plans that show a modelled object as people write it.

use offsight_grammar::Span;

use super::inline::{Binding, Frame};
use super::operand::Operand;
use super::{Checker, modelled};
use crate::models::{Code, Display};
use crate::{Class, Db, Outcome, Plan, Scope, Step, Type};

/// Each plan takes the object's address in slot 0.
#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant)]
pub enum View {
    /// The object is shown as this other value.
    As(Plan),
    /// `index` says which of the options the object holds. Any other index means none.
    Choice { index: Plan, options: Vec<Plan> },
    /// `data` yields a pointer to characters, and `length` their count.
    Text { data: Plan, length: Plan },
    /// `element` takes one index for each extent, in slots 1 and up. With no extent there is one element.
    Grid { shape: Vec<Plan>, element: Plan },
    /// `first` yields a cursor, which the last three take in slot 1.
    Walk { count: Plan, first: Plan, next: Plan, item: Plan, key: Option<Plan> },
}

/// `None` if no model shows the class, or its layout is not one that the model knows.
#[salsa::tracked]
pub fn view(db: &dyn Db, class: Class) -> Option<View> {
    let (applied, display) = modelled::sections_of(db, class)
        .iter()
        .find_map(|applied| Some((applied, applied.section.display.as_ref()?)))?;
    let mut frame = Frame::of_class(db, class, &applied.bindings, Span::default());
    frame.this = Some(Operand::lvalue(class.into(), Step::Slot(0).into(), Span::default()));
    let checker = Checker::new(db, Scope::global(db, class.realm(db)));
    Viewer { checker, frame }.build(display).ok()
}

struct Viewer<'a> {
    checker: Checker<'a>,
    frame: Frame,
}

impl Viewer<'_> {
    fn plans(&mut self, code: &Code, inputs: u32, as_size: bool) -> Outcome<Vec<Plan>> {
        self.checker.slots = inputs;
        let operands = self
            .checker
            .in_model(self.frame.clone(), code, |checker, expr| checker.arguments(std::slice::from_ref(expr)))?;
        let finish = |operand| {
            let operand = if as_size { self.checker.convert(operand, Type::SIZE)? } else { operand };
            self.checker.finish(operand)
        };
        operands.into_iter().map(finish).collect()
    }

    fn plan(&mut self, code: &Code, inputs: u32, as_size: bool) -> Outcome<Plan> {
        self.plans(code, inputs, as_size)?
            .pop()
            .ok_or_else(|| modelled::bad_model(code.error("expected one value"), Span::default()))
    }

    fn build(&mut self, display: &Display) -> Outcome<View> {
        let slot = |ty, slot| Operand::prvalue(ty, Step::Slot(slot).into(), Span::default());
        Ok(match display {
            Display::As(code) => View::As(self.plan(code, 1, false)?),
            Display::Choice { index, options } => {
                View::Choice { index: self.plan(index, 1, true)?, options: self.plans(options, 1, false)? }
            }
            Display::Text { data, length } => {
                View::Text { data: self.plan(data, 1, false)?, length: self.plan(length, 1, true)? }
            }
            Display::Grid { shape: extents, element } => {
                let mut shape = Vec::new();
                for extent in extents {
                    shape.extend(self.plans(extent, 1, true)?);
                }
                let rank = shape.len() as u32;
                self.frame
                    .bindings
                    .push(("index".into(), Binding::Values((1..=rank).map(|at| slot(Type::SIZE, at)).collect())));
                let written = |text: String| Code::new(text, "the default `element`".into(), 1);
                let chained: String = (0..rank).map(|at| format!("[index[{at}]]")).collect();
                let element = match element {
                    Some(code) => self.plan(code, rank + 1, false)?,
                    None => self
                        .plan(&written(format!("(*this){chained}")), rank + 1, false)
                        .or_else(|_| self.plan(&written("(*this)(index...)".into()), rank + 1, false))?,
                };
                View::Grid { shape, element }
            }
            Display::Walk { count, first, next, item, key } => {
                let (count, first) = (self.plan(count, 1, true)?, self.plan(first, 1, false)?);
                self.frame.bindings.push(("cursor".into(), Binding::Value(slot(first.ty, 1))));
                let key = key.as_ref().map(|key| self.plan(key, 2, false)).transpose()?;
                View::Walk { count, first, next: self.plan(next, 2, false)?, item: self.plan(item, 2, false)?, key }
            }
        })
    }
}
