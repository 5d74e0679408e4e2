//! A C++ arithmetic type, together with the scalar that one unit's compiler gave it.

use offsight_grammar::Arithmetic;
use offsight_machine::Machine;

use crate::Scalar;

/// The name decides spelling, ranks and overloads, and the scalar decides values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Numeric {
    pub name: Arithmetic,
    pub scalar: Scalar,
}

impl Numeric {
    pub const BOOL: Numeric = Numeric::usual(Arithmetic::Bool);
    pub const INT: Numeric = Numeric::usual(Arithmetic::Int);
    pub const UNSIGNED: Numeric = Numeric::usual(Arithmetic::UnsignedInt);
    pub const LONG: Numeric = Numeric::usual(Arithmetic::Long);
    pub const UNSIGNED_LONG: Numeric = Numeric::usual(Arithmetic::UnsignedLong);
    pub const FLOAT: Numeric = Numeric::usual(Arithmetic::Float);
    pub const DOUBLE: Numeric = Numeric::usual(Arithmetic::Double);
    /// For text and raw bytes, where the sign plays no part.
    pub const CHAR: Numeric = Numeric::usual(Arithmetic::Char);

    /// `char`, `wchar_t` and `long double` must come from the data model.
    pub(crate) const fn usual(name: Arithmetic) -> Numeric {
        use Arithmetic::*;
        let scalar = match name {
            Bool => Scalar::Bool,
            Char | SignedChar => Scalar::I8,
            UnsignedChar | Char8 => Scalar::U8,
            Short => Scalar::I16,
            UnsignedShort | Char16 => Scalar::U16,
            Int | WideChar => Scalar::I32,
            UnsignedInt | Char32 => Scalar::U32,
            Long | LongLong => Scalar::I64,
            UnsignedLong | UnsignedLongLong => Scalar::U64,
            Int128 => Scalar::I128,
            UnsignedInt128 => Scalar::U128,
            BFloat16 => Scalar::BF16,
            StoredHalf | Half => Scalar::F16,
            Float => Scalar::F32,
            Double => Scalar::F64,
            LongDouble => Scalar::X87,
            Float128 => Scalar::F128,
        };
        Numeric { name, scalar }
    }

    /// As a machine has it without flags.
    pub(crate) fn on(machine: &Machine, name: Arithmetic) -> Numeric {
        let scalar = match name {
            Arithmetic::Char if !machine.data.is_char_signed => Scalar::U8,
            Arithmetic::WideChar if !machine.data.is_wide_char_signed => Scalar::U32,
            Arithmetic::LongDouble if machine.data.is_long_double_quad => Scalar::F128,
            _ => return Numeric::usual(name),
        };
        Numeric { name, scalar }
    }

    pub fn text(self) -> &'static str {
        self.name.text()
    }

    pub fn size(self) -> u8 {
        self.scalar.size()
    }

    pub fn is_float(self) -> bool {
        self.scalar.is_float()
    }

    pub fn is_signed(self) -> bool {
        self.scalar.is_signed()
    }

    pub fn is_character(self) -> bool {
        use Arithmetic::*;
        matches!(self.name, Char | SignedChar | UnsignedChar | Char8 | Char16 | Char32 | WideChar)
    }

    /// Whether it is a `long double` in a format that gdb and lldb would take for the x87's.
    pub fn misleads_debuggers(self) -> bool {
        (self.name, self.scalar) == (Arithmetic::LongDouble, Scalar::F128)
    }

    /// Units that disagree on the sign of `char` still share its objects. Those that disagree on a format cannot.
    pub(crate) fn same(self, other: Numeric) -> bool {
        self == other || self.name == Arithmetic::Char && other.name == Arithmetic::Char
    }
}

/// The plainest type that has the scalar.
impl From<Scalar> for Numeric {
    fn from(scalar: Scalar) -> Numeric {
        let name = match scalar {
            Scalar::Bool => Arithmetic::Bool,
            Scalar::I8 => Arithmetic::SignedChar,
            Scalar::U8 => Arithmetic::UnsignedChar,
            Scalar::I16 => Arithmetic::Short,
            Scalar::U16 => Arithmetic::UnsignedShort,
            Scalar::I32 => Arithmetic::Int,
            Scalar::U32 => Arithmetic::UnsignedInt,
            Scalar::I64 => Arithmetic::Long,
            Scalar::U64 => Arithmetic::UnsignedLong,
            Scalar::I128 => Arithmetic::Int128,
            Scalar::U128 => Arithmetic::UnsignedInt128,
            Scalar::F16 => Arithmetic::Half,
            Scalar::BF16 => Arithmetic::BFloat16,
            Scalar::F32 => Arithmetic::Float,
            Scalar::F64 => Arithmetic::Double,
            Scalar::X87 => Arithmetic::LongDouble,
            Scalar::F128 => Arithmetic::Float128,
        };
        Numeric { name, scalar }
    }
}
