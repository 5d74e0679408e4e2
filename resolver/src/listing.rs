//! A frame's variables as the source has them: with a lambda's captures, and without the compiler's own.

use std::sync::Arc;

use offsight_image::Die;

use crate::check::plan_capture;
use crate::{Db, Entry, Local, Outcome, Plan, Scope, plan_variable};

pub enum Listed {
    Variable(Local),
    /// A member of the closure, by the name that the lambda's body uses.
    Capture(String),
}

impl Listed {
    pub fn name(&self) -> &str {
        match self {
            Listed::Variable(local) => &local.name,
            Listed::Capture(name) => name,
        }
    }

    pub fn plan(&self, db: &dyn Db, scope: Scope) -> Outcome<Arc<Plan>> {
        match self {
            Listed::Variable(local) => plan_variable(db, local.entry),
            Listed::Capture(name) => plan_capture(db, scope, name),
        }
    }
}

/// Such as `__for_range`, `__vla_expr0` and `.omp.iv`. g++ also marks captures as artificial, under their own names.
pub fn is_compilers_own(variable: &Die<'_>) -> bool {
    variable.is_artificial() && variable.name().is_some_and(|name| name.starts_with("__") || name.starts_with('.'))
}

/// In a lambda, the parameter that points to the closure, and the names of the captures.
fn closure(db: &dyn Db, scope: Scope) -> Option<(Entry, Vec<&str>)> {
    let is_call_operator = scope.blocks(db).first()?.die(db).name()?.starts_with("operator()");
    let (parameter, class) = scope.object(db).filter(|(_, class)| is_call_operator && class.is_closure(db))?;
    let prefix = if parameter.die(db).name() == Some("__closure") { "__" } else { "" };
    let fields = class.layout(db).into_iter().flat_map(|layout| &layout.fields);
    let names = fields.filter_map(|field| field.name.as_deref()).map(|name| name.strip_prefix(prefix).unwrap_or(name));
    Some((parameter, names.collect()))
}

impl Scope {
    /// The elements of each parameter pack, if they have no names, as with g++ before version 13.
    pub fn unnamed_packs(self, db: &dyn Db) -> Vec<Vec<Entry>> {
        let Some(function) = self.blocks(db).first() else { return Vec::new() };
        let is_pack = |tag| tag == gimli::DW_TAG_GNU_formal_parameter_pack;
        let origin = function.die(db).with_origins().find(|holder| holder.children_with(is_pack).next().is_some());
        let elements = |pack: Die<'_>| {
            let is_inside = |die: Die<'_>| die.parent().is_some_and(|parent| parent.id() == pack.id());
            let mut all = crate::scope::block(db, *function).variables.clone();
            all.retain(|entry| entry.die(db).name().is_none() && entry.die(db).with_origins().any(is_inside));
            all
        };
        origin.iter().flat_map(|origin| origin.children_with(is_pack)).map(elements).collect()
    }

    /// Outermost first. clang calls the closure `this`, which is not what `this` means in the lambda.
    pub fn listing(self, db: &dyn Db) -> Vec<Listed> {
        let (parameter, captures) = closure(db, self).unzip();
        let mut locals = self.locals(db);
        locals.retain(|local| Some(local.entry) != parameter && !is_compilers_own(&local.entry.die(db)));
        let has_variable =
            |name: &str| locals.iter().any(|local| local.name == name && local.entry.die(db).is_artificial());
        let captures = captures.into_iter().flatten().filter(|name| !has_variable(name));
        let captures: Vec<Listed> = captures.map(|name| Listed::Capture(name.into())).collect();
        captures.into_iter().chain(locals.into_iter().map(Listed::Variable)).collect()
    }
}
