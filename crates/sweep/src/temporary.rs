//! Compiles loads, and sees through temporaries such as a `sycl::id` or a subscript's proxy.

use std::rc::Rc;

use offsight_resolver::{Bits, Scalar, Store, Stored};

use crate::compile::{Compiler, Val};
use crate::program::{Op, Repr};

/// Larger copies are left to the runner.
const MAX_SIZE: u64 = 1 << 12;

/// A zeroed object with some parts set. Later parts hide earlier ones.
pub struct Temporary {
    size: u64,
    parts: Vec<Part>,
}

struct Part {
    offset: u64,
    size: u64,
    /// For a copy, this is the address of the original, which never changes.
    value: Val,
    is_copy: bool,
}

impl Compiler<'_, '_> {
    pub fn temporary(&mut self, size: u64, stores: &[Store]) -> Val {
        let mut parts = Vec::new();
        for Store { offset, what, value } in stores {
            let value = self.value(value);
            let (length, is_copy) = match *what {
                Stored::Scalar(ty, None) => (ty.size().into(), false),
                Stored::Copy(length) => (length, true),
                Stored::Scalar(_, Some(_)) => return self.defer(),
            };
            if size > MAX_SIZE || offset.saturating_add(length) > size {
                return self.defer();
            }
            if is_copy {
                self.probe(value.clone(), length);
            }
            parts.push(Part { offset: *offset, size: length, value, is_copy });
        }
        Val::Inside(Rc::new(Temporary { size, parts }), 0)
    }

    /// A copy fails if any of its bytes cannot be read, even those that are not used.
    fn probe(&mut self, address: Val, size: u64) -> Val {
        match address {
            Val::Inside(object, at) if at.saturating_add(size) <= object.size => Val::Known(0),
            Val::Either(condition, arms) => self.in_arms(condition, &arms, |compiler, arm| compiler.probe(arm, size)),
            address => {
                let address = self.column(address, Repr::U64);
                self.doubt(Op::Probe { address, size: size as usize });
                Val::Known(0)
            }
        }
    }

    pub fn load(&mut self, address: Val, ty: Scalar, bits: Option<Bits>) -> Val {
        match self.wrap(address, Scalar::U64) {
            Val::Known(address) => match self.runner.load_raw(address as u64, ty, bits) {
                Ok(2..) if ty == Scalar::Bool => self.defer(),
                outcome => self.known(outcome),
            },
            Val::Inside(object, at) if bits.is_none() => self.load_part(&object, at, ty),
            Val::Either(condition, arms) => {
                self.in_arms(condition, &arms, |compiler, arm| compiler.load(arm, ty, bits))
            }
            address => {
                let address = self.column(address, Repr::U64);
                self.produce(ty, |to| Op::Load { to, address, ty, bits })
            }
        }
    }

    fn load_part(&mut self, object: &Temporary, at: u64, ty: Scalar) -> Val {
        let end = at.saturating_add(ty.size().into());
        match object.parts.iter().rfind(|part| part.offset < end && at < part.offset + part.size) {
            _ if end > object.size => self.defer(),
            None => Val::Known(0),
            Some(part) if at < part.offset || end > part.offset + part.size => self.defer(),
            Some(part) if part.is_copy => {
                let original = self.offset(part.value.clone(), Val::Known((at - part.offset).into()));
                stacker::maybe_grow(256 << 10, 2 << 20, || self.load(original, ty, None))
            }
            Some(part) if at > part.offset || ty.size() > 8 => self.defer(),
            Some(Part { value: value @ (Val::Truth(_) | Val::Known(0 | 1)), .. }) => self.wrap(value.clone(), ty),
            Some(_) if ty == Scalar::Bool => self.defer(),
            Some(part) => self.wrap(part.value.clone(), ty),
        }
    }
}
