//! From an access that failed to the pointer or the index that led there.

use std::ops::Range;

use offsight_grammar::{BinaryOp, CastKind, Expr, ExprKind, UnaryOp};
use offsight_resolver::{Code, Kind, Type, variable};

use super::suspects::Suspect;
use super::walk::{Part, Walk};
use crate::explain::memory::{Failed, PAGE, is_unmapped, word};
use crate::explain::wording::counted;

impl<'a> Walk<'a> {
    /// The bytes that a part reads or writes, or those of the object that it is.
    pub fn extent(&self, part: &Part<'_>) -> Option<Range<u64>> {
        let (probe, ty) = (part.probe.as_ref()?, part.ty()?);
        match probe.word.filter(|_| !ty.is_scalar()) {
            Some(start) => Some(start..start.saturating_add(ty.size(self.context.db)?)),
            None => probe.last_load.clone(),
        }
    }

    /// Where a pointer, a smart pointer or an iterator leads.
    pub fn target(&self, pointer: &Part<'_>) -> Option<u64> {
        match pointer.ty()?.kind {
            Kind::Class(_) => self.probe(&format!("&*({})", self.text(pointer.expr)))?.word,
            _ => pointer.word(),
        }
    }

    /// `place` is an object that lies where the access failed.
    pub fn blame_place(&self, place: &'a Expr, failed: &Failed) -> Option<Suspect> {
        let place = place.without_parens();
        match &place.kind {
            ExprKind::Member { object, arrow: true, .. } | ExprKind::Unary(UnaryOp::Deref, object) => {
                self.blame_pointer(object, failed)
            }
            ExprKind::Member { object, .. } | ExprKind::Cast(_, _, object) => self.blame_place(object, failed),
            ExprKind::Subscript(base, indices) => self.blame_element(place, base, indices, failed),
            ExprKind::Call(callee, indices) => match &callee.kind {
                ExprKind::Member { object, arrow: true, .. } => self.blame_pointer(object, failed),
                ExprKind::Member { object, .. } if self.lies_at(object, failed) => self.blame_place(object, failed),
                ExprKind::Member { object, .. } => self.blame_element(place, object, indices, failed),
                _ => None,
            },
            ExprKind::Name(name) => self.blame_name(place, name.identifier()?, failed),
            _ => None,
        }
    }

    /// An accessor, such as a matrix's `operator()`, that goes through a bad pointer in its object.
    pub fn blame_owner(&self, access: &Part<'a>, failed: &Failed) -> Option<Suspect> {
        let object = match &access.expr.kind {
            ExprKind::Call(callee, _) if let ExprKind::Member { object, .. } = &callee.kind => object,
            ExprKind::Call(object, _) | ExprKind::Subscript(object, _) => object,
            _ => return None,
        };
        let (db, object) = (self.context.db, self.part(object)?);
        let (class, start) = (object.ty()?.class()?, object.word()?);
        let loads = &access.probe.as_ref()?.loads;
        let mut bad =
            class.layout(db)?.fields.iter().filter(|field| field.ty.pointee(db).is_some()).filter_map(|field| {
                let address = Some(start.wrapping_add(field.offset)).filter(|address| loads.contains(address))?;
                let pointer = word(self.context, address).filter(|pointer| is_unmapped(self.context, *pointer))?;
                Some((field.name.as_deref()?, pointer))
            });
        let (name, pointer) = bad.next().filter(|_| bad.next().is_none())?;
        let verdict = format!("has a `{name}` that {}", failed.verdict(self.context, pointer)?);
        Some(Suspect { is_null: pointer == 0, ..self.suspect_part(object, verdict)? })
    }

    /// Whether the access was to the object itself, and not to what it owns.
    fn lies_at(&self, object: &Expr, failed: &Failed) -> bool {
        let part = self.part(object).filter(|part| part.ty().is_some_and(|ty| !ty.is_scalar()));
        part.and_then(|part| self.extent(part)).is_some_and(|extent| extent.contains(&failed.address))
    }

    /// A reference, or a member of `*this`.
    fn blame_name(&self, place: &Expr, name: &str, failed: &Failed) -> Option<Suspect> {
        let (db, start) = (self.context.db, self.extent(self.part(place)?)?.start);
        if let Some(local) = self.context.frame.scope(db).locals(db).iter().rfind(|local| local.name == name) {
            variable(db, local.entry).ty.referent(db)?;
            let verdict = format!("is a reference whose address {}", failed.verdict(self.context, start)?);
            return Some(Suspect { is_null: start == 0, ..self.suspect(place, format!("@{start:#x}"), verdict) });
        }
        let member = self.probe(&format!("&this->{name}"))?.word?;
        let this = self.probe("this").filter(|_| member == start)?;
        let (value, address) = (self.show(this.value.as_ref()?)?, this.word?);
        let verdict = failed.verdict(self.context, address)?;
        Some(Suspect {
            span: None,
            expression: "this".into(),
            is_null: address == 0,
            ..self.suspect(place, value, verdict)
        })
    }

