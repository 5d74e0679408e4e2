//! The outline's tables. They are plain records, so that the cache holds them as they are in memory.

use std::ops::Range;

use bytemuck::{CheckedBitPattern, NoUninit, Pod, Zeroable};

/// Bytes of the outline's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct Extent {
    pub start: u32,
    pub end: u32,
}

impl Extent {
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }

    pub fn contains(self, offset: u32) -> bool {
        (self.start..self.end).contains(&offset)
    }
}

/// A hash of a name, which the tables are sorted by. An operator's name has no blanks, as in `operator+`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, serde::Serialize, serde::Deserialize,
)]
#[repr(C)]
pub struct Key(u32, u32);

impl Key {
    pub const CONSTRUCTOR: Key = Key::of("(constructor)");
    /// Every conversion function, whatever its type.
    pub const CONVERSION: Key = Key::of("(conversion)");
    /// `using namespace`, and the directive that an inline or unnamed namespace implies.
    pub const DIRECTIVE: Key = Key::of("(using namespace)");
    pub const USING_ENUM: Key = Key::of("(using enum)");

    /// FNV-1a. Unlike the standard library's hasher, it is the same in every run.
    pub const fn of(name: &str) -> Key {
        let (mut hash, mut at) = (0xcbf2_9ce4_8422_2325_u64, 0);
        while at < name.len() {
            hash = (hash ^ name.as_bytes()[at] as u64).wrapping_mul(0x100_0000_01b3);
            at += 1;
        }
        Key((hash >> 32) as u32, hash as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct ScopeId(pub(crate) u32);

impl ScopeId {
    pub const GLOBAL: ScopeId = ScopeId(0);
    pub(crate) const NONE: ScopeId = ScopeId(u32::MAX);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit)]
#[repr(u32)]
pub enum ScopeKind {
    Namespace,
    /// `extern "C" { … }`, which declares into the namespace around it.
    Linkage,
    Class,
    Enum,
    /// What follows `template <…>`. It holds the parameters.
    Template,
    /// It holds the parameters, and its body is a block inside it.
    Function,
    Lambda,
    Block,
    /// An `if`, `for`, `while`, `switch` or `catch`, with what its parentheses declare.
    Control,
    /// A statement under an OpenMP directive.
    Region,
}

#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Scope {
    pub kind: ScopeKind,
    pub parent: ScopeId,
    /// Where its declarations are filed: for a namespace that is opened again, under its first opening.
    pub home: ScopeId,
    pub extent: Extent,
    /// With its qualifiers and template arguments, as it is written. Empty if it has none.
    pub name: Extent,
    /// A class's bases, an enum's fixed type, a template's parameters, or a region's directive.
    pub clause: Extent,
    /// Those of the declaration that opens it.
    pub flags: Traits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, CheckedBitPattern, NoUninit)]
