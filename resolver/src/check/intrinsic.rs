//! The `$` forms of the model language, for what a C++ expression cannot say. `docs/model-format.md` lists them.

use std::sync::Arc;

use offsight_grammar::{BinaryOp, Cv, Expr, ExprKind, Literal, Span};

use super::inline::Binding;
use super::operand::{Category, Lets, Operand};
use super::{Checker, Term, modelled};
use crate::diagnostic::ill_formed;
use crate::stack::deeper;
use crate::templates::Argument;
use crate::types::Text;
use crate::{Code, Diagnostic, Kind, Native, Node, Outcome, Step, Type};
use crate::{Numeric, Scalar};

/// How many times `$each` and its kin may repeat an expression.
const MAX_REPEATS: u64 = 4096;

pub(super) fn text_of(expr: &Expr) -> String {
    match &expr.kind {
        ExprKind::Literal(Literal::String(_, units)) => {
            String::from_utf8_lossy(&units.iter().map(|unit| *unit as u8).collect::<Vec<u8>>()).into_owned()
        }
        _ => expr.to_string(),
    }
}

/// Whether IEEE 754 leaves a function of `<math.h>` only one result, so that every device agrees.
fn is_same_everywhere(name: &str) -> bool {
    let exact = "ceil copysign fabs fdim floor fma fmax fmin fmod ilogb isnan ldexp logb nearbyint nextafter remainder \
                 rint round scalbn signbit sqrt trunc";
    exact.split(' ').any(|known| known == name)
}

fn binding_of(term: Term) -> Binding {
    match term {
        Term::Type(ty) => Binding::Argument(Argument::Type(ty)),
        Term::Value(value) => Binding::Value(value),
    }
}

