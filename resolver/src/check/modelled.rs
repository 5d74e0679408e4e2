//! Which models describe a class or a namespace, and which of their layouts the debug info has.

use std::sync::Arc;

use offsight_grammar::Span;

use super::deduce::{Deduction, parameter_name};
use super::inline::{Binding, Bindings, ModelScope};
use super::operand::Operand;
use super::{Checker, Term};
use crate::class::Origin;
use crate::models::{CONSTRUCTOR, Item, ItemKind, Items, ModelError, Pattern, Section, friend_key};
use crate::names::{CHECKED_CONTAINERS, Namespace, UNCHECKED_CONTAINERS};
use crate::templates::{self, Argument};
use crate::{Class, Code, Db, Diagnostic, Field, Layout, Outcome, Scope, Step, Type};

/// A model's item, with what it belongs to.
#[derive(Clone, PartialEq)]
pub(super) struct Modelled {
    pub item: Arc<Item>,
    pub class: Option<Class>,
    pub namespace: Namespace,
    pub bindings: Arc<Bindings>,
    /// The item is part of a layout, and the class has none of its model's.
    pub layout_is_unknown: bool,
}

/// A section that describes a class, with the class's template arguments by the section's names.
#[derive(Clone, PartialEq)]
pub(super) struct Applied {
    pub section: Arc<Section>,
    pub bindings: Arc<Bindings>,
}

/// While a class's own model is being worked out, only this much of it is in effect.
#[derive(Clone)]
pub(super) struct Trial {
    class: Class,
    layout: Option<(Applied, usize)>,
}

#[derive(Default, PartialEq)]
pub(super) struct InNamespace {
    pub items: Vec<Modelled>,
    pub has_class: bool,
    pub has_namespace: bool,
}

pub(super) fn bad_model(error: ModelError, span: Span) -> Box<Diagnostic> {
    Diagnostic::new(Code::BadModel, format!("in the model at {error}"), span)
}

fn sections_for<'a>(db: &'a dyn Db, path: &'a str) -> impl Iterator<Item = &'a Arc<Section>> {
    db.program().models(db).sections(path.split("::").next().unwrap_or_default())
}

fn sections_for_class<'a>(db: &'a dyn Db, path: &'a str, name: &'a str) -> impl Iterator<Item = &'a Arc<Section>> {
    let by_prefix = path.is_empty().then(|| db.program().models(db).sections_by_prefix(name));
    sections_for(db, path).chain(by_prefix.into_iter().flatten())
}

fn patterns_for<'a>(
    db: &'a dyn Db,
    path: &'a str,
    name: &'a str,
) -> impl Iterator<Item = (&'a Arc<Section>, &'a Pattern)> {
    let patterns = sections_for_class(db, path, name)
        .flat_map(|section| section.patterns.iter().map(move |pattern| (section, pattern)));
    patterns.filter(move |(_, pattern)| pattern.name == name && pattern.namespace == path)
}

pub(super) fn in_namespace<'a>(db: &'a dyn Db, namespace: Namespace, name: &str) -> &'a InNamespace {
    namespace_member(db, namespace, name.to_string())
}

#[salsa::tracked]
fn namespace_member(db: &dyn Db, namespace: Namespace, name: String) -> InNamespace {
    let path = namespace.written(db);
    let items = sections_for(db, &path)
        .filter(|section| section.opens.contains(&path))
        .flat_map(|section| section.items.get(&name).into_iter().flatten());
    let modelled = |item: &Arc<Item>| Modelled {
        item: item.clone(),
        class: None,
        namespace,
        bindings: Arc::default(),
        layout_is_unknown: false,
    };
    InNamespace {
        items: items.map(modelled).collect(),
        has_class: patterns_for(db, &path, &name).next().is_some(),
        has_namespace: db.program().models(db).knows_namespace(format!("{path}::{name}").trim_start_matches("::")),
    }
}

/// The names that models declare in a namespace.
pub(super) fn names_in(db: &dyn Db, namespace: Namespace) -> Vec<String> {
    let path = namespace.written(db);
    let mut names = Vec::new();
    for section in sections_for(db, &path) {
        names.extend(
            section.patterns.iter().filter(|pattern| pattern.namespace == path).map(|pattern| pattern.name.clone()),
        );
        names.extend(
            section.items.keys().filter(|name| !name.starts_with('_') && section.opens.contains(&path)).cloned(),
        );
    }
    names
}

fn nothing<T: Default>(_: &dyn Db, _: salsa::Id, _: Class) -> T {
    T::default()
}

fn checker_for(db: &dyn Db, class: Class) -> Checker<'_> {
    let scope = class.entry(db).map_or_else(|| Scope::global(db, class.realm(db)), |entry| Scope::of_entry(db, entry));
    Checker { trial: Some(Trial { class, layout: None }), ..Checker::new(db, scope) }
}

