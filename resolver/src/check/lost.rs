//! Without the source: where the binary itself shows that a name may mean something else.
//!
//! Such a name is refused, with a spelling that settles it. What leaves no trace in the binary cannot be noticed.

use gimli::constants::*;
use offsight_grammar::Span;

use super::Checker;
use super::find::{Found, LookupKind};
use crate::class::described_layout;
use crate::names::{self, Parent};
use crate::outer::caught_variables;
use crate::{Class, Code, Diagnostic, Entry, Outcome, lookup, scope, variable};

fn in_doubt(message: String, spelling: String, span: Span) -> Outcome<()> {
    Err(Diagnostic::new(Code::Ambiguous, message, span)
        .help(spelling)
        .help("with the source and its compiler, this is settled"))
}

impl Checker<'_> {
    /// What the stop's own unit has of this name at namespace scope, as it can be written.
    fn outer_namesake(&self, name: &str) -> Option<String> {
        let (db, home) = (self.db, self.scope.home(self.db)?);
        let mut outwards =
            std::iter::successors(Some(self.scope.enclosing(db).first()?.namespace(db)), |inner| inner.parent(db));
        outwards
            .find(|namespace| !lookup::in_unit(db, home, *namespace, name).is_empty())
            .map(|outer| format!("{}::{name}", outer.written(db)))
    }

    fn classes_in_scope(&self) -> impl Iterator<Item = Class> {
        self.scope
            .enclosing(self.db)
            .iter()
            .filter_map(|outer| if let Parent::Class(class) = outer { Some(*class) } else { None })
    }

    /// clang lists a `static`, and the variable of a `catch` or a `switch`, in a block around their own.
    fn refuse_lost_block(&self, taken: Entry, name: &str, span: Span) -> Outcome<()> {
        let db = self.db;
        let mut blocks = self.scope.blocks(db).iter().map(|entry| scope::block(db, *entry));
        let Some((block, line)) = blocks.find_map(|block| Some((block, *block.lines.get(&taken)?))) else {
            return Ok(());
        };
        let is_variable = |entry: &&Entry| matches!(entry.tag(db), DW_TAG_variable | DW_TAG_formal_parameter);
        let others: Vec<&Entry> =
            block.names.get(name).into_iter().flatten().filter(is_variable).filter(|other| **other != taken).collect();
        let message = |other: &str| {
            format!(
                "`{name}` may be the one of line {line} or {other}: the debug info does not show where its block ends"
            )
        };
        let is_copy = |entry: Entry| entry.tag(db) == DW_TAG_variable && entry.die(db).is_artificial();
        if others.iter().any(|other| block.lines.get(other).is_some_and(|own| *own < line)) {
            return in_doubt(message("an earlier one"), "list the frame's locals to see both".into(), span);
        }
        if others.iter().any(|other| is_copy(**other) != is_copy(taken) && block.lines.get(other) == Some(&line)) {
            let message = format!(
                "`{name}` may be the region's private copy or the shared one: the debug info does not show where the copy holds"
            );
            return in_doubt(message, "list the frame's locals to see both".into(), span);
        }
        let is_caught = || {
            self.scope
                .blocks(db)
                .first()
                .is_some_and(|function| caught_variables(db, *function).contains(&taken.id(db)))
        };
        let is_member = || {
            self.classes_in_scope().any(|class| {
                self.find_member(class, name, LookupKind::Anything, span).is_ok_and(|found| !found.is_empty())
            })
        };
        match (scope::is_clangs_variable(db, taken) && (variable(db, taken).has_static_address() || is_caught()))
            .then(|| if is_member() { Some(format!("this->{name}")) } else { self.outer_namesake(name) })
            .flatten()
        {
            Some(other) => in_doubt(
                message(&format!("`{other}`")),
                format!("write `{other}` for that one, or list the frame's locals for the other"),
                span,
            ),
            None => Ok(()),
        }
    }

    /// A template does not see into a base that depends on its parameters, and the debug info does not show which do.
    fn refuse_dependent_base(&self, found: &Found, name: &str, span: Span) -> Outcome<()> {
        let db = self.db;
        let may_depend = found.member_of.as_ref().is_some_and(|(class, path)| {
            class.is_templated(db) && path.first().is_some_and(|base| base.class.is_templated(db))
        });
        let Some(other) = may_depend.then(|| self.outer_namesake(name)).flatten() else { return Ok(()) };
        let message =
            format!("`{name}` is the base's member, or `{other}` if that base depends on a template parameter");
        in_doubt(message, format!("write `this->{name}` or `{other}`"), span)
    }

    /// Something nearer than a namespace may have the name: a base that has no definition, or a block around an OpenMP region.
    fn refuse_if_hidden(&self, entry: Entry, name: &str, span: Span) -> Outcome<()> {
        let db = self.db;
        let Parent::Namespace(namespace) = names::parent(db, entry) else { return Ok(()) };
        let other = format!("{}::{name}", namespace.written(db));
        // The standard library's classes have only reserved names and its own.
        let is_unknown = |class: &Class| {
            described_layout(db, *class).is_none()
                && class.parent(db).namespace(db).path(db).first().is_none_or(|top| top != "std")
        };
        if let Some(base) =
            self.classes_in_scope().flat_map(|class| class.subobjects(db)).map(|(base, _)| *base).find(is_unknown)
        {
            let message = format!(
                "`{name}` may be a member of `{}`, which the debug info does not define",
                self.spell(base.into())
            );
            return in_doubt(message, format!("write `{other}` for the one outside the class"), span);
        }
        let is_region = self.scope.blocks(db).first().is_some_and(|function| {
            function.die(db).is_artificial()
                && function.die(db).name().is_some_and(|name| name.contains(".omp_outlined"))
        });
        if is_region
            && self.functions_around().iter().skip(1).any(|function| !self.anywhere_in(*function, name).is_empty())
        {
            return in_doubt(
                format!("`{name}` may be a local of the function around this region"),
                format!("write `{other}` for the one outside it"),
                span,
            );
        }
        Ok(())
    }

    /// g++ 12 does not name a function's parameter pack. One is commonly named after its types, as in `Args... args`.
    fn refuse_unnamed_pack(&self, found: &Found, name: &str, span: Span) -> Outcome<()> {
        let db = self.db;
        let is_outer_variable = |entry: &Entry| {
            matches!(entry.tag(db), DW_TAG_variable | DW_TAG_member | DW_TAG_enumerator) && !entry.is_plain_local(db)
        };
        let is_value = found.field.is_some() && found.inside.is_none() || found.entries.iter().any(is_outer_variable);
        let Some(function) = self.scope.blocks(db).first().filter(|_| is_value) else { return Ok(()) };
        let is_namesake = |(own, entries): (&String, &Vec<Entry>)| {
            own.trim_start_matches('_').eq_ignore_ascii_case(name.trim_start_matches('_'))
                && entries.iter().any(|entry| entry.tag(db) == DW_TAG_GNU_template_parameter_pack)
        };
        if !scope::block(db, *function).names.iter().any(is_namesake) || self.scope.unnamed_packs(db).is_empty() {
            return Ok(());
        }
        let other = if found.member_of.is_some() { Some(format!("this->{name}")) } else { self.outer_namesake(name) };
        let other = other.unwrap_or_else(|| format!("::{name}"));
        let message = format!("`{name}` may be this function's parameter pack, which the debug info does not name");
        in_doubt(message, format!("write `{other}` for the one outside the function"), span)
    }

    pub(super) fn refuse_if_a_scope_was_lost(&self, found: &Found, name: &str, span: Span) -> Outcome<()> {
        if self.frame.is_some() || self.witness.site.is_some() {
            return Ok(());
        }
        self.refuse_dependent_base(found, name, span)?;
        self.refuse_unnamed_pack(found, name, span)?;
        match found.entries.first().filter(|_| found.member_of.is_none()) {
            Some(&entry) if entry.tag(self.db) != DW_TAG_namespace => {
                self.refuse_lost_block(entry, name, span)?;
                if entry.is_plain_local(self.db) { Ok(()) } else { self.refuse_if_hidden(entry, name, span) }
            }
            _ => Ok(()),
        }
    }
}
