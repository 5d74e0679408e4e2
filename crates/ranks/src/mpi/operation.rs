//! What a pending call is about.

use serde::{Deserialize, Serialize};

use crate::Members;

/// What a rank does in an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Direction {
    /// It sends a message.
    Send,
    /// It receives one, or probes for one.
    Receive,
    /// It takes part with all ranks of a communicator.
    Collective,
}

/// The other end of a message, or the root of a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Peer {
    /// This rank of the job, whatever the communicator calls it.
    Rank(u32),
    /// `MPI_ANY_SOURCE`.
    Any,
    /// This rank of a communicator whose members are not known.
    Within(u32),
    /// In a group of many ranks: each one's own plus this, modulo the job's size.
    Offset(i32),
}

/// A message's tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tag {
    /// This one.
    Number(u32),
    /// `MPI_ANY_TAG`.
    Any,
}

/// A communicator.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Communicator {
    /// `MPI_COMM_WORLD`.
    World,
    /// Any other.
    Other {
        /// What `MPI_Comm_set_name` or else a variable calls it. It is not escaped.
        name: Option<String>,
        /// Its ranks in the job, if the library could be asked.
        members: Option<Members>,
    },
}

/// A message or a collective. What is not certain is absent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Operation {
    /// What the rank does.
    pub direction: Direction,
    /// With whom. Most collectives have no root.
    pub peer: Option<Peer>,
    /// A collective has none.
    pub tag: Option<Tag>,
    /// On which communicator.
    pub communicator: Option<Communicator>,
    /// It would be over at once if the other end were there.
    pub(crate) is_small: bool,
    /// It is the send of an exchange, and so short that the library does not wait for the other end.
    #[serde(default)]
    pub(crate) is_eager: bool,
}

/// What ends a wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Needs {
    /// Every operation, or in a collective every other rank.
    All,
    /// All, but only one of them is sure not to be complete yet.
    Some,
    /// Any one.
    Any,
    /// The call does not block, or it is not known what for.
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub operations: Vec<Operation>,
    /// How many more requests there are, that could not be followed.
    pub unknown: u32,
    pub needs: Needs,
}

impl Communicator {
    /// Whether the two can be one, as two ranks see it.
    pub(crate) fn may_be(&self, other: &Communicator) -> bool {
        match (self, other) {
            (Communicator::World, Communicator::World) => true,
            (Communicator::Other { members: own, .. }, Communicator::Other { members: its, .. }) => {
                own.is_none() || its.is_none() || own == its
            }
            _ => false,
        }
    }
}
