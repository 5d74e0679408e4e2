//! Names for which the compiler may choose another meaning than the debug info suggests.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use gimli::constants::*;

use super::Checker;
use super::find::Found;
use super::modelled::sections_of;
use super::operand::Operand;
use super::overload::{Call, Callee, Viable};
use super::standard::Rank;
use crate::dwarf_types::is_class_tag;
use crate::lookup::Home;
use crate::models::CONVERSION;
use crate::names::{Parent, UNNAMED_NAMESPACE};
use crate::storage::constant_value;
use crate::templates::{Argument, converted_value};
use crate::{Class, Code, Diagnostic, Entry, Module, Realm, Span, Step, Type, function, lookup, names, scope};

const CAN_BE_CHECKED: &str = "with the source and a compiler, this is checked";

pub(super) fn note_once(notes: &mut Vec<Diagnostic>, note: Diagnostic) {
    if !notes.iter().any(|known| known.message == note.message) {
        notes.push(note);
    }
}

fn doubted(result: Operand, message: String, span: Span) -> Operand {
    let note = Diagnostic::new(Code::Assumed, message, span).help(CAN_BE_CHECKED);
    result.map(|body| Arc::new(Step::Remarked { body, notes: vec![*note], help: Vec::new() }))
}

impl Checker<'_> {
    /// The debug info has a function's definition, and not the prototypes before it.
    fn is_defined_after_the_stop(&self, callee: Entry) -> bool {
        let place = |entry: Entry| {
            let die = entry.die(self.db).declaration();
            Some((
                (entry.module(self.db), die.id().unit, die.unsigned(DW_AT_decl_file)?),
                die.unsigned(DW_AT_decl_line)?,
            ))
        };
        let here = self.scope.blocks(self.db).first().copied().and_then(place);
        here.zip(place(callee)).is_some_and(|((own_file, own_line), (file, line))| own_file == file && own_line < line)
    }

    /// Adds an `assumed` note if need be. The session takes that as a reason to ask the compiler.
    pub(super) fn with_doubts(
        &self,
        call: &Call<'_>,
        chosen: &Viable,
        callee: Entry,
        callees: &[Callee],
        result: Operand,
    ) -> Operand {
        // `...` is the last resort, and a class that is only declared shows no constructor that could convert.
        let described: Vec<Entry> = callees.iter().filter_map(Callee::described).collect();
        let is_inexact = |rank| match rank {
            Rank::Ellipsis => self.distinct_functions(&described).len() > 1,
            _ => rank != Rank::Exact,
        };
        let unless = if chosen.conversions.iter().any(|conversion| is_inexact(conversion.rank)) {
            "an inline overload or a template that the program never uses fits better"
        } else if function::owner(self.db, callee).is_none() && self.is_defined_after_the_stop(callee) {
            "it is not yet declared at this line"
        } else {
            return result;
        };
        doubted(result, format!("this calls `{}`, unless {unless}", function::declarator(self.db, callee)), call.span)
    }

    /// `result` is from `stand_in`, which the language takes only for want of an `operator` of the program's.
    pub(super) fn unless_declared(&self, operator: &str, stand_in: &str, result: Operand, span: Span) -> Operand {
        let message = format!("this uses {stand_in}, unless there is an `{operator}` that the program never uses");
        if self.frame.is_some() { result } else { doubted(result, message, span) }
    }

    /// `result` is from the built-in operator. A model is trusted to have all of its class's operators.
    pub(super) fn unless_overloaded(&self, operator: &str, types: &[Type], result: Operand, span: Span) -> Operand {
        let converts_by_model = |class: Class| {
            class.subobjects(self.db).iter().any(|(class, _)| !self.modelled_members(*class, CONVERSION).is_empty())
        };
        match types.iter().filter_map(|ty| ty.class()).all(converts_by_model) {
            true => result,
            false => self.unless_declared(operator, "a conversion and the built-in operator", result, span),
        }
    }

    /// `made` is from a constructor. Compilers also weigh the argument's conversion function, beyond the standard.
    pub(super) fn unless_converted(&self, from: Type, made: Operand, span: Span) -> Operand {
        if self.frame.is_some() || made.ty.class().is_some_and(|class| !sections_of(self.db, class).is_empty()) {
            return made;
        }
        let [from, to] = [from, made.ty].map(|ty| self.spell(ty));
        doubted(made, format!("this constructs `{to}`, unless the conversion function of `{from}` fits better"), span)
    }

    /// `alignof(x)` is the alignment of the declaration, and an operand has only a type.
    pub(super) fn doubt_alignment(&mut self, span: Span) {
        let message = "this is the alignment of the type, unless the variable or member was given its own";
        note_once(&mut self.doubts, *Diagnostic::new(Code::Assumed, message, span).help(CAN_BE_CHECKED));
    }

    /// An `auto` parameter would not convert its argument, and the debug info shows only the type that it got.
    pub(super) fn doubt_instance(&mut self, instance: Entry, args: &[Argument], span: Span) {
        let Some([written, taken]) = self.frame.is_none().then(|| converted_value(self.db, instance, args)).flatten()
        else {
            return;
        };
        let message = format!("the `{written}` argument is converted to `{taken}`, unless its parameter is `auto`");
        note_once(&mut self.doubts, *Diagnostic::new(Code::Assumed, message, span).help(CAN_BE_CHECKED));
    }

    /// The source file of the unit that alone can name the entry, unless every unit may mean the same by that name.
    fn private_source(&self, entry: Entry, home: Home) -> Option<OsString> {
        let (db, die) = (self.db, entry.die(self.db));
        let Parent::Namespace(namespace) = names::parent(db, entry) else { return None };
        let source_of =
            |module: Module, unit| Some(Path::new(module.debug_info(db)?.root(unit)?.name()?).file_name()?.to_owned());
        let is_unnamed = namespace.path(db).iter().any(|name| name == UNNAMED_NAMESPACE);
        let declared = match die.tag() {
            DW_TAG_enumerator => die.parent()?.declared_at(),
            tag if is_class_tag(tag) && is_unnamed => lookup::descriptions(db, entry).first()?.die(db).declared_at(),
            _ => die.declared_at(),
        };
        let file = declared.and_then(|at| Some(at.file.file_name()?.to_owned()));
        // A type unit names no source file, so the extension must tell one from a header.
        let is_other_source = |file: &OsString| {
            Path::new(file).extension().is_some_and(|extension| extension.as_encoded_bytes().starts_with(b"c"))
                && source_of(home.module, home.unit).is_some_and(|own| own != *file)
        };
        let source = source_of(entry.module(db), die.declaration().id().unit)
            .or_else(|| file.clone().filter(is_other_source))?;
        let is_in_source = file.as_ref() == Some(&source);
        let is_private = match die.tag() {
            DW_TAG_subprogram | DW_TAG_variable => {
                names::private_unit(db, entry).is_some() && (is_in_source || constant_value(db, entry).is_none())
            }
            DW_TAG_typedef | DW_TAG_enumerator => is_in_source,
            _ => is_in_source && is_unnamed,
        };
        is_private.then_some(source)
    }

    /// What is private to another unit answers as a convenience, but this unit may have a namesake that it never uses.
    pub(super) fn doubt_private(&mut self, entry: Entry, span: Span) {
        let db = self.db;
        let Some(home) = self.scope.home(db).filter(|_| self.frame.is_none() && self.realm() == Realm::Host) else {
            return;
        };
        let is_home = |unit| (home.module, home.unit) == (entry.module(db), unit);
        if is_home(entry.id(db).unit) || is_home(entry.die(db).declaration().id().unit) {
            return;
        }
        let Some(source) = self.private_source(entry, home) else { return };
        let (name, source) = (entry.spell(db), source.display());
        let message = format!("this is the `{name}` of {source}, unless this file has its own that it never uses");
        note_once(&mut self.doubts, *Diagnostic::new(Code::Assumed, message, span));
    }

    /// clang lists a `static`, and the variable of a `catch` or a `switch`, in a block around their own.
    /// That shows only where the block has an earlier variable of the name.
    pub(super) fn note_if_scope_may_have_ended(&mut self, found: &Found, name: &str, span: Span) {
        let db = self.db;
        let Some(taken) = found.entries.first().filter(|_| self.frame.is_none()) else { return };
        let mut blocks = self.scope.blocks(db).iter().map(|entry| scope::block(db, *entry));
        let Some((block, line)) = blocks.find_map(|block| Some((block, *block.lines.get(taken)?))) else { return };
        let is_variable = |entry: &&Entry| matches!(entry.tag(db), DW_TAG_variable | DW_TAG_formal_parameter);
        let is_earlier = |entry: &Entry| block.lines.get(entry).is_some_and(|own| *own < line);
        if block.names.get(name).into_iter().flatten().filter(is_variable).any(is_earlier) && is_variable(&taken) {
            let message = format!(
                "this is the `{name}` of line {line}, unless its scope has ended: an earlier one has the name too"
            );
            note_once(&mut self.assumed, *Diagnostic::new(Code::Assumed, message, span));
        }
    }

    /// A template does not see into a base that depends on its parameters, and the debug info does not show which do.
    /// Compiled code has the same members in scope, so it cannot check this.
    pub(super) fn note_if_base_may_be_dependent(&mut self, found: &Found, name: &str, span: Span) {
        let db = self.db;
        let Some(((class, path), home)) = found.member_of.as_ref().zip(self.scope.home(db)) else { return };
        if self.frame.is_some()
            || !path.first().is_some_and(|base| base.class.is_templated(db))
            || !class.is_templated(db)
        {
            return;
        }
        let mut outwards = std::iter::successors(Some(class.parent(db).namespace(db)), |inner| inner.parent(db));
        let Some(outer) = outwards.find(|namespace| !lookup::in_unit(db, home, *namespace, name).is_empty()) else {
            return;
        };
        let message = format!(
            "this is `this->{name}`; if that base depends on a template parameter, the compiler takes `{}::{name}`",
            outer.written(db)
        );
        note_once(&mut self.assumed, *Diagnostic::new(Code::Assumed, message, span));
    }
}
