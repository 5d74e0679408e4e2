//! The syntax tree. Equality ignores spans.

use crate::Literal;

/// A range of bytes in the parsed text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    depth: u32,
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        self.kind == other.kind
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Literal(Literal),
    /// A variable, a function, or a type that the syntax alone does not show to be one.
    Name(Name),
    /// `$name` or `$1`, without the dollar.
    Dollar(String),
    This,
    Paren(Box<Expr>),
    Unary(UnaryOp, Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    Assign(Option<BinaryOp>, Box<Expr>, Box<Expr>),
    Conditional(Box<Expr>, Box<Expr>, Box<Expr>),
    Member {
        object: Box<Expr>,
        arrow: bool,
        member: Name,
    },
    Subscript(Box<Expr>, Vec<Expr>),
    /// A call, or `T(x)` where `T` is a name.
    Call(Box<Expr>, Vec<Expr>),
    Cast(CastKind, Box<TypeId>, Box<Expr>),
    /// `T{…}`, or `int(…)`.
    Construct {
        ty: Box<TypeId>,
        braces: bool,
        args: Vec<Expr>,
    },
    /// `{…}`.
    List(Vec<Expr>),
    /// `.a.b = value`, in braces.
    Designated(Vec<String>, Box<Expr>),
    Sizeof(Box<Expr>),
    Alignof(Box<Expr>),
    /// A type where an argument stands.
    Type(Box<TypeId>),
    /// `x...`.
    Pack(Box<Expr>),
    /// `sizeof...(name)`.
    PackSize(Name),
    /// `(left op ... op right)`, where one side may be absent.
    Fold(Option<Box<Expr>>, BinaryOp, Option<Box<Expr>>),
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Expr {
        let deepest = |all: &[Expr]| all.iter().map(Expr::depth).max().unwrap_or(0);
        let below = match &kind {
            ExprKind::Literal(_) | ExprKind::Dollar(_) | ExprKind::This => 0,
            ExprKind::Name(name) | ExprKind::PackSize(name) => name.depth(),
            ExprKind::Fold(a, _, b) => a.iter().chain(b).map(|side| side.depth).max().unwrap_or(0),
            ExprKind::Paren(a)
            | ExprKind::Unary(_, a)
            | ExprKind::Designated(_, a)
            | ExprKind::Sizeof(a)
            | ExprKind::Alignof(a)
            | ExprKind::Pack(a) => a.depth,
            ExprKind::Binary(_, a, b) | ExprKind::Assign(_, a, b) => a.depth.max(b.depth),
            ExprKind::Conditional(a, b, c) => a.depth.max(b.depth).max(c.depth),
            ExprKind::Member { object, member, .. } => object.depth.max(member.depth()),
            ExprKind::Subscript(a, args) | ExprKind::Call(a, args) => a.depth.max(deepest(args)),
            ExprKind::Cast(_, ty, a) => a.depth.max(ty.depth()),
            ExprKind::Construct { ty, args, .. } => ty.depth().max(deepest(args)),
            ExprKind::List(args) => deepest(args),
            ExprKind::Type(ty) => ty.depth(),
        };
        Expr { kind, span, depth: below + 1 }
    }

    /// The height of the tree, which bounds every recursion over it.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    pub fn without_parens(&self) -> &Expr {
        let mut inner = self;
        while let ExprKind::Paren(next) = &inner.kind {
            inner = next;
        }
        inner
    }

    /// The identifier, when the expression is nothing more than one.
    pub fn identifier(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Name(name) => name.identifier(),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    Plus,
    Minus,
    Not,
    Complement,
    Deref,
    AddressOf,
    PreIncrement,
    PreDecrement,
    PostIncrement,
    PostDecrement,
}

impl UnaryOp {
    pub fn text(self) -> &'static str {
        match self {
            UnaryOp::Plus => "+",
            UnaryOp::Minus => "-",
            UnaryOp::Not => "!",
            UnaryOp::Complement => "~",
            UnaryOp::Deref => "*",
            UnaryOp::AddressOf => "&",
            UnaryOp::PreIncrement | UnaryOp::PostIncrement => "++",
            UnaryOp::PreDecrement | UnaryOp::PostDecrement => "--",
        }
    }
}

