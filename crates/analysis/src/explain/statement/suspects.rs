//! The parts whose values would explain a symptom, and the choice among them.

use std::ops::Range;

use offsight_eval::Value;
use offsight_grammar::{BinaryOp, Expr, ExprKind, UnaryOp};
use offsight_resolver::{Code, Kind, Step, Type};

use super::Symptom;
use super::effects::descendants;
use super::walk::{Part, Use, Walk, is_like_macro};
use crate::explain::memory::{Failed, PAGE, is_unmapped, word};
use crate::explain::wording::{counted, one_line};

/// The C library's functions that take no null pointer.
const TAKE_NO_NULL: [&str; 33] = [
    "atof",
    "atoi",
    "atol",
    "fclose",
    "feof",
    "fgetc",
    "fgets",
    "fputc",
    "fputs",
    "fread",
    "fseek",
    "ftell",
    "fwrite",
    "getc",
    "memchr",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "puts",
    "strcasecmp",
    "strcat",
    "strchr",
    "strcmp",
    "strcpy",
    "strdup",
    "strlen",
    "strncat",
    "strncmp",
    "strncpy",
    "strnlen",
    "strrchr",
    "strstr",
];
/// Those that change nothing.
const ONLY_READ: [&str; 6] = ["memcmp", "strchr", "strcmp", "strlen", "strncmp", "strstr"];
/// How far below a pointer a function may read, for an allocator's header or an aligned vector.
const BELOW: u64 = 64;
const BLOCK_ALIGNMENT: u64 = 16;

/// How sure it is that a suspect's operation ran with that value.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Evidence {
    /// Its value is unknown, and would explain the fault.
    Supposed,
    /// Its value explains the fault, if the operation ran.
    Possible,
    Certain,
}

pub(super) struct Suspect {
    pub expression: String,
    pub value: String,
    pub verdict: String,
    /// Its bytes in the file.
    pub span: Option<Range<usize>>,
    pub note: Option<String>,
    pub is_null: bool,
    pub evidence: Evidence,
    /// The line table points into the operation.
    pub is_at_column: bool,
    /// The operation reads or writes as the fault did.
    pub is_same_way: bool,
    /// The fault is in a library, and another operation of the statement may have led there.
    pub has_rival: bool,
    pub address: Option<u64>,
}

#[derive(Default)]
pub(super) struct Suspects {
    pub all: Vec<Suspect>,
    /// How many operations could be the one at fault without leaving a suspect.
    pub unknown: usize,
    /// A function of the program's may have changed the values since.
    pub has_calls: bool,
    /// Words for the first part that lies at the address, and of which no operand can be blamed.
    pub unblamed: Option<String>,
}

impl Suspects {
    /// The one culprit, unless the evidence leaves a choice.
    pub fn culprit(mut self, is_unoptimised: bool) -> Option<Suspect> {
        let are_one = |all: &[Suspect]| {
            all.windows(2).all(|pair| (&pair[0].expression, &pair[0].value) == (&pair[1].expression, &pair[1].value))
        };
        let filters: [&dyn Fn(&Suspect) -> bool; 3] =
            [&|suspect| suspect.is_same_way, &|suspect| suspect.is_at_column && is_unoptimised, &|suspect| {
                suspect.evidence == Evidence::Certain && !self.has_calls
            }];
        for is_better in filters {
            if !are_one(&self.all) && self.all.iter().any(is_better) {
                self.all.retain(is_better);
            }
        }
        if !are_one(&self.all) {
            return None;
        }
        let is_alone = self.unknown == 0;
        self.all.into_iter().find(|suspect| match suspect.evidence {
            Evidence::Supposed => is_alone && is_unoptimised,
            // No two pointers lead to one wild address by chance.
            _ if suspect.address.is_some_and(|address| address >= PAGE) && !suspect.is_null => true,
            _ if suspect.has_rival => suspect.is_at_column && is_unoptimised,
            Evidence::Certain if !self.has_calls => true,
            _ => is_alone || suspect.is_at_column && is_unoptimised,
        })
    }
}

/// The object of a member function's call, and whether an arrow follows it.
type Receiver<'a> = (&'a Expr, bool);

