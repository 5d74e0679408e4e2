//! What a request resolves to.

use std::path::PathBuf;

use offsight_workspace::Error;

/// What a location's code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Role {
    /// An entry point of device code.
    Kernel,
    /// Any other function, on the host or on a device.
    Function,
    /// Host code that launches a kernel, under the kernel's name or lines.
    Stub,
    /// A kernel's body as it was compiled for the host, where it does not normally run.
    HostCopy,
}

impl Role {
    /// `kernel`, `function`, `stub` or `host-copy`.
    pub fn as_str(self) -> &'static str {
        match self {
            Role::Kernel => "kernel",
            Role::Function => "function",
            Role::Stub => "stub",
            Role::HostCopy => "host-copy",
        }
    }

    pub(crate) fn stands_in(self) -> bool {
        matches!(self, Role::Stub | Role::HostCopy)
    }
}

/// A function, or a line in one function or in one inlined copy. Its texts are unescaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// What the code is for.
    pub role: Role,
    /// Such as `x86_64`, `gfx90a`, `sm_90`, `intelgt`, `spirv64`, or `compute_90` for PTX.
    pub arch: String,
    /// The code is in a device image, even if that is for a CPU.
    pub is_device: bool,
    /// The binary. An embedded image adds its number and target, as in `app[2:gfx90a]`.
    pub module: PathBuf,
    /// The module is one of the session's, and addresses are where it is loaded. An embedded image is not loaded.
    pub is_loaded: bool,
    /// Qualified, with template arguments and without parameters. A SYCL kernel has its name's type.
    pub name: String,
    /// The parameter list and its qualifiers, if the symbol spells them.
    pub parameters: Option<String>,
    /// Mangled. For any line of a kernel's body, it is the entry point's.
    pub symbol: String,
    /// A function's entry, or a line's first statement. SPIR-V, PTX and a kernel without a line table have none.
    /// In an object, a zebin or a cubin that is not loaded, it is the offset in the function's own section.
    pub address: Option<u64>,
    /// The source file, as the compiler recorded it.
    pub file: Option<PathBuf>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The symbol of the kernel that a stub launches, or whose body this is a copy of.
    pub kernel: Option<String>,
    /// The symbol of the function whose code holds this inlined copy.
    pub inlined_into: Option<String>,
    /// A line's statements in the order of their addresses, or the first of a function's body.
    pub statements: Vec<Statement>,
}

impl Location {
    /// Where a breakpoint belongs: past the prologue, if the line table shows its end.
    pub fn break_address(&self) -> Option<u64> {
        self.statements.first().map(|statement| statement.address).or(self.address)
    }
}

/// A place to break.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statement {
    /// It is never in a prologue.
    pub address: u64,
    /// Where other code takes over. Optimised code can leave a statement empty.
    pub end: u64,
    /// From 1.
    pub column: Option<u32>,
    /// On AMDGPU, what a trap would replace.
    pub instruction: Option<Instruction>,
}

/// The first 32 bits of an AMDGPU instruction, which a debugger saves, replaces and restores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Instruction {
    /// It is stored little-endian.
    pub word: u32,
    /// It is an `s_nop`, so a debugger need not run it after the stop.
    pub is_nop: bool,
    /// The processor's `s_trap 7`, which is a breakpoint.
    pub trap: Option<u32>,
}

/// All that a request stands for.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Resolution {
    /// Kernels first, then functions, stubs and host copies.
    pub locations: Vec<Location>,
    /// The line that was asked for has no code, and the locations are for this one.
    pub next_line: Option<u32>,
    /// Why there are no locations, if there are none.
    pub miss: Option<Error>,
    /// After a miss, similar names or files, best first and unescaped.
    pub near: Vec<String>,
    /// Device code that was skipped, and kernels that lack lines.
    pub warnings: Vec<Error>,
}