macro_rules! binary_ops {
    ($($name:ident $text:literal $precedence:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum BinaryOp { $($name,)* }

        impl BinaryOp {
            pub const ALL: &[BinaryOp] = &[$(BinaryOp::$name,)*];

            pub fn text(self) -> &'static str {
                match self { $(BinaryOp::$name => $text,)* }
            }

            pub fn spelled(text: &str) -> Option<BinaryOp> {
                match text { $($text => Some(BinaryOp::$name),)* _ => None }
            }

            /// Higher binds tighter.
            pub fn precedence(self) -> u8 {
                match self { $(BinaryOp::$name => $precedence,)* }
            }
        }
    };
}

binary_ops! {
    Comma "," 1,
    Or "||" 3,
    And "&&" 4,
    BitOr "|" 5,
    BitXor "^" 6,
    BitAnd "&" 7,
    Eq "==" 8,
    Ne "!=" 8,
    Lt "<" 9,
    Gt ">" 9,
    Le "<=" 9,
    Ge ">=" 9,
    Spaceship "<=>" 10,
    Shl "<<" 11,
    Shr ">>" 11,
    Repeat "@" 12,
    Add "+" 13,
    Sub "-" 13,
    Mul "*" 14,
    Div "/" 14,
    Rem "%" 14,
    DotStar ".*" 15,
    ArrowStar "->*" 15,
}

impl BinaryOp {
    pub fn is_comparison(self) -> bool {
        use BinaryOp::*;
        matches!(self, Eq | Ne | Lt | Gt | Le | Ge)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CastKind {
    CStyle,
    Static,
    Dynamic,
    Const,
    Reinterpret,
    /// cuda-gdb's `(@shared int *)`: the operand is an address in this space.
    Space(AddressSpace),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AddressSpace {
    Generic,
    Global,
    Managed,
    Constant,
    Shared,
    Local,
    Parameter,
}

impl AddressSpace {
    pub const ALL: [AddressSpace; 7] =
        [Self::Generic, Self::Global, Self::Managed, Self::Constant, Self::Shared, Self::Local, Self::Parameter];

    pub fn text(self) -> &'static str {
        ["@generic", "@global", "@managed_global", "@constant", "@shared", "@local", "@parameter"][self as usize]
    }
}

impl CastKind {
    pub fn keyword(self) -> &'static str {
        match self {
            CastKind::CStyle | CastKind::Space(_) => "a cast",
            CastKind::Static => "static_cast",
            CastKind::Dynamic => "dynamic_cast",
            CastKind::Const => "const_cast",
            CastKind::Reinterpret => "reinterpret_cast",
        }
    }
}

/// A name with its qualifiers, such as `::sycl::id<2>::dimensions`.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub global: bool,
    /// Never empty.
    pub segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
pub struct Segment {
    /// An identifier, an operator's name such as `operator+`, or `decltype`.
    pub identifier: String,
    pub args: Option<Vec<Expr>>,
    pub span: Span,
}

impl PartialEq for Segment {
    fn eq(&self, other: &Segment) -> bool {
        self.identifier == other.identifier && self.args == other.args
    }
}

impl Segment {
    /// `decltype(e)` is the segment of this name, with `e` as its argument.
    pub(crate) const DECLTYPE: &str = "decltype";

    pub fn decltype_operand(&self) -> Option<&Expr> {
        self.args.as_ref().filter(|_| self.identifier == Self::DECLTYPE)?.first()
    }
}

impl Name {
    pub fn simple(identifier: impl Into<String>, span: Span) -> Name {
        let segment = Segment { identifier: identifier.into(), args: None, span };
        Name { global: false, segments: vec![segment] }
    }

    pub fn last(&self) -> &Segment {
        &self.segments[self.segments.len() - 1]
    }

    pub fn qualifiers(&self) -> &[Segment] {
        &self.segments[..self.segments.len() - 1]
    }

    pub fn is_qualified(&self) -> bool {
        self.global || self.segments.len() > 1
    }

    /// The identifier, when the name has neither qualifiers nor template arguments.
    pub fn identifier(&self) -> Option<&str> {
        (!self.is_qualified() && self.last().args.is_none()).then_some(&self.last().identifier)
    }