/// The function's name, its object and its arguments.
fn callee_of(expr: &Expr) -> Option<(&str, Option<Receiver<'_>>, &[Expr])> {
    let ExprKind::Call(callee, arguments) = &expr.kind else { return None };
    Some(match &callee.kind {
        ExprKind::Name(name) => (&name.last().identifier, None, arguments),
        ExprKind::Member { object, arrow, member } => (&member.last().identifier, Some((object, *arrow)), arguments),
        _ => ("", None, arguments),
    })
}

impl<'a> Walk<'a> {
    pub fn spelling(&self, expr: &Expr) -> String {
        one_line(self.parsed.text.get(expr.without_parens().span.range()).unwrap_or_default())
    }

    pub fn span(&self, expr: &Expr) -> Range<usize> {
        let own = expr.without_parens().span.range();
        self.parsed.start + own.start..self.parsed.start + own.end
    }

    pub fn show(&self, value: &Value) -> Option<String> {
        self.context.evaluator().show(value, None).ok()
    }

    pub fn suspect(&self, expr: &Expr, value: String, verdict: String) -> Suspect {
        let (expression, span, evidence) = (self.spelling(expr), Some(self.span(expr)), Evidence::Certain);
        let (note, address, is_null, is_at_column, is_same_way, has_rival) = (None, None, false, false, true, false);
        Suspect {
            expression,
            value,
            verdict,
            span,
            note,
            is_null,
            evidence,
            is_at_column,
            is_same_way,
            has_rival,
            address,
        }
    }

    pub fn suspect_part(&self, part: &Part<'_>, verdict: String) -> Option<Suspect> {
        Some(self.suspect(part.expr, self.show(part.value()?)?, verdict))
    }

    /// Notes what an operation says. `None` means that it may be at fault, and that nothing can be blamed.
    fn add(&self, operation: &Part<'_>, suspect: Option<Suspect>, found: &mut Suspects) {
        let Some(mut suspect) = suspect else { return found.unknown += 1 };
        if suspect.evidence == Evidence::Certain && (!operation.is_reached || operation.is_unsettled) {
            suspect.evidence = Evidence::Possible;
        }
        suspect.is_at_column = self.anchor.is_some_and(|anchor| operation.expr.span.range().contains(&anchor));
        found.all.push(suspect);
    }

    /// `deletes` says that the whole expression is the operand of `delete`.
    pub fn gather(&self, symptom: &Symptom, deletes: bool, found: &mut Suspects) {
        found.unknown += usize::from(!self.is_complete || self.parsed.is_piece);
        for part in self.parts.iter().filter(|part| !part.is_cut_off) {
            found.has_calls |= matches!(part.expr.kind, ExprKind::Call(..)) && part.probe.is_none();
            let is_deleted = deletes && std::ptr::eq(part.expr, self.parsed.tree.without_parens());
            let known = found.all.len();
            match *symptom {
                Symptom::Access { address, is_write } => {
                    self.try_access(part, address, is_write, found);
                    address.inspect(|address| {
                        self.try_objects(part, is_deleted, Failed { address: *address, is_write }, found)
                    });
                }
                Symptom::AccessInCall(failed) => {
                    self.try_access(part, Some(failed.address), None, found);
                    self.try_objects(part, is_deleted, failed, found);
                    self.try_arguments(part, is_deleted, failed, found);
                    // What the callee loads is unknown, so nothing follows from the rest being in order.
                    found.all.retain(|suspect| suspect.evidence > Evidence::Supposed);
                }
                Symptom::Jump(address) => self.try_call(part, is_deleted, address, found),
                Symptom::Division { divisor, is_floating } => self.try_division(part, divisor, is_floating, found),
                Symptom::Assertion => self.try_assertion(part, found),
                Symptom::OutOfRange { is_thrown } => self.try_index(part, is_thrown, found),
                Symptom::FreedTwice | Symptom::NoBlock => self.try_free(part, is_deleted, symptom, found),
                Symptom::Lock(address, ref verdict) => self.try_lock(part, address, verdict, found),
            }
            if matches!(symptom, Symptom::AccessInCall(_) | Symptom::OutOfRange { .. }) {
                found.all.iter_mut().skip(known).for_each(|suspect| suspect.has_rival = self.has_rival(part));
            }
        }
    }

