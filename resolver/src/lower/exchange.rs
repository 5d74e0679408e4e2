//! What it takes to pass types and values between offsight and another debugger.

use std::sync::Arc;

use crate::models::{Items, Section, friend_key};
use crate::{Class, Db, Node, Plan, Query, Scope, Step, Type, Via};

impl Type {
    /// The name under which a debugger finds the type: the compiler's own spelling, without typedefs.
    pub fn name_in_debug_info(self, db: &dyn Db) -> String {
        self.spell_exactly(db)
    }
}

impl Scope {
    /// The scope as gdb and lldb see it, where a block's later locals are visible too.
    pub fn with_later_locals(self, db: &dyn Db) -> Scope {
        Scope::new(db, self.realm(db), self.home(db), self.blocks(db).clone(), u32::MAX)
    }
}

impl Class {
    /// Whether the class has a model with this member function or operator.
    pub fn has_modelled(self, db: &dyn Db, function: &str) -> bool {
        let (qualifier, name) = (self.parent(db).qualifier(db), self.name(db));
        let path = qualifier.trim_end_matches("::");
        let sections = || db.program().models(db).sections(path.split("::").next().unwrap_or_default());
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
            function.starts_with("operator")
                && section.opens.iter().any(|open| open == path)
                && declares(&section.items)
        };
        db.program().use_models(db)
            && sections().any(|section| is_own(&section))
            && (sections().filter(is_own).any(has_member) || sections().any(has_operator))
    }
}

impl Plan {
    /// A plan for a scalar's bits or an object's address, as this step yields them.
    pub fn of_step(ty: Type, root: Node) -> Plan {
        let (query, via) = (Query::Value, Via::Builtin);
        Plan { query, ty, root, length: None, slots: 0, via, missing: Vec::new(), alternative: None }
    }

    /// The plan for a pointer to the result, if that is a scalar that is read from an object.
    pub fn pointer_to_result(&self, db: &dyn Db) -> Option<Plan> {
        let Step::Load { address, bits: None, .. } = &*self.root else { return None };
        self.ty.is_scalar().then(|| Plan { slots: self.slots, ..Plan::of_step(self.ty.pointer(db), address.clone()) })
    }
}
