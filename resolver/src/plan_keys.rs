//! The keys of the `plan` query.
//!
//! salsa never frees what is interned outside a query, and a server meets new expressions for ever. So a key is an
//! input, which is emptied when a revision starts and then used for another expression.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use salsa::Setter;

use crate::{Db, Input, Scope};

#[derive(PartialEq, Eq, Hash)]
pub struct Question {
    pub scope: Scope,
    pub site: Option<crate::Site>,
    pub text: String,
    pub inputs: Vec<Input>,
}

#[salsa::input]
pub struct PlanKey {
    /// It is filled before any query reads it.
    slot: OnceLock<Arc<Question>>,
}

#[derive(Default)]
struct Pool {
    known: FxHashMap<Arc<Question>, PlanKey>,
    free: Vec<PlanKey>,
}

/// Clones of a database share one pool.
#[derive(Clone, Default)]
pub struct PlanKeys(Arc<Mutex<Pool>>);

impl PlanKey {
    pub fn question(self, db: &dyn Db) -> &Question {
        self.slot(db).get().expect("a request is filled when it is handed out")
    }
}

impl PlanKeys {
    pub fn of(&self, db: &dyn Db, question: Question) -> PlanKey {
        let Pool { known, free } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *known.entry(Arc::new(question)).or_insert_with_key(|question| {
            let request = free.pop().unwrap_or_else(|| PlanKey::new(db, OnceLock::new()));
            request.slot(db).get_or_init(|| question.clone());
            request
        })
    }

    pub fn recycle(&self, db: &mut dyn Db) {
        let known = std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner).known);
        for request in known.values() {
            request.set_slot(db).to(OnceLock::new());
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner).free.extend(known.into_values());
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::{Database, Realm, Step};

    #[test]
    fn a_key_serves_a_new_expression_in_each_revision_and_never_gives_the_old_plan() {
        let (mut db, mut keys) = (Database::new(Arc::default(), true), HashSet::new());
        for number in 0..50_u128 {
            let (scope, text) = (Scope::global(&db, Realm::Host), number.to_string());
            assert_eq!(*crate::plan(&db, scope, &text, &[]).unwrap().root, Step::Constant(number));
            keys.insert(db.plan_keys().of(&db, Question { scope, site: None, text, inputs: Vec::new() }));
            db.start_revision();
        }
        assert_eq!(keys.len(), 1);
    }
}