    /// Whether an operation beside this one may have entered a library and failed there.
    fn has_rival(&self, operation: &Part<'_>) -> bool {
        let own = operation.expr.span.range();
        self.parts.iter().any(|other| {
            let theirs = other.expr.span.range();
            let may_fail = match other.expr.kind {
                ExprKind::Call(..) => other.probe.is_none() || other.refusal.is_some(),
                ExprKind::Unary(UnaryOp::Deref, _) | ExprKind::Member { arrow: true, .. } => other.refusal.is_some(),
                _ => false,
            };
            may_fail && (theirs.end <= own.start || own.end <= theirs.start)
        })
    }

    fn try_free(&self, part: &Part<'a>, is_deleted: bool, symptom: &Symptom, found: &mut Suspects) {
        let pointer = match callee_of(part.expr) {
            _ if is_deleted => Some(part),
            Some(("free" | "realloc", None, [pointer, ..])) => self.part(pointer),
            _ => return,
        };
        let verdict = match symptom {
            Symptom::FreedTwice => Some("was freed before"),
            // The allocator says the same of a good block whose header was overrun.
            _ => pointer
                .and_then(Part::word)
                .filter(|it| self.is_no_block(*it))
                .map(|_| "points to no block that the allocator knows"),
        };
        let suspect = pointer.zip(verdict).and_then(|(pointer, verdict)| self.suspect_part(pointer, verdict.into()));
        self.add(part, suspect, found);
    }

    fn is_no_block(&self, pointer: u64) -> bool {
        let process = self.context.process;
        let top = self.context.frame.registers().word(process.machine.stack_pointer);
        !pointer.is_multiple_of(BLOCK_ALIGNMENT)
            || process.module_at(pointer).is_some()
            || top.zip(self.context.frame.cfa(process)).is_some_and(|(top, end)| (top..end).contains(&pointer))
    }

    fn try_access(&self, part: &Part<'a>, address: Option<u64>, is_write: Option<bool>, found: &mut Suspects) {
        use ExprKind::{Call, Member, Name, Subscript, Unary};
        let may_load =
            matches!(part.expr.kind, Name(_) | Member { .. } | Subscript(..) | Unary(UnaryOp::Deref, _) | Call(..));
        if !may_load || part.usage == Use::Place || matches!(part.ty(), Some(Type { kind: Kind::Array(..), .. })) {
            return;
        }
        if !part.fails && part.value().is_none() {
            return self.try_unknown(part, address, found);
        }
        let Some(extent) = self.extent(part) else { return };
        let Some(address) = address.or(part.fails.then_some(extent.start)).filter(|it| extent.contains(it)) else {
            return;
        };
        let failed = &Failed { address, is_write };
        let suspect = self.blame_place(part.expr, failed).or_else(|| self.blame_owner(part, failed));
        if suspect.is_none() && part.fails {
            let why =
                part.refusal.as_ref().filter(|it| it.code == Code::OutOfRange).map(|it| format!(": {}", it.message));
            let note = format!("`{}` would be at {address:#x}{}", self.spelling(part.expr), why.unwrap_or_default());
            found.unblamed.get_or_insert(note);
        }
        let suspect = suspect.map(|suspect| Suspect {
            address: Some(address),
            // An object may be passed by reference, and not be read here.
            evidence: if part.ty().is_some_and(Type::is_scalar) { Evidence::Certain } else { Evidence::Possible },
            is_same_way: part.usage == Use::Update || is_write.is_none_or(|it| it == (part.usage == Use::Write)),
            ..suspect
        });
        self.add(part, suspect, found);
    }

