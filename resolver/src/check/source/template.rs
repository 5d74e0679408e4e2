//! What a template's parameters stand for at a stop.
//!
//! Debug info gives an instance the parameters of the primary template, under that one's names. A partial
//! specialisation, or a member that is defined outside its class, has its own names, which only the source shows.

use gimli::constants::*;
use offsight_grammar::{ExprKind, NoScope, Span, parse_expression};
use offsight_source::{Declaration, Extent, Outline, ScopeId, ScopeKind, TemplateParameter, Traits};

use crate::check::Checker;
use crate::check::deduce::Deduction;
use crate::check::find::{Found, Implied};
use crate::check::inline::{Binding, Bindings};
use crate::check::modelled::arguments_of;
use crate::names::Parent;
use crate::templates::{self, Argument};
use crate::{Class, Entry, Outcome};

/// Pairs parameters with arguments by their order.
pub(super) fn bind_in_order(parameters: &[TemplateParameter], arguments: &[Argument]) -> Bindings {
    let bind = |(index, parameter): (usize, &TemplateParameter)| {
        let binding = match parameter.is_pack {
            true => Binding::Arguments(arguments.get(index..)?.to_vec()),
            false => Binding::Argument(arguments.get(index)?.clone()),
        };
        Some((parameter.name.clone()?, binding))
    };
    parameters.iter().enumerate().filter_map(bind).collect()
}

pub(in crate::check) fn found_for_binding(binding: &Binding) -> Option<Found> {
    let single = |argument: &Argument| Found { implied: Some(Implied::Argument(argument.clone())), ..Found::default() };
    match binding {
        Binding::Argument(argument) => Some(single(argument)),
        Binding::Arguments(all) => {
            Some(Found { implied: Some(Implied::Pack(all.iter().map(single).collect())), ..Found::default() })
        }
        _ => None,
    }
}

