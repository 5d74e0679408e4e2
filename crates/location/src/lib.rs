//! Runs DWARF expressions: from operations to the places that hold an object.
#![allow(non_upper_case_globals)]

use gimli::constants::*;
use offsight_image::{BaseType, DieId, Op};
use offsight_machine::{Machine, RegisterType, Registers};
use offsight_resolver::scalar::{self, Fault};
use offsight_resolver::{BinaryOp, Code, Diagnostic, Outcome, Scalar, Span};

/// Expressions can loop.
const MAX_OPERATIONS: usize = 1 << 14;

/// What an expression can ask of the frame that it runs in.
pub trait Environment {
    fn machine(&self) -> &'static Machine;
    fn bias(&self) -> u64;
    fn register(&self, number: u32) -> Outcome<u128>;
    fn memory(&self, address: u64, size: u8) -> Outcome<u128>;
    fn frame_base(&self) -> Outcome<u64>;
    fn cfa(&self) -> Outcome<u64>;
    fn thread_local(&self, offset: u64) -> Outcome<u64>;
    fn passed(&self, argument: Argument) -> Outcome<u128>;

    /// A register of which only the first eight bytes count. A callee may have kept no more.
    fn low_word(&self, number: u32) -> Outcome<u128> {
        self.register(number).or_else(|why| self.register(Registers::low_half(number)).map_err(|_| why))
    }
}

/// Something that a function was given, as it was on entry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    InRegister(u32),
    PointedToBy(u32),
    Parameter(DieId),
}

#[derive(Debug, PartialEq)]
pub enum Place<'a> {
    Memory(u64),
    Register(u32),
    Value(u128, BaseType),
    Bytes(&'a [u8]),
    /// A pointer to this offset in a variable that has no address.
    PointerTo(DieId, i64),
    /// With the cause, if the compiler gave a place and that cannot be found.
    Missing(Option<Box<Diagnostic>>),
}

#[derive(Debug, PartialEq)]
pub struct Piece<'a> {
    pub place: Place<'a>,
    /// `None` if it is the whole object.
    pub bits: Option<u64>,
    /// The first bit of the place that belongs to the object.
    pub offset: u64,
}

impl Piece<'_> {
    /// A whole object that cannot be found.
    pub fn missing(cause: Box<Diagnostic>) -> Self {
        Piece { place: Place::Missing(Some(cause)), bits: None, offset: 0 }
    }
}

fn refusal(code: Code, message: impl Into<String>) -> Box<Diagnostic> {
    Diagnostic::new(code, message, Span::default())
}

pub fn lost(why: impl Into<String>) -> Box<Diagnostic> {
    refusal(Code::OptimisedOut, why)
}

fn malformed() -> Box<Diagnostic> {
    refusal(Code::Unsupported, "its location in the debug info is malformed")
}

/// The object's pieces, from its lowest bit on. One that fails does not take the others with it.
pub fn pieces<'a>(ops: &'a [Op], environment: &dyn Environment) -> impl Iterator<Item = Piece<'a>> {
    let (mut start, mut budget) = (0, MAX_OPERATIONS);
    std::iter::from_fn(move || {
        let rest = ops.get(start..).filter(|rest| !rest.is_empty())?;
        let end = start + rest.iter().position(|op| matches!(op, Op::Piece { .. })).unwrap_or(rest.len());
        let place = ExpressionStack { environment, stack: Vec::new() }.run(&ops[..end], start, &mut budget);
        let (bits, offset) = match ops.get(end) {
            Some(Op::Piece { bits, offset }) => (Some(*bits), *offset),
            _ => (None, 0),
        };
        start = end + 1;
        Some(Piece { place: place.unwrap_or_else(|cause| Place::Missing(Some(cause))), bits, offset })
    })
}

/// The result of an expression that computes a number, with `first` on the stack at the start.
pub fn value(ops: &[Op], environment: &dyn Environment, first: Option<u64>) -> Outcome<u128> {
    let stack = first.map(Typed::word).into_iter().collect();
    let mut machine = ExpressionStack { environment, stack };
    match machine.run(ops, 0, &mut MAX_OPERATIONS.clone())? {
        Place::Memory(_) => Ok(machine.pop()?.bits),
        Place::Value(bits, _) => Ok(bits),
        Place::Register(number) => environment.register(number),
        _ => Err(lost("the compiler kept no value for it")),
    }
}

pub fn address(ops: &[Op], environment: &dyn Environment, first: Option<u64>) -> Outcome<u64> {
    Ok(value(ops, environment, first)? as u64)
}