/// A class's template arguments: from their entries, or else from its name.
#[salsa::tracked(cycle_result = nothing)]
pub(super) fn arguments_of(db: &dyn Db, class: Class) -> Vec<Argument> {
    let entry = match class.origin(db) {
        Origin::Described(entry) => *entry,
        Origin::Modelled { args, .. } => return args.clone(),
    };
    if let Some(bound) = templates::complete_parameters(db, entry) {
        return bound.iter().map(|bound| bound.argument.clone()).collect();
    }
    let mut checker = checker_for(db, class);
    let resolve = |expr| {
        let resolved = checker.template_arguments(std::slice::from_ref(expr)).ok().and_then(|mut args| args.pop());
        resolved
            .or_else(|| Some(Argument::Value(templates::spelled_value(expr)?, Type::LONG)))
            .unwrap_or_else(|| Argument::Other(expr.to_string()))
    };
    templates::spelled_arguments(db, entry).iter().flatten().map(resolve).collect()
}

/// The path of the namespace or class that a class is declared in, as a model writes it.
pub(super) fn enclosing_path(db: &dyn Db, class: Class) -> String {
    let qualifier = class.parent(db).qualifier(db);
    let path = qualifier.trim_end_matches("::");
    // The models describe the containers inside the checked ones. Up to GCC 10 there is a checked `array`, with none inside.
    match path.strip_prefix("std::") {
        Some(UNCHECKED_CONTAINERS) => "std".into(),
        Some(CHECKED_CONTAINERS) if class.name(db) == "array" => "std".into(),
        _ => path.into(),
    }
}

/// The usual container inside one of libstdc++'s checked ones, which declares the same functions to check their use.
fn unchecked_container(db: &dyn Db, class: Class) -> Option<Class> {
    if !matches!(&class.parent(db).namespace(db).path(db)[..], [std, inner] if std == "std" && inner == CHECKED_CONTAINERS)
    {
        return None;
    }
    class.bases(db).iter().map(|base| base.class).find(|base| base.name(db) == class.name(db))
}

#[salsa::tracked(cycle_result = nothing)]
pub(super) fn sections_of(db: &dyn Db, class: Class) -> Vec<Applied> {
    let path = enclosing_path(db, class);
    let mut checker = checker_for(db, class);
    let mut applies = |section: &Arc<Section>, pattern: &Pattern| {
        let frame = ModelScope::of_class(db, class, &[], Span::default());
        let is_parameter = |name: &str| pattern.parameters.iter().any(|own| own == name);
        let mut deduction = Deduction { is_parameter: &is_parameter, bindings: Vec::new() };
        checker
            .in_frame(frame, |checker| {
                checker.deduce_arguments(pattern.args(), arguments_of(db, class), &mut deduction)
            })
            .then_some(())?;
        let frame = ModelScope::of_class(db, class, &deduction.bindings, Span::default());
        let holds = section
            .when
            .as_ref()
            .is_none_or(|when| checker.in_model(frame, when, |checker, expr| checker.truth(expr)).unwrap_or(false));
        holds.then(|| Applied { section: section.clone(), bindings: Arc::new(deduction.bindings) })
    };
    patterns_for(db, &path, class.name(db)).filter_map(|(section, pattern)| applies(section, pattern)).collect()
}

/// For each of the class's sections, the first layout whose fields all exist.
#[salsa::tracked(cycle_result = nothing)]
fn layouts_of(db: &dyn Db, class: Class) -> Vec<Option<usize>> {
    let fits = |applied: &Applied, index: usize| {
        let mut checker = checker_for(db, class);
        checker.trial = Some(Trial { class, layout: Some((applied.clone(), index)) });
        let mut frame = ModelScope::of_class(db, class, &applied.bindings, Span::default());
        frame.this = Some(Operand::lvalue(class.into(), Step::Slot(0).into(), Span::default()));
        let mut fields =
            applied.section.layouts[index].1.values().flatten().filter(|item| item.kind == ItemKind::Field);
        fields.all(|field| checker.in_model(frame.clone(), &field.body, Checker::value).is_ok())
    };
    sections_of(db, class)
        .iter()
        .map(|applied| (0..applied.section.layouts.len()).find(|index| fits(applied, *index)))
        .collect()
}

/// The model's own storage, for a class that debug info does not define.
#[salsa::tracked(cycle_result = nothing)]
pub(crate) fn modelled_layout(db: &dyn Db, class: Class) -> Option<Layout> {
    let (applied, storage) =
        sections_of(db, class).iter().find_map(|applied| Some((applied, applied.section.storage.as_ref()?)))?;
    let (mut checker, mut layout) = (checker_for(db, class), Layout::default());
    for (name, code) in storage {
        let frame = ModelScope::of_class(db, class, &applied.bindings, Span::default());
        // The field `[]` stands for `[0]`, `[1]` and so on, one for each type that its code expands to.
        for (index, term) in checker.in_model(frame, code, Checker::expand).ok()?.into_iter().enumerate() {
            let Term::Type(ty) = term else { return None };
            let name = Some(if name == "[]" { format!("[{index}]") } else { name.clone() });
            let offset = layout.size.checked_next_multiple_of(ty.alignment(db).unwrap_or(1))?;
            layout.fields.push(Field { name, ty, offset, bits: None, is_vtable_pointer: false });
            layout.size = offset.checked_add(ty.size(db)?)?;
        }
    }
    let alignment = layout.fields.iter().filter_map(|field| field.ty.alignment(db)).max();
    layout.size = layout.size.checked_next_multiple_of(alignment.unwrap_or(1))?;
    Some(layout)
}

