//! From a local's declaration to its debug info, which may have it in another block, another frame, or not at all.
//!
//! clang puts a `static`, and the variable of a `catch` or a `switch`, in a block around their own. An optimiser drops
//! blocks. Both compilers move an OpenMP region into a function of its own, with only the variables that it uses.

use gimli::constants::*;
use offsight_grammar::{BinaryOp, Span};
use offsight_source::{Declaration, DeclarationKind as Kind, Key, Outline, Scope, ScopeId, ScopeKind, Traits};

use super::Written;
use super::lookup::is_of_kind;
use crate::check::Checker;
use crate::check::find::{Found, Implied, LookupKind};
use crate::check::uncaptured::not_captured;
use crate::names::{self, Namespace, Parent};
use crate::storage::constant_value;
use crate::{Code, Diagnostic, Entry, Node, Outcome, Scalar, Step, data_model, plan, scope, variable};

pub(super) fn is_block(kind: ScopeKind) -> bool {
    matches!(kind, ScopeKind::Block | ScopeKind::Control | ScopeKind::Function | ScopeKind::Lambda | ScopeKind::Region)
}

/// What lies between the stop and the scope that lookup has come to.
#[derive(Default)]
pub(super) struct Way {
    /// How many lambdas and functions were left.
    functions: u32,
    /// The regions that were left and have functions of their own.
    regions: Vec<ScopeId>,
    /// The last scope that was left, other than a template's.
    pub inner: Option<ScopeId>,
}

impl Way {
    pub fn leave(&mut self, id: ScopeId, scope: &Scope) {
        self.functions += u32::from(matches!(scope.kind, ScopeKind::Function | ScopeKind::Lambda));
        self.regions.extend(scope.flags.contains(Traits::OUTLINED).then_some(id));
        self.inner = if scope.kind == ScopeKind::Template { self.inner } else { Some(id) };
    }
}

/// Whether a region shares what no clause names, and ends before the function that started it goes on.
fn is_parallel(outline: &Outline, region: ScopeId) -> bool {
    let directive = outline.slice(outline.scope(region).clause);
    let words: Vec<&str> = directive.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    !["task", "taskloop", "target", "teams", "private", "firstprivate"].iter().any(|word| {
        words.contains(word)
            && (!word.ends_with("private") || directive.replace(' ', "").contains(&format!("default({word})")))
    })
}

/// Whether another `static` of the name shares a line with this one. Their entries then look alike.
fn has_static_twin(outline: &Outline, declaration: &Declaration) -> bool {
    let line = |own: &Declaration| outline.place(own.name).map(|(file, line)| (&file.path, line));
    let function = |own: &Declaration| {
        let mut around = outline.outwards(own.scope);
        around.find(|(_, scope)| matches!(scope.kind, ScopeKind::Function | ScopeKind::Lambda)).map(|(id, _)| id)
    };
    let is_twin = |other: &Declaration| {
        other != declaration
            && other.has(Traits::STATIC)
            && function(other) == function(declaration)
            && line(other) == line(declaration)
    };
    declaration.has(Traits::STATIC) && outline.named(declaration.key).iter().any(is_twin)
}

/// In a generic lambda of a template, g++ 12 passes over a member of an anonymous union for an outer local of its name.
fn gcc_may_pass_over(outline: &Outline, member: &Declaration) -> bool {
    let mut around = outline.outwards(member.scope).skip(1);
    let is_generic = |scope: &Scope| scope.kind == ScopeKind::Lambda && scope.flags.contains(Traits::TEMPLATE);
    member.has(Traits::ANONYMOUS)
        && around.any(|(id, scope)| is_block(scope.kind) && !outline.declared_in(id, member.key).is_empty())
        && outline.outwards(member.scope).any(|(_, scope)| is_generic(scope) && outline.is_templated(scope.parent))
}

fn only(entry: Entry) -> Found {
    Found { entries: vec![entry], ..Found::default() }
}

