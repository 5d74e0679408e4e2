//! Relates a model's function to the library's function that it stands for.
//!
//! That decides whether the binary is said to lack the function, so no instance that has code may be overlooked.

use super::Checker;
use super::implicit::Conversion;
use super::operand::{Category, Detail, Operand};
use super::overload::{Call, Callee, Form, Overload, Viable};
use super::standard::Rank;
use crate::names::Namespace;
use crate::{Class, Entry, Kind, Module, Numeric, Outcome, Realm, Role, Type, function, lookup, members, templates};

/// A library declares a class's operators in a base of it, or not far above.
const MAX_BASE_DISTANCE: u8 = 8;

/// The operand with the type that it has for the compiler.
fn as_in_library(operand: &Operand) -> Operand {
    match operand.detail {
        Detail::StandsFor(ty) => Operand::prvalue(ty, operand.step.clone(), operand.span),
        _ => operand.clone(),
    }
}

impl Checker<'_> {
    /// The function that the compiler would choose in place of the model's, if the debug info has it. A built-in
    /// candidate says that the compiler needs none of this name. `result` is `void` if the model has refused.
    pub(super) fn stood_for(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        callees: &[Callee],
        result: Type,
    ) -> Option<Viable> {
        // The function would be called in the model's place, and a temporary that a model made may mislead it.
        if result.kind == Kind::Void && call.object.as_ref().is_some_and(|object| !object.is_lvalue()) {
            return None;
        }
        let callees = [callees, &self.declared_by_libcxx(call, chosen)].concat();
        let declared = self.declared_match(call, chosen, &callees, result);
        if declared.as_ref().is_some_and(|declared| self.has_code(declared)) {
            return declared;
        }
        let Overload::Modelled(model, _) = &chosen.target else { return declared };
        let is_made_up = declared.is_none() && model.class.is_some_and(|class| class.is_models_own(self.db));
        let is_from_c = model.namespace.path(self.db) == &["std"] && self.is_c_function(call);
        let is_undeclared = declared.as_ref().and_then(entry_of).is_none();
        if is_made_up || is_from_c || is_undeclared && (self.has_rewritten_form(call) || self.has_converter(call)) {
            return Some(Viable { target: Overload::Builtin, ..chosen.clone() });
        }
        declared
    }

    /// libc++ has `<cmath>` in a namespace of its own. Debug info shows only one overload of each name in `std`.
    fn declared_by_libcxx(&self, call: &Call<'_>, chosen: &Viable) -> Vec<Callee> {
        let db = self.db;
        let Overload::Modelled(model, _) = &chosen.target else { return Vec::new() };
        let is_standard = model.class.is_none() && model.namespace.path(db).iter().all(|name| name == "std");
        if !is_standard
            || !matches!(call.form, Form::Function)
            || call.args.iter().any(|arg| arg.ty.arithmetic().is_none())
        {
            return Vec::new();
        }
        let entries = lookup::in_realm(db, self.realm(), Namespace::from_text(db, "std::__math"), call.name, false);
        entries.into_iter().filter(|entry| entry.tag(db) == gimli::DW_TAG_subprogram).map(Callee::Described).collect()
    }

    /// Whether the argument converts itself, as a string does to a view, where the model has a constructor.
    fn has_converter(&mut self, call: &Call<'_>) -> bool {
        let (Form::Constructor(class), [from]) = (call.form, &call.args[..]) else { return false };
        let (object, form) = (Some(as_in_library(from)), Form::Conversion(class.into()));
        let call = Call { explicit: None, object, args: Vec::new(), form, ..*call };
        self.instances_taking(&call, &[], 0).iter().any(|instance| self.has_code(instance))
    }

    /// Whether `std` only passes the call on to a function that the C library exports.
    fn is_c_function(&self, call: &Call<'_>) -> bool {
        let is_c_type = |arg: &Operand| match arg.ty.decayed(self.db).kind {
            Kind::Arithmetic(numeric) => !numeric.is_float() || numeric == Numeric::DOUBLE,
            kind => matches!(kind, Kind::Pointer(_)),
        };
        let exports = |module: &Module| {
            module.role(self.db) == Role::Runtime && module.image(self.db).exported_symbol(call.name).is_some()
        };
        matches!(call.form, Form::Function)
            && call.args.iter().all(is_c_type)
            && self.realm().modules(self.db).iter().any(exports)
    }

    /// Whether the binary has this comparison in another form, such as the `==` or `<=>` that C++20 turns it into.
    fn has_rewritten_form(&mut self, call: &Call<'_>) -> bool {
        let name = match call.name.strip_prefix("operator") {
            Some("==" | "!=") => "operator==",
            Some("<" | ">" | "<=" | ">=" | "<=>") => "operator<=>",
            _ => return false,
        };
        let (Form::Operator, [left, right]) = (call.form, &call.args[..]) else { return false };
        // An ordering is compared with a literal 0, which libc++ takes as a class that nothing else converts to.
        let is_ordering =
            |arg: &Operand| arg.ty.class().is_some_and(|class| class.name(self.db).ends_with("_ordering"));
        if is_ordering(left) != is_ordering(right) {
            return true;
        }
        let forms = [(call.name, [left, right]), (name, [left, right]), (name, [right, left])];
        forms.into_iter().any(|(name, operands)| {
            let args = operands.map(as_in_library).to_vec();
            let call = Call { name, explicit: None, object: None, args, ..*call };
            // One operand must be what the instance is for. The other may be converted, as text is to a view.
            let fits = |instance: &Viable| instance.conversions.iter().any(|conversion| conversion.rank < Rank::User);
            self.instances_taking(&call, &[], 0).iter().any(|instance| fits(instance) && self.has_code(instance))
        })
    }

    fn declared_match(&mut self, call: &Call<'_>, chosen: &Viable, callees: &[Callee], result: Type) -> Option<Viable> {
        let mut call = Call {
            explicit: call.explicit.clone(),
            object: call.object.as_ref().map(as_in_library),
            args: call.args.iter().map(as_in_library).collect(),
            ..*call
        };
        // A deduction guide has no code. It leads to a constructor.
        if let (Form::Function, Some(class)) = (call.form, result.class())
            && class.name(self.db) == call.name
        {
            call.form = Form::Constructor(class);
        }
        // A declaration that needs more conversion than the model did is another overload than the compiler's choice.
        let allowed =
            if matches!(call.form, Form::Function) { Rank::Exact } else { Rank::Conversion(MAX_BASE_DISTANCE) };
        let is_as_good = |declared: &Viable, allowed: Rank| {
            let mut pairs = declared.conversions.iter().zip(&chosen.conversions);
            pairs.all(|(theirs, ours)| theirs.rank <= ours.rank.max(allowed))
        };
        let deduced = self.best_described(&call, callees).filter(|best| is_as_good(best, Rank::Conversion(0)));
        if deduced.as_ref().is_some_and(|best| self.has_code(best)) {
            return deduced;
        }
        let defaults = match &chosen.target {
            Overload::Modelled(model, _) => {
                model.item.signature().map_or(0, |own| own.params.len().saturating_sub(call.args.len()))
            }
            _ => 0,
        };
        let mut instances = self.instances_taking(&call, callees, defaults);
        instances.retain(|instance| is_as_good(instance, allowed));
        if instances.is_empty() && deduced.is_none() && matches!(call.form, Form::Method | Form::Constructor(_)) {
            // The library may add a parameter with a default, such as an allocator.
            instances = self.instances_taking(&call, callees, defaults + 1);
            instances.retain(|instance| is_as_good(instance, allowed));
        }
        // Another instance of the template is only proposed, and one that takes the operands as well disproves it.
        instances.extend(deduced.clone().filter(|best| matches!(best.target, Overload::Described(_))));
        // libstdc++'s own debug info also declares members that only C++98 has.
        let is_runtimes = |instance: &Viable| {
            entry_of(instance).is_some_and(|entry| entry.module(self.db).role(self.db) == Role::Runtime)
        };
        if instances.iter().any(|instance| self.has_code(instance)) {
            instances.retain(|instance| !is_runtimes(instance) || self.has_code(instance));
        }
        let is_beaten = |instance: &Viable| {
            let beats = |other: &Viable| {
                let best = self.best(&call, vec![other.clone(), instance.clone()]);
                best.is_ok_and(|best| best.is_some_and(|best| entry_of(&best) != entry_of(instance)))
            };
            instances.iter().any(beats)
        };
        let unbeaten: Vec<&Viable> = instances.iter().filter(|instance| !is_beaten(instance)).collect();
        let with_code = unbeaten.iter().find(|instance| self.has_code(instance));
        with_code.or(unbeaten.first()).map(|best| (*best).clone()).or(deduced)
    }

    pub(super) fn has_code(&self, candidate: &Viable) -> bool {
        entry_of(candidate).is_some_and(|entry| function::body(self.db, entry).missing_code().is_none())
    }

    /// Whether a kernel has the device's own function of this name. DPC++ replaces some of SYCL's with those, and
    /// leaves no trace of them.
    pub(super) fn is_device_builtin(&self, call: &Call<'_>) -> bool {
        let (Realm::Device(module), Form::Function) = (self.realm(), call.form) else { return false };
        let letter = |arg: &Operand| match arg.ty.arithmetic()? {
            Numeric::FLOAT => Some('f'),
            Numeric::DOUBLE => Some('d'),
            _ => None,
        };
        let Some(parameters) = call.args.iter().map(letter).collect::<Option<String>>() else { return false };
        module.image(self.db).symbol_named(&format!("_Z{}{}{parameters}", call.name.len(), call.name)).is_some()
    }

    /// The declared functions whose parameters take the operands. A template's instance counts as it is, without
    /// deduction, which needs default arguments that debug info may not mark. So many parameters may have `defaults`.
    pub(super) fn instances_taking(&mut self, call: &Call<'_>, callees: &[Callee], defaults: usize) -> Vec<Viable> {
        let db = self.db;
        let mut callees = callees.to_vec();
        let members_of = |class: Class, name: Option<&str>| {
            // A model of the class hides the members of its bases from lookup.
            let holders = class.subobjects(db).iter().map(|(holder, _)| *holder);
            let declared =
                holders.flat_map(|holder| members::merged_members(db, holder).get(name.unwrap_or(holder.name(db))));
            declared.flatten().map(|entry| Callee::Described(*entry)).collect::<Vec<_>>()
        };
        match (call.form, call.operands().next().and_then(|first| first.ty.class())) {
            (Form::Constructor(class), _) => callees.extend(members_of(class, None)),
            (Form::Method | Form::Operator, Some(class)) => callees.extend(members_of(class, Some(call.name))),
            (Form::Conversion(to), Some(class)) => {
                let all = class.subobjects(db).iter().flat_map(|(holder, _)| members::merged_members(db, *holder));
                let converters = all.filter(|(name, _)| name.starts_with("operator ")).flat_map(|(_, entries)| entries);
                let gives = |entry: &&Entry| {
                    function::function(db, **entry)
                        .result
                        .without_reference(db)
                        .same_unqualified(db, to.without_reference(db))
                };
                callees.extend(converters.filter(gives).map(|entry| Callee::Described(*entry)));
            }
            _ => {}
        }
        if matches!(call.form, Form::Operator) {
            self.add_by_arguments(call.name, &call.args, &mut callees);
        }
        let entries: Vec<Entry> = callees.iter().filter_map(Callee::described).collect();
        self.distinct_functions(&entries).into_iter().filter_map(|entry| self.taking(call, entry, defaults)).collect()
    }

    fn taking(&mut self, call: &Call<'_>, entry: Entry, defaults: usize) -> Option<Viable> {
        let db = self.db;
        let function = function::function(db, entry);
        let cv = function.object.filter(|_| !call.form.constructs());
        let (object, args) = call.split(cv.is_some());
        let (explicit, bound) = (call.explicit.as_deref().unwrap_or_default(), templates::bound_parameters(db, entry));
        let is_given = explicit.len() <= bound.len()
            && explicit.iter().zip(bound).all(|(given, bound)| given.same(db, &bound.argument));
        if !(args.len()..=args.len() + defaults).contains(&function.params.len()) || !is_given {
            return None;
        }
        let mut conversions = Vec::new();
        match (object, cv) {
            (Some(object), Some(cv)) => {
                let owner = Type::from(function::owner(db, entry)?).qualified(cv);
                self.base_distance(object.ty, owner).filter(|_| cv.contains(object.ty.cv))?;
                if function.needs_rvalue.is_some_and(|rvalue| rvalue == object.is_lvalue()) {
                    return None;
                }
                conversions
                    .push(Conversion::new(Rank::Exact, owner.reference(db, function.needs_rvalue == Some(true))));
            }
            (Some(object), None) => conversions.push(Conversion::identity(object)),
            (None, Some(_)) => return None,
            (None, None) => {}
        }
        for (arg, param) in args.iter().zip(&function.params) {
            conversions.push(self.implicit(arg, *param, !matches!(call.form, Form::Converting))?);
        }
        Some(Viable { target: Overload::Described(entry), conversions, is_template: function.is_template })
    }

    /// Gives a model's result the type that the library declares, which an allocator or a macro can change.
    pub(super) fn as_declared(&mut self, result: Operand, declared: Option<&Viable>) -> Outcome<Operand> {
        let db = self.db;
        let Some(entry) = declared.and_then(entry_of) else { return Ok(result) };
        let function = function::function(db, entry);
        let is_same = result.ty.same_unqualified(db, function.result);
        // Of other functions, the debug info may lack the overload that would win.
        let is_sure = function.object.is_some() && !function.is_template;
        Ok(match (function.result.kind, result.ty.kind) {
            (Kind::Arithmetic(_), Kind::Arithmetic(_)) if is_sure && !is_same => {
                self.standard_convert(result, function.result)?
            }
            (Kind::Arithmetic(_), Kind::Arithmetic(_)) if is_sure && result.category != Category::Prvalue => {
                self.rvalue(result)?
            }
            // A proxy or an iterator, for which the model has a value of its own.
            (Kind::Class(_), _) if !is_same => result.with(Detail::StandsFor(function.result)),
            _ => result,
        })
    }
}

pub(super) fn entry_of(candidate: &Viable) -> Option<Entry> {
    if let Overload::Described(entry) = candidate.target { Some(entry) } else { None }
}
