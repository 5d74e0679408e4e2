//! Carries out a call: fills the registers and the stack, and takes the result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use offsight_resolver::scalar;
use offsight_resolver::{
    BaseOffset, Code, Content, Destination, Eightbyte, Invocation, Outcome, Placed, Returned, Scalar, Span, Step, Type,
};

use super::{MachineCall, MachineResult};
use crate::refusal;
use crate::run::Runner;
use crate::scratch::{MAX_OBJECT_SIZE, Object};

const MAX_STACK_ARGUMENTS: u64 = 1 << 20;
/// For all the calls of one expression together.
const MAX_TIME: Duration = Duration::from_secs(30);
/// How many members of an object are checked for missing bits.
const MAX_PARTS: usize = 1 << 16;

/// What a run keeps between its calls.
#[derive(Default)]
pub(crate) struct CallState {
    pub first_call: Option<Instant>,
    placed: Vec<Arc<Placed>>,
}

fn load(call: &mut MachineCall<'_>, destination: &Destination, bytes: &[u8]) {
    let places = match destination {
        Destination::Split(places) => places,
        Destination::Stack(offset) => {
            return call.stack.iter_mut().skip(*offset as usize).zip(bytes).for_each(|(slot, byte)| *slot = *byte);
        }
    };
    for (place, part) in places.iter().zip(bytes.chunks(8)) {
        let word = part.iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
        match *place {
            Eightbyte::Integer(register) => call.integers[usize::from(register)] = word,
            Eightbyte::Vector { register, is_high } => {
                call.vectors[usize::from(register)] |= u128::from(word) << (64 * u32::from(is_high))
            }
            Eightbyte::Spread { register, size } => {
                for (vector, member) in call.vectors[usize::from(register)..].iter_mut().zip(part.chunks(size.into())) {
                    *vector = member.iter().rfold(0, |bits, byte| bits << 8 | u128::from(*byte));
                }
            }
            Eightbyte::Stack(offset) => load(call, &Destination::Stack(offset), part),
            Eightbyte::Padding | Eightbyte::Extended { .. } => {}
        }
    }
}

fn gather(result: &MachineResult, places: &[Eightbyte]) -> Vec<u8> {
    let half = |content: u128, is_high: bool| (content >> (64 * u32::from(is_high))) as u64;
    let word = |place: &Eightbyte| match *place {
        Eightbyte::Padding | Eightbyte::Stack(_) => 0,
        Eightbyte::Integer(register) => result.integers[usize::from(register)],
        Eightbyte::Vector { register, is_high } => half(result.vectors[usize::from(register)], is_high),
        Eightbyte::Spread { register, size } => {
            let members = result.vectors[usize::from(register)..].iter().take(8 / usize::from(size));
            members.rfold(0, |word, member| word << (8 * size) | *member as u64 & u64::MAX >> (64 - 8 * size))
        }
        Eightbyte::Extended { register, is_high } => half(result.extended[usize::from(register)], is_high),
    };
    places.iter().flat_map(|place| word(place).to_le_bytes()).collect()
}

