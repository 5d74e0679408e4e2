//! The source as a second witness.
//!
//! Debug info omits what a program never uses, so a lookup in it can find another declaration than the compiler would,
//! and show no sign of that. With a [`Site`], each lookup asks the unit's outline first, and has one of three outcomes:
//!
//! 1. The debug info describes what the source declares, and the plan is built from it.
//! 2. The declaration is small: a constant, an alias, a default argument, or a function of one `return`. Its text is
//!    checked in its own scope, which a [`Context`] stands for.
//! 3. The checker notes a doubt. Checking goes on, since callers may try things and drop errors, but the expression
//!    gets no plan, and is left to the compiler.

mod base;
mod inline;
mod local;
mod lookup;
mod member;
mod operator;
mod overload;
mod pack;
mod rival;
mod template;
mod term;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use offsight_grammar::{Expr, Span, parse_expansion, parse_expression, parse_type};
use offsight_source::{Declaration, Doubt, Key, MacroError, Outline, Position, Traits};

pub(super) use overload::WrittenFunction;
use pack::Expanding;
pub(super) use template::found_for_binding;

use super::inline::Bindings;
use super::operand::Operand;
use super::{Checker, Term};
use crate::models::{CONSTRUCTOR, CONVERSION};
use crate::names::{self, UNNAMED_NAMESPACE};
use crate::{Class, Code, Db, Diagnostic, Kind, Outcome, Site, Type};

/// How deep declarations may use each other, and how many may be read for one expression. The compiler has the rest.
const MAX_DEPTH: u32 = 48;
const MAX_READINGS: u32 = 4096;

/// A declaration of the source, with the instance of the class that it is in.
#[derive(Clone, Copy)]
pub(super) struct Written {
    pub declaration: Declaration,
    pub class: Option<Class>,
    /// It follows the template that the stop is in, so only a call that depends on that template's arguments sees it.
    pub is_late: bool,
}

/// What names mean inside a declaration of the source.
#[derive(Clone)]
pub(super) struct Context {
    position: u32,
    class: Option<Class>,
    pub this: Option<Operand>,
    pub bindings: Bindings,
    /// The declaration is in the stopped function, and sees its locals and its `this`.
    pub is_local: bool,
    /// It is a function's, whose body sees its whole class.
    is_function: bool,
    depth: u32,
}

/// A checker's dealings with the source.
#[derive(Default)]
pub(super) struct Witness {
    pub site: Option<Site>,
    pub context: Option<Context>,
    expanding: Option<Expanding>,
    /// Only the type of what is being checked counts.
    pub is_unevaluated: bool,
    /// The first reason why the compiler must decide.
    pub doubt: RefCell<Option<Box<Diagnostic>>>,
    /// Something was asked that only an outline could answer.
    pub needs_outline: Cell<bool>,
    /// Without an outline: the local variables that names were taken for, each with its line.
    pub locals: RefCell<Vec<(String, u32)>>,
    /// A function's body was taken from the source.
    pub has_inlined: bool,
    readings: Rc<Cell<u32>>,
}

fn key_of(name: &str) -> Key {
    match name {
        CONSTRUCTOR => Key::CONSTRUCTOR,
        _ if name == CONVERSION
            || name.starts_with("operator ") && !name.contains("new") && !name.contains("delete") =>
        {
            Key::CONVERSION
        }
        _ => Key::of(name),
    }
}

/// Whether the name of a type, or of what it refers to, passes through an unnamed namespace.
fn is_in_unnamed_namespace(db: &dyn Db, ty: Type) -> bool {
    let inner = |ty: &Type| ty.referent(db).or(ty.pointee(db)).or_else(|| Some(ty.elements(db)?.0));
    let (parent, whole) = match std::iter::successors(Some(ty), inner).take(16).last().unwrap_or(ty).kind {
        Kind::Class(class) => (class.parent(db), class.entry(db).and_then(|entry| entry.die(db).name())),
        Kind::Enum(entry) => (names::parent(db, entry), None),
        _ => return false,
    };
    parent.namespace(db).path(db).iter().any(|name| name == UNNAMED_NAMESPACE)
        || whole.is_some_and(|name| name.contains(UNNAMED_NAMESPACE))
}