impl Checker<'_> {
    fn with_binding<T>(
        &mut self,
        name: &Expr,
        binding: Binding,
        work: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<T> {
        let Some(name) = name.identifier() else {
            return ill_formed(format!("expected a name to bind, found `{name}`"), self.locate(name.span));
        };
        self.bindings().push((name.to_string(), binding));
        let result = work(self);
        self.bindings().pop();
        result
    }

    fn repeated<T>(
        &mut self,
        index: &Expr,
        count: &Expr,
        mut work: impl FnMut(&mut Self) -> Outcome<T>,
    ) -> Outcome<Vec<T>> {
        let (count, span) = (self.count(count)?, self.locate(index.span));
        if count > MAX_REPEATS {
            return Err(Diagnostic::new(
                Code::Limit,
                format!("a model would repeat an operation {count} times, and the limit is {MAX_REPEATS}"),
                span,
            ));
        }
        (0..count)
            .map(|at| {
                self.with_binding(index, Binding::Value(Operand::constant(Type::INT, at.into(), span)), &mut work)
            })
            .collect()
    }

    fn pack(&self, expr: &Expr) -> Option<Outcome<Vec<Term>>> {
        match self.bound(expr.identifier()?)? {
            Binding::Values(values) => Some(Ok(values.into_iter().map(Term::Value).collect())),
            Binding::Arguments(args) => {
                Some(args.into_iter().map(|arg| self.argument_term(arg, self.locate(expr.span))).collect())
            }
            _ => None,
        }
    }

    /// One argument as written, which in a model may stand for several.
    pub(super) fn expand(&mut self, expr: &Expr) -> Outcome<Vec<Term>> {
        match &expr.kind {
            ExprKind::Pack(inner) if let Some(terms) = self.pack(inner) => {
                let terms = terms?;
                self.spend(terms.len(), self.locate(expr.span))?;
                Ok(terms)
            }
            ExprKind::Pack(pattern) if self.frame.is_none() => self.expand_pattern(pattern),
            ExprKind::Call(callee, args)
                if let (ExprKind::Dollar(name), [index, count, body], Some(_)) =
                    (&callee.kind, &args[..], &self.frame)
                    && name == "each" =>
            {
                Ok(self.repeated(index, count, |checker| checker.expand(body))?.concat())
            }
            _ => Ok(vec![self.term(expr)?]),
        }
    }

    /// `pack[i]`, if `object` names a pack.
    pub(super) fn pack_element(&mut self, object: &Expr, index: &[Expr]) -> Outcome<Option<Term>> {
        let (Some(terms), [index]) = (self.pack(object), index) else { return Ok(None) };
        let at = self.count(index)?;
        terms?.into_iter().nth(at as usize).map_or_else(
            || ill_formed(format!("`{object}` has no element {at}"), self.locate(object.span)),
            |term| Ok(Some(term)),
        )
    }

    /// A type, or a value's type.
    fn type_operand(&mut self, expr: &Expr) -> Outcome<Type> {
        Ok(match self.term(expr)? {
            Term::Type(ty) => ty.without_reference(self.db),
            Term::Value(value) => value.ty,
        })
    }

    fn converted(&mut self, expr: &Expr, to: Type) -> Outcome<Node> {
        self.value(expr).and_then(|value| self.convert(value, to)).map(|value| value.step)
    }

    fn read(&mut self, expr: &Expr) -> Outcome<Operand> {
        self.value(expr).and_then(|value| self.rvalue(value))
    }

    pub(super) fn intrinsic(&mut self, name: &str, args: &[Expr], span: Span) -> Outcome<Term> {
        let db = self.db;
        let truth = |holds: bool| Ok(Term::Value(Operand::constant(Type::BOOL, holds.into(), span)));
        match (name, args) {
            ("if", [condition, then, rest @ ..]) if !rest.is_empty() => match (self.truth(condition)?, rest) {
                (true, _) => self.term(then),
                (false, [otherwise]) => self.term(otherwise),
                (false, _) => deeper(|| self.intrinsic(name, rest, span)),
            },
            ("let", [variable, value, rest @ ..]) if !rest.is_empty() => {
                let mut lets = Lets::default();
                let bound = match self.term(value)? {
                    Term::Value(value) => Term::Value(self.share_operand(value, &mut lets)),
                    ty => ty,
                };
                let body = self.with_binding(variable, binding_of(bound), |checker| {
                    if let [body] = rest { checker.term(body) } else { deeper(|| checker.intrinsic(name, rest, span)) }
                })?;
                Ok(if let Term::Value(body) = body { Term::Value(lets.around_operand(body)) } else { body })
            }
            ("type", [operand]) => self.type_operand(operand).map(|ty| Term::Type(ty.unqualified())),
            ("owned", [part]) => {
                let cv = self.frame.as_ref().and_then(|frame| frame.this.as_ref()).map_or(Cv::NONE, |this| this.ty.cv);
                Ok(match self.term(part)? {
                    Term::Type(ty) => Term::Type(ty.qualified(cv)),
                    Term::Value(part) if cv == Cv::NONE => Term::Value(part),
                    Term::Value(part) if part.is_lvalue() => Term::Value(Operand { ty: part.ty.qualified(cv), ..part }),
                    Term::Value(part) => {
                        let ty = part.ty.pointee(db).map_or(part.ty, |to| to.qualified(cv).pointer(db));
                        Term::Value(Operand { ty, ..part })
                    }
                })
            }
            ("argument", [operand, index]) => {
                let (ty, index) = (self.type_operand(operand)?, self.count(index)?);
                match ty.class().and_then(|class| modelled::arguments_of(db, class).get(index as usize)) {
                    Some(argument) => self.argument_term(argument.clone(), span),
                    None => ill_formed(format!("`{}` has no template argument {index}", self.spell(ty)), span),
                }
            }
            ("same", [a, b]) => truth(self.type_operand(a)?.same_unqualified(db, self.type_operand(b)?)),
            ("on_device", []) => truth(self.realm() != crate::Realm::Host),
            ("standard", []) => {
                Ok(Term::Value(Operand::constant(Type::INT, self.standard().unwrap_or(0).into(), span)))
            }
            ("valid", [operand]) => truth(self.term(operand).is_ok()),
            ("assume", [condition, message, body]) => match self.truth(condition) {
                Ok(false) => Err(self.does_not_apply(&text_of(message), span)),
                // Debug info that leaves the matter out does not contradict the model.
                _ => self.term(body),
            },
            ("overloaded", [name, a, b]) => {
                let operands = vec![self.value(a)?, self.value(b)?];
                truth(self.has_own_operator(&text_of(name), operands, span))
            }
            ("mark", [mark, operand]) => {
                Ok(Term::Value(Operand { mark: Some(Text::new(db, text_of(mark))), ..self.value(operand)? }))
            }
            ("marked", [marks, operand @ ..]) if operand.len() < 2 => {
                let mark = match operand {
                    [operand] => self.value(operand)?.mark,
                    _ => self.frame.as_ref().and_then(|frame| frame.this.as_ref()?.mark),
                };
                truth(mark.is_some_and(|mark| text_of(marks).split('|').any(|own| own.trim() == mark.get(db))))
            }
            ("temporary", []) => truth(self.frame.as_ref().is_some_and(|frame| frame.is_on_temporary)),
            ("temporary", [operand]) => truth(!self.value(operand)?.is_lvalue()),
            ("is", [operand, kind]) if text_of(kind) == "lvalue reference" => {
                truth(matches!(self.term(operand)?, Term::Type(Type { kind: Kind::Reference(_), .. })))
            }
            ("is", [operand, kind]) => {
                let (ty, kinds) = (self.type_operand(operand)?, text_of(kind));
                truth(kinds.split('|').any(|kind| self.has_kind(ty, kind.trim())))
            }
            ("error", [message]) => Err(Diagnostic::new(Code::Unsupported, text_of(message), span)),
            _ => self.value_intrinsic(name, args, span).map(Term::Value),
        }
    }

    /// `kind` is a category of types, an arithmetic type, or the qualified name of a class or template.
    fn has_kind(&self, ty: Type, kind: &str) -> bool {
        match kind {
            "arithmetic" => ty.arithmetic().is_some(),
            "integer" => ty.is_integral(),
            "floating" => ty.arithmetic().is_some_and(Numeric::is_float),
            "signed" => ty.arithmetic().is_some_and(Numeric::is_signed),
            "pointer" => matches!(ty.kind, Kind::Pointer(_)),
            "array" => matches!(ty.kind, Kind::Array(..)),
            "enum" => matches!(ty.kind, Kind::Enum(_)),
            "class" => ty.class().is_some(),
            "const" => ty.cv.is_const,
            "modelled" => ty.class().is_some_and(|class| class.entry(self.db).is_none()),
            "outside the standard library" => ty.class().is_some_and(|class| self.is_outside_standard_library(class)),
            _ if let Some(numeric) = ty.arithmetic() => numeric.text() == kind,
            // An inline namespace tells which library a class is from, even if the class is only declared.
            _ if let Some(inline) = kind.strip_prefix("in ") => ty.class().is_some_and(|class| {
                class.parent(self.db).namespace(self.db).path(self.db).iter().any(|name| name == inline)
            }),
            _ => ty.class().is_some_and(|class| {
                let (scope, name) = kind.rsplit_once("::").unwrap_or(("", kind));
                name == class.name(self.db) && scope == modelled::enclosing_path(self.db, class)
            }),
        }
    }

    fn value_intrinsic(&mut self, name: &str, args: &[Expr], span: Span) -> Outcome<Operand> {
        let db = self.db;
        let native = |native, args, ty| Ok(Operand::prvalue(ty, Arc::new(Step::Native(native, args, span)), span));
        let bytes = Type::VOID.qualified(Cv::CONST).pointer(db);
        match (name, args) {
            ("count", [pack]) if let Some(binding) = pack.identifier().and_then(|name| self.bound(name)) => {
                let count = match binding {
                    Binding::Values(values) => values.len(),
                    Binding::Arguments(args) => args.len(),
                    _ => 1,
                };
                Ok(Operand::constant(Type::INT, count as u128, span))
            }
            ("sum" | "product" | "all" | "any", [index, count, body]) => {
                let (op, empty) = match name {
                    "sum" => (BinaryOp::Add, Operand::constant(Type::INT, 0, span)),
                    "product" => (BinaryOp::Mul, Operand::constant(Type::INT, 1, span)),
                    "all" => (BinaryOp::And, Operand::constant(Type::BOOL, 1, span)),
                    _ => (BinaryOp::Or, Operand::constant(Type::BOOL, 0, span)),
                };
                let mut terms = self.repeated(index, count, |checker| checker.read(body))?.into_iter();
                let first = if empty.ty == Type::BOOL { None } else { terms.next() };
                terms.try_fold(first.unwrap_or(empty), |so_far, next| self.binary(op, so_far, next, span))
            }
            ("fold", [index, count, state, first, next]) => {
                let (mut value, mut lets) = (self.read(first)?, Lets::default());
                self.repeated(index, count, |checker| {
                    let shared = checker.share_operand(value.clone(), &mut lets);
                    value = checker.with_binding(state, Binding::Value(shared), |checker| checker.read(next))?;
                    Ok(())
                })?;
                Ok(lets.around_operand(value))
            }
            ("loop", [state @ .., condition, result]) if !state.is_empty() && state.len() % 3 == 0 => {
                self.model_loop(state, condition, result, span)
            }
            ("index", [index, bound]) => {
                let index =
                    self.value(index).and_then(|index| self.as_scalar(index)).and_then(|index| self.rvalue(index))?;
                // A negative index keeps its sign, for the message.
                let index = if index.ty.is_integral() { index } else { self.convert(index, Type::SIZE)? };
                let bound = self.converted(bound, Type::SIZE)?;
                let checked = self.bounded(index.step, bound, span);
                Ok(Operand::prvalue(
                    Type::SIZE,
                    crate::plan::convert(self.representation(index.ty), Scalar::U64, checked, span),
                    span,
                ))
            }
            ("require", [condition, message, body]) => {
                let body = self.value(body)?;
                let step = self.require(condition, "", Some(&text_of(message)), body.step.clone())?;
                Ok(body.map(|_| step))
            }
            ("fits", [condition, message, body]) => {
                let (body, condition) =
                    (self.value(body)?, self.value(condition).and_then(|value| self.condition(value))?);
                let (code, message) = (Code::UnknownLayout, text_of(message));
                let requirement = Box::new(crate::Requirement { condition, code, message, shown: Vec::new(), span });
                Ok(body.map(|step| Arc::new(Step::Require(requirement, step))))
            }
            ("sound", [condition, body]) => {
                let (body, condition) =
                    (self.value(body)?, self.value(condition).and_then(|value| self.condition(value))?);
                let class = self
                    .frame
                    .as_ref()
                    .and_then(|frame| frame.class)
                    .map_or("object".into(), |class| format!("`{}`", self.spell(class.into())));
                let message =
                    format!("this {class} holds impossible values: it is uninitialised, destroyed or overwritten");
                let requirement =
                    Box::new(crate::Requirement { condition, code: Code::Corrupt, message, shown: Vec::new(), span });
                Ok(body.map(|step| Arc::new(Step::Require(requirement, step))))
            }
            ("base", [object, index]) => {
                let (object, index) = (self.value(object)?, self.count(index)?);
                let Some(base) = object.ty.class().and_then(|class| class.bases(db).get(index as usize)) else {
                    return ill_formed(format!("`{}` has no base {index}", self.spell(object.ty)), span);
                };
                let (ty, address) =
                    (Type::from(base.class).qualified(object.ty.cv), self.follow(object.step, &[*base], span));
                Ok(Operand::new(
                    ty,
                    object.category,
                    crate::plan::retyped(address, crate::Retyping::Cast(ty.pointer(db))),
                    span,
                ))
            }
            ("as", [ty, object]) => {
                let (ty, object) =
                    (self.type_operand(ty)?, self.value(object).and_then(|object| self.materialise(object))?);
                Ok(Operand::lvalue(ty, crate::plan::retyped(object.step, crate::Retyping::Cast(ty.pointer(db))), span))
            }
            ("move" | "bind", [operand]) => {
                let object = self.value(operand).and_then(|operand| self.materialise(operand))?;
                let category = if name == "move" { Category::Xvalue } else { Category::Lvalue };
                let ty = if name == "move" { object.ty } else { object.ty.qualified(Cv::CONST) };
                Ok(Operand { ty, category, declared: None, ..object })
            }
            ("math", [function, ty, ..]) if self.is_on_gpu() && !is_same_everywhere(&text_of(function)) => {
                let message =
                    format!("the last bits of `{}` are the GPU's own, which a model cannot know", text_of(function));
                let refusal = Diagnostic::new(Code::NeedsGpu, message, span)
                    .help("if a close value will do, print the operands and compute it from those");
                Ok(Operand::prvalue(self.type_operand(ty)?, crate::plan::refuse(refusal), span))
            }
            ("math", [function, ty, rest @ ..]) => match self.type_operand(ty)?.arithmetic().filter(|ty| ty.is_float())
            {
                Some(ty) => native(
                    Native::Math(text_of(function), ty.scalar),
                    rest.iter().map(|arg| self.converted(arg, ty.into())).collect::<Outcome<_>>()?,
                    ty.into(),
                ),
                None => ill_formed("`$math` needs a floating type", span),
            },
            ("compare" | "length" | "join", [text, rest @ ..]) => {
                let text = self.read(text)?;
                let Some(character) = text.ty.pointee(db).and_then(Type::arithmetic) else {
                    return ill_formed(format!("`${name}` needs a pointer to characters"), span);
                };
                match (name, rest) {
                    ("length", []) => native(Native::Length(character.size()), vec![text.step], Type::SIZE),
                    ("compare", [other, count]) => native(
                        // `char_traits<char>` compares as `unsigned char`.
                        Native::Compare(if character.same(Numeric::CHAR) { Scalar::U8 } else { character.scalar }),
                        vec![text.step, self.converted(other, bytes)?, self.converted(count, Type::SIZE)?],
                        Type::INT,
                    ),
                    ("join", [size, other, other_size]) => {
                        let args = vec![
                            text.step,
                            self.converted(size, Type::SIZE)?,
                            self.converted(other, bytes)?,
                            self.converted(other_size, Type::SIZE)?,
                        ];
                        native(Native::Join, args, Type::from(character).pointer(db))
                    }
                    _ => ill_formed(format!("`${name}` takes another number of arguments"), span),
                }
            }
            ("murmur", [data, size]) => native(
                Native::MurmurHash,
                vec![self.converted(data, bytes)?, self.converted(size, Type::SIZE)?],
                Type::SIZE,
            ),
            ("work_item", [property, dimension]) => {
                native(Native::WorkItem(text_of(property)), vec![self.converted(dimension, Type::SIZE)?], Type::SIZE)
            }
            _ => ill_formed(format!("there is no `${name}` that takes {} arguments", args.len()), span),
        }
    }

    /// `$loop(name, first, next, …, condition, result)`.
    fn model_loop(&mut self, state: &[Expr], condition: &Expr, result: &Expr, span: Span) -> Outcome<Operand> {
        let known = self.bindings().len();
        let mut build = || {
            let mut started = Vec::new();
            for [name, first, _] in state.as_chunks().0 {
                let (first, slot) = (self.read(first)?, self.new_slot());
                let variable = Operand::prvalue(first.ty, Arc::new(Step::Slot(slot)), span);
                self.bindings().push((name.to_string(), Binding::Value(variable)));
                started.push((slot, first));
            }
            let mut steps = Vec::new();
            for ((slot, first), [.., next]) in started.into_iter().zip(state.as_chunks::<3>().0) {
                steps.push((slot, first.step, self.converted(next, first.ty)?));
            }
            let condition = self.value(condition).and_then(|value| self.condition(value))?;
            Ok(self.value(result)?.map(|result| Arc::new(Step::Loop { state: steps, condition, result, span })))
        };
        let result = build();
        self.bindings().truncate(known);
        result
    }
}
