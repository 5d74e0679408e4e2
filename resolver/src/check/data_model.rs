//! Applies the data model of the stop's unit.

use std::sync::Arc;

use offsight_grammar::{Arithmetic, Span};

use super::Checker;
use super::operand::{Detail, Lets, Operand};
use crate::data_model::{self, Flags};
use crate::{Code, Diagnostic, Numeric, Outcome, Scalar, Step, Store, Stored, Type, plan};

impl Checker<'_> {
    /// The flags that change the user's literals. A model's own are exempt.
    pub(super) fn flags(&self) -> Option<&Flags> {
        let home = self.scope.home(self.db).filter(|_| self.frame.is_none())?;
        data_model::flags(self.db, home)
    }

    pub(super) fn has_flag(&self, test: impl FnOnce(&Flags) -> bool) -> bool {
        self.flags().is_some_and(test)
    }

    /// The year of the unit's C++ standard, if that is known.
    pub(super) fn standard(&self) -> Option<u32> {
        if let Some(year) = self.scope.home(self.db).and_then(|home| data_model::standard(self.db, home)) {
            return Some(u32::from(year) + if year == 98 { 1900 } else { 2000 });
        }
        self.outline()?.expand("__cplusplus", u32::MAX, 0).ok()??.text.get(..4)?.parse().ok()
    }

    /// The type that these keywords name at the stop.
    pub(super) fn numeric(&self, name: Arithmetic, span: Span) -> Outcome<Numeric> {
        // A model names these types mostly to tell others from them, and to address bytes.
        if self.frame.is_some() {
            return Ok(data_model::nearest(self.db, self.scope, name));
        }
        // The flags that the source was preprocessed with may say what debug info does not.
        if name == Arithmetic::LongDouble && !data_model::is_stated(self.db, self.scope, name) {
            let digits = self.outline().and_then(|outline| outline.definition("__LDBL_MANT_DIG__", u32::MAX));
            match digits.and_then(|definition| definition.split_whitespace().last()) {
                Some("113") => return Ok(Numeric { name, scalar: Scalar::F128 }),
                Some("53") => return Ok(Numeric { name, scalar: Scalar::F64 }),
                _ => {}
            }
        }
        data_model::written(self.db, self.scope, name).ok_or_else(|| {
            let message = format!(
                "the program changes `{}` with a flag, and the debug info does not say whether that holds here",
                name.text()
            );
            Diagnostic::new(Code::Ambiguous, message, span)
                .help("use the `decltype` of a variable, or build with `-grecord-command-line`")
        })
    }

    /// A `char` has the sign that the stop's unit gives it, whichever unit defined the object.
    pub(super) fn in_own_data_model(&self, value: Operand) -> Operand {
        let Some(theirs) = value.ty.arithmetic().filter(|ty| ty.name == Arithmetic::Char) else { return value };
        if value.bits().is_some() || value.known().is_some_and(|bits| bits < 0x80) {
            return value;
        }
        match data_model::written(self.db, self.scope, Arithmetic::Char) {
            Some(own) if own != theirs => {
                let step = plan::convert(theirs.scalar, own.scalar, value.step, value.span);
                Operand::prvalue(own.into(), step, value.span)
            }
            _ => value,
        }
    }

    /// Replaces a big-endian object with a copy in the machine's order. As in C, it has no address.
    pub(super) fn settle_byte_order(&mut self, object: &mut Operand) {
        let Some((ty, size, bits)) = object.ty.big_endian(self.db, object.bits()) else { return };
        let (span, size, mut lets) = (object.span, u64::from(size), Lets::default());
        let start = self.share(plan::retyped(object.step.clone(), plan::Retyping::Cast(self.bytes())), &mut lets);
        let byte = |offset| {
            let address = plan::member(start.clone(), size - 1 - offset, None);
            let value = Arc::new(Step::Load { address, ty: Scalar::U8, bits: None, span });
            Store { offset, what: Stored::Scalar(Scalar::U8, None), value }
        };
        let copy = lets.around(Arc::new(Step::Object { size, stores: (0..size).map(byte).collect() }));
        let settled = Operand::new(ty, object.category, copy, span).with(bits.map_or(Detail::None, Detail::Bits));
        *object = Operand { declared: object.declared.and(Some(ty)), ..settled };
    }

    fn bytes(&self) -> Type {
        Type::from(Scalar::U8).pointer(self.db)
    }
}
