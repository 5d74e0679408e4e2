//! The MPI call that a thread is in, with its peers, tags and communicators. What is not certain is left out.
//!
//! `replay` works the arguments out from the machine code that made the call. `library` asks the library what its
//! handles stand for, and `open_mpi` reads that one's requests.

mod library;
mod open_mpi;
mod operation;
mod pending;
mod replay;
mod signatures;

use offsight_machine::Word;
use offsight_workspace::{Context, FrameInfo};

pub use self::operation::{Communicator, Direction, Operation, Peer, Tag};
pub(crate) use self::operation::{Needs, Wait};
pub(crate) use self::pending::{MAX_OPERATIONS, Pending, pending_calls};

/// How the names of MPI's libraries start, and of those that it runs threads in.
const LIBRARIES: [&str; 8] =
    ["libmpi.", "libmpi_", "libmpich", "mca_", "libopen-pal", "libpmix", "libucs.", "libfabric."];

/// The standard's name of a function of the C bindings, given its symbol.
pub(crate) fn function_name(symbol: &str) -> Option<&str> {
    let name = symbol.strip_prefix('P').unwrap_or(symbol);
    let own = name.strip_prefix("MPI_").or_else(|| name.strip_prefix("MPIX_"))?;
    let is_plain = own.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_plain && own.starts_with(char::is_uppercase) && own.contains(char::is_lowercase)).then_some(name)
}

pub(crate) fn has_root(function: &str) -> bool {
    matches!(signatures::of(function), signatures::Signature::Collective { root: Some(_), .. })
}

fn is_library_name(module: &str) -> bool {
    LIBRARIES.iter().any(|start| module.starts_with(start))
}

pub(crate) fn is_in_library(frame: &FrameInfo) -> bool {
    frame.module.as_deref().is_some_and(is_library_name)
}

/// A message's bytes, if its datatype is one of MPICH's predefined ones, whose handles hold their sizes.
fn message_size(count: Word, datatype: Word) -> Option<u64> {
    let handle = datatype.get(4).filter(|handle| handle >> 16 == 0x4c00)?;
    Some(count.get(4)? * (handle >> 8 & 0xff))
}

/// An unsigned number of up to eight bytes.
fn number(context: &Context<'_>, address: u64, size: u8) -> Option<u64> {
    let mut bytes = [0; 8];
    address.checked_add(8)?;
    context.target().read(address, bytes.get_mut(..size.into())?).ok().map(|()| u64::from_le_bytes(bytes))
}
