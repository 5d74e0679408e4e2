//! One salsa database, lent to any number of stops and threads.
//!
//! A salsa handle belongs to one thread at a time, and an input can change only while no other handle exists. So each
//! operation borrows a handle from a pool, and inputs change between operations.
//!
//! What the database holds is true of the program's files, with one exception: which copy of a name the dynamic linker
//! chose. Two runs of one program nearly always agree on that, but `dlopen` lets them differ. So each such answer is
//! kept, and a stop joins only if its own linker gives the same ones. If it does not, they are all asked again.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::{self, ThreadId};

use offsight_compile::Planner;
use offsight_resolver::{Binding, Code, Database, Diagnostic, Loader, Module, Span, Use};

/// salsa frees old plans only when a revision starts.
pub(crate) const PLANS_PER_REVISION: u32 = 4096;

/// A list of modules, and the dynamic linker that bound them. It lasts until the program loads or unloads one.
pub(crate) struct Linkage {
    pub modules: Vec<Module>,
    loader: Arc<dyn Loader>,
    /// No two have the same.
    pub id: u64,
    /// It agrees with so many answers of this epoch. Both change only under the database's lock.
    epoch: AtomicU64,
    agreed: AtomicUsize,
}

struct Answer {
    user: Module,
    symbol: String,
    purpose: Use,
    binding: Binding,
}

struct State {
    /// The handle that the others are copies of.
    seed: Database,
    #[allow(clippy::vec_box, reason = "a handle is large, and moves at each operation")]
    idle: Vec<Box<Database>>,
    holders: Vec<(ThreadId, Arc<Linkage>)>,
    waiting: usize,
    modules: Vec<Module>,
    /// It rises when the modules are set and the answers are dropped.
    epoch: u64,
    answers: Vec<Answer>,
    /// Two stops have disagreed while both held it, so from now on they take turns.
    is_contested: bool,
}

pub(crate) struct SharedDatabase {
    state: Mutex<State>,
    released: Condvar,
    /// How many were made in this revision.
    pub plans: AtomicU32,
    pub planner: Planner,
}

/// A handle on the database, for this thread.
pub(crate) struct Lease<'a> {
    db: Option<Box<Database>>,
    shared: &'a SharedDatabase,
    holder: (ThreadId, u64),
}

/// Asks the linkers of the stops that hold the database.
struct Holders(Weak<SharedDatabase>);

pub(crate) fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Linkage {
    pub fn new(modules: Vec<Module>, loader: Arc<dyn Loader>) -> Arc<Linkage> {
        Arc::new(Linkage { modules, loader, id: new_id(), epoch: AtomicU64::new(0), agreed: AtomicUsize::new(0) })
    }

    fn agrees_with(&self, state: &State) -> bool {
        let is_current = self.epoch.load(Ordering::Relaxed) == state.epoch;
        let agreed = if is_current { self.agreed.load(Ordering::Relaxed) } else { 0 };
        let gives = |known: &Answer| self.loader.bind(known.user, &known.symbol, known.purpose) == known.binding;
        let agrees = (is_current || self.modules == state.modules) && state.answers[agreed..].iter().all(gives);
        if agrees {
            self.epoch.store(state.epoch, Ordering::Relaxed);
            self.agreed.store(state.answers.len(), Ordering::Relaxed);
        }
        agrees
    }
}

impl SharedDatabase {
    pub fn new(seed: Database, planner: Planner) -> Arc<SharedDatabase> {
        let state = State {
            seed,
            idle: Vec::new(),
            holders: Vec::new(),
            waiting: 0,
            modules: Vec::new(),
            epoch: new_id(),
            answers: Vec::new(),
            is_contested: false,
        };
        let (state, released) = (Mutex::new(state), Condvar::new());
        Arc::new(SharedDatabase { state, released, plans: AtomicU32::new(0), planner })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// For work that runs no query, such as adding a module.
    pub fn with_seed<T>(&self, work: impl FnOnce(&Database) -> T) -> T {
        work(&self.lock().seed)
    }

    /// Waits while stops with other modules or bindings hold the database.
    ///
    /// # Panics
    /// If this thread is one of them.
    pub fn lease<'a>(self: &'a Arc<Self>, linkage: &Arc<Linkage>) -> Lease<'a> {
        let (mut state, thread) = (self.lock(), thread::current().id());
        loop {
            let is_its_turn = !state.is_contested || state.holders.iter().all(|(_, other)| other.id == linkage.id);
            let is_inside = state.holders.iter().any(|(holder, other)| (*holder, other.id) == (thread, linkage.id));
            if is_inside || is_its_turn && linkage.agrees_with(&state) {
                break;
            } else if state.holders.is_empty() {
                self.start_epoch(&mut state, linkage);
                continue;
            }
            let is_free = state.holders.iter().all(|(holder, _)| *holder != thread);
            assert!(is_free, "a scan's callback has used a stop whose libraries are not those of the scan's");
            state.waiting += 1;
            state = self.released.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
        if state.holders.is_empty() && self.plans.load(Ordering::Relaxed) >= PLANS_PER_REVISION {
            self.plans.store(0, Ordering::Relaxed);
            state.idle.clear();
            state.seed.start_revision();
        }
        state.holders.push((thread, linkage.clone()));
        let db = state.idle.pop().unwrap_or_else(|| Box::new(state.seed.clone()));
        Lease { db: Some(db), shared: self, holder: (thread, linkage.id) }
    }

    /// salsa then runs again only the queries whose modules or bindings turn out to differ.
    fn start_epoch(self: &Arc<Self>, state: &mut State, linkage: &Linkage) {
        state.idle.clear();
        if state.modules != linkage.modules {
            state.modules.clone_from(&linkage.modules);
            state.seed.set_modules(linkage.modules.clone());
        }
        state.seed.set_loader(Arc::new(Holders(Arc::downgrade(self))));
        state.answers.clear();
        state.epoch = new_id();
        self.planner.forget_compiled();
    }
}

impl Loader for Holders {
    fn bind(&self, user: Module, symbol: &str, purpose: Use) -> Binding {
        let Some(shared) = self.0.upgrade() else { return Binding::Nothing };
        let state = &mut *shared.lock();
        let mut linkages: Vec<&Linkage> = state.holders.iter().map(|(_, linkage)| &**linkage).collect();
        linkages.sort_by_key(|linkage| linkage.id);
        linkages.dedup_by_key(|linkage| linkage.id);
        let mut bindings = linkages.iter().map(|linkage| linkage.loader.bind(user, symbol, purpose));
        let mut binding = bindings.next().unwrap_or(Binding::Nothing);
        if bindings.all(|other| other == binding) {
            linkages.iter().for_each(|linkage| _ = linkage.agreed.fetch_add(1, Ordering::Relaxed));
        } else {
            state.is_contested = true;
            let message = "the processes that are being read at once have bound this name differently";
            binding = Binding::Unknown(Diagnostic::new(Code::Ambiguous, message, Span::default()).help("ask again"));
        }
        state.answers.push(Answer { user, symbol: symbol.into(), purpose, binding: binding.clone() });
        binding
    }
}

impl Deref for Lease<'_> {
    type Target = Database;

    fn deref(&self) -> &Database {
        self.db.as_ref().expect("it is taken only when the lease ends")
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        state.idle.extend(self.db.take());
        if let Some(index) = state.holders.iter().position(|(thread, linkage)| (*thread, linkage.id) == self.holder) {
            state.holders.swap_remove(index);
        }
        if state.waiting > 0 {
            self.shared.released.notify_all();
        }
    }
}