impl Runner<'_> {
    pub fn call(&mut self, invocation: &Invocation) -> Outcome<u128> {
        let function = self.step(&invocation.function)? as u64;
        let values =
            invocation.arguments.iter().map(|passed| self.step(&passed.value)).collect::<Outcome<Vec<u128>>>()?;
        self.enter(invocation, function, &values).map_err(|error| error.at(invocation.span))
    }

    fn argument_bytes(&self, content: Content, value: u128) -> Outcome<Vec<u8>> {
        match content {
            Content::Bits(size) => Ok(value.to_le_bytes()[..size.into()].to_vec()),
            Content::Object(ty, size) => {
                self.check_complete(ty, value as u64)?;
                self.scratch.read_with_gaps(self.process.target(), value as u64, size)
            }
        }
    }

    /// Refuses an object that lacks bits other than its padding.
    fn check_complete(&self, ty: Type, address: u64) -> Outcome<()> {
        let Some(object) = self.scratch.object_at(address).filter(|object| object.gap().is_some()) else {
            return Ok(());
        };
        let (db, mut pending) = (self.db, vec![(ty, address, None)]);
        for _ in 0..MAX_PARTS {
            let Some((ty, address, bits)) = pending.pop() else { return Ok(()) };
            if let Some(scalar) = ty.representation(db) {
                self.load_raw(address, scalar, bits)?;
            } else if let Some((element, Some(count @ ..=4096))) = ty.elements(db) {
                let stride = element.size(db).unwrap_or(0);
                pending
                    .extend((0..count).map(|index| (element, address.wrapping_add(index.wrapping_mul(stride)), None)));
            } else if let Some(layout) = ty.class().and_then(|class| class.layout(db))
                && layout.bases.iter().all(|base| matches!(base.offset, BaseOffset::Fixed(_)))
            {
                for base in &layout.bases {
                    pending.push((base.class.into(), self.base_address(address, base)?, None));
                }
                pending.extend(
                    layout.fields.iter().map(|field| (field.ty, address.wrapping_add(field.offset), field.bits)),
                );
            } else {
                break;
            }
        }
        object.gap().map_or(Ok(()), |cause| Err(Box::new(cause.clone())))
    }

    fn enter(&mut self, invocation: &Invocation, function: u64, values: &[u128]) -> Outcome<u128> {
        let (process, name) = (self.process, &invocation.name);
        let result_size = if let Returned::Memory(size) = invocation.result { size } else { 0 };
        if invocation.stack_size > MAX_STACK_ARGUMENTS || result_size > MAX_OBJECT_SIZE {
            return Err(refusal(
                Code::Limit,
                format!("{name} takes more than 1 MiB by value, or returns more than 16 MiB"),
            ));
        } else if self.calls.first_call.get_or_insert_with(Instant::now).elapsed() > MAX_TIME {
            return Err(refusal(Code::CallLimit, "the calls of this expression take more than 30 s together"));
        }
        let contents =
            invocation.arguments.iter().zip(values).map(|(passed, value)| self.argument_bytes(passed.content, *value));
        let mut contents = contents.collect::<Outcome<Vec<_>>>()?;
        let shared = self.scratch.unshared_from(&contents);
        for &address in &shared {
            match (
                self.copies.iter().find(|(_, copy)| *copy == address),
                self.scratch.object_at(address).and_then(Object::gap),
            ) {
                (Some((variable, _)), Some(_)) => self.check_complete(variable.ty, address)?,
                (None, Some(cause)) => return Err(Box::new(cause.clone())),
                (_, None) => {}
            }
        }
        let mut call = MachineCall {
            function,
            vector_count: invocation.vector_count,
            stack: vec![0; invocation.stack_size as usize],
            keeps_stack: self
                .calls
                .placed
                .iter()
                .any(|code| function.wrapping_sub(code.address) < code.bytes.len() as u64),
            placed: &self.calls.placed,
            ..process.call_in(self.frame, name)
        };
        let scratch = &mut self.scratch;
        let (result, block) = process.with_sandbox(name, |sandbox| {
            let block = sandbox.next_block(process)?;
            // A failed call must leave no trace, since a message or a printer may go on without it.
            let mut after = scratch.clone();
            let mut changes = after.share(&shared, block, result_size);
            call.integers[usize::from(invocation.result_address)] = block;
            for (passed, bytes) in invocation.arguments.iter().zip(&mut contents) {
                after.forward_words(bytes);
                load(&mut call, &passed.destination, bytes);
            }
            let result = sandbox.call(process, &call, &mut changes)?;
            after.apply(changes)?;
            *scratch = after;
            Ok((result, block))
        })?;
        Ok(match &invocation.result {
            Returned::Nothing => 0,
            Returned::Memory(_) => block.into(),
            Returned::Scalar(ty, places) => {
                let bits = gather(&result, places).iter().rfold(0, |bits, byte| bits << 8 | u128::from(*byte));
                let width = u32::from(ty.width());
                match scalar::extend(bits & u128::MAX >> (128 - width), width, ty.is_signed()) {
                    held @ 2.. if *ty == Scalar::Bool => {
                        return Err(refusal(
                            Code::Undefined,
                            format!("{name} returned {held}, which is neither true nor false"),
                        ));
                    }
                    value => value,
                }
            }
            Returned::Object(size, places) => {
                let mut bytes = gather(&result, places);
                bytes.resize(*size as usize, 0);
                self.scratch.add(Object::of(bytes))?.into()
            }
        })
    }

    pub fn place(&mut self, code: &Arc<Placed>) -> Outcome<u64> {
        if self.calls.placed.iter().any(|known| Arc::ptr_eq(known, code)) {
            return Ok(code.address);
        }
        self.scratch.place(code.address, code.bytes.clone())?;
        self.calls.placed.push(code.clone());
        if let Some(tables) = code.unwind_tables
            && let Some(register) = self.process.function_address(self.frame, "__register_frame")?
        {
            // libgcc takes the whole table, and LLVM's libunwind one function's entry.
            let is_llvms = self
                .process
                .module_at(register)
                .is_some_and(|(_, loaded)| loaded.image.symbol_named("__unw_add_dynamic_fde").is_some());
            for entry in if is_llvms { function_entries(code, tables) } else { vec![tables] } {
                let [register, entry] = [register, entry].map(|address| Arc::new(Step::Constant(address.into())));
                let (name, span) = ("__register_frame", Span::default());
                self.step(&Invocation::with_pointers(name, register, vec![entry], Returned::Nothing, span))?;
            }
        }
        Ok(code.address)
    }
}

/// The addresses of the FDEs in the code's `.eh_frame`. Each record has a length, and then a word that is zero in a CIE.
fn function_entries(code: &Placed, mut address: u64) -> Vec<u64> {
    let word = |address: u64| {
        let rest = code.bytes.get(usize::try_from(address.checked_sub(code.address)?).ok()?..)?;
        Some(u32::from_le_bytes(*rest.first_chunk()?))
    };
    let mut entries = Vec::new();
    while let Some(length @ 1..) = word(address) {
        entries.extend((word(address + 4) != Some(0)).then_some(address));
        address += 4 + u64::from(length);
    }
    entries
}