    /// An access whose place cannot be worked out, as through the result of a call.
    fn try_unknown(&self, part: &Part<'a>, address: Option<u64>, found: &mut Suspects) {
        let is_in_register = part.refusal.as_ref().is_some_and(|refusal| refusal.code == Code::OptimisedOut);
        let mut place = part.expr;
        while let ExprKind::Member { object, arrow: false, .. } = &place.kind {
            place = object.without_parens();
        }
        let pointer = match &place.kind {
            ExprKind::Member { object, .. }
            | ExprKind::Unary(UnaryOp::Deref, object)
            | ExprKind::Subscript(object, _) => object,
            // A name that cannot be resolved is a function's, a stream's, or a macro.
            ExprKind::Name(_) if is_in_register || part.plan.is_none() && !is_like_macro(place) => return,
            // Only a reference that it returns is loaded here.
            ExprKind::Call(..)
                if part.plan.as_ref().is_some_and(|plan| {
                    (plan.ty.is_scalar() || plan.ty.kind == Kind::Void) && !matches!(*plan.root, Step::Load { .. })
                }) =>
            {
                return;
            }
            ExprKind::Call(callee, _)
                if part.plan.is_none()
                    && !is_like_macro(callee)
                    && self.parts.last().is_some_and(|root| std::ptr::eq(root, part)) =>
            {
                return;
            }
            _ => return self.add(part, None, found),
        };
        let supposed = || {
            let pointer = self.part(pointer).filter(|pointer| pointer.value().is_none())?;
            pointer.ty()?.pointee(self.context.db)?;
            Some((pointer, self.suppose(part.expr, pointer, 0)?.last_load.filter(|load| load.start < PAGE)?))
        };
        match address.zip(supposed()) {
            Some((address, (pointer, load))) if load.contains(&address) => {
                let null = self.suppose(pointer.expr, pointer, 0).and_then(|probe| self.show(&probe.value?));
                let suspect = null.map(|null| self.suspect(pointer.expr, null, "is null".into()));
                let suspect = suspect.map(|it| Suspect { is_null: true, evidence: Evidence::Supposed, ..it });
                self.add(part, suspect, found);
            }
            // No pointer that was ever valid leads into the first page.
            Some((..PAGE, _)) => {}
            _ => self.add(part, None, found),
        }
    }

    /// The pointer to, and the address and the type of, the object whose member is called or which is deleted.
    fn receiver(&self, part: &'_ Part<'a>, is_deleted: bool) -> Option<(&Part<'a>, u64, Type)> {
        let (object, is_pointer) = if is_deleted { (part.expr, true) } else { callee_of(part.expr)?.1? };
        let object = self.part(object)?;
        if !is_pointer {
            return Some((object, object.word()?, object.ty()?));
        }
        let pointee = self.probe(&format!("*({})", self.text(object.expr)))?;
        Some((object, pointee.word?, pointee.value?.ty()))
    }

    /// A member function of an object that is not there, or a virtual one of an object that is no more.
    fn try_objects(&self, part: &Part<'a>, is_deleted: bool, failed: Failed, found: &mut Suspects) {
        let Some((object, start, ty)) = self.receiver(part, is_deleted).filter(|_| !part.fails) else { return };
        let suspect = if failed.address.wrapping_sub(start) < ty.size(self.context.db).unwrap_or(0) {
            let is_pointer = is_deleted || callee_of(part.expr).is_some_and(|(_, it, _)| it.is_some_and(|it| it.1));
            if is_pointer { self.blame_pointer(object.expr, &failed) } else { self.blame_place(object.expr, &failed) }
        } else {
            let is_slot = |table: &u64| failed.address.wrapping_sub(table.wrapping_sub(BELOW)) < PAGE;
            let Some(table) = self.lost_vtable(start, ty).filter(is_slot) else { return };
            self.suspect_object(object, table)
        };
        // The function need not use its object.
        let evidence = Evidence::Possible;
        self.add(part, suspect.map(|suspect| Suspect { address: Some(failed.address), evidence, ..suspect }), found);
    }

    /// An object's pointer to its virtual functions, if that leads into no module.
    fn lost_vtable(&self, object: u64, ty: Type) -> Option<u64> {
        let table =
            word(self.context, object).filter(|_| ty.class().is_some_and(|class| class.has_vtable(self.context.db)))?;
        // A snapshot lacks the runtime's modules, but knows what was mapped.
        let is_lost = self.context.process.module_at(table).is_none()
            && (!self.context.is_snapshot() || is_unmapped(self.context, table));
        is_lost.then_some(table)
    }