pub(super) fn is_proxy(db: &dyn Db, ty: Type) -> bool {
    ty.class().is_some_and(|class| sections_of(db, class).iter().any(|applied| applied.section.is_proxy))
}

impl Class {
    /// Whether the class has a model with this member function or operator.
    pub fn has_modelled(self, db: &dyn Db, function: &str) -> bool {
        let (path, name) = (enclosing_path(db, self), self.name(db));
        let sections = || sections_for_class(db, &path, name);
        let is_own = |section: &&Arc<Section>| {
            section.patterns.iter().any(|pattern| pattern.name == name && pattern.namespace == path)
        };
        let declares = |items: &Items| {
            [function, &friend_key(function)]
                .iter()
                .filter_map(|key| items.get(*key))
                .flatten()
                .any(|item| item.is_function() && !item.is_private())
        };
        let has_member = |section: &Arc<Section>| {
            declares(&section.items) || section.layouts.iter().any(|(_, items)| declares(items))
        };
        let has_operator = |section: &Arc<Section>| {
            function.starts_with("operator") && section.opens.contains(&path) && declares(&section.items)
        };
        db.program().use_models(db)
            && sections().any(|section| is_own(&section))
            && (sections().filter(is_own).any(has_member) || sections().any(has_operator))
    }
}

impl Checker<'_> {
    pub(super) fn is_raw(&self, class: Class) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.class == class)
    }

    /// The items that models give the class itself under this key.
    pub(super) fn modelled_members(&self, class: Class, key: &str) -> Vec<Modelled> {
        let db = self.db;
        let mut found = Vec::new();
        let is_visible = |item: &&Arc<Item>| {
            self.frame.is_some()
                || !item.is_private() && (item.kind != ItemKind::Constant || db.program().use_models(db))
        };
        let mut add = |applied: &Applied, items: &Items, layout_is_unknown| {
            found.extend(items.get(key).into_iter().flatten().filter(is_visible).map(|item| Modelled {
                item: item.clone(),
                class: Some(class),
                namespace: class.parent(db).namespace(db),
                bindings: applied.bindings.clone(),
                layout_is_unknown,
            }));
        };
        if let Some(trial) = self.trial.as_ref().filter(|trial| trial.class == class) {
            if let Some((applied, index)) = &trial.layout {
                add(applied, &applied.section.layouts[*index].1, false);
                add(applied, &applied.section.items, false);
            }
            return found;
        }
        for (position, applied) in sections_of(db, class).iter().enumerate() {
            if let Some((_, first)) = applied.section.layouts.iter().find(|(_, items)| items.contains_key(key)) {
                match layouts_of(db, class).get(position).copied().flatten() {
                    Some(index) => add(applied, &applied.section.layouts[index].1, false),
                    None => add(applied, first, true),
                }
            }
            add(applied, &applied.section.items, false);
        }
        if found.is_empty()
            && key != CONSTRUCTOR
            && let Some(inner) = unchecked_container(db, class)
        {
            found = self.modelled_members(inner, key);
            found.retain(|member| member.item.kind == ItemKind::Function);
        }
        found
    }

    /// The class that only a model describes, if the model gives it storage for these arguments.
    pub(super) fn modelled_class(&self, namespace: Namespace, name: &str, args: Vec<Argument>) -> Option<Type> {
        let db = self.db;
        let namespace = Namespace::from_text(db, &namespace.written(db));
        let class = Class::new(db, Origin::Modelled { realm: self.realm(), namespace, name: name.to_string(), args });
        (self.is_raw(class) || !sections_of(db, class).is_empty()).then(|| class.into())
    }

    pub(super) fn add_default_arguments(
        &mut self,
        namespace: Namespace,
        name: &str,
        args: &mut Vec<Argument>,
        span: Span,
    ) -> Outcome<()> {
        let path = namespace.written(self.db);
        let Some((section, pattern)) =
            patterns_for(self.db, &path, name).find(|(section, _)| !section.defaults.is_empty())
        else {
            return Ok(());
        };
        for parameter in pattern.args().iter().skip(args.len()) {
            let Some((_, code)) =
                section.defaults.iter().find(|(name, _)| Some(name.as_str()) == parameter_name(parameter))
            else {
                break;
            };
            let known =
                pattern.args().iter().zip(&*args).filter_map(|(name, arg)| {
                    Some((parameter_name(name)?.to_string(), Binding::Argument(arg.clone())))
                });
            let frame = ModelScope::of_namespace(namespace, self.realm(), known.collect(), span);
            args.extend(
                self.in_model(frame, code, |checker, expr| checker.template_arguments(std::slice::from_ref(expr)))?,
            );
        }
        Ok(())
    }
}
