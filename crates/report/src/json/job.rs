//! A job's members, stacks and explanation.

use offsight_ranks::{self as ranks, Communicator, Direction, Gathered, Name, Peer, Tag};
use serde::Serialize;

use super::{Explanation, Frame, list};

/// Something of one member: its `rank` or else its `name`, and then the thing's own fields.
#[derive(Serialize)]
pub struct Of<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    rank: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    #[serde(flatten)]
    own: T,
}

/// The first and the last of each run of ranks, and the names of the others.
#[derive(Serialize)]
pub struct Members<'a> {
    ranks: Vec<[u32; 2]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    names: Vec<&'a str>,
}

#[derive(Serialize)]
pub struct JobProblem<'a> {
    #[serde(flatten)]
    members: Members<'a>,
    node: Option<&'a str>,
    cause: &'a str,
    remedy: &'a str,
    warning: bool,
}

#[derive(Serialize)]
pub struct StackGroup<'a> {
    #[serde(flatten)]
    members: Members<'a>,
    count: usize,
    threads: &'a [usize],
    lanes: Option<usize>,
    at_fault: bool,
    signal: Option<u32>,
    library: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    partial: bool,
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Fate<'a> {
    #[serde(flatten)]
    members: Members<'a>,
    count: usize,
    cause: &'a str,
    crashed: bool,
    signal: Option<u32>,
    summary: &'a str,
    frame: Option<Frame<'a>>,
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum NumberOrAny {
    Number(u32),
    Any(&'static str),
}

#[derive(Serialize)]
struct Operation<'a> {
    kind: &'a str,
    peer: Option<NumberOrAny>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer_offset: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer_in_communicator: Option<u32>,
    tag: Option<NumberOrAny>,
    communicator: Option<&'a str>,
    communicator_ranks: Option<Vec<[u32; 2]>>,
}

#[derive(Serialize)]
struct Call<'a> {
    #[serde(flatten)]
    members: Members<'a>,
    function: &'a str,
    frame: Frame<'a>,
    operations: Vec<Operation<'a>>,
    unknown_requests: u32,
    absent: Vec<[u32; 2]>,
    stuck: bool,
}

/// The fields of one process's explanation, and those of the job.
#[derive(Serialize)]
pub struct JobExplanation<'a> {
    #[serde(flatten)]
    common: serde_json::Value,
    groups: Vec<Fate<'a>>,
    calls: Vec<Call<'a>>,
    cycle: &'a [u32],
    chain: &'a [u32],
    moving: Vec<[u32; 2]>,
    problems: Vec<JobProblem<'a>>,
}

impl<'a, T> Of<'a, T> {
    pub fn new(name: &'a Name, own: T) -> Self {
        Of { rank: name.rank(), name: if let Name::Other(name) = name { Some(name) } else { None }, own }
    }
}

impl<'a> From<&'a ranks::Members> for Members<'a> {
    fn from(members: &'a ranks::Members) -> Self {
        Members { ranks: members.clone().into(), names: members.others().iter().map(|name| &**name).collect() }
    }
}

impl<'a> From<&'a ranks::Problem> for JobProblem<'a> {
    fn from(it: &'a ranks::Problem) -> Self {
        let (members, node) = (Members::from(&it.members), it.node.as_deref());
        JobProblem { members, node, cause: &it.error.cause, remedy: &it.error.remedy, warning: it.is_warning }
    }
}

impl<'a> From<&'a ranks::StackGroup> for StackGroup<'a> {
    fn from(group: &'a ranks::StackGroup) -> Self {
        let frame = |(index, frame)| match group.locals.get::<usize>(index) {
            Some(locals) => Frame::with_locals(frame, locals),
            None => Frame::from(frame),
        };
        StackGroup {
            members: Members::from(&group.members),
            count: group.members.len(),
            threads: &group.threads,
            lanes: group.lanes,
            at_fault: group.is_at_fault,
            signal: group.signal,
            library: group.is_library,
            partial: group.rest == offsight_workspace::Rest::Unread,
            frames: group.frames.iter().enumerate().map(frame).collect(),
        }
    }
}

impl<'a> From<&'a ranks::Fate> for Fate<'a> {
    fn from(fate: &'a ranks::Fate) -> Self {
        Fate {
            members: Members::from(&fate.members),
            count: fate.members.len(),
            cause: fate.cause.name(),
            crashed: fate.has_crashed,
            signal: fate.signal,
            summary: &fate.summary,
            frame: fate.frame.as_ref().map(Frame::from),
            frames: list(&fate.stack),
        }
    }
}

impl<'a> From<&'a ranks::Operation> for Operation<'a> {
    fn from(it: &'a ranks::Operation) -> Self {
        let (communicator, members) = match &it.communicator {
            Some(Communicator::World) => (Some("MPI_COMM_WORLD"), None),
            Some(Communicator::Other { name, members }) => (name.as_deref(), members.clone()),
            _ => (None, None),
        };
        Operation {
            kind: match it.direction {
                Direction::Send => "send",
                Direction::Receive => "receive",
                _ => "collective",
            },
            peer: match it.peer {
                Some(Peer::Rank(rank)) => Some(NumberOrAny::Number(rank)),
                Some(Peer::Any) => Some(NumberOrAny::Any("any")),
                _ => None,
            },
            peer_offset: if let Some(Peer::Offset(by)) = it.peer { Some(by) } else { None },
            peer_in_communicator: if let Some(Peer::Within(rank)) = it.peer { Some(rank) } else { None },
            tag: it
                .tag
                .map(|tag| if let Tag::Number(tag) = tag { NumberOrAny::Number(tag) } else { NumberOrAny::Any("any") }),
            communicator,
            communicator_ranks: members.map(Vec::from),
        }
    }
}

impl<'a> From<&'a ranks::PendingGroup> for Call<'a> {
    fn from(group: &'a ranks::PendingGroup) -> Self {
        Call {
            members: Members::from(&group.members),
            function: &group.function,
            frame: Frame::from(&group.frame),
            operations: list(&group.operations),
            unknown_requests: group.unknown_requests,
            absent: group.absent.clone().into(),
            stuck: group.is_stuck,
        }
    }
}

impl<'a> From<&'a Gathered<ranks::JobExplanation>> for JobExplanation<'a> {
    fn from(Gathered { answer, problems, .. }: &'a Gathered<ranks::JobExplanation>) -> Self {
        let mut own = answer.explanation.clone().unwrap_or_default();
        (own.summary, own.frame) = (answer.summary.clone(), answer.frame.clone());
        own.notes.extend(answer.notes.iter().cloned());
        let mut common = serde_json::json!(Explanation::from(&own));
        common["cause"] = answer.cause.map(|cause| cause.name()).into();
        common["rank"] = answer.lead.as_ref().and_then(Name::rank).into();
        JobExplanation {
            common,
            groups: list(&answer.fates),
            calls: list(&answer.calls),
            cycle: &answer.cycle,
            chain: &answer.chain,
            moving: answer.moving.clone().into(),
            problems: list(problems),
        }
    }
}
