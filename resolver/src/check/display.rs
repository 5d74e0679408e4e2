//! Plans that show a modelled object as people write it.

use offsight_grammar::{Expr, ExprKind, Literal, Span};

use super::inline::{Binding, ModelScope};
use super::operand::Operand;
use super::{Checker, Term, modelled};
use crate::diagnostic::ill_formed;
use crate::models::{Code, Display};
use crate::stack::deeper;
use crate::templates::Argument;
use crate::{Class, Db, Entry, Module, Outcome, Plan, Scalar, Scope, Step, Type, folded_functions, function};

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

/// A piece of an object's text. Each plan takes the object's address in slot 0.
#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant)]
pub enum Piece {
    Text(String),
    Value(Plan),
    /// The object as its [`View`] shows it.
    Shown,
    /// The plans yield 128-bit integers: a count of ticks, a tick's length in seconds as a fraction, and the second
    /// after the start of 1970 at which the count starts.
    Date {
        ticks: Plan,
        numerator: Plan,
        denominator: Plan,
        epoch: Plan,
    },
    /// The plan yields the address of an object that was thrown, or null.
    Thrown(Plan),
    /// The plan yields a pointer to a `std::exception`.
    Exception(Plan),
}

/// How a model shows a class. It is empty if no model does, or the layout is not one that the model knows.
#[derive(Debug, Default, PartialEq)]
pub struct Appearance {
    /// If there are any, the appearance depends on what these yield for each object: see [`appearance_given`].
    pub given: Vec<Plan>,
    pub view: Option<View>,
    /// The text for people, where that is not the view's.
    pub pieces: Vec<Piece>,
}

/// What a plan of [`Appearance::given`] has yielded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Given {
    Value(u128, Type),
    /// For a pointer to a function: the class that it is a member of, or `None` if it is null.
    Owner(Option<Class>),
}

/// The view that all objects of the class share.
pub fn view(db: &dyn Db, class: Class) -> &Option<View> {
    &appearance(db, class).view
}

#[salsa::tracked]
pub fn appearance(db: &dyn Db, class: Class) -> Appearance {
    build_appearance(db, class, None).unwrap_or_default()
}

#[salsa::tracked]
pub fn appearance_given(db: &dyn Db, class: Class, given: Vec<Given>) -> Appearance {
    build_appearance(db, class, Some(&given)).unwrap_or_default()
}

/// The class whose member function has this code, unless the linker has given other functions the same code.
#[salsa::tracked(returns(copy))]
pub fn owner_of_code(db: &dyn Db, module: Module, code: u64) -> Option<Class> {
    let function = module.debug_info(db)?.scopes_at(code).into_iter().next()?;
    folded_functions(db, module, &function).is_empty().then_some(())?;
    function::owner(db, Entry::of(db, module, &function))
}

fn build_appearance(db: &dyn Db, class: Class, given: Option<&[Given]>) -> Option<Appearance> {
    let shows = |applied: &&modelled::Applied| applied.section.display.is_some() || !applied.section.print.is_empty();
    let applied = modelled::sections_of(db, class).iter().find(shows)?;
    let section = &applied.section;
    let mut frame = ModelScope::of_class(db, class, &applied.bindings, Span::default());
    frame.this = Some(Operand::lvalue(class.into(), Step::Slot(0).into(), Span::default()));
    let mut viewer = Viewer { checker: Checker::new(db, Scope::global(db, class.realm(db))), frame };
    if given.is_none() && !section.given.is_empty() {
        let plans = section.given.iter().map(|(_, code)| viewer.plan(code, 1, false).ok());
        return Some(Appearance { given: plans.collect::<Option<_>>()?, ..Appearance::default() });
    }
    for ((name, _), given) in section.given.iter().zip(given.unwrap_or_default()) {
        let argument = match *given {
            Given::Value(bits, ty) => Argument::Value(bits, ty),
            Given::Owner(class) => Argument::Type(class.map_or(Type::VOID, Type::from)),
        };
        viewer.frame.bindings.push((name.clone(), Binding::Argument(argument)));
    }
    let mut pieces = Vec::new();
    let printed = section.print.iter().try_for_each(|code| {
        viewer.checker.in_model(viewer.frame.clone(), code, |checker, expr| checker.add_pieces(expr, &mut pieces))
    });
    let view = section.display.as_ref().map(|display| viewer.build(display)).transpose().ok()?;
    Some(Appearance { given: Vec::new(), view, pieces: printed.map_or(Vec::new(), |()| pieces) })
}

impl Checker<'_> {
    fn add_pieces(&mut self, expr: &Expr, pieces: &mut Vec<Piece>) -> Outcome<()> {
        self.slots = 1;
        let piece = match &expr.kind {
            ExprKind::List(items) => return items.iter().try_for_each(|item| deeper(|| self.add_pieces(item, pieces))),
            ExprKind::Literal(Literal::String(..)) => Piece::Text(super::intrinsic::text_of(expr)),
            ExprKind::Call(callee, args) if let ExprKind::Dollar(name) = &callee.kind => match (&**name, &args[..]) {
                ("if", [_, _, _, ..]) => {
                    let chosen = self.chosen_branch(args)?;
                    return deeper(|| self.add_pieces(chosen, pieces));
                }
                ("shown", []) => Piece::Shown,
                ("date", [ticks, numerator, denominator, epoch]) => {
                    let mut wide = |expr| self.plan_as(expr, Scalar::I128.into());
                    Piece::Date {
                        ticks: wide(ticks)?,
                        numerator: wide(numerator)?,
                        denominator: wide(denominator)?,
                        epoch: wide(epoch)?,
                    }
                }
                ("thrown", [object]) => Piece::Thrown(self.plan_as(object, Type::VOID.pointer(self.db))?),
                ("exception", [object]) => Piece::Exception(self.value(object).and_then(|own| self.finish(own))?),
                _ => self.term_piece(expr)?,
            },
            _ => self.term_piece(expr)?,
        };
        pieces.push(piece);
        Ok(())
    }

    fn chosen_branch<'e>(&mut self, mut args: &'e [Expr]) -> Outcome<&'e Expr> {
        loop {
            args = match args {
                [otherwise] => return Ok(otherwise),
                [condition, then, ..] if self.truth(condition)? => return Ok(then),
                [_, _, rest @ ..] => rest,
                [] => return ill_formed("`$if` needs a last value", Span::default()),
            };
        }
    }

    fn plan_as(&mut self, expr: &Expr, ty: Type) -> Outcome<Plan> {
        let value = self.value(expr).and_then(|value| self.convert(value, ty))?;
        self.finish(value)
    }

    fn term_piece(&mut self, expr: &Expr) -> Outcome<Piece> {
        Ok(match self.term(expr)? {
            Term::Type(ty) => Piece::Text(self.spell(ty)),
            Term::Value(value) => Piece::Value(self.finish(value)?),
        })
    }
}

struct Viewer<'a> {
    checker: Checker<'a>,
    frame: ModelScope,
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