impl Checker<'_> {
    fn line_of(&self, entry: Entry) -> Option<u32> {
        scope::declared_line(self.db, entry)
    }

    /// Records that a name was taken for a local, which its function's text alone can confirm.
    pub(in crate::check) fn note_local(&self, name: &str, found: &Found) {
        let is_variable = |entry: &Entry| matches!(entry.tag(self.db), DW_TAG_variable | DW_TAG_formal_parameter);
        match found.entries[..] {
            [only]
                if is_variable(&only)
                    && let Some(line) = self.line_of(only) =>
            {
                self.witness.locals.borrow_mut().push((name.into(), line))
            }
            _ => self.witness.needs_outline.set(true),
        }
    }

    /// What a name is in the stopped function itself or in the `template <…>` around it.
    pub(in crate::check) fn declared_in_function<'o>(
        &self,
        outline: &'o Outline,
        name: &str,
    ) -> Option<&'o Declaration> {
        let here = self.position().offset;
        let around = outline
            .outwards(outline.scope_at(here))
            .filter(|(_, scope)| is_block(scope.kind) || scope.kind == ScopeKind::Template);
        let own = |id: ScopeId| outline.declared_in(id, Key::of(name)).iter().rfind(|own| own.point <= here);
        let imported =
            |id: ScopeId| outline.find_in(id, offsight_source::Wanted::new(Key::of(name), here, false)).pop();
        { around }.find_map(|(id, _)| own(id).or_else(|| imported(id)))
    }

    /// A function that a block declares turns argument-dependent lookup off.
    pub(in crate::check) fn is_block_function(&self, written: &Written) -> bool {
        let own = &written.declaration;
        own.kind == Kind::Function && self.outline().is_some_and(|outline| is_block(outline.scope(own.scope).kind))
    }

    /// What the frame's own blocks have under a name, innermost first.
    pub(super) fn in_frame_blocks(&self, name: &str) -> Vec<Entry> {
        // An entry without a line of its own would be taken for any namesake.
        let is_in_later_union = |entry: &Entry| {
            self.line_of(*entry).is_none() && scope::visible_from(&entry.die(self.db)) > self.scope.declared_by(self.db)
        };
        let blocks = self.scope.blocks(self.db).iter().rev();
        blocks
            .flat_map(|block| scope::block(self.db, *block).names.get(name).into_iter().flatten().rev())
            .copied()
            .filter(|entry| !is_in_later_union(entry))
            .collect()
    }

    /// The stopped function, and those that it is written in.
    pub(in crate::check) fn functions_around(&self) -> Vec<Entry> {
        let outer = self
            .scope
            .enclosing(self.db)
            .iter()
            .filter_map(|outer| if let Parent::Block(block) = outer { Some(*block) } else { None });
        self.scope
            .blocks(self.db)
            .first()
            .copied()
            .into_iter()
            .chain(outer.filter(|block| block.tag(self.db) != DW_TAG_lexical_block))
            .collect()
    }

    /// The entries of a name anywhere in a function, whatever their blocks.
    pub(in crate::check) fn anywhere_in(&self, function: Entry, name: &str) -> Vec<Entry> {
        let (db, mut found, mut pending) = (self.db, Vec::new(), vec![function]);
        for _ in 0..4096 {
            let Some(block) = pending.pop() else { break };
            found.extend(scope::block(db, block).names.get(name).into_iter().flatten());
            let inner =
                block.die(db).with_origins().flat_map(|holder| holder.children_with(|tag| tag == DW_TAG_lexical_block));
            pending.extend(inner.map(|inner| block.sibling(db, &inner)));
        }
        found
    }

    fn is_entry_of(&self, outline: &Outline, declaration: &Declaration, entry: Entry) -> bool {
        let extent = match declaration.inner().filter(|_| declaration.kind == Kind::Enumerator) {
            Some(of) => outline.scope(of).extent,
            None if declaration.kind == Kind::Variable => offsight_source::Extent {
                start: declaration.start.min(declaration.name),
                end: declaration.declarator.end,
            },
            None => declaration.extent(),
        };
        let lines = outline.lines_of(extent).zip(self.line_of(entry));
        let is_on_its_lines = lines.is_some_and(|((_, lines), line)| lines.contains(&line));
        let has_its_storage = || {
            if declaration.kind == Kind::Variable && declaration.has(Traits::STATIC) && !self.is_on_gpu() {
                let own = variable(self.db, entry);
                return !own.is_automatic() || own.storage == crate::Storage::Gone;
            }
            let is_static = entry.tag(self.db) == DW_TAG_variable && variable(self.db, entry).has_static_address();
            declaration.kind != Kind::Variable
                || !is_static
                || declaration
                    .has(Traits::STATIC | Traits::THREAD_LOCAL | Traits::EXTERN | Traits::CONST | Traits::CONSTEXPR)
                || self.is_on_gpu()
        };
        // clang may give a template's parameter the line that it has in an earlier declaration of the function.
        let is_its_parameter = entry.tag(self.db) == DW_TAG_formal_parameter
            && declaration.has(Traits::PARAMETER)
            && outline.scope(declaration.scope).kind == ScopeKind::Function
            && outline.scope(declaration.scope).extent.contains(self.position().offset);
        is_its_parameter || is_of_kind(declaration, entry.tag(self.db)) && is_on_its_lines && has_its_storage()
    }

    /// A variable in scope that the outline does not account for: one of the compiler's, or one inside the macro that the stop is in.
    pub(super) fn unwritten_local(&self, outline: &Outline, name: &str, wanted: LookupKind) -> Option<Found> {
        let (position, site) = (self.position(), self.witness.site?);
        (wanted == LookupKind::Anything && self.witness.context.is_none()).then_some(())?;
        let blocks = self.scope.blocks(self.db).iter().rev();
        let found = blocks.map(|block| self.find_in_block(*block, name, wanted)).find(|found| !found.is_empty())?;
        let entry = *found
            .entries
            .first()
            .filter(|entry| matches!(entry.tag(self.db), DW_TAG_variable | DW_TAG_formal_parameter))
            // A block has what its using-declarations name, wherever in it they stand.
            .filter(|entry| matches!(names::parent(self.db, **entry), Parent::Block(_)))?;
        let lines = outline.place(position.offset).map(|(_, first)| first..=site.line(self.db));
        if position.until > position.offset
            && lines.zip(self.line_of(entry)).is_some_and(|(lines, own)| lines.contains(&own))
        {
            let is_open = |own: &Declaration| (position.offset..position.until).contains(&own.name);
            return outline.named(Key::of(name)).iter().any(is_open).then_some(found);
        }
        let mut named = outline.named(Key::of(name)).iter().peekable();
        let is_accounted_for = named.peek().is_some() && entry.die(self.db).is_artificial()
            || named.any(|own| self.is_entry_of(outline, own, entry));
        (!is_accounted_for).then_some(found)
    }

    /// Nothing in scope has the name. The debug info may still offer a local whose block has ended.
    pub(super) fn refuse_ended_scope(&self, outline: &Outline, name: &str, span: Span) -> Outcome<()> {
        let (here, entries) = (self.position().offset, self.in_frame_blocks(name));
        let has_ended =
            |own: &&Declaration| is_block(outline.scope(own.scope).kind) && outline.scope(own.scope).extent.end <= here;
        let mut ended = outline.named(Key::of(name)).iter().filter(has_ended);
        let Some(own) = ended.find(|own| entries.first().is_some_and(|entry| self.is_entry_of(outline, own, *entry)))
        else {
            return Ok(());
        };
        Err(Diagnostic::new(
            Code::NotInScope,
            format!("the block of the `{name}` at {} has ended", outline.describe(own.name)),
            span,
        ))
    }

    /// A member's region or coroutine is a function of its own, which gets `this` only if it uses that.
    pub(in crate::check) fn dropped_this(&self, span: Span) -> Option<Box<Diagnostic>> {
        let outline = self.own_outline().filter(|_| !self.classes_around().is_empty())?;
        let is_moved = |scope: &Scope| match scope.kind {
            ScopeKind::Function => {
                outline.words(scope.extent).iter().any(|word| ["co_await", "co_yield", "co_return"].contains(word))
            }
            _ => scope.flags.contains(Traits::OUTLINED),
        };
        outline.outwards(outline.scope_at(self.position().offset)).find(|(_, scope)| is_moved(scope))?;
        let refusal = Diagnostic::new(
            Code::OptimisedOut,
            "the compiler dropped `this` here, since this code uses no member",
            span,
        );
        Some(refusal.help("name the object in a frame that has it").because(crate::Cause::NoThis))
    }

    /// A region's own copy. clang has it beside the parameter that refers to the original, and gives it no line.
    fn private_copy(&self, name: &str, declaration: &Declaration, span: Span) -> Outcome<Found> {
        let (db, entries) = (self.db, self.in_frame_blocks(name));
        if declaration.has(Traits::PARTIAL) {
            let message = format!(
                "the region has its own copy of `{name}` for a reduction, which the debug info does not describe"
            );
            return Err(Diagnostic::new(Code::OptimisedOut, message, span).help("copy it to a local in the region"));
        }
        let copies: Vec<Entry> = entries
            .iter()
            .copied()
            .filter(|entry| entry.tag(db) == DW_TAG_variable && entry.die(db).is_artificial())
            .collect();
        match (&copies[..], entries.first()) {
            ([first, second, ..], _) if names::parent(db, *first) == names::parent(db, *second) => {
                let message = format!(
                    "this function has several private copies of `{name}`, and the debug info does not show which is whose"
                );
                Err(Diagnostic::new(Code::Ambiguous, message, span).help("`offsight threads --locals` lists them all"))
            }
            ([copy, ..], _) | ([], Some(copy)) => Ok(only(*copy)),
            ([], None) => {
                let message = format!(
                    "the region has its own `{name}`, which the compiler dropped since the region does not use it"
                );
                Err(Diagnostic::new(Code::OptimisedOut, message, span))
            }
        }
    }

    /// The variable that `extern` declares in this very namespace.
    pub(super) fn find_external_variable(&self, namespace: Namespace, name: &str) -> Found {
        let (db, mut found) = (self.db, self.find_in_recorded_namespace(namespace, name, LookupKind::Anything));
        found.entries.retain(|entry| {
            entry.tag(db) == DW_TAG_variable
                && entry.die(db).is_external()
                && names::parent(db, *entry) == Parent::Namespace(namespace)
        });
        found
    }

    /// Whether a local that an earlier declaration names is hidden at the stop by a capture or a region's copy. Those are
    /// found by their names alone.
    fn has_inner_namesake(&self, outline: &Outline, declaration: &Declaration) -> bool {
        let Some(site) = self.witness.site.filter(|_| self.witness.context.is_some()) else { return false };
        let around = outline.outwards(outline.scope_at(site.position(self.db).offset));
        around.take_while(|(id, _)| *id != declaration.scope).any(|(id, scope)| {
            matches!(scope.kind, ScopeKind::Lambda | ScopeKind::Region)
                && !outline.declared_in(id, declaration.key).is_empty()
        })
    }

    pub(super) fn find_local(
        &self,
        outline: &Outline,
        name: &str,
        declaration: &Declaration,
        way: &Way,
        span: Span,
    ) -> Outcome<Found> {
        let (db, written) = (self.db, vec![Written { declaration: *declaration, class: None, is_late: false }]);
        match declaration.kind {
            Kind::Namespace => {
                let named = declaration.inner().ok_or_else(|| self.doubt_declaration(name, declaration, span))?;
                return Ok(Found {
                    implied: Some(Implied::Namespace(crate::site::namespace_of(db, outline, named))),
                    ..Found::default()
                });
            }
            Kind::Using => return Ok(Found { written, ..Found::default() }),
            // A parameter of a function whose default arguments or result are being read.
            _ if self.foreign_context().is_some() => return Err(self.doubt_declaration(name, declaration, span)),
            Kind::Variable
                if has_static_twin(outline, declaration) || self.has_inner_namesake(outline, declaration) =>
            {
                return Err(self.doubt_declaration(name, declaration, span));
            }
            Kind::Variable
                if gcc_may_pass_over(outline, declaration)
                    && self.scope.home(db).is_some_and(|it| data_model::is_from_gcc(db, it)) =>
            {
                let message =
                    format!("`{name}` is a member of an anonymous union, which g++ takes for the outer `{name}` here");
                return Err(Diagnostic::new(Code::NotInScope, message, span).help("rename one of the two"));
            }
            Kind::Private if way.functions == 0 => return self.private_copy(name, declaration, span),
            Kind::Variable if declaration.has(Traits::PACK) => {
                return self.find_pack(outline, name, declaration, way.functions > 0, span);
            }
            Kind::Variable if declaration.has(Traits::EXTERN) => {
                let around = self.namespace_around(outline, declaration.scope);
                let namespace = crate::site::namespace_of(db, outline, around);
                let found = self.find_external_variable(namespace, name);
                let is_internal = |own: &Declaration| {
                    own.has(Traits::STATIC) || own.has(Traits::CONST | Traits::CONSTEXPR) && !own.has(Traits::EXTERN)
                };
                // The compiler can make an inline variable that the program never uses.
                let is_unemitted = |own: &Declaration| {
                    own.has(Traits::INLINE)
                        && found.entries.iter().all(|entry| variable(db, *entry).storage == crate::Storage::Undefined)
                };
                // A symbol is found by its bare name only in the global namespace.
                if found.entries.is_empty() && !namespace.path(db).is_empty()
                    || outline
                        .declared_in(around, declaration.key)
                        .iter()
                        .any(|own| is_internal(own) || is_unemitted(own))
                {
                    return Err(self.doubt_declaration(name, declaration, span));
                }
                return Ok(Found { written, ..found });
            }
            _ => {}
        }
        let is_own = |entry: &Entry| self.is_entry_of(outline, declaration, *entry);
        let own_blocks = self.in_frame_blocks(name);
        let is_variable = matches!(declaration.kind, Kind::Variable | Kind::Private);
        // An inner lambda's init-capture may have the name and the line of an outer one's.
        let recorded = own_blocks.iter().copied().filter(|_| way.functions == 0).find(is_own);
        let made_up = || own_blocks.iter().copied().find(|entry| is_variable && entry.die(db).is_artificial());
        if let Some(entry) = recorded.or_else(made_up) {
            return Ok(Found { written, ..only(entry) });
        }
        let in_union = || {
            self.scope
                .blocks(db)
                .iter()
                .rev()
                .map(|block| self.find_in_block(*block, name, LookupKind::Anything))
                .find(|found| found.inside.is_some())
        };
        let in_closure = || {
            self.find_capture(name).filter(|_| {
                is_variable && (way.functions > 0 || outline.scope(declaration.scope).kind == ScopeKind::Lambda)
            })
        };
        if let Some(found) = if declaration.has(Traits::ANONYMOUS) { in_union() } else { in_closure() } {
            return Ok(found);
        }
        let functions = self.functions_around();
        let elsewhere = functions
            .iter()
            .find_map(|function| Some((*function, self.anywhere_in(*function, name).into_iter().find(is_own)?)));
        match elsewhere {
            Some((_, entry))
                if !is_variable
                    && (entry.realm(db) == self.realm()
                        || declaration.kind == Kind::Enumerator
                        || declaration.kind == Kind::Enum) =>
            {
                return Ok(Found { written, ..only(entry) });
            }
            Some((_, entry))
                if is_variable
                    && entry.realm(db) == self.realm()
                    && !variable(db, entry).is_automatic()
                    && declaration.has(Traits::STATIC | Traits::THREAD_LOCAL) =>
            {
                return Ok(Found { written, ..only(entry) });
            }
            _ if !is_variable || self.helper().written_constant(&written[0], span).is_some() => {
                return Ok(Found { written, ..Found::default() });
            }
            Some((function, entry)) if way.functions == 0 && !way.regions.is_empty() => {
                return self.shared_by_region(outline, name, way, function, entry, span);
            }
            Some((_, entry)) if way.functions > 0 && entry.realm(db) == self.realm() => {
                // `sizeof` and `decltype` need no capture, unless a length is in the other frame too.
                if self.witness.is_unevaluated && variable(db, entry).ty.without_reference(db).size(db).is_some() {
                    return Ok(only(entry));
                }
                let has_value = constant_value(db, entry).is_some();
                return self
                    .without_frame(only(entry), name, span)
                    .or_else(|refusal| self.unless_constant(name, declaration, refusal, has_value, span));
            }
            _ => {}
        }
        let refusal = match way.functions {
            0 => {
                let message = format!(
                    "`{name}` is the local of {}, which has no place at this point of the code",
                    outline.describe(declaration.name)
                );
                Diagnostic::new(Code::OptimisedOut, message, span).help("build with `-O0`, or stop where it is used")
            }
            _ => not_captured(name, span),
        };
        self.unless_constant(name, declaration, refusal, false, span)
    }

    /// The compiler knows a constant's value without a frame.
    fn unless_constant(
        &self,
        name: &str,
        declaration: &Declaration,
        refusal: Box<Diagnostic>,
        has_value: bool,
        span: Span,
    ) -> Outcome<Found> {
        if has_value
            || declaration.has(Traits::CONSTEXPR)
            || declaration.has(Traits::CONST) && declaration.has(Traits::STATIC)
        {
            return Err(self.doubt_declaration(name, declaration, span));
        }
        Err(refusal)
    }

    /// The length of a local array whose own entry gives none. g++ leaves it in the frame that started a region.
    /// `None` if the name is no local's.
    pub(in crate::check) fn length_around_region(&self, name: &str, span: Span) -> Option<Outcome<Node>> {
        let db = self.db;
        self.in_frame_blocks(name).first().filter(|own| self.frame.is_none() && !own.die(db).is_declaration())?;
        let find = || {
            let outline = self.own_outline().filter(|_| self.witness.context.is_none())?;
            let (declaration, mut way) = (self.declared_in_function(outline, name)?, Way::default());
            let around = outline.outwards(outline.scope_at(self.position().offset));
            around.take_while(|(id, _)| *id != declaration.scope).for_each(|(id, scope)| way.leave(id, scope));
            (way.functions == 0 && matches!(way.regions[..], [region] if is_parallel(outline, region))).then_some(())?;
            let function = *self.functions_around().get(1)?;
            let entry = self
                .anywhere_in(function, name)
                .into_iter()
                .find(|own| self.is_entry_of(outline, declaration, *own))?;
            let (variable, is_last_index) = crate::storage::length_of(db, entry)?;
            let stored = plan::load_word(Step::OuterVariable { variable, function, span }.into(), span);
            Some(plan::binary(BinaryOp::Add, Scalar::U64, stored, plan::constant(is_last_index.into()), span))
        };
        Some(find().ok_or_else(|| {
            Diagnostic::new(
                Code::OptimisedOut,
                format!("the debug info does not give the length of `{name}` here"),
                span,
            )
            .help("write out the expression that it was declared with")
        }))
    }

    /// A `parallel` region shares the variables that no clause names. Those that it never uses are in the frame that started it.
    fn shared_by_region(
        &self,
        outline: &Outline,
        name: &str,
        way: &Way,
        function: Entry,
        entry: Entry,
        span: Span,
    ) -> Outcome<Found> {
        match way.regions[..] {
            [region] if is_parallel(outline, region) && self.scope.blocks(self.db).first() != Some(&function) => {
                Ok(Found { implied: Some(Implied::InOuterFrame { variable: entry, function }), ..Found::default() })
            }
            _ => {
                let message =
                    format!("`{name}` is a local of the function around this region, which the region does not use");
                Err(Diagnostic::new(Code::NotInScope, message, span)
                    .help("choose that function's frame, if it is still on a stack"))
            }
        }
    }
}