/// An extended register holds every floating type in its own format. This gives what a store of so many bits would write.
pub fn from_extended(content: u128, bits: u64) -> Outcome<u128> {
    let to = match bits {
        32 => Scalar::F32,
        64 => Scalar::F64,
        80 | 96 | 128 => Scalar::X87,
        _ => return Err(malformed()),
    };
    scalar::convert(Scalar::X87, to, content).map_err(|_| malformed())
}

/// A value on the stack. A signed one is extended by its sign.
#[derive(Clone, Copy)]
struct Typed {
    bits: u128,
    ty: BaseType,
}

pub fn size_of(ty: BaseType) -> u8 {
    match ty {
        BaseType::Generic => 8,
        BaseType::Signed(size) | BaseType::Unsigned(size) | BaseType::Float(size) => size.clamp(1, 16),
    }
}

impl Typed {
    fn new(bits: u128, ty: BaseType) -> Typed {
        Typed { bits: scalar::extend(bits, u32::from(size_of(ty)) * 8, matches!(ty, BaseType::Signed(_))), ty }
    }

    fn word(bits: u64) -> Typed {
        Typed { bits: bits.into(), ty: BaseType::Generic }
    }

    fn extended(self, signed: bool) -> u128 {
        scalar::extend(self.bits, u32::from(size_of(self.ty)) * 8, signed)
    }

    fn convert(self, to: BaseType) -> Outcome<Typed> {
        let converted = scalar::convert(arithmetic(self.ty)?, arithmetic(to)?, self.bits);
        Ok(Typed::new(converted.map_err(|_| lost("the compiler's formula for it has no value here"))?, to))
    }
}

/// A type to compute in. Integers are widened, and cut back afterwards.
fn arithmetic(ty: BaseType) -> Outcome<Scalar> {
    Ok(match ty {
        BaseType::Signed(_) => Scalar::I128,
        BaseType::Generic | BaseType::Unsigned(_) => Scalar::U128,
        BaseType::Float(4) => Scalar::F32,
        BaseType::Float(8) => Scalar::F64,
        // The other sizes each have two formats.
        BaseType::Float(size) => {
            return Err(lost(format!("its location computes with a floating type of {size} bytes")));
        }
    })
}

fn binary(code: DwOp, a: Typed, b: Typed) -> Outcome<Typed> {
    use BinaryOp::*;
    let op = match code {
        DW_OP_shl => return Ok(Typed::new(a.bits.unbounded_shl(b.bits.min(128) as u32), a.ty)),
        DW_OP_shr => return Ok(Typed::new(a.extended(false).unbounded_shr(b.bits.min(128) as u32), a.ty)),
        DW_OP_shra => return Ok(Typed::new((a.extended(true) as i128 >> b.bits.min(127)) as u128, a.ty)),
        DW_OP_plus => Add,
        DW_OP_minus => Sub,
        DW_OP_mul => Mul,
        DW_OP_div => Div,
        DW_OP_mod => Rem,
        DW_OP_and => BitAnd,
        DW_OP_or => BitOr,
        DW_OP_xor => BitXor,
        DW_OP_eq => Eq,
        DW_OP_ne => Ne,
        DW_OP_lt => Lt,
        DW_OP_le => Le,
        DW_OP_gt => Gt,
        DW_OP_ge => Ge,
        _ => return Err(malformed()),
    };
    let is_float = |value: Typed| matches!(value.ty, BaseType::Float(_));
    if (is_float(a) || is_float(b)) && (a.ty != b.ty || matches!(op, Rem | BitAnd | BitOr | BitXor)) {
        return Err(malformed());
    }
    // clang mixes typed and untyped operands.
    let ty = if a.ty == BaseType::Generic { b.ty } else { a.ty };
    let is_comparison = matches!(op, Eq | Ne | Lt | Le | Gt | Ge);
    // DWARF divides and compares untyped words as signed.
    let working = if ty == BaseType::Generic && (is_comparison || op == Div) { BaseType::Signed(8) } else { ty };
    match scalar::binary(op, arithmetic(working)?, Typed::new(a.bits, working).bits, Typed::new(b.bits, working).bits) {
        Ok(bits) | Err(Fault::Overflow(bits)) => {
            Ok(Typed::new(bits, if is_comparison { BaseType::Generic } else { ty }))
        }
        Err(_) => Err(lost("the compiler's formula for it divides by zero")),
    }
}

struct ExpressionStack<'e> {
    environment: &'e dyn Environment,
    stack: Vec<Typed>,
}