    fn suspect_object(&self, object: &Part<'_>, table: u64) -> Option<Suspect> {
        let verdict = format!("leads to an object that was freed or overwritten: its vtable pointer is {table:#x}");
        let value = self.show(object.value()?).or_else(|| Some(format!("@{:#x}", object.word()?)))?;
        Some(self.suspect(object.expr, value, verdict))
    }

    /// A pointer that the function at fault was given.
    fn try_arguments(&self, part: &Part<'a>, is_deleted: bool, failed: Failed, found: &mut Suspects) {
        let (name, arguments) = match callee_of(part.expr) {
            _ if is_deleted => ("", std::slice::from_ref(part.expr)),
            Some((name, _, arguments)) => (name, arguments),
            None => return,
        };
        for (index, argument) in arguments.iter().enumerate().filter_map(|(at, it)| Some((at, self.part(it)?))) {
            let takes_no_null = TAKE_NO_NULL.contains(&name) || index == 0 && matches!(name, "fprintf" | "fscanf");
            match argument.word() {
                _ if argument.ty().is_some_and(|ty| !matches!(ty.kind, Kind::Pointer(_))) => {}
                None if takes_no_null => self.add(part, None, found),
                Some(pointer)
                    if (takes_no_null || pointer >= PAGE)
                        && failed.address.wrapping_sub(pointer.wrapping_sub(BELOW)) < PAGE
                        && (is_unmapped(self.context, pointer) || failed.address == pointer) =>
                {
                    let suspect = self.blame_pointer(argument.expr, &failed);
                    self.add(part, suspect.map(|suspect| Suspect { address: Some(failed.address), ..suspect }), found);
                }
                _ => {}
            }
        }
    }

    fn try_call(&self, part: &Part<'a>, is_deleted: bool, address: u64, found: &mut Suspects) {
        if let Some((object, start, ty)) = self.receiver(part, is_deleted)
            && let Some(table) = self.lost_vtable(start, ty)
        {
            return self.add(part, self.suspect_object(object, table), found);
        }
        let ExprKind::Call(callee, _) = &part.expr.kind else { return };
        let callee = match &callee.without_parens().kind {
            ExprKind::Unary(UnaryOp::Deref, pointer) => pointer,
            _ => callee,
        };
        let pointer = self.probe(&self.text(callee)).and_then(|probe| probe.word.zip(probe.value));
        let Some((_, value)) = pointer.filter(|(it, value)| *it == address && value.ty().is_scalar()) else { return };
        let verdict = if address == 0 { "is null".into() } else { format!("is {address:#x}, where there is no code") };
        let suspect = self.show(&value).map(|value| self.suspect(callee, value, verdict));
        self.add(part, suspect.map(|it| Suspect { is_null: address == 0, address: Some(address), ..it }), found);
    }

    fn try_division(&self, part: &Part<'a>, wanted: i64, is_floating: bool, found: &mut Suspects) {
        use BinaryOp::{Div, Rem};
        let (dividend, divisor) = match &part.expr.kind {
            ExprKind::Binary(Div | Rem, a, b) | ExprKind::Assign(Some(Div | Rem), a, b) => (self.part(a), self.part(b)),
            ExprKind::Call(callee, _) if is_like_macro(callee) && part.value().is_none() => {
                return self.add(part, None, found);
            }
            _ => return,
        };
        let db = self.context.db;
        let is_float =
            |part: Option<&Part<'_>>| part.and_then(|it| it.ty()?.representation(db)).is_some_and(|it| it.is_float());
        let Some(divisor) = divisor.filter(|_| (is_float(dividend) || is_float(divisor)) == is_floating) else {
            return;
        };
        let verdict = if wanted == 0 { "is zero" } else { "is -1, so the quotient overflows" }.to_string();
        let suspect = match divisor.value().and_then(|value| self.context.evaluator().scalar(value)) {
            Some(number) if number.parse() == Ok(wanted as f64) => self.suspect_part(divisor, verdict),
            Some(_) => return,
            None if is_floating || divisor.value().is_some() => None,
            None => Some(Suspect {
                evidence: Evidence::Supposed,
                ..self.suspect(divisor.expr, wanted.to_string(), verdict)
            }),
        };
        self.add(part, suspect, found);
    }

