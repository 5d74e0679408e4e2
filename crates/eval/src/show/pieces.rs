//! Writes an object's text from the pieces that its model gives: a duration with its unit, an exception's message.

use offsight_resolver::{Appearance, Base, Class, Code, Numeric, Outcome, Piece, Type};

use super::{Printer, date, escape, text};
use crate::exception::{Inspected, Message};
use crate::refusal;

impl Printer<'_> {
    pub(super) fn pieces(&mut self, appearance: &Appearance, address: u64) -> Outcome<()> {
        let object = [u128::from(address)];
        for piece in &appearance.pieces {
            match piece {
                Piece::Text(text) => self.out += &escape(text),
                Piece::Value(plan) => self.deeper(|printer| printer.result(plan, &object))?,
                Piece::Shown => {
                    let no_view = || refusal(Code::BadModel, "the model has nothing for `$shown()` to show");
                    let view = appearance.view.as_ref().ok_or_else(no_view)?;
                    self.part(|printer| {
                        // The usual words for this code would hide why the model does not fit.
                        printer.view(view, address).map_err(|cause| match cause.code {
                            Code::UnknownLayout => refusal(Code::Unsupported, cause.message),
                            _ => cause,
                        })
                    });
                }
                Piece::Date { ticks, numerator, denominator, epoch } => {
                    let mut number = |plan| self.runner.run(plan, object).map(u128::cast_signed);
                    let date = date::text(number(ticks)?, number(numerator)?, number(denominator)?, number(epoch)?);
                    self.out += &date.ok_or_else(|| refusal(Code::Unsupported, "this time has no exact date"))?;
                }
                Piece::Thrown(plan) => match self.runner.run(plan, object)? as u64 {
                    0 => self.out += "nullptr",
                    thrown => self.exception(&self.runner.thrown(thrown)?, None)?,
                },
                Piece::Exception(plan) => {
                    let part = self.runner.run(plan, object)? as u64;
                    let exception = self.runner.exception(part)?;
                    if !self.is_in_base {
                        self.exception(&exception, plan.ty.pointee(self.runner.db))?;
                    } else if let Message::Stored(text) = exception.message {
                        self.out += &text::terminated(&self.runner, Numeric::CHAR, text)?;
                    } else {
                        return Err(refusal(Code::IncompleteType, "only a call can tell its message"));
                    }
                }
            }
        }
        Ok(())
    }

    /// Its type unless that is `declared`, and its members or else its message.
    fn exception(&mut self, exception: &Inspected, declared: Option<Type>) -> Outcome<()> {
        let db = self.runner.db;
        let name = exception.ty.map_or_else(|| escape(&exception.type_name), |ty| self.spell(ty));
        let is_declared = declared.zip(exception.ty).is_some_and(|(declared, ty)| declared.same_unqualified(db, ty));
        if !is_declared {
            self.out += &format!("({name}) ");
        }
        let is_librarys = |class: Class| !offsight_resolver::appearance(db, class).pieces.is_empty();
        let adds_data = |(part, path): &(Class, Vec<Base>)| {
            let has_fields = part.layout(db).is_some_and(|own| own.fields.iter().any(|field| !field.is_vtable_pointer));
            has_fields && !path.iter().any(|base| is_librarys(base.class))
        };
        let has_own_data = |ty: &Type| match (ty.class(), exception.message) {
            (None, _) => true,
            (Some(class), Message::None) => class.layout(db).is_some(),
            (Some(class), _) => !is_librarys(class) && class.subobjects(db).iter().any(adds_data),
        };
        match (exception.ty.filter(has_own_data), exception.message) {
            (Some(ty), _) => self.deeper(|printer| printer.object(ty, exception.address, None))?,
            (None, Message::Stored(text)) => self.out += &text::terminated(&self.runner, Numeric::CHAR, text)?,
            (None, _) => self.out += &format!("@{:#x}", exception.address),
        }
        Ok(())
    }
}
