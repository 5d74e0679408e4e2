//! Calls: finding the candidates, and carrying out the one that was chosen.

use std::sync::Arc;

use offsight_grammar::{Expr, ExprKind, Name, Span};
use offsight_source::DeclarationKind;

use super::entity::Entity;
use super::find::{Found, LookupKind};
use super::operand::{Detail, Operand};
use super::overload::{Call, Callee, Form, Overload, Viable};
use super::source::Written;
use super::{Checker, Term, modelled, stand_in};
use crate::diagnostic::ill_formed;
use crate::models::friend_key;
use crate::names::{self, Namespace};
use crate::templates::Argument;
use crate::{Class, Code, Diagnostic, Entry, Kind, Missing, Node, Outcome, Step, Type, function, plan};

/// How many types argument-dependent lookup looks into. Those of functions can multiply.
const MAX_ASSOCIATED: usize = 4096;

pub(super) fn callees(found: Found) -> Vec<Callee> {
    let modelled = found.modelled.into_iter().filter(|modelled| modelled.item.is_function()).map(Callee::Modelled);
    let is_function = |own: &Written| {
        matches!(own.declaration.kind, DeclarationKind::Function | DeclarationKind::Using | DeclarationKind::Unsure)
    };
    let written = found.written.into_iter().filter(is_function).map(Callee::Written);
    modelled.chain(found.entries.into_iter().map(Callee::Described)).chain(written).collect()
}