    pub fn span(&self) -> Span {
        Span { start: self.segments[0].span.start, end: self.last().span.end }
    }

    fn depth(&self) -> u32 {
        let args = self.segments.iter().flat_map(|segment| segment.args.iter().flatten());
        args.map(Expr::depth).max().unwrap_or(0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cv {
    pub is_const: bool,
    pub is_volatile: bool,
}

impl Cv {
    pub const NONE: Cv = Cv { is_const: false, is_volatile: false };
    pub const CONST: Cv = Cv { is_const: true, is_volatile: false };
    pub const VOLATILE: Cv = Cv { is_const: false, is_volatile: true };

    pub fn union(self, other: Cv) -> Cv {
        Cv { is_const: self.is_const | other.is_const, is_volatile: self.is_volatile | other.is_volatile }
    }

    pub fn without(self, other: Cv) -> Cv {
        Cv { is_const: self.is_const & !other.is_const, is_volatile: self.is_volatile & !other.is_volatile }
    }

    pub fn contains(self, other: Cv) -> bool {
        self.union(other) == self
    }

    pub fn text(self) -> &'static str {
        match (self.is_const, self.is_volatile) {
            (false, false) => "",
            (true, false) => "const",
            (false, true) => "volatile",
            (true, true) => "const volatile",
        }
    }
}

macro_rules! arithmetic_types {
    ($($name:ident $text:literal,)*) => {
        /// The arithmetic types.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Arithmetic { $($name,)* }

        impl Arithmetic {
            pub const ALL: &[Arithmetic] = &[$(Arithmetic::$name,)*];

            pub fn text(self) -> &'static str {
                match self { $(Arithmetic::$name => $text,)* }
            }
        }
    };
}

arithmetic_types! {
    Bool "bool",
    Char "char",
    SignedChar "signed char",
    UnsignedChar "unsigned char",
    Char8 "char8_t",
    Char16 "char16_t",
    Char32 "char32_t",
    WideChar "wchar_t",
    Short "short",
    UnsignedShort "unsigned short",
    Int "int",
    UnsignedInt "unsigned int",
    Long "long",
    UnsignedLong "unsigned long",
    LongLong "long long",
    UnsignedLongLong "unsigned long long",
    Int128 "__int128",
    UnsignedInt128 "unsigned __int128",
    BFloat16 "__bf16",
    StoredHalf "__fp16",
    Half "_Float16",
    Float "float",
    Double "double",
    LongDouble "long double",
    Float128 "__float128",
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeId {
    Void,
    Auto,
    Arithmetic(Arithmetic),
    /// `elaborated` is set after `struct`, `class`, `union` or `enum`.
    Named {
        name: Name,
        elaborated: bool,
    },
    Qualified(Cv, Box<TypeId>),
    Pointer(Box<TypeId>),
    Reference(Box<TypeId>),
    RvalueReference(Box<TypeId>),
    MemberPointer(Name, Box<TypeId>),
    Array(Box<TypeId>, Option<Box<Expr>>),
    Function {
        result: Box<TypeId>,
        params: Vec<TypeId>,
        variadic: bool,
        cv: Cv,
    },
}

impl TypeId {
    pub fn qualified(self, cv: Cv) -> TypeId {
        if cv == Cv::NONE { self } else { TypeId::Qualified(cv, Box::new(self)) }
    }

    pub(crate) fn depth(&self) -> u32 {
        1 + match self {
            TypeId::Void | TypeId::Auto | TypeId::Arithmetic(_) => 0,
            TypeId::Named { name, .. } => name.depth(),
            TypeId::Qualified(_, inner)
            | TypeId::Pointer(inner)
            | TypeId::Reference(inner)
            | TypeId::RvalueReference(inner) => inner.depth(),
            TypeId::MemberPointer(class, inner) => inner.depth().max(class.depth()),
            TypeId::Array(inner, bound) => inner.depth().max(bound.as_ref().map_or(0, |bound| bound.depth)),
            TypeId::Function { result, params, .. } => params.iter().map(TypeId::depth).fold(result.depth(), u32::max),
        }
    }
}
