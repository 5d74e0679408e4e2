//! The database and its inputs.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use offsight_image::{DebugInfo, Die, DieId, Image};
use offsight_machine::{GpuArchitecture, Machine};
use salsa::Setter;

use crate::plan_keys::PlanKeys;
use crate::{Loader, Models};

#[salsa::db]
pub trait Db: salsa::Database {
    fn program(&self) -> Program;
    fn plan_keys(&self) -> &PlanKeys;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The executable, or a library of the program's own.
    Host,
    /// libc and its like, which are searched last.
    Runtime,
    /// Code for an accelerator: a program of its own, with its own layouts.
    Device,
}

#[salsa::input(debug)]
pub struct Module {
    pub image: Arc<Image>,
    #[returns(copy)]
    pub role: Role,
}

#[salsa::input]
pub struct Program {
    /// The executable, and then the others in the order of their loading.
    pub modules: Vec<Module>,
    pub loader: Option<Arc<dyn Loader>>,
    pub models: Arc<Models>,
    /// When false, models lend their signatures but supply no values.
    #[returns(copy)]
    pub use_models: bool,
}

/// The modules that make one C++ program: the host's, or a single device image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Realm {
    Host,
    Device(Module),
}

/// A debugging information entry of some module.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Entry {
    #[returns(copy)]
    pub module: Module,
    #[returns(copy)]
    pub id: DieId,
    /// These two are asked for at every lookup, and reading the entry again would cost more than the rest of it.
    #[returns(copy)]
    pub(crate) tag: gimli::DwTag,
    /// Whether it is a parameter, or a variable that only its block can refer to.
    #[returns(copy)]
    pub(crate) is_plain_local: bool,
}

impl Module {
    pub fn debug_info(self, db: &dyn Db) -> Option<&DebugInfo> {
        self.image(db).debug_info().ok()
    }

    pub fn realm(self, db: &dyn Db) -> Realm {
        if self.role(db) == Role::Device { Realm::Device(self) } else { Realm::Host }
    }
}

impl Realm {
    /// The processor that runs its code, or on a GPU one with the same layouts.
    pub(crate) fn machine(self, db: &dyn Db) -> &'static Machine {
        first_module(db, self, ()).and_then(|module| module.image(db).machine()).unwrap_or(Machine::DEFAULT)
    }

    pub(crate) fn gpu(self, db: &dyn Db) -> Option<&'static GpuArchitecture> {
        first_module(db, self, ())?.image(db).gpu()
    }

    pub(crate) fn modules(self, db: &dyn Db) -> &[Module] {
        realm_modules(db, self, ())
    }
}

/// Every plan asks which processor it is for, and this query shields them from a new library.
#[salsa::tracked(returns(copy))]
fn first_module(db: &dyn Db, realm: Realm, _key: ()) -> Option<Module> {
    realm.modules(db).first().copied()
}

/// Loading a device image changes no realm but its own, and this query shields the others.
#[salsa::tracked]
fn realm_modules(db: &dyn Db, realm: Realm, _key: ()) -> Vec<Module> {
    match realm {
        Realm::Device(module) => vec![module],
        Realm::Host => {
            let all = db.program().modules(db);
            let host: Vec<Module> = all.iter().copied().filter(|module| module.role(db) != Role::Device).collect();
            // A GPU's dump has no host, and outside any lane all its images are in scope.
            if host.is_empty() { all.clone() } else { host }
        }
    }
}

impl Entry {
    pub fn of(db: &dyn Db, module: Module, die: &Die<'_>) -> Entry {
        let is_plain_local = die.tag() == gimli::DW_TAG_formal_parameter || die.is_plain_local();
        Entry::new(db, module, die.id(), die.tag(), is_plain_local)
    }

    /// # Panics
    /// Never, since entries are made only from what was read before.
    pub fn die(self, db: &dyn Db) -> Die<'_> {
        self.module(db)
            .debug_info(db)
            .and_then(|info| info.die(self.id(db)))
            .expect("an entry that was read once reads again")
    }

    /// Another entry of the same module.
    pub fn sibling(self, db: &dyn Db, die: &Die<'_>) -> Entry {
        Entry::of(db, self.module(db), die)
    }

    pub fn realm(self, db: &dyn Db) -> Realm {
        self.module(db).realm(db)
    }
}

#[salsa::db]
#[derive(Clone)]
pub struct Database {
    storage: salsa::Storage<Self>,
    program: Option<Program>,
    plan_keys: PlanKeys,
    executed: Arc<AtomicU64>,
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn program(&self) -> Program {
        self.program.expect("set by the constructor")
    }

    fn plan_keys(&self) -> &PlanKeys {
        &self.plan_keys
    }
}

impl Database {
    pub fn new(models: Arc<Models>, use_models: bool) -> Database {
        let executed = Arc::new(AtomicU64::new(0));
        let counter = executed.clone();
        let count = move |event: salsa::Event| {
            if let salsa::EventKind::WillExecute { .. } = event.kind {
                counter.fetch_add(1, Ordering::Relaxed);
            }
        };
        let mut db = Database {
            storage: salsa::Storage::new(Some(Box::new(count))),
            program: None,
            plan_keys: PlanKeys::default(),
            executed,
        };
        db.program = Some(Program::new(&db, Vec::new(), None, models, use_models));
        db
    }

    /// An empty database with the same models. salsa frees nothing of an input until its database goes.
    pub(crate) fn scratch(db: &dyn Db) -> Database {
        Database::new(db.program().models(db).clone(), db.program().use_models(db))
    }

    pub fn add_module(&self, image: Arc<Image>, role: Role) -> Module {
        Module::builder(image, role).durability(salsa::Durability::HIGH).new(self)
    }

    pub fn set_modules(&mut self, modules: Vec<Module>) {
        self.program().set_modules(self).to(modules);
    }

    pub fn set_loader(&mut self, loader: Arc<dyn Loader>) {
        self.program().set_loader(self).to(Some(loader));
    }

    /// Forgets the plans, so that new ones can take their place.
    pub fn start_revision(&mut self) {
        self.plan_keys.clone().recycle(self);
    }

    /// How many queries have run, as opposed to being answered from memory.
    pub fn queries_run(&self) -> u64 {
        self.executed.load(Ordering::Relaxed)
    }
}