impl Checker<'_> {
    pub(super) fn arguments(&mut self, written: &[Expr]) -> Outcome<Vec<Operand>> {
        let mut args = Vec::with_capacity(written.len());
        for expr in written {
            for term in self.expand(expr)? {
                args.push(self.as_value(term, expr)?);
            }
        }
        Ok(args)
    }

    pub(super) fn call(&mut self, callee: &Expr, args: &[Expr], span: Span) -> Outcome<Term> {
        let callable = match &callee.kind {
            ExprKind::Dollar(name) if self.frame.is_some() => return self.intrinsic(name, args, span),
            ExprKind::Name(name) if name.identifier() == Some("offsetof") && args.len() == 2 => {
                return self.offset_of(&args[0], &args[1], span).map(Term::Value);
            }
            ExprKind::Name(name) if name.identifier() == Some("__builtin_expect") && args.len() == 2 => {
                let (value, _) = (self.value(&args[0])?, self.value(&args[1])?);
                return self.convert(value, Type::LONG).and_then(|value| self.rvalue(value)).map(Term::Value);
            }
            // `(std::min)(a, b)` keeps a macro and argument-dependent lookup away.
            ExprKind::Paren(inner)
                if let ExprKind::Name(name) = &inner.kind
                    && let Ok(Entity::Functions(found)) = self.entity(name, LookupKind::Anything) =>
            {
                return self.call_found(name, found, None, args, false, span).map(Term::Value);
            }
            ExprKind::Name(name) => match self.entity(name, LookupKind::Anything) {
                Ok(Entity::Functions(found)) => return self.call_named(name, found, None, args, span).map(Term::Value),
                Err(error) if error.code == Code::UnknownName && !name.is_qualified() => {
                    return self.call_named(name, Found::default(), None, args, span).map(Term::Value);
                }
                Ok(Entity::Term(term)) => term,
                _ => self.term(callee)?,
            },
            ExprKind::Member { object, arrow, member } => match self.member(object, *arrow, member, true, span)? {
                (object, Entity::Functions(found)) if found.is_empty() => {
                    return Err(self.no_method(object, member.last(), args, span));
                }
                (object, Entity::Functions(found)) => {
                    self.note_member_call(&member.last().identifier);
                    return self.call_named(member, found, Some(object), args, span).map(Term::Value);
                }
                (object, entity) => Term::Value(self.member_operand(object, entity, member, span)?),
            },
            _ => self.term(callee)?,
        };
        let args = self.arguments(args)?;
        if let Some(name) = callee.identifier() {
            self.doubt_found_by_arguments(name, &args, span);
        }
        match callable {
            Term::Type(ty) => self.construct(ty, args, false, span),
            Term::Value(value) => self.call_value(Operand { span: self.locate(callee.span), ..value }, args, span),
        }
        .map(Term::Value)
    }

    fn offset_of(&mut self, ty: &Expr, member: &Expr, span: Span) -> Outcome<Operand> {
        let (Term::Type(ty), ExprKind::Name(name)) = (self.term(ty)?, &member.kind) else {
            return ill_formed("`offsetof` takes a class and the name of a member", span);
        };
        let found = self.find_name(name, LookupKind::Anything, Some(ty))?;
        if found.field.as_ref().is_none_or(|field| field.bits.is_some()) {
            return Err(self.no_member(ty, name.last(), false));
        }
        let offset = self.field_of(Operand::lvalue(ty, crate::plan::constant(0), span), &found, span)?.step.constant();
        offset.map_or_else(
            || ill_formed("this member has no fixed offset", span),
            |offset| Ok(Operand::constant(Type::SIZE, offset, span)),
        )
    }

    fn call_named(
        &mut self,
        name: &Name,
        found: Found,
        object: Option<Operand>,
        args: &[Expr],
        span: Span,
    ) -> Outcome<Operand> {
        self.call_found(name, found, object, args, !name.is_qualified(), span)
    }

    fn call_found(
        &mut self,
        name: &Name,
        found: Found,
        object: Option<Operand>,
        args: &[Expr],
        looks_by_arguments: bool,
        span: Span,
    ) -> Outcome<Operand> {
        let last = name.last();
        let explicit = last.args.as_ref().map(|args| self.template_arguments(args)).transpose()?;
        let (written, args) = (args, self.arguments(args)?);
        let is_member = found.member_of.is_some();
        if is_member && looks_by_arguments && object.is_none() {
            self.doubt_found_by_arguments(&last.identifier, &args, span);
        }
        let object = object.or_else(|| self.implicit_object(found.member_of.as_ref()?.0, span));
        let is_block_function = found.written.iter().any(|own| self.is_block_function(own));
        let mut all = callees(found);
        if !is_member && !is_block_function && looks_by_arguments {
            self.add_by_arguments(&last.identifier, &args, &mut all);
        }
        if all.is_empty() {
            let found = self.find_in_namespace(Namespace::global(self.db), &last.identifier, LookupKind::Anything);
            all = callees(
                Some(found)
                    .filter(|found| !found.is_empty())
                    .ok_or_else(|| self.unknown(name, self.locate(name.span())))?,
            );
        }
        written.iter().zip(&args).try_for_each(|(written, arg)| self.refuse_promoted_field(written, arg))?;
        let form = if object.is_some() { Form::Method } else { Form::Function };
        let outer = std::mem::replace(&mut self.qualified_call, name.is_qualified().then_some(span));
        let result = self.resolve(&Call { name: &last.identifier, explicit, object, args, form, span }, &all);
        self.qualified_call = outer;
        result
    }

    /// Calls a function that the standard library's models keep for the language itself.
    pub(super) fn call_library_helper(&mut self, name: &str, args: Vec<Operand>, span: Span) -> Outcome<Operand> {
        let helpers = modelled::in_namespace(self.db, Namespace::from_text(self.db, "std"), name)
            .items
            .iter()
            .cloned()
            .map(Callee::Modelled)
            .collect::<Vec<_>>();
        let frame = super::inline::ModelScope::of_namespace(Namespace::global(self.db), self.realm(), Vec::new(), span);
        self.in_frame(frame, |checker| {
            checker.resolve(&Call { name, explicit: None, object: None, args, form: Form::Function, span }, &helpers)
        })
    }

    fn call_value(&mut self, callable: Operand, args: Vec<Operand>, span: Span) -> Outcome<Operand> {
        if callable.ty.class().is_some() {
            return self.member_operator("operator()", callable, args, span);
        }
        let Kind::Function(signature) = callable.ty.pointee(self.db).unwrap_or(callable.ty).kind else {
            return ill_formed(format!("`{}` cannot be called", self.spell(callable.ty)), span);
        };
        let params = signature.params(self.db);
        if args.len() < params.len() || args.len() > params.len() && !signature.variadic(self.db) {
            return ill_formed(format!("this function takes {} arguments, not {}", params.len(), args.len()), span);
        }
        self.call_indirectly(callable, signature, args, span)
    }

    /// Argument-dependent lookup.
    pub(super) fn add_by_arguments(&mut self, name: &str, args: &[Operand], into: &mut Vec<Callee>) {
        let db = self.db;
        let (mut classes, mut namespaces) = (Vec::<Class>::new(), Vec::new());
        let is_comparison =
            matches!(name.strip_prefix("operator"), Some("==" | "!=" | "<" | ">" | "<=" | ">=" | "<=>"));
        let mut pending: Vec<Type> = args.iter().rev().map(|arg| arg.ty).collect();
        // The class that a type is a member of counts without its bases and its template arguments.
        let (mut holders, mut visited) = (Vec::new(), Vec::new());
        for _ in 0..MAX_ASSOCIATED {
            let Some(ty) = pending.pop().filter(|_| classes.len() < 256) else { break };
            namespaces.extend(self.namespace_of_stand_in(ty, name));
            match ty.kind {
                Kind::Pointer(to) | Kind::Array(to, _) | Kind::Reference(to) | Kind::RvalueReference(to) => {
                    pending.push(to.get(db))
                }
                Kind::MemberPointer(class, to) => pending.extend([class.into(), to.get(db)]),
                Kind::Function(signature) => pending.extend(signature.params(db).iter().chain([&signature.result(db)])),
                Kind::Enum(entry) => match names::parent(db, entry) {
                    names::Parent::Class(outer) => holders.push(outer),
                    parent => namespaces.push(parent.namespace(db)),
                },
                Kind::Class(class) if !visited.contains(&class) => {
                    visited.push(class);
                    if let names::Parent::Class(outer) = class.parent(db) {
                        holders.push(outer);
                    }
                    classes.extend(
                        class
                            .subobjects(db)
                            .iter()
                            .map(|(class, _)| *class)
                            .filter(|class| !classes.contains(class))
                            .collect::<Vec<_>>(),
                    );
                    // Inside a model, only how elements compare can be the program's own.
                    if self.frame.is_none() || is_comparison {
                        pending.extend(modelled::arguments_of(db, class).iter().filter_map(Argument::ty));
                    }
                }
                _ => {}
            }
        }
        for holder in holders {
            if !classes.contains(&holder) {
                classes.push(holder);
            }
        }
        for &class in &classes {
            into.extend(self.modelled_members(class, &friend_key(name)).into_iter().map(Callee::Modelled));
            namespaces.push(class.parent(db).namespace(db));
        }
        let mut seen = Vec::new();
        for mut namespace in namespaces {
            while namespace.path(db).last().is_some_and(|last| names::is_version_namespace(last)) {
                namespace = namespace.parent(db).unwrap_or(namespace);
            }
            if !seen.contains(&namespace) {
                seen.push(namespace);
                into.extend(callees(self.find_functions(namespace, name)));
            }
        }
        into.extend(self.associated_functions(name, &seen, &classes).into_iter().map(Callee::Written));
        self.doubt_unrecorded_associates(name, args, into);
    }

    /// Evaluates the operands first, so that the first fault in the order of evaluation is the one reported.
    fn after_operands(&self, call: &Call<'_>, step: Node) -> Node {
        let operands: Vec<&Operand> =
            call.operands().filter(|operand| !matches!(operand.detail, Detail::Partial(_))).collect();
        operands.into_iter().rfold(step, |rest, operand| Arc::new(Step::Then(operand.step.clone(), rest)))
    }

    fn refusal(&self, call: &Call<'_>, missing: Arc<Missing>) -> Node {
        self.after_operands(call, Arc::new(Step::Refuse(missing.diagnostic(), Some(missing))))
    }

    /// Calls a function that the debug info describes. Its body may come from the source.
    pub(super) fn call_entry(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        entry: Entry,
        callees: &[Callee],
    ) -> Outcome<Operand> {
        let (db, span) = (self.db, call.span);
        if function::function(db, entry).is_deleted {
            return ill_formed(format!("`{}` is deleted", function::declarator(db, entry)), span);
        }
        let (ty, is_virtual) = (self.result_type(call, entry), self.is_virtual_call(call, entry));
        let missing = (!is_virtual).then(|| self.missing(call, chosen, None, ty)).flatten();
        self.doubt_instance(entry, call.explicit.as_deref().unwrap_or_default(), span);
        if !is_virtual && let Some(result) = self.inline_described(call, chosen, entry, callees, missing.is_none()) {
            return Ok(result.map(|step| Arc::new(Step::Modelled(missing, step))));
        }
        if let Some(missing) = missing {
            return Ok(self.result(ty, self.refusal(call, missing), span));
        }
        if let Some(rival) = self.rival_with_defaults(call, chosen, callees) {
            let [own, rival] = [entry, rival].map(|entry| function::declarator(db, entry));
            let message =
                format!("this calls `{own}`, unless `{rival}` has default arguments, which debug info does not record");
            return Err(
                Diagnostic::new(Code::Unsupported, message, span).help("cast the arguments to the parameters' types")
            );
        }
        self.call_described(call, chosen, entry)
    }

    pub(super) fn invoke(&mut self, call: &Call<'_>, chosen: Viable, callees: &[Callee]) -> Outcome<Operand> {
        let (db, span) = (self.db, call.span);
        self.met_function = true;
        self.settle(call, Some(&chosen), callees);
        let (model, bindings) = match &chosen.target {
            Overload::Modelled(model, bindings) => (model, bindings),
            Overload::Described(entry) => return self.call_entry(call, &chosen, *entry, callees),
            Overload::Written(own) => return self.call_written(call, &chosen, own, callees),
            // The result's type is only in the source.
            Overload::Uninstantiated(..) | Overload::Builtin => {
                let Some(missing) = self.missing(call, &chosen, None, Type::VOID) else {
                    return Err(self.no_overload(call, callees));
                };
                return Err(missing.diagnostic());
            }
        };
        let mut operands = Vec::new();
        for (operand, conversion) in call.operands().zip(&chosen.conversions) {
            operands.push(self.apply(operand.clone(), conversion.clone())?);
        }
        let has_object = call.object.is_some()
            || matches!(call.form, Form::Operator)
                && model.class.is_some()
                && model.item.kind == crate::models::ItemKind::Function;
        let object = has_object.then(|| operands.remove(0));
        let inlined = self.inline(model, Some(bindings.clone()), object, operands, span);
        if self.frame.is_some() {
            return inlined;
        }
        let use_models = db.program().use_models(db) && !self.scope.avoids_models(db);
        let is_implicit = use_models && matches!(call.form, Form::Converting);
        let ty = inlined.as_ref().map_or(Type::VOID, |result| result.ty);
        let declared = if is_implicit { None } else { self.stood_for(call, &chosen, callees, ty) };
        let with_code = declared.as_ref().filter(|declared| self.has_code(declared));
        let with_code = with_code.and_then(|declared| Some((stand_in::entry_of(declared)?, declared)));
        // An operand that a model made cannot be passed for an object of the library's.
        let has_stand_in = call.operands().any(|operand| matches!(operand.detail, Detail::StandsFor(_)));
        let is_guide =
            matches!(call.form, Form::Function) && ty.class().is_some_and(|class| class.name(db) == call.name);
        let callable = with_code.filter(|(entry, _)| {
            let function = function::function(db, *entry);
            let given = call.split(function.object.is_some() && !call.form.constructs()).1.len();
            !has_stand_in && !is_guide && given >= function.params.len()
        });
        let result = match (inlined, callable) {
            (Ok(result), _) => self.as_declared(result, declared.as_ref())?,
            // The model does not apply, and the program has the function itself.
            (Err(refusal), Some((entry, declared))) if refusal.code.is_missing_code() && !self.is_on_gpu() => {
                return self.call_described(call, declared, entry);
            }
            (Err(refusal), _) => return Err(refusal),
        };
        let stands_for = if let Detail::StandsFor(_) = result.detail { result.detail.clone() } else { Detail::None };
        let missing = if is_implicit { None } else { self.missing(call, &chosen, declared.as_ref(), result.ty) };
        let partial = missing.clone().filter(|missing| missing.is_partial);
        let result = match missing {
            _ if use_models => result.map(|step| Arc::new(Step::Modelled(missing, step))),
            Some(missing) => result.map(|_| self.refusal(call, missing)),
            None if let Some((entry, declared)) = callable => {
                return self.call_described(call, declared, entry);
            }
            None => {
                let message = format!("the debug info does not declare {}", self.describe_target(call, &chosen));
                let error = Diagnostic::new(Code::NeedsCall, message, span).help("leave out `--no-models`");
                result.map(|_| self.after_operands(call, plan::refuse(error)))
            }
        };
        Ok(match (partial, result.bits()) {
            (Some(partial), _) => result.with(Detail::Partial(partial)),
            (None, bits) => result.with(bits.map_or(stands_for, Detail::Bits)),
        })
    }
}