/// The refusal for text that may have been different in the program's build.
pub fn uncertain(subject: &str, doubt: &Doubt, span: Span) -> Box<Diagnostic> {
    match doubt {
        Doubt::Flag(name) => {
            let message =
                format!("{subject} depends on the macro `{name}`, and nothing records the flags of the build");
            Diagnostic::new(Code::UnknownFlags, message, span).remedy(offsight_source::Remedy::GiveFlags)
        }
        Doubt::Switch(name) => {
            let message =
                format!("{subject} depends on the macro `{name}`, and nothing records the switches of the build");
            Diagnostic::new(Code::UnknownFlags, message, span).remedy(offsight_source::Remedy::GiveSwitches)
        }
        Doubt::Header(name) => {
            let message =
                format!("{subject} depends on whether `{name}` is found, and nothing records the flags of the build");
            Diagnostic::new(Code::UnknownFlags, message, span).remedy(offsight_source::Remedy::GiveFlags)
        }
        Doubt::Compiler => {
            let message =
                format!("{subject} depends on the compiler's version, and the program was built by another one");
            Diagnostic::new(Code::UnknownFlags, message, span).remedy(offsight_source::Remedy::NameCompiler)
        }
        Doubt::Popped => {
            let message =
                format!("{subject} may be restored by `#pragma pop_macro`, which the preprocessor does not show");
            Diagnostic::new(Code::UnknownFlags, message, span).help("write out what it stands for")
        }
    }
}

impl From<MacroError> for Box<Diagnostic> {
    fn from(error: MacroError) -> Box<Diagnostic> {
        match error {
            MacroError::IllFormed(message, span) => Diagnostic::new(Code::IllFormed, message, span),
            MacroError::TooLarge => Diagnostic::new(Code::Limit, "the macros expand to too much text", Span::default()),
            MacroError::OfTheBuild(name, span) => {
                let message =
                    format!("`{name}` describes the program's own compilation, which the binary does not record");
                Diagnostic::new(Code::Unsupported, message, span)
            }
            MacroError::Uncertain(name, doubt, span) => uncertain(&format!("`{name}`"), &doubt, span),
        }
    }
}