impl ExpressionStack<'_> {
    fn pop(&mut self) -> Outcome<Typed> {
        self.stack.pop().ok_or_else(malformed)
    }

    fn run<'a>(&mut self, ops: &'a [Op], start: usize, budget: &mut usize) -> Outcome<Place<'a>> {
        let (mut next, mut place) = (start, None);
        while let Some(op) = ops.get(next) {
            *budget = budget.checked_sub(1).ok_or_else(malformed)?;
            next += 1;
            match op {
                Op::Uninitialised => return Err(lost("it is not initialised yet")),
                Op::Unsupported(code) => {
                    return Err(refusal(
                        Code::Unsupported,
                        format!("its location uses {code}, which offsight cannot evaluate"),
                    ));
                }
                _ if place.is_some() => return Err(malformed()),
                Op::Register(number) => place = Some(Place::Register(*number)),
                Op::StackValue => place = Some(self.pop().map(|top| Place::Value(top.bits, top.ty))?),
                Op::ImplicitValue(bytes) => place = Some(Place::Bytes(bytes)),
                Op::ImplicitPointer(variable, offset) => place = Some(Place::PointerTo(*variable, *offset)),
                Op::Jump { to, conditional } => {
                    if !conditional || self.pop()?.bits != 0 {
                        next = Some(*to).filter(|to| (start..=ops.len()).contains(to)).ok_or_else(malformed)?;
                    }
                }
                Op::Stack(DW_OP_drop) => drop(self.pop()?),
                op => {
                    let top = self.compute(op)?;
                    self.stack.push(top);
                }
            }
        }
        Ok(place
            .unwrap_or_else(|| self.stack.last().map_or(Place::Missing(None), |top| Place::Memory(top.bits as u64))))
    }

    /// Takes the operation's operands, and gives the new top of the stack.
    fn compute(&mut self, op: &Op) -> Outcome<Typed> {
        let environment = self.environment;
        Ok(match *op {
            Op::Address(address) => Typed::word(address.wrapping_add(environment.bias())),
            Op::Constant(bits, ty) => Typed::new(bits, ty),
            Op::RegisterOffset(number, 0, ty @ BaseType::Float(size))
                if (environment.machine().register_type)(number) == RegisterType::Extended =>
            {
                Typed::new(from_extended(environment.register(number)?, u64::from(size) * 8)?, ty)
            }
            Op::RegisterOffset(number, offset, ty) => {
                let content =
                    if size_of(ty) <= 8 { environment.low_word(number) } else { environment.register(number) };
                Typed::new(content?.wrapping_add_signed(offset.into()), ty)
            }
            Op::FrameOffset(offset) => Typed::word(environment.frame_base()?.wrapping_add_signed(offset)),
            Op::CallFrameCfa => Typed::word(environment.cfa()?),
            Op::ThreadLocal => Typed::word(environment.thread_local(self.pop()?.bits as u64)?),
            Op::Deref(size, ty) => Typed::new(environment.memory(self.pop()?.bits as u64, size)?, ty),
            Op::Convert(ty) => self.pop()?.convert(ty)?,
            Op::Reinterpret(ty) => Typed::new(self.pop()?.bits, ty),
            Op::PlusConstant(addend) => binary(DW_OP_plus, self.pop()?, Typed::word(addend))?,
            Op::Pick(depth) => *self.stack.iter().rev().nth(depth.into()).ok_or_else(malformed)?,
            Op::ParameterRef(parameter) => Typed::word(environment.passed(Argument::Parameter(parameter))? as u64),
            Op::EntryValue(ref inner) => match inner[..] {
                [Op::Register(number)] => Typed::word(environment.passed(Argument::InRegister(number))? as u64),
                [Op::RegisterOffset(number, 0, ty)] => {
                    Typed::new(environment.passed(Argument::InRegister(number))?, ty)
                }
                [Op::RegisterOffset(number, 0, _), Op::Deref(size @ 1..=16, ty)] => Typed::new(
                    scalar::extend(environment.passed(Argument::PointedToBy(number))?, u32::from(size) * 8, false),
                    ty,
                ),
                _ => return Err(lost("it depends on the state at the function's entry")),
            },
            Op::Stack(code) => self.stack_operation(code)?,
            _ => return Err(malformed()),
        })
    }

    fn stack_operation(&mut self, code: DwOp) -> Outcome<Typed> {
        let top = self.pop()?;
        Ok(match (code, top.ty) {
            (DW_OP_swap, _) => {
                let second = self.pop()?;
                self.stack.push(top);
                second
            }
            (DW_OP_rot, _) => {
                let (second, third) = (self.pop()?, self.pop()?);
                self.stack.extend([top, third]);
                second
            }
            (DW_OP_neg | DW_OP_abs, BaseType::Float(size)) => {
                arithmetic(top.ty)?;
                let sign = 1 << (size * 8 - 1);
                Typed::new(if code == DW_OP_neg { top.bits ^ sign } else { top.bits & !sign }, top.ty)
            }
            (DW_OP_abs, BaseType::Unsigned(_)) => top,
            (DW_OP_abs, ty) => Typed::new((top.extended(true) as i128).unsigned_abs(), ty),
            (DW_OP_neg, ty) => Typed::new(top.bits.wrapping_neg(), ty),
            (DW_OP_not, ty) => Typed::new(!top.bits, ty),
            _ => binary(code, self.pop()?, top)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use BaseType::{Float, Generic, Signed};

    /// Register 3 holds -6 and register 17 holds 1.5; the caller passed 41 in register 5. The word at 0x7000 is 0x8000.
    struct Mock;

    impl Environment for Mock {
        fn machine(&self) -> &'static Machine {
            Machine::DEFAULT
        }

        fn bias(&self) -> u64 {
            0x1000
        }

        fn register(&self, number: u32) -> Outcome<u128> {
            match number {
                3 => Ok((-6_i64).cast_unsigned().into()),
                17 => Ok(0xdead << 64 | u128::from(1.5_f64.to_bits())),
                _ => Err(lost("not saved")),
            }
        }

        fn memory(&self, address: u64, _size: u8) -> Outcome<u128> {
            if address == 0x7000 { Ok(0x8000) } else { Err(lost("not mapped")) }
        }

        fn frame_base(&self) -> Outcome<u64> {
            Ok(0x7010)
        }

        fn cfa(&self) -> Outcome<u64> {
            Ok(0x7020)
        }

        fn thread_local(&self, offset: u64) -> Outcome<u64> {
            Ok(0x9000 + offset)
        }

        fn passed(&self, argument: Argument) -> Outcome<u128> {
            if argument == Argument::InRegister(5) { Ok(41) } else { Err(lost("not recorded")) }
        }
    }

    fn places(ops: &[Op]) -> Vec<Place<'_>> {
        pieces(ops, &Mock).map(|piece| piece.place).collect()
    }

    fn number(value: u128) -> Op {
        Op::Constant(value, Generic)
    }

    #[test]
    fn addresses_come_from_the_file_the_frame_and_the_thread() {
        assert_eq!(places(&[Op::Address(0x20)]), [Place::Memory(0x1020)]);
        assert_eq!(
            places(&[Op::FrameOffset(-16), Op::Deref(8, Generic), Op::PlusConstant(4)]),
            [Place::Memory(0x8004)]
        );
        assert_eq!(places(&[number(8), Op::ThreadLocal]), [Place::Memory(0x9008)]);
    }

    #[test]
    fn untyped_words_divide_as_signed_and_shift_as_told() {
        let of_rbx =
            |code| value(&[Op::RegisterOffset(3, 0, Generic), number(2), Op::Stack(code)], &Mock, None).unwrap() as i64;
        assert_eq!([DW_OP_div, DW_OP_shra, DW_OP_shr, DW_OP_lt].map(of_rbx), [-3, -2, (1 << 62) - 2, 1]);
    }

    #[test]
    fn typed_values_compute_in_their_type() {
        let factor = Op::Constant((-3.0_f64).to_bits().into(), Float(8));
        let ops =
            [Op::RegisterOffset(17, 0, Float(8)), factor, Op::Stack(DW_OP_mul), Op::Convert(Signed(4)), Op::StackValue];
        assert_eq!(places(&ops), [Place::Value(-4_i128 as u128, Signed(4))]);
    }

    #[test]
    fn an_entry_value_is_what_the_caller_passed() {
        let ops = [Op::EntryValue([Op::Register(5)].into()), Op::PlusConstant(1), Op::StackValue];
        assert_eq!(places(&ops), [Place::Value(42, Generic)]);
    }

    #[test]
    fn a_lost_piece_leaves_the_others() {
        let piece = || Op::Piece { bits: 32, offset: 0 };
        let ops = [Op::RegisterOffset(0, 0, Generic), Op::StackValue, piece(), piece(), Op::Register(3), piece()];
        assert_eq!(places(&ops), [Place::Missing(Some(lost("not saved"))), Place::Missing(None), Place::Register(3)]);
    }

    #[test]
    fn rotation_moves_the_top_to_third_place() {
        let pick = |depth| {
            value(&[number(1), number(2), number(3), Op::Stack(DW_OP_rot), Op::Pick(depth)], &Mock, None).unwrap()
        };
        assert_eq!([0, 1, 2].map(pick), [2, 1, 3]);
    }

    #[test]
    fn malformed_expressions_are_refused() {
        let endless = vec![number(1), Op::Jump { to: 0, conditional: false }];
        for ops in [
            endless,
            vec![Op::Stack(DW_OP_plus)],
            vec![number(1), number(0), Op::Stack(DW_OP_mod)],
            vec![Op::Register(3), number(1)],
        ] {
            assert!(matches!(places(&ops)[..], [Place::Missing(Some(_))]), "{ops:?}");
        }
    }
}