impl Checker<'_> {
    /// A value that was read from the class's name has no certain type. g++ leaves out the entries of unnamed parameters.
    fn certain_arguments(&self, class: Class) -> Vec<Argument> {
        let (db, mut arguments) = (self.db, arguments_of(self.db, class).clone());
        let Some(entry) = class.entry(db).filter(|entry| templates::complete_parameters(db, *entry).is_none()) else {
            return arguments;
        };
        let bound = templates::bound_parameters(db, entry);
        for argument in &mut arguments {
            if let Argument::Value(value, _) = *argument {
                let mut typed = bound
                    .iter()
                    .map(|own| &own.argument)
                    .filter(|own| matches!(own, Argument::Value(theirs, _) if *theirs == value));
                let first = typed.next().filter(|first| typed.all(|other| other == *first));
                *argument = first.cloned().unwrap_or_else(|| Argument::Other(value.to_string()));
            }
        }
        arguments
    }

    /// Matches a name such as `Outer<T>::Inner<U *>` against a class and those around it.
    pub(super) fn deduce_from_name(&self, written: &str, class: Class, parameters: &[TemplateParameter]) -> Bindings {
        let Ok(ExprKind::Name(name)) = parse_expression(written, &mut NoScope).map(|expr| expr.kind) else {
            return Vec::new();
        };
        let is_parameter = |name: &str| parameters.iter().any(|own| own.name.as_deref() == Some(name));
        let (mut helper, mut deduction) =
            (self.helper(), Deduction { is_parameter: &is_parameter, bindings: Vec::new() });
        helper.witness.site = None;
        for (segment, parent) in name.segments.iter().rev().zip(Parent::Class(class).outwards(self.db)) {
            let Parent::Class(class) = parent else { break };
            let arguments = self.certain_arguments(class);
            // An argument that deduces nothing, such as `enable_if_t<…>`, must not hide the ones after it.
            for (index, pattern) in segment.args.iter().flatten().enumerate() {
                let known = deduction.bindings.len();
                if !helper.deduce_arguments(
                    std::slice::from_ref(pattern),
                    arguments.get(index..).unwrap_or_default(),
                    &mut deduction,
                ) {
                    deduction.bindings.truncate(known);
                }
            }
        }
        deduction.bindings
    }

    /// The class that a function's or a variable's qualifiers name, as it is written.
    pub(super) fn qualifiers(outline: &Outline, name: Extent) -> Option<String> {
        let text = outline.one_line(name);
        let end = text.find("operator").unwrap_or(text.len());
        let mut depth = 0_i32;
        let mut outside = text[..end].char_indices().filter(|(_, c)| {
            depth += i32::from(*c == '<') - i32::from(*c == '>');
            depth == 0
        });
        let last = outside.by_ref().map(|(at, _)| at).filter(|at| text[*at..].starts_with("::")).last()?;
        Some(text[..last].into())
    }

    fn function_argument(&self, function: Entry, name: &str, parameters: &[TemplateParameter]) -> Option<Binding> {
        let (db, bound) = (self.db, templates::bound_parameters(self.db, function));
        let (index, parameter) = parameters.iter().enumerate().find(|(_, own)| own.name.as_deref() == Some(name))?;
        if parameter.is_pack {
            let holder = function.die(db).with_origins().find(templates::has_parameters)?;
            let packs: Vec<_> = holder.children_with(|tag| tag == DW_TAG_GNU_template_parameter_pack).collect();
            let own = packs.get(parameters[..index].iter().filter(|own| own.is_pack).count())?;
            return Some(Binding::Arguments(
                own.children().map(|element| templates::argument_of(db, function.module(db), &element)).collect(),
            ));
        }
        // The names may be those of an earlier declaration.
        let is_complete = parameters[..index].iter().all(|own| !own.is_pack && own.name.is_some());
        let found = if is_complete {
            bound.get(index).filter(|own| !own.in_pack)
        } else {
            bound.iter().find(|own| own.name.as_deref() == Some(name))
        };
        found.map(|own| Binding::Argument(own.argument.clone()))
    }

    /// `inner` is the class, function or lambda that the stop is in, directly inside the parameter's template.
    pub(super) fn template_parameter(
        &self,
        outline: &Outline,
        name: &str,
        declaration: &Declaration,
        inner: Option<ScopeId>,
        span: Span,
    ) -> Outcome<Found> {
        let db = self.db;
        let own = |bindings: Bindings| bindings.into_iter().find(|(own, _)| own == name).map(|(_, binding)| binding);
        let bound = || {
            if outline.scope(declaration.scope).kind == ScopeKind::Lambda {
                let named = |function: Entry| {
                    templates::bound_parameters(db, function)
                        .iter()
                        .find(|own| !own.in_pack && own.name.as_deref() == Some(name))
                };
                return self
                    .functions_around()
                    .into_iter()
                    .find_map(named)
                    .map(|own| Binding::Argument(own.argument.clone()));
            }
            let (parameters, id) = (outline.template_parameters(declaration.scope)?, inner?);
            let scope = outline.scope(id);
            if scope.kind == ScopeKind::Class {
                let class = self.classes_around().into_iter().find(|class| self.is_defined_by(*class, id))?;
                return own(
                    match scope.flags.intersects(Traits::SPECIALISATION)
                        || outline.scope(scope.parent).home != declaration.scope
                    {
                        true => self.deduce_from_name(&outline.one_line(scope.name), class, &parameters),
                        false => bind_in_order(&parameters, &self.certain_arguments(class)),
                    },
                );
            }
            if let Some(qualifiers) =
                Checker::qualifiers(outline, scope.name).filter(|_| outline.words(scope.name).contains(&name))
            {
                let class = self
                    .classes_around()
                    .into_iter()
                    .find(|class| outline.words(scope.name).contains(&class.name(db)))?;
                return own(self.deduce_from_name(&qualifiers, class, &parameters));
            }
            let is_its_function = |function: &Entry| {
                let own = &crate::function::function(db, *function);
                own.is_template && (own.name != "operator()" || outline.slice(scope.name).contains("operator"))
            };
            let function = self
                .functions_around()
                .into_iter()
                .rfind(is_its_function)
                .filter(|_| self.foreign_context().is_none())?;
            self.function_argument(function, name, &parameters)
        };
        bound().as_ref().and_then(found_for_binding).ok_or_else(|| self.doubt_declaration(name, declaration, span))
    }

    /// An `auto` parameter does not convert its argument, and the debug info shows only the type that it got.
    pub(in crate::check) fn doubt_instance(&self, instance: Entry, args: &[Argument], span: Span) {
        let db = self.db;
        let Some(outline) = self.own_outline().filter(|_| args.iter().any(|arg| matches!(arg, Argument::Value(..))))
        else {
            return;
        };
        let name = offsight_image::base_name(instance.die(db).name().unwrap_or_default());
        for declaration in outline
            .named(offsight_source::Key::of(name))
            .iter()
            .filter(|own| own.declares_name() && own.has(Traits::TEMPLATE))
        {
            let parameters = outline
                .template_of(declaration)
                .and_then(|scope| outline.template_parameters(scope))
                .unwrap_or_default();
            let is_auto = |index: usize| {
                parameters.get(index).or(parameters.last().filter(|last| last.is_pack)).is_some_and(|own| own.is_auto)
            };
            let differs = |(index, arg): (usize, &Argument)| match arg {
                Argument::Value(_, written) => {
                    let is_stand_in = written.alias.is_some_and(|alias| alias.is_stand_in());
                    is_auto(index) && (is_stand_in || !templates::has_value_type(db, instance, index, *written))
                }
                _ => false,
            };
            if args.iter().enumerate().any(differs) {
                self.doubt_declaration(name, declaration, span);
            }
        }
    }
}