    /// Whether running `later` may have changed what `first` reads, so that it only seems false now.
    fn may_undo(&self, later: &Expr, first: &Expr) -> bool {
        let reads = descendants(first);
        let is_private = |read: &&Expr| match read.kind {
            ExprKind::Name(_) => read.identifier().is_some_and(|name| self.is_local(name)),
            ExprKind::Unary(UnaryOp::Deref, _)
            | ExprKind::Member { .. }
            | ExprKind::Subscript(..)
            | ExprKind::Call(..) => false,
            _ => true,
        };
        let is_read = |name: &str| reads.iter().any(|read| read.identifier() == Some(name));
        descendants(later).into_iter().any(|call| {
            let Some((name, _, arguments)) = callee_of(call) else { return false };
            let is_lent = |argument: &Expr| match &argument.kind {
                ExprKind::Unary(UnaryOp::AddressOf, object) => object.identifier().is_some_and(is_read),
                _ => argument.identifier().is_some_and(is_read),
            };
            // A local that is called is a lambda, which may have captured anything.
            let reaches = !reads.iter().all(is_private) || self.is_local(name) || arguments.iter().any(is_lent);
            reaches && !ONLY_READ.contains(&name) && self.probe(&self.text(call)).is_none()
        })
    }

    fn try_assertion(&self, part: &Part<'a>, found: &mut Suspects) {
        let Some(("assert", None, [whole])) = callee_of(part.expr) else { return };
        let mut condition = whole.without_parens();
        while let ExprKind::Binary(BinaryOp::And, first, second) = &condition.kind {
            condition = match self.truth(first) {
                Some(true) => second.without_parens(),
                Some(false) if !self.may_undo(second, first) => first.without_parens(),
                _ => return,
            };
        }
        if self.truth(condition) == Some(false) && !matches!(condition.kind, ExprKind::Literal(_)) {
            let Some(own) = self.part(condition) else { return };
            let is_pointer = own.ty().is_some_and(|ty| matches!(ty.kind, Kind::Pointer(_)));
            self.add(part, self.suspect_part(own, if is_pointer { "is null" } else { "is false" }.into()), found);
        }
    }

    fn try_index(&self, part: &Part<'a>, is_thrown: bool, found: &mut Suspects) {
        let (base, index) = match (&part.expr.kind, callee_of(part.expr)) {
            (ExprKind::Subscript(base, indices), _) if !is_thrown && indices.len() == 1 => (&**base, &indices[0]),
            (_, Some(("at", Some((base, _)), [index]))) if is_thrown => (base, index),
            _ => return,
        };
        let (Some(base), Some(index)) = (self.part(base), self.part(index)) else { return };
        match part.refusal.as_ref().map(|refusal| refusal.code) {
            _ if !is_thrown && base.ty().is_some_and(|ty| ty.class().is_none()) => {}
            None if part.probe.is_some() => {}
            Some(Code::OutOfRange) => {
                let (name, value) = (self.spelling(base.expr), index.value().and_then(|value| self.show(value)));
                let length = self
                    .length(base)
                    .filter(|length| index.ty().is_some_and(Type::is_scalar) && index.word() >= Some(*length));
                let suspect = value.map(|value| {
                    let verdict = match length {
                        Some(length) => format!("is {value}, and `{name}` has {}", counted(length, "element")),
                        None => format!("is {value}, and `{name}` has no such element"),
                    };
                    self.suspect(index.expr, value, verdict)
                });
                self.add(part, suspect, found);
            }
            _ => self.add(part, None, found),
        }
    }

    fn try_lock(&self, part: &Part<'a>, address: u64, verdict: &str, found: &mut Suspects) {
        let is_lock = |ty: Type| {
            let name = ty.spell(self.context.db);
            ty.class().is_some() && ["mutex", "rwlock"].iter().any(|word| name.contains(word))
        };
        if part.ty().is_some_and(is_lock) && self.extent(part).is_some_and(|extent| extent.contains(&address)) {
            let suspect = self.suspect(part.expr, format!("@{address:#x}"), verdict.into());
            self.add(part, Some(Suspect { address: Some(address), ..suspect }), found);
        }
    }
}