#[repr(u32)]
pub enum DeclarationKind {
    /// Or an alias of one.
    Namespace,
    Class,
    Enum,
    Enumerator,
    Alias,
    Variable,
    Function,
    TemplateParameter,
    Concept,
    /// `using scope::name`, `using namespace` or `using enum`.
    Using,
    /// An OpenMP clause gives the region its own copy.
    Private,
    /// The word stands in text that was not understood.
    Unsure,
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
    #[repr(transparent)]
    pub struct Traits: u32 {
        const STATIC = 1;
        const EXTERN = 1 << 1;
        /// Also a function that is defined in its class, and an inline namespace.
        const INLINE = 1 << 2;
        /// `const` stands among the specifiers.
        const CONST = 1 << 3;
        const CONSTEXPR = 1 << 4;
        const MUTABLE = 1 << 5;
        const VIRTUAL = 1 << 6;
        const EXPLICIT = 1 << 7;
        const FRIEND = 1 << 8;
        const TYPEDEF = 1 << 9;
        const THREAD_LOCAL = 1 << 10;
        /// Its type is deduced: `auto` stands among the specifiers.
        const AUTO = 1 << 11;
        const TEMPLATE = 1 << 12;
        /// It specialises a template, and so declares no name.
        const SPECIALISATION = 1 << 13;
        /// It defines what another scope has declared, and so declares no name.
        const QUALIFIED = 1 << 14;
        /// A parameter, a lambda's init-capture, or a structured binding.
        const PARAMETER = 1 << 15;
        const PACK = 1 << 16;
        /// `T name(a);` declares a function if `a` is a type, and else a variable.
        const MAY_BE_VARIABLE = 1 << 17;
        /// An `enum class`.
        const SCOPED = 1 << 18;
        /// A class under `#pragma pack`, or with the attribute.
        const PACKED = 1 << 19;
        /// A member of an anonymous union or struct, seen in the scope around that.
        const ANONYMOUS = 1 << 20;
        /// A region that the compiler moves into a function of its own.
        const OUTLINED = 1 << 21;
        /// A block with a statement that was not understood, or that may be a macro.
        const UNSURE = 1 << 22;
        /// It is in a branch of `#if` that the program's build may have taken.
        const SKIPPED = 1 << 23;
        /// A private copy that no compiler describes as the variable: of an array's section, or for a task's reduction.
        const PARTIAL = 1 << 24;
    }
}

#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Declaration {
    pub key: Key,
    pub scope: ScopeId,
    /// From here on the name is in scope.
    pub point: u32,
    pub kind: DeclarationKind,
    pub flags: Traits,
    /// Where the name's last word starts.
    pub name: u32,
    /// The scope that it opens or names. For an enumerator, its enum's.
    pub(crate) inner: ScopeId,
    /// Where it starts, with any `template <…>`.
    pub start: u32,
    pub specifiers: Extent,
    /// Up to the initialiser or the body.
    pub declarator: Extent,
    /// The initialiser with its `=`, the body, or the name or type that a `using` stands for.
    pub value: Extent,
}

impl Declaration {
    /// A name that has no text of its own in the unit.
    pub(crate) fn unsure(key: Key, scope: ScopeId, offset: u32) -> Declaration {
        Declaration {
            key,
            scope,
            point: offset,
            kind: DeclarationKind::Unsure,
            flags: Traits::SKIPPED,
            name: offset,
            inner: ScopeId::NONE,
            start: offset,
            specifiers: Extent::default(),
            declarator: Extent { start: offset, end: offset + 1 },
            value: Extent::default(),
        }
    }

    pub fn inner(&self) -> Option<ScopeId> {
        Some(self.inner).filter(|inner| *inner != ScopeId::NONE)
    }

    pub fn has(&self, flags: Traits) -> bool {
        self.flags.intersects(flags)
    }

    /// Whether ordinary lookup finds it in its scope.
    pub fn declares_name(&self) -> bool {
        !self.has(Traits::SPECIALISATION | Traits::QUALIFIED | Traits::FRIEND)
    }

    /// Whether it can stand before `::`.
    pub fn may_name_scope(&self) -> bool {
        use DeclarationKind::*;
        matches!(self.kind, Namespace | Class | Enum | Alias | TemplateParameter | Using | Unsure)
    }

    pub fn extent(&self) -> Extent {
        Extent { start: self.start, end: self.point.max(self.declarator.end).max(self.value.end) }
    }
}

/// Two records that start at one place and name one word are one declaration.
impl PartialEq for Declaration {
    fn eq(&self, other: &Declaration) -> bool {
        (self.key, self.name) == (other.key, other.name)
    }
}

/// A place where a statement can be put.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Statement {
    pub offset: u32,
    pub scope: ScopeId,
}

/// The text from `offset` on is from this line of this file.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Mark {
    pub offset: u32,
    pub file: u32,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct MacroChange {
    pub key: Key,
    /// Where in the text it takes effect.
    pub point: u32,
    /// In the text of the macros, from the name on. Empty for `#undef`.
    pub definition: Extent,
    pub file: u32,
    pub line: u32,
}