impl<'a> Checker<'a> {
    /// Asking marks the plan as one that an outline could change.
    pub(super) fn outline(&self) -> Option<&'a Outline> {
        self.witness.needs_outline.set(true);
        self.witness.site.map(|site| &**site.unit(self.db).outline(self.db))
    }

    /// The outline, unless this is a model's code, whose names mean the same in every program.
    pub(super) fn own_outline(&self) -> Option<&'a Outline> {
        self.outline().filter(|_| self.frame.is_none())
    }

    pub(super) fn position(&self) -> Position {
        match (&self.witness.context, self.witness.site) {
            (Some(context), _) => Position::at(context.position),
            (None, Some(site)) => site.position(self.db),
            (None, None) => Position::at(u32::MAX),
        }
    }

    /// The declaration whose names are in scope, if that is not the stopped function or part of it.
    pub(super) fn foreign_context(&self) -> Option<&Context> {
        self.witness.context.as_ref().filter(|context| self.frame.is_none() && !context.is_local)
    }

    /// Parses the user's text, with its macros as they stand at the stop.
    pub(super) fn parse_text(&mut self) -> Outcome<Expr> {
        let (db, text) = (self.db, self.text);
        let expand = |site: Site| site.unit(db).outline(db).expand(text, site.position(db).offset, site.line(db));
        Ok(match self.witness.site.map(expand).transpose()?.flatten() {
            Some(expansion) => parse_expansion(text, &expansion.text, &|span| expansion.origin(span), self)?,
            None => parse_expression(text, self)?,
        })
    }

    /// Leaves the expression to the compiler. Gives the same refusal, for a caller that cannot go on.
    pub(super) fn doubt(&self, message: String, span: Span) -> Box<Diagnostic> {
        let refusal = Diagnostic::new(Code::NeedsCompiler, message, self.locate(span));
        self.keep_doubt(Some(refusal.clone()));
        refusal
    }

    pub(super) fn keep_doubt(&self, doubt: Option<Box<Diagnostic>>) {
        let mut first = self.witness.doubt.borrow_mut();
        if first.is_none() {
            *first = doubt;
        }
    }

    fn doubt_declaration(&self, name: &str, declaration: &Declaration, span: Span) -> Box<Diagnostic> {
        if declaration.has(Traits::SKIPPED)
            && let Err(refusal) = self.require_certain(name, declaration, span)
        {
            return refusal;
        }
        let place = self.outline().map(|outline| outline.describe(declaration.name)).unwrap_or_default();
        self.doubt(format!("the debug info lacks the `{name}` of {place}, and only the compiler can use it"), span)
    }

    /// Does something whose doubt counts only if its result is used.
    pub(super) fn apart<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> (T, Option<Box<Diagnostic>>) {
        let outer = self.witness.doubt.take();
        let result = work(self);
        (result, self.witness.doubt.replace(outer))
    }

    /// A checker for types and constants, which fill no slot, where only `&self` is at hand.
    fn helper(&self) -> Checker<'a> {
        let Witness { site, context, readings, .. } = &self.witness;
        let witness =
            Witness { site: *site, context: context.clone(), readings: readings.clone(), ..Witness::default() };
        Checker { witness, ..Checker::new(self.db, self.scope) }
    }

    /// The context just before a declaration's name, or inside a function's body.
    fn context_of(&self, written: &Written) -> Context {
        let is_function = written.declaration.kind == offsight_source::DeclarationKind::Function;
        let position = if is_function { written.declaration.declarator.end - 1 } else { written.declaration.name };
        let is_in_block = |outline: &Outline| local::is_block(outline.scope(written.declaration.scope).kind);
        Context {
            position,
            class: written.class,
            this: None,
            bindings: Vec::new(),
            is_local: written.class.is_none() && self.outline().is_some_and(is_in_block),
            is_function,
            depth: self.witness.context.as_ref().map_or(0, |outer| outer.depth + 1),
        }
    }

    /// `None` if the work fails or leaves a doubt.
    fn in_context<T>(&mut self, context: Context, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Option<T> {
        let readings = self.witness.readings.replace(self.witness.readings.get().saturating_add(1));
        if context.depth > MAX_DEPTH || readings > MAX_READINGS {
            return None;
        }
        let (frame, outer, expanding) =
            (self.frame.take(), self.witness.context.replace(context), self.witness.expanding.take());
        let (known, call) = (self.data_members.len(), self.qualified_call.take());
        let (result, doubt) = self.apart(|checker| crate::stack::deeper(|| work(checker)));
        self.data_members.truncate(known);
        (self.frame, self.witness.context, self.witness.expanding, self.qualified_call) =
            (frame, outer, expanding, call);
        result.ok().filter(|_| doubt.is_none())
    }

    /// An expression of the source. Its faults are reported at `span`, the user's use of it.
    fn written_term(&mut self, text: &str, span: Span) -> Outcome<Term> {
        let expr = parse_expansion("", text, &|_| span, self)?;
        self.term(&expr)
    }

    fn written_value(&mut self, text: &str, span: Span) -> Outcome<Operand> {
        match self.written_term(text, span)? {
            Term::Value(value) => Ok(value),
            Term::Type(_) => crate::diagnostic::ill_formed("a value is needed here", span),
        }
    }

    fn written_type(&mut self, text: &str) -> Outcome<Type> {
        let written = parse_type(text, self)?;
        self.type_id(&written, Span::default())
    }

    /// A type as source text. That leaves out unnamed namespaces, and so may lead to a namesake: then there is none.
    pub(super) fn spelling_of(&self, ty: Type) -> Option<String> {
        let text = crate::thunk::source_name(self.db, ty)?;
        let Some(outline) = self.outline().filter(|_| is_in_unnamed_namespace(self.db, ty)) else { return Some(text) };
        let (position, bindings, mut helper) = (outline.text().len() as u32, Vec::new(), self.helper());
        helper.witness.context = Some(Context {
            position,
            class: None,
            this: None,
            bindings,
            is_local: false,
            is_function: false,
            depth: 0,
        });
        match helper.apart(|helper| helper.written_type(&text)) {
            (Ok(read), None) if read.same_unqualified(self.db, ty) => Some(text),
            _ => None,
        }
    }

    /// Refuses a declaration that an unknown flag may have changed.
    fn require_certain(&self, name: &str, declaration: &Declaration, span: Span) -> Outcome<()> {
        let Some(doubt) = self.outline().and_then(|outline| outline.doubt_in(declaration.extent())) else {
            return Ok(());
        };
        let refusal = uncertain(&format!("`{name}`"), doubt, self.locate(span));
        self.keep_doubt(Some(refusal.clone()));
        Err(refusal)
    }
}