    pub fn blame_pointer(&self, pointer: &'a Expr, failed: &Failed) -> Option<Suspect> {
        let part = self.part(pointer)?;
        let is_pointer = |operand: &Expr| {
            matches!(self.part(operand).and_then(Part::ty), Some(Type { kind: Kind::Pointer(_) | Kind::Array(..), .. }))
        };
        match &part.expr.kind {
            _ if self.lies_at(pointer, failed) => return self.blame_place(pointer, failed),
            ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) if is_pointer(a) != is_pointer(b) => {
                let (base, offset) = if is_pointer(a) { (a, b) } else { (b, a) };
                let offsets = std::slice::from_ref(&**offset);
                let is_base_bad = || self.blame_pointer(base, failed);
                return if *op == BinaryOp::Add {
                    self.blame_element(pointer, base, offsets, failed)
                } else {
                    is_base_bad().or_else(|| self.blame_index(self.part(base)?, self.part(offset)?, None, failed))
                };
            }
            ExprKind::Cast(kind, _, inner) if *kind != CastKind::Dynamic && is_pointer(inner) => {
                return self.blame_pointer(inner, failed);
            }
            ExprKind::Unary(UnaryOp::AddressOf, place) => return self.blame_place(place, failed),
            _ if matches!(part.ty()?.kind, Kind::Array(..)) => return self.blame_place(pointer, failed),
            _ => {}
        }
        let target = self.target(part)?;
        let mut verdict = failed.verdict(self.context, target)?;
        if let Some(refusal) = part.refusal.as_ref().filter(|refusal| refusal.code == Code::OutOfRange) {
            verdict += &format!(", since {}", refusal.message);
        }
        Some(Suspect { is_null: target == 0, ..self.suspect_part(part, verdict)? })
    }

    /// How many elements an array or a container has.
    pub fn length(&self, base: &Part<'_>) -> Option<u64> {
        match base.ty()?.kind {
            Kind::Array(_, length) => length,
            Kind::Class(_) => self.probe(&format!("({}).size()", self.text(base.expr)))?.word,
            _ => None,
        }
    }

    fn blame_element(&self, element: &Expr, base: &'a Expr, indices: &[Expr], failed: &Failed) -> Option<Suspect> {
        let (part, db) = (self.part(base)?, self.context.db);
        let (ty, length) = (part.ty()?, self.length(part));
        let first = match ty.kind {
            Kind::Class(_) if self.lies_at(base, failed) => return self.blame_place(base, failed),
            Kind::Class(_) => self.probe(&format!("&({})[0]", self.text(base)))?.word?,
            _ => part.word()?,
        };
        if first < PAGE || is_unmapped(self.context, first) {
            return match ty.kind {
                Kind::Class(_) if length == Some(0) => {
                    Some(Suspect { is_null: first == 0, ..self.suspect_part(part, "is empty".into())? })
                }
                Kind::Class(_) => {
                    let verdict =
                        format!("has a pointer to its elements that {}", failed.verdict(self.context, first)?);
                    Some(Suspect { is_null: first == 0, ..self.suspect_part(part, verdict)? })
                }
                _ => self.blame_pointer(base, failed),
            };
        }
        let [index] = indices else { return None };
        let index = self.part(index)?;
        let is_inside = length.zip(index.word()).is_some_and(|(length, index)| index < length);
        // Memory that could not be written may well be read at any index.
        if is_inside || !is_unmapped(self.context, failed.address) && failed.verdict(self.context, first).is_some() {
            return self.blame_pointer(base, failed).filter(|_| ty.class().is_none());
        }
        let mut suspect = self.blame_index(part, index, length, failed)?;
        let stride = self.part(element).and_then(Part::ty).and_then(|ty| ty.size(db));
        let is_subscript = matches!(element.kind, ExprKind::Subscript(..));
        if let Some((length, stride)) = length.zip(stride).filter(|_| is_subscript) {
            let (name, end) = (self.spelling(base), first.saturating_add(length.saturating_mul(stride)));
            let is_contiguous =
                || first.wrapping_add(index.word().unwrap_or(0).wrapping_mul(stride)).abs_diff(failed.address) < stride;
            suspect.note = is_contiguous().then(|| match failed.address.checked_sub(end) {
                Some(past) => format!("{:#x} is {} past the end of `{name}`", failed.address, counted(past, "byte")),
                None => format!(
                    "{:#x} is {} before `{name}`",
                    failed.address,
                    counted(first.abs_diff(failed.address), "byte")
                ),
            });
        }
        Some(suspect)
    }

    fn blame_index(&self, base: &Part<'_>, index: &Part<'_>, length: Option<u64>, failed: &Failed) -> Option<Suspect> {
        let name = self.spelling(base.expr);
        if index.word() == Some(0) {
            return None;
        }
        let value = self.show(index.value()?)?;
        let verdict = match length {
            Some(length) => format!("is {value}, and `{name}` has {}", counted(length, "element")),
            None if is_unmapped(self.context, failed.address) => {
                format!("is {value}, which leads from `{name}` to no memory")
            }
            None => format!("is {value}, which leads from `{name}` into protected memory"),
        };
        // A plain pointer that has been stepped to the edge of its memory is as much to blame as a small index.
        let is_near = base.word().is_some_and(|start| start.abs_diff(failed.address) < 64);
        (length.is_some() || !is_near).then(|| self.suspect(index.expr, value, verdict))
    }
}
