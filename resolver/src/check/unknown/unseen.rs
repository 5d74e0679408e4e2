//! Names in a frame whose locals are not known.

use gimli::constants::*;
use offsight_grammar::Name;
use offsight_image::{Location, Op, SymbolKind, UnitId};

use crate::check::Checker;
use crate::check::find::Found;
use crate::lookup::Home;
use crate::unseen::has_variables;
use crate::{Cause, Code, Db, Diagnostic, Entry, Module, Outcome, Scope, Storage, Unseen, variable};

/// A cubin without debug info is given artificial units for its lines.
fn is_described(db: &dyn Db, module: Module, unit: UnitId) -> bool {
    let root = module.debug_info(db).and_then(|info| info.root(unit));
    root.is_some_and(|root| !root.flag(DW_AT_artificial))
}

impl Scope {
    /// Whether the compiler described the variables of its unit.
    pub fn records_variables(self, db: &dyn Db) -> bool {
        self.home(db)
            .is_some_and(|Home { module, unit }| is_described(db, module, unit) && has_variables(db, module, unit))
    }
}

impl Checker<'_> {
    /// Any name may be a local's here, and the function's own class or namespace may declare it too.
    pub(in crate::check) fn refuse_if_unseen(&self, name: &Name, found: &Found) -> Outcome<()> {
        let unseen =
            self.scope.unseen(self.db).or_else(|| self.may_hide_on_gpu(name, found).then_some(Unseen::NoVariables));
        let Some(unseen) = unseen.filter(|_| self.frame.is_none()) else { return Ok(()) };
        let identifier = &name.last().identifier;
        if name.last().decltype_operand().is_some() {
            return Ok(());
        } else if name.is_qualified() {
            return self.refuse_undescribed_static(name, found);
        }
        // The language's and the C library's own names are reserved.
        let is_variable = |entry: &Entry| entry.tag(self.db) == DW_TAG_variable;
        if (!found.modelled.is_empty() || identifier.ends_with("_t")) && !found.entries.iter().any(is_variable) {
            return Ok(());
        }
        let symbol =
            self.realm().modules(self.db).iter().any(|it| it.image(self.db).scan_for_symbol(identifier).is_some());
        // A binary without debug info has no source lines to be at, and a cast asks for one of its symbols.
        let is_bare_binary = self.scope.module(self.db).is_some_and(|it| it.image(self.db).debug_file().is_none());
        if symbol && found.is_empty() && is_bare_binary && unseen == Unseen::NoVariables {
            return Ok(());
        }
        let has_global = !found.is_empty() || symbol;
        let subject = match has_global {
            true => format!("`{identifier}` may be a local"),
            false => format!("`{identifier}` cannot be looked up"),
        };
        let mut refusal = unseen.refusal(&subject).at(name.span());
        if has_global {
            refusal.help.insert(0, format!("for the global, write `::{identifier}`"));
        }
        Err(refusal)
    }

    /// Whether the stop is in a GPU's code without variables, and the name is that of something that another unit or
    /// the host describes. The built-in names stay, and so do the symbols, which only a cast can ask for.
    fn may_hide_on_gpu(&self, name: &Name, found: &Found) -> bool {
        let db = self.db;
        if name.is_qualified() || self.scope.module(db).is_none() || !self.is_on_gpu() {
            return false;
        }
        let is_programs = |entry: &Entry| {
            let die = entry.die(db);
            let is_added = die.is_artificial()
                || die.reference(DW_AT_type).is_some_and(|ty| ty.tag() == DW_TAG_unspecified_type)
                || die.tag() == DW_TAG_structure_type && !die.has(DW_AT_decl_line);
            !is_added && is_described(db, entry.module(db), entry.id(db).unit)
        };
        !self.scope.records_variables(db) && found.entries.iter().any(is_programs)
    }

    /// In the frame's own source, `::name` means that file's `static`, of which only a symbol is left.
    fn refuse_undescribed_static(&self, name: &Name, found: &Found) -> Outcome<()> {
        let (db, identifier) = (self.db, &name.last().identifier);
        let is_external = |entry: &Entry| entry.tag(db) == DW_TAG_variable && entry.die(db).is_external();
        let is_plain_global = name.segments.len() == 1 && !found.is_empty() && found.entries.iter().all(is_external);
        let Some(module) = self.scope.module(db).filter(|_| is_plain_global) else { return Ok(()) };
        let mangled = format!("_ZL{}{identifier}", identifier.len());
        let mut private = module.image(db).symbols().iter().filter(|it| !it.global && it.kind == SymbolKind::Data);
        // A hidden global has a private symbol too.
        let is_described = |address| {
            let storage = Storage::Located(Location::Everywhere(vec![Op::Address(address)].into()));
            found.entries.iter().any(|entry| variable(db, *entry).storage == storage)
        };
        let Some(symbol) =
            private.find(|it| [&mangled, identifier].iter().any(|name| *name == it.name) && !is_described(it.address))
        else {
            return Ok(());
        };
        let message =
            format!("`{name}` is ambiguous: a file without variables in its debug info has a `static` of that name");
        let refusal = Diagnostic::new(Code::Ambiguous, message, name.span());
        let refusal = refusal.help("for the global, choose a frame that has variables");
        Err(if symbol.name == mangled {
            refusal.help(format!("for the `static`, cast its symbol, as in `(int)::{mangled}`"))
        } else {
            refusal
        })
    }
}

impl Unseen {
    /// `subject` says what cannot be known.
    pub fn refusal(self, subject: &str) -> Box<Diagnostic> {
        let (code, cause, remedy) = match self {
            Unseen::NoVariables => (
                Code::NoDebugInfo,
                "the debug info has no variables for this frame",
                "build its code with -g and keep its `.dwo`, or choose another frame",
            ),
            Unseen::NoModule => {
                (Code::NoDebugInfo, "this frame's code is in none of the files that were found", "choose another frame")
            }
            Unseen::Damaged => (Code::NoDebugInfo, "the debug info of this frame is damaged", "copy or build it again"),
            Unseen::Guessed => (
                Code::UnknownFrame,
                "this frame is guessed: the stack does not prove that its call is under way",
                "choose a frame that `offsight threads` does not mark",
            ),
            Unseen::Folded => (
                Code::UnknownFrame,
                "several functions were folded into this code, and it is not known which was called",
                "look at the arguments in the caller's frame, or build with `-fno-ipa-icf` and `-Wl,--icf=none`",
            ),
        };
        let refusal = Diagnostic::new(code, format!("{subject}, because {cause}"), Default::default()).help(remedy);
        if matches!(self, Unseen::NoModule | Unseen::Guessed) {
            refusal.because(Cause::MissingLibrary)
        } else {
            refusal
        }
    }
}
