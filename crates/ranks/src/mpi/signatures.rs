//! Which argument of an MPI function is what, by the standard's C bindings. Arguments count from 0.

use super::Direction::{self, Receive, Send};

/// A message that a call sends or receives.
#[derive(Clone, Copy)]
pub(super) struct Message {
    pub direction: Direction,
    pub count: Option<usize>,
    /// The tag comes next.
    pub peer: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Signature {
    Messages {
        messages: &'static [Message],
        communicator: usize,
    },
    /// Without an argument for it, the communicator is the world.
    Collective {
        communicator: Option<usize>,
        root: Option<usize>,
        needs_all: bool,
    },
    /// `MPI_Wait` has no count.
    Wait {
        count: Option<usize>,
        requests: usize,
        needs_all: bool,
    },
    /// It returns whether or not anything has arrived.
    Poll,
    Other,
}

/// The most that any of these has.
pub(super) const ARGUMENTS: usize = 11;
/// Of a function that [`started`] knows.
pub(super) const COMMUNICATOR: usize = 5;
pub(super) const REQUEST: usize = 6;

const SEND: Message = Message { direction: Send, count: Some(1), peer: 3 };
const RECEIVE: Message = Message { direction: Receive, ..SEND };

/// The name without `MPI_`, and without the mark of a large count.
fn stem(function: &str) -> &str {
    let name = function.strip_prefix("MPI_").unwrap_or(function);
    name.strip_suffix("_c").unwrap_or(name)
}

pub(super) fn of(function: &str) -> Signature {
    let messages = |messages, communicator| Signature::Messages { messages, communicator };
    let all = |communicator| Signature::Collective { communicator: Some(communicator), root: None, needs_all: true };
    let some = |communicator| Signature::Collective { communicator: Some(communicator), root: None, needs_all: false };
    let rooted = |root| Signature::Collective { communicator: Some(root + 1), root: Some(root), needs_all: false };
    match stem(function) {
        "Send" | "Ssend" | "Bsend" | "Rsend" => messages(&[SEND], 5),
        "Recv" => messages(&[RECEIVE], 5),
        "Sendrecv" => messages(&[SEND, Message { direction: Receive, count: Some(6), peer: 8 }], 10),
        "Sendrecv_replace" => messages(&[SEND, Message { peer: 5, ..RECEIVE }], 7),
        "Probe" | "Mprobe" => messages(&[Message { direction: Receive, count: None, peer: 0 }], 2),
        "Wait" => Signature::Wait { count: None, requests: 0, needs_all: true },
        "Waitall" => Signature::Wait { count: Some(0), requests: 1, needs_all: true },
        "Waitany" | "Waitsome" => Signature::Wait { count: Some(0), requests: 1, needs_all: false },
        "Test" | "Testall" | "Testany" | "Testsome" | "Iprobe" | "Improbe" | "Request_get_status" => Signature::Poll,
        "Barrier" | "Comm_split" | "Comm_split_type" => all(0),
        "Allreduce" | "Reduce_scatter_block" => all(5),
        "Allgather" | "Alltoall" => all(6),
        "Finalize" => Signature::Collective { communicator: None, root: None, needs_all: true },
        // With a count of zero, or as a prefix, a rank may need nothing from some of the others.
        "Reduce_scatter" | "Scan" | "Exscan" => some(5),
        "Allgatherv" => some(7),
        "Alltoallv" | "Alltoallw" => some(8),
        "Comm_dup" | "Comm_create" | "Cart_create" | "Cart_sub" | "File_open" => some(0),
        "Win_allocate" | "Win_allocate_shared" => some(3),
        "Win_create" => some(4),
        "Bcast" => rooted(3),
        "Reduce" => rooted(5),
        "Gather" | "Scatter" => rooted(6),
        "Gatherv" | "Scatterv" => rooted(7),
        _ => Signature::Other,
    }
}

/// The message that a function starts and leaves to a request.
pub(super) fn started(function: &str) -> Option<Message> {
    match stem(function) {
        "Isend" | "Issend" | "Ibsend" | "Irsend" => Some(SEND),
        "Irecv" => Some(RECEIVE),
        _ => None,
    }
}

/// The buffer into which a message may arrive while the rank still waits for something else. Its count and its datatype
/// come next.
pub(super) fn early_buffer(function: &str) -> Option<usize> {
    match stem(function) {
        "Irecv" | "Sendrecv_replace" => Some(0),
        "Sendrecv" => Some(5),
        _ => None,
    }
}

/// Whether it may put a new request where its arguments point.
pub(super) fn may_make_request(function: &str) -> bool {
    let name = stem(function);
    name.starts_with('I') && !matches!(of(function), Signature::Poll)
        || ["_init", "_i", "MPIX_", "Rput", "Rget", "Racc", "Request_f2c", "Grequest"]
            .iter()
            .any(|it| name.contains(it))
}

/// Whether it changes none of the program's variables, but for a request and its [`early_buffer`].
pub(super) fn is_quiet(function: &str) -> bool {
    started(function).is_some() || matches!(stem(function), "Send" | "Ssend" | "Bsend" | "Rsend" | "Barrier" | "Wtime")
}
