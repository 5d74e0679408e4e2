//! Gives a variable an address: its own, or that of a copy put together in scratch memory.

use std::sync::Arc;

use gimli::constants::*;
use offsight_image::{DieId, Location, Op};
use offsight_machine::RegisterType;
use offsight_resolver::{Code, Diagnostic, Entry, Outcome, Storage, Variable, variable};

use crate::context::Context;
use crate::location::{self, Environment, Piece, Place};
use crate::run::Runner;
use crate::scratch::{MAX_OBJECT_SIZE, Object};
use crate::sycl::{self, Correction};
use crate::{memory, refusal};

/// How many implicit pointers one variable may lead through. They can form a cycle.
const MAX_IMPLICIT_POINTERS: u8 = 32;

impl Runner<'_> {
    pub fn variable(&mut self, variable: &Arc<Variable>) -> Outcome<u64> {
        self.address_of(variable, &mut MAX_IMPLICIT_POINTERS.clone())
    }

    fn address_of(&mut self, variable: &Arc<Variable>, pointers: &mut u8) -> Outcome<u64> {
        // One copy serves the whole expression, so that pointers into it can be compared.
        let copy = self
            .copies
            .iter()
            .find(|(known, address)| Arc::ptr_eq(known, variable) && self.scratch.object_at(*address).is_some());
        // A call may change either of two copies, so they are compared at each use.
        if let Some((_, address)) = copy.filter(|_| !matches!(variable.storage, Storage::Either { .. })) {
            return Ok(*address);
        }
        if let Some(content) = self.kernels_variable(variable) {
            return self.keep(variable, content?);
        }
        let name = &variable.name;
        let context = Context::new(self.process, &self.frame.call).in_module(self.process.loaded(variable.module));
        let ops: &[Op] = match &variable.storage {
            Storage::Undefined => {
                let message = format!("`{name}` is declared, but none of the program's files defines it");
                return Err(
                    refusal(Code::OptimisedOut, message).help("the compiler or linker may have dropped it as unused")
                );
            }
            Storage::Unknown(why) => return Err(why.clone()),
            Storage::Either { copies, size, doubt } => {
                let [first, second] = copies.each_ref().map(|copy| {
                    let address = self.variable(copy).ok()?;
                    let mut bytes = vec![0; Some(*size).filter(|size| *size <= MAX_OBJECT_SIZE)? as usize];
                    self.scratch.read(self.process.target(), address, &mut bytes).ok().map(|()| bytes)
                });
                let bytes = first.filter(|first| Some(first) == second.as_ref()).ok_or_else(|| doubt.clone())?;
                return self.keep(variable, Object::of(bytes));
            }
            Storage::Constant(bytes) => return self.keep(variable, Object::of(bytes.clone())),
            Storage::Gone => &[],
            Storage::Located(_) if context.module.is_none() => {
                return Err(refusal(Code::NoProcess, format!("the module that holds `{name}` is not loaded")));
            }
            // A single location holds only in the function's body. Before that, the slot has an earlier call's bytes.
            Storage::Located(Location::Everywhere(ops))
                if matches!(ops.first(), Some(Op::FrameOffset(_))) && context.call.is_outside_body() =>
            {
                let message = "the function is just being entered or left, so its frame is not in place";
                let cause = refusal(Code::Undefined, message).help("look at the arguments in the caller's frame");
                return self.assemble(variable, [Piece::missing(cause)], &context, pointers);
            }
            Storage::Located(Location::Everywhere(ops)) => ops,
            Storage::Located(list) => {
                let address = context.call.address().map(|address| address.wrapping_sub(context.bias()));
                let here = address.and_then(|address| list.at(address));
                // A lane runs on past a faulting load, with whatever was in the register that it should have filled.
                let fault = context.call.position.and_then(|(_, depth)| self.process.overrun_fault(depth));
                if here.is_some() && fault.is_some_and(|fault| list.at(fault) != here) {
                    let cause = refusal(Code::Undefined, "it is set by the faulting instruction, or just after it");
                    return self.assemble(variable, [Piece::missing(cause)], &context, pointers);
                }
                here.map_or(&[], |ops| ops)
            }
        };
        let mut pieces = location::pieces(ops, &context).peekable();
        if let Some(&Piece { place: Place::Memory(address), bits: None, .. }) = pieces.peek() {
            if !context.call.is_sycl() || !variable.is_automatic() {
                return Ok(address);
            }
            return match sycl::correct(self, variable, ops, address) {
                Ok(Correction::At(address)) => Ok(address),
                Ok(Correction::Holds(word)) => self.keep(variable, Object::of(word.to_le_bytes().to_vec())),
                Err(cause) => self.assemble(variable, [Piece::missing(cause)], &context, pointers),
            };
        }
        self.assemble(variable, pieces, &context, pointers)
    }

    fn keep(&mut self, variable: &Arc<Variable>, mut object: Object) -> Outcome<u64> {
        object.variable = Some(variable.name.clone());
        let address = self.scratch.add(object)?;
        self.copies.retain(|(known, _)| !Arc::ptr_eq(known, variable));
        self.copies.push((variable.clone(), address));
        Ok(address)
    }

    fn assemble<'p>(
        &mut self,
        variable: &Arc<Variable>,
        pieces: impl IntoIterator<Item = Piece<'p>>,
        context: &Context<'_>,
        pointers: &mut u8,
    ) -> Outcome<u64> {
        let size = variable.ty.size(self.db).unwrap_or(0);
        if size > MAX_OBJECT_SIZE {
            return Err(self.gone(variable, None, 0));
        }
        let (mut object, mut at) = (Object::zeroed(size)?, 0);
        for piece in pieces {
            let count = piece.bits.unwrap_or(u64::MAX).min(object.bit_count() - at);
            let is_in_vector = self.process.target().gpu().is_none()
                && matches!(piece.place, Place::Register(number)
                if (self.process.machine.register_type)(number) == RegisterType::Vector);
            let (known, cause) = match self.fill(&mut object, at, count, piece, context, pointers) {
                Ok(known) if is_in_vector && known < count => {
                    (known, Some(location::lost("the upper part of its register was not recorded")))
                }
                Ok(known) => (known, None),
                Err(cause) => (0, Some(cause)),
            };
            if known < count {
                object.mark_missing(at + known..at + count, self.gone(variable, cause, at + known).into());
            }
            at += count;
        }
        if at < object.bit_count() {
            object.mark_missing(at..u64::MAX, self.gone(variable, None, at).into());
        }
        self.keep(variable, object)
    }

    /// Copies a piece into the object, and says how many of its bits were there.
    fn fill(
        &mut self,
        object: &mut Object,
        at: u64,
        count: u64,
        piece: Piece<'_>,
        context: &Context<'_>,
        pointers: &mut u8,
    ) -> Outcome<u64> {
        let mut copy = |bytes: &[u8], offset: u64| {
            let count = count.min((bytes.len() as u64 * 8).saturating_sub(offset));
            object.set_bits(at, bytes, offset, count);
            count
        };
        let type_of = self.process.machine.register_type;
        let is_on_host = self.process.target().gpu().is_none();
        Ok(match piece.place {
            Place::Missing(None) => 0,
            Place::Missing(Some(cause)) => return Err(cause),
            Place::Bytes(bytes) => copy(bytes, piece.offset),
            Place::Value(bits, ty) => copy(&bits.to_le_bytes()[..location::size_of(ty).into()], piece.offset),
            Place::Register(number) if type_of(number) == RegisterType::Extended => {
                let held = location::from_extended(context.register(number)?, count)?;
                copy(&held.to_le_bytes(), piece.offset)
            }
            Place::Register(number) if is_on_host && type_of(number) == RegisterType::Vector => {
                context.low_word(number)?;
                copy(&context.call.state.registers.bytes(number), piece.offset)
            }
            Place::Register(number) => {
                let is_general = matches!(type_of(number), RegisterType::Address | RegisterType::Integer(_));
                copy(&context.register(number)?.to_le_bytes()[..if is_general { 8 } else { 16 }], piece.offset)
            }
            Place::PointerTo(pointee, offset) => {
                *pointers = pointers
                    .checked_sub(1)
                    .ok_or_else(|| location::lost("it leads through too many removed pointers"))?;
                copy(&self.pointee(pointee, context, pointers)?.wrapping_add_signed(offset).to_le_bytes(), piece.offset)
            }
            Place::Memory(address) => {
                let mut bytes = vec![0; (piece.offset % 8 + count).div_ceil(8) as usize];
                memory::read(self.process.target(), address.wrapping_add(piece.offset / 8), &mut bytes)?;
                copy(&bytes, piece.offset % 8)
            }
        })
    }

    /// The address of what a removed pointer would point to.
    fn pointee(&mut self, id: DieId, context: &Context<'_>, pointers: &mut u8) -> Outcome<u64> {
        let (call, unknown) = (&self.frame.call, || location::lost("what it points to is not described"));
        // The entry is in the pointer's module, which for a global need not be the frame's.
        let is_frames =
            context.module.zip(call.loaded()).is_some_and(|(own, frames)| Arc::ptr_eq(&own.image, &frames.image));
        let (module, die) = self
            .frame
            .module()
            .filter(|_| is_frames)
            .zip(call.debug_info().and_then(|info| info.die(id)))
            .ok_or_else(unknown)?;
        if die.tag() == DW_TAG_dwarf_procedure {
            let Some(Location::Everywhere(ops)) = die.location(DW_AT_location) else { return Err(unknown()) };
            let [Op::ImplicitValue(bytes)] = &ops[..] else { return Err(unknown()) };
            return self.scratch.add(Object::of(bytes.clone()));
        }
        // The pointer may name an abstract entry, while the location is in this function's instance of it.
        let instances = call
            .scopes()
            .flat_map(|block| block.children_with(|tag| tag == DW_TAG_variable || tag == DW_TAG_formal_parameter));
        let instance = instances
            .filter(|child| child.reference(DW_AT_abstract_origin).is_some_and(|origin| origin.id() == id))
            .last();
        self.address_of(variable(self.db, Entry::of(self.db, module, &instance.unwrap_or(die))), pointers)
    }

    /// Why the variable's bit at this offset has no value.
    fn gone(&self, variable: &Variable, cause: Option<Box<Diagnostic>>, bit: u64) -> Box<Diagnostic> {
        let name = &variable.name;
        let mut message = match cause {
            Some(mut cause) if cause.code != Code::OptimisedOut => {
                cause.message = format!("`{name}` cannot be read: {}", cause.message);
                return cause;
            }
            Some(cause) => format!("`{name}` is optimised out here: {}", cause.message),
            None if variable.storage == Storage::Gone => {
                format!("`{name}` is optimised out: the compiler kept no location for it")
            }
            None if variable.ty.is_scalar() || bit == 0 => format!("`{name}` is optimised out here"),
            None => format!("this part of `{name}` is optimised out here"),
        };
        message.extend(self.availability(variable, bit));
        refusal(Code::OptimisedOut, message).help(match self.process.target().gpu() {
            Some(_) => "`nvcc -G` keeps most variables, but only up to their last use",
            None if self.frame.call.is_sycl() => sycl::UNOPTIMISED,
            None if self.is_unoptimised() => {
                "the compiler drops it even without optimisation; copy it to a plain local"
            }
            None if self.is_built_by_gcc() => "build with `-O0` or `-Og` to keep it",
            None => "build with `-O0` to keep it",
        })
    }

    fn is_unoptimised(&self) -> bool {
        let code = self.frame.call.loaded().zip(self.frame.call.scopes().next());
        code.is_some_and(|(loaded, function)| !offsight_resolver::shows_optimisation(&loaded.image, &function))
    }

    /// Other compilers take `-Og` for `-O1`.
    fn is_built_by_gcc(&self) -> bool {
        let call = &self.frame.call;
        let unit = call.scopes().next().and_then(|function| call.debug_info()?.root(function.id().unit));
        unit.and_then(|unit| unit.string(DW_AT_producer)).is_some_and(|producer| producer.starts_with("GNU "))
    }

    /// The nearest line at which that bit has a place of its own.
    fn availability(&self, variable: &Variable, bit: u64) -> Option<String> {
        let Storage::Located(Location::List(list)) = &variable.storage else { return None };
        let (info, here) = (self.frame.call.debug_info()?, self.frame.call.file_address()?);
        let ranges =
            || list.iter().filter(|(range, ops)| !range.is_empty() && holds_bit(ops, bit)).map(|(range, _)| range);
        let (address, when) = match ranges().filter(|range| range.end <= here).map(|range| range.end - 1).max() {
            Some(address) => (address, "it was last available"),
            None => (ranges().map(|range| range.start).filter(|start| *start > here).min()?, "it becomes available"),
        };
        // Code that was inlined there has lines of another function.
        let (own, scopes) = (self.frame.blocks().first()?.id(), info.scopes_at(address));
        let inlined = scopes
            .iter()
            .skip_while(|scope| scope.id() != own)
            .skip(1)
            .find(|scope| scope.tag() == DW_TAG_inlined_subroutine);
        let at = inlined.and_then(|call| call.called_at()).or_else(|| info.line_at(address))?;
        Some(format!("; {when} at {}:{}", at.file.file_name()?.display(), at.line))
    }
}

/// Whether an expression gives this bit a place that does not depend on the caller.
fn holds_bit(ops: &[Op], bit: u64) -> bool {
    let mut end = 0_u64;
    for piece in ops.split_inclusive(|op| matches!(op, Op::Piece { .. })) {
        let (place, bits) = match piece {
            [place @ .., Op::Piece { bits, .. }] => (place, *bits),
            whole => (whole, u64::MAX),
        };
        end = end.saturating_add(bits);
        if bit < end {
            return !place.is_empty() && !place.iter().any(|op| matches!(op, Op::EntryValue(_) | Op::ParameterRef(_)));
        }
    }
    false
}
