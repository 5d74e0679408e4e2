//! Overload resolution, over the functions of the debug info and those of the models.

use std::cmp::Ordering;

use offsight_grammar::{Cv, Span};

use super::Checker;
use super::find::LookupKind;
use super::implicit::{AsObject, Conversion};
use super::inline::Bindings;
use super::modelled::Modelled;
use super::operand::Operand;
use super::source::{Written, WrittenFunction};
use super::standard::Rank;
use crate::function::{self, Body};
use crate::models::ItemKind;
use crate::names;
use crate::templates::{self, Argument};
use crate::types::same_parameters;
use crate::{Class, Code, Diagnostic, Entry, Outcome, Type};

#[derive(Clone)]
pub(super) enum Callee {
    Described(Entry),
    Modelled(Modelled),
    Written(Written),
}

#[derive(Clone, Copy)]
pub(super) enum Form {
    /// `f(x)`.
    Function,
    /// `object.f(x)`.
    Method,
    /// The first argument is the object of those candidates that are members.
    Operator,
    Constructor(Class),
    /// A constructor that must not be explicit, and takes its argument without a user's conversion.
    Converting,
    Conversion(Type),
}

pub(super) struct Call<'a> {
    pub name: &'a str,
    pub explicit: Option<Vec<Argument>>,
    pub object: Option<Operand>,
    pub args: Vec<Operand>,
    pub form: Form,
    pub span: Span,
}

#[derive(Clone)]
pub(super) enum Overload {
    Described(Entry),
    /// Another instance of the template that this entry is an instance of.
    Uninstantiated(Entry, Vec<Argument>),
    Modelled(Modelled, Bindings),
    Written(std::rc::Rc<WrittenFunction>),
    Builtin,
}

#[derive(Clone)]
pub(super) struct Viable {
    pub target: Overload,
    /// One for the object, if the call has one, and one for each argument.
    pub conversions: Vec<Conversion>,
    pub is_template: bool,
}

impl Callee {
    pub fn written(&self) -> Option<Written> {
        if let Callee::Written(written) = self { Some(*written) } else { None }
    }

    pub fn described(&self) -> Option<Entry> {
        if let Callee::Described(entry) = self { Some(*entry) } else { None }
    }
}

impl Form {
    pub fn constructs(self) -> bool {
        matches!(self, Form::Constructor(_) | Form::Converting)
    }
}

impl Call<'_> {
    /// The object, if any, then the arguments.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.object.iter().chain(&self.args)
    }

    /// The object and the arguments, as a member or another function sees them.
    pub fn split(&self, is_member: bool) -> (Option<&Operand>, &[Operand]) {
        match (self.form, self.args.split_first()) {
            (Form::Operator, Some((first, rest))) if is_member => (Some(first), rest),
            _ => (self.object.as_ref(), &self.args),
        }
    }
}

