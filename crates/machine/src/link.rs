//! Relocations, and the few instructions that a linker must write itself.

use crate::Field;

/// What a relocation makes the dynamic linker store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotKind {
    /// An address in the GOT, set when the module is loaded.
    Address,
    /// A function's address for the PLT, which may be set only at the first call.
    Call,
    /// The object's first value, in the executable's copy of it.
    Copy,
    /// The number of the module that holds a thread-local.
    TlsModule,
    /// A thread-local's distance from the thread pointer.
    TlsOffset,
    /// A function that finds a thread-local, and then its argument.
    TlsDescriptor,
    /// A word of the program's own data, which it may have changed since.
    Data,
}

/// Whose address a relocation starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Symbol,
    /// The symbol's slot in the global offset table.
    Slot,
    /// A slot that holds a thread-local's distance from the thread pointer.
    ThreadLocalSlot,
    /// A thread-local's offset in its module's block.
    ThreadLocalOffset,
    /// The global offset table itself.
    Table,
}

/// Whose address is taken away from the subject's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Anchor {
    None,
    Place,
    Table,
}

/// A number of `size` bytes that a static linker writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixup {
    pub subject: Subject,
    pub anchor: Anchor,
    pub size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relocation {
    Static(Fixup),
    /// A static one, of a part of an instruction of four bytes.
    InCode(Subject, Field),
    Dynamic(SlotKind),
}

/// The code at the start of a compiled expression's image. Its entry is at 0, and the rest are offsets of functions.
pub struct Runtime {
    pub code: &'static [u8],
    /// Returns its argument from the entry, whatever calls are under way.
    pub leave: u64,
    /// Stores its second argument where the first points.
    pub set_word: u64,
    /// The same, less the thread pointer.
    pub set_thread_local: u64,
}

/// Addresses are offsets in the image.
pub trait Stubs: Sync {
    fn runtime(&self) -> &'static Runtime;

    /// The place and the bytes that make the runtime's entry go on to a function.
    fn entry_to(&self, function: u64) -> (u64, Vec<u8>);

    /// Code for the place `at`, which calls [`Runtime::leave`] with a number.
    fn leaving_with(&self, number: i32, at: u64) -> Vec<u8>;

    /// A function that returns a word, and the offset of that word in it.
    fn returning(&self, word: u64) -> (Vec<u8>, u64);
}