impl Checker<'_> {
    /// One entry for each function: units and using-declarations repeat them.
    pub(super) fn distinct_functions(&self, entries: &[Entry]) -> Vec<Entry> {
        let db = self.db;
        let mut distinct: Vec<Entry> = Vec::new();
        let private_source = |entry: Entry| {
            let at = names::private_unit(db, entry).and_then(|_| entry.die(db).declared_at())?;
            Some((at.file.file_name()?.to_owned(), at.line))
        };
        let mut by_name: rustc_hash::FxHashMap<&Option<String>, Vec<usize>> = Default::default();
        for &entry in entries.iter().filter(|entry| entry.tag(db) == gimli::DW_TAG_subprogram) {
            let own = function::function(db, entry);
            let is_same = |other: &usize| {
                let (theirs, other) = (function::function(db, distinct[*other]), distinct[*other]);
                (own.object, own.needs_rvalue) == (theirs.object, theirs.needs_rvalue)
                    && same_parameters(db, &own.params, &theirs.params)
                    && private_source(entry) == private_source(other)
                    && !function::differ_in_noexcept(db, entry, other)
                    && !function::are_unlike_twins(db, entry, other)
                    && !(own.is_template && templates::differ_despite_names(db, entry, other))
                    && (function::owner(db, entry).is_some()
                        || names::parent(db, entry) == names::parent(db, other)
                        || entry.die(db).linkage_name() == other.die(db).linkage_name())
            };
            let namesakes = by_name.entry(names::own_name(db, entry)).or_default();
            if !namesakes.iter().any(is_same) {
                namesakes.push(distinct.len());
                distinct.push(entry);
            }
        }
        distinct
    }

    pub(super) fn object_conversion(
        &mut self,
        call: &Call<'_>,
        object: &Operand,
        class: Class,
        cv: Cv,
        needs_rvalue: Option<bool>,
    ) -> Option<Conversion> {
        let is_related = self.base_distance(object.ty, class.into()).is_some() && cv.contains(object.ty.cv);
        let suits = needs_rvalue.is_none_or(|rvalue| rvalue != object.is_lvalue() || !rvalue && cv == Cv::CONST);
        (is_related && suits).then_some(())?;
        let bound = |class: Class| Type::from(class).qualified(cv).reference(self.db, needs_rvalue == Some(true));
        // It is a member of the class in which lookup found it, which a using-declaration can change.
        let whole =
            object.ty.class().filter(|whole| matches!(call.form, Form::Operator) && !whole.same(self.db, class));
        let found = whole.and_then(|whole| self.find_member(whole, call.name, LookupKind::Anything, call.span).ok());
        let path = found.and_then(|found| found.member_of).map(|(_, path)| path).unwrap_or_default();
        let as_argument = match path.last() {
            Some(holder) => (Rank::Conversion(path.len().min(200) as u8), bound(holder.class)),
            None => (Rank::Exact, bound(class)),
        };
        let object = Some(AsObject { as_argument, has_reference: needs_rvalue.is_some() });
        Some(Conversion { object, ..Conversion::new(Rank::Exact, bound(class)) })
    }

    /// With `by_defaults`, the parameters that have no argument are taken to have defaults.
    fn described_viable(&mut self, call: &Call<'_>, entry: Entry, by_defaults: bool) -> Option<Viable> {
        let db = self.db;
        let function = function::function(db, entry);
        let is_constructor = call.form.constructs();
        let is_member = function.object.is_some() && !is_constructor;
        let (object, args) = call.split(is_member);
        let is_converting = matches!(call.form, Form::Converting);
        if (args.len() < function.params.len()) != by_defaults
            || args.len() > function.params.len() && !function.variadic
            || is_converting && function.is_explicit
        {
            return None;
        }
        let mut conversions = Vec::new();
        match (object, function.object.filter(|_| is_member)) {
            (Some(object), Some(cv)) => conversions.push(self.object_conversion(
                call,
                object,
                function::owner(db, entry)?,
                cv,
                function.needs_rvalue,
            )?),
            (Some(object), None) => conversions.push(Conversion::identity(object)),
            (None, Some(_)) => return None,
            (None, None) => {}
        }
        let (target, params) = match function.is_template {
            true => self.deduce_described(call, entry, args)?,
            false if call.explicit.is_some() => return None,
            false => (Overload::Described(entry), function.params.clone()),
        };
        for (index, arg) in args.iter().enumerate() {
            conversions.push(match params.get(index) {
                Some(param) => self.implicit(arg, *param, !is_converting)?,
                None => Conversion { rank: Rank::Ellipsis, ..Conversion::identity(arg) },
            });
        }
        Some(Viable { target, conversions, is_template: function.is_template })
    }

    fn modelled_viable(&mut self, call: &Call<'_>, function: &Modelled) -> Outcome<Option<Viable>> {
        let is_constructor = call.form.constructs();
        let is_member = function.class.is_some() && function.item.kind == ItemKind::Function && !is_constructor;
        let (object, args) = call.split(is_member);
        let is_converting = matches!(call.form, Form::Converting);
        if is_member && object.is_none() || is_converting && function.item.is_explicit {
            return Ok(None);
        }
        let Some((bindings, mut conversions)) = self.deduce_modelled(function, call, args, !is_converting)? else {
            return Ok(None);
        };
        conversions.splice(0..0, object.map(Conversion::identity));
        Ok(Some(Viable { target: Overload::Modelled(function.clone(), bindings), conversions, is_template: true }))
    }

    /// Whether the function is the library's own, which the model stands for.
    fn is_stood_for(&self, entry: Entry, model: &Modelled) -> bool {
        let db = self.db;
        let outermost = names::parent(db, entry).namespace(db).path(db).first();
        match (function::owner(db, entry), outermost) {
            (Some(owner), _) => model.class.is_some_and(|class| {
                self.base_distance(owner.into(), class.into())
                    .or(self.base_distance(class.into(), owner.into()))
                    .is_some()
            }),
            (None, Some(outermost)) => {
                Some(outermost) == model.namespace.path(db).first() || outermost.starts_with("__")
            }
            // CUDA's runtime is in the global namespace.
            (None, None)
                if self.is_on_gpu()
                    && entry.die(db).name().is_some_and(|name| name.starts_with("__") || name.starts_with("make_")) =>
            {
                true
            }
            // A function of the C library, which has no mangled name.
            (None, None) => {
                entry.die(db).linkage_name().is_none()
                    && !matches!(function::body(db, entry), Body::At(module, _) if module.role(db) != crate::Role::Runtime)
            }
        }
    }

    /// The viable candidates. Where a model applies, the functions that it stands for are left out.
    pub(super) fn viable(&mut self, call: &Call<'_>, callees: &[Callee]) -> Outcome<Vec<Viable>> {
        let (mut viable, mut described) = (Vec::new(), Vec::new());
        for callee in callees {
            match callee {
                Callee::Modelled(function) => viable.extend(self.modelled_viable(call, function)?),
                Callee::Described(entry) => described.push(*entry),
                Callee::Written(_) => {}
            }
        }
        let models: Vec<Modelled> = viable
            .iter()
            .filter_map(
                |viable| if let Overload::Modelled(model, _) = &viable.target { Some(model.clone()) } else { None },
            )
            .collect();
        described.retain(|entry| !models.iter().any(|model| self.is_stood_for(*entry, model)));
        let described = self.distinct_functions(&described);
        for entry in &described {
            viable.extend(self.described_viable(call, *entry, false));
        }
        self.reconcile(call, callees, &described, &mut viable);
        // Each instance in the debug info proposes the instance that the call needs.
        let exists = |name: &str, args: &[Argument], all: &[Viable]| {
            all.iter().any(|other| matches!(other.target, Overload::Described(entry) if function::function(self.db, entry).name == name && templates::is_instance_for(self.db, entry, args)))
        };
        let mut kept: Vec<Viable> = Vec::new();
        for candidate in &viable {
            let is_repeat = match &candidate.target {
                Overload::Uninstantiated(entry, args) => {
                    exists(&function::function(self.db, *entry).name, args, &viable)
                        || kept.iter().any(|known| matches!(&known.target, Overload::Uninstantiated(_, theirs) if templates::same_arguments(self.db, args, theirs)))
                }
                _ => false,
            };
            kept.extend((!is_repeat).then(|| candidate.clone()));
        }
        Ok(kept)
    }

    fn is_better(&self, call: &Call<'_>, a: &Viable, b: &Viable) -> bool {
        let orders = || {
            call.operands()
                .zip(a.conversions.iter().zip(&b.conversions))
                .map(|(operand, (a, b))| self.compare_conversions(operand, a, b))
        };
        orders().all(Ordering::is_le) && (orders().any(Ordering::is_lt) || !a.is_template && b.is_template)
    }

    /// An overload that would be preferred if its last parameters had defaults, which debug info does not record.
    pub(super) fn rival_with_defaults(
        &mut self,
        call: &Call<'_>,
        chosen: &Viable,
        callees: &[Callee],
    ) -> Option<Entry> {
        let db = self.db;
        // The source shows the defaults.
        callees.iter().all(|callee| callee.written().is_none()).then_some(())?;
        let described = callees.iter().filter_map(Callee::described);
        // Of the operators, only `()` may have defaults.
        let may_have_defaults = |entry: &Entry| {
            entry.tag(db) == gimli::DW_TAG_subprogram
                && !function::function(db, *entry).is_template
                && (!call.name.starts_with("operator") || call.name == "operator()")
        };
        described.filter(may_have_defaults).find(|entry| {
            self.described_viable(call, *entry, true).is_some_and(|rival| self.is_better(call, &rival, chosen))
        })
    }

    /// The best of the viable candidates. Among a model's that are equally good, the first one written wins.
    pub(super) fn best(&self, call: &Call<'_>, viable: Vec<Viable>) -> Outcome<Option<Viable>> {
        let mut unbeaten =
            viable.iter().filter(|candidate| !viable.iter().any(|other| self.is_better(call, other, candidate)));
        let Some(first) = unbeaten.next() else { return Ok(None) };
        let is_modelled = |viable: &Viable| matches!(viable.target, Overload::Modelled(..));
        match unbeaten.find(|other| !is_modelled(first) || !is_modelled(other)) {
            None => Ok(Some(first.clone())),
            Some(other) => {
                let [first, other] = [first, other].map(|viable| self.describe_target(call, viable));
                let (message, help) = match first == other {
                    true => (
                        format!("the call is ambiguous: the debug info shows two overloads as {first}"),
                        "it records neither constraints nor `noexcept`; the compiler can choose, given the source",
                    ),
                    false => (
                        format!("the call is ambiguous: it may mean {first} or {other}"),
                        "cast the arguments to the parameters' types",
                    ),
                };
                Err(Diagnostic::new(Code::Ambiguous, message, call.span).help(help))
            }
        }
    }

    /// The best of the functions that the debug info declares, as if there were no models.
    pub(super) fn best_described(&mut self, call: &Call<'_>, callees: &[Callee]) -> Option<Viable> {
        let described: Vec<Callee> = callees.iter().filter_map(Callee::described).map(Callee::Described).collect();
        self.viable(call, &described).and_then(|viable| self.best(call, viable)).ok()?
    }

    pub(super) fn resolve(&mut self, call: &Call<'_>, callees: &[Callee]) -> Outcome<Operand> {
        let viable = self.viable(call, callees)?;
        match self.best(call, viable)? {
            Some(best) => self.invoke(call, best, callees),
            None => {
                self.settle(call, None, callees);
                Err(self.no_overload(call, callees))
            }
        }
    }
}
