//! Checks the nodes' replies, and merges each as it arrives. A node may send anything.

use offsight_workspace::{Error, escape};
use rustc_hash::{FxHashMap, FxHashSet};

use super::lines::{self, Line};
use super::{MAX_REPLY, VERSION};
use crate::fold::Fold;
use crate::members::MAX_RANKS;
use crate::mpi::MAX_OPERATIONS;
use crate::question::{Question, Reply};
use crate::{Member, Members, Name, Problem};

const MAX_SENDERS: usize = 1 << 18;
const MAX_RANKS_OF_NODE: usize = 1 << 16;
const MAX_NAME: usize = 255;
const MAX_THREADS: usize = 4096;
pub(super) const SAME_BUILD: &str = "start the same build of offsight on all nodes, or name it with --node-program";

struct Sender {
    node: String,
    /// The reply so far and its number of parts, until it is complete or has failed.
    open: Option<(String, usize)>,
}

pub(super) struct Merger<'a> {
    question: &'a Question,
    senders: FxHashMap<String, Sender>,
    /// The nodes that have answered, or that have been named for not doing so.
    pub settled: FxHashSet<String>,
    /// The process of each rank so far.
    pids: FxHashMap<u32, u32>,
    pub reply: Reply,
    pub problems: Vec<Problem>,
}

/// The same JSON, in which no string has a character that acts on a terminal. Such a one is spelled out instead.
fn printable(json: &str) -> String {
    let is_plain = json.bytes().all(|byte| (b' '..=b'~').contains(&byte));
    let json = if is_plain { json.into() } else { escape(json) };
    let (mut out, mut rest) = (String::with_capacity(json.len()), json.as_str());
    while let Some((before, after)) = rest.split_once('\\') {
        let is_harmless = after.starts_with(['"', '\\', '/', 'n']);
        out.extend([before, if is_harmless { "\\" } else { "\\\\" }]);
        let kept = usize::from(is_harmless);
        out += &after[..kept];
        rest = &after[kept..];
    }
    out + rest
}

/// Whether the groups are some of these members, and so many in all if a number is given.
fn fits<T>(fold: &Fold<T>, own: &Members, count: Option<usize>) -> bool {
    let sets = fold.received().map(|group| &group.members);
    let (all, total) = (Members::union(sets.clone()), sets.clone().map(Members::len).sum::<usize>());
    sets.into_iter().all(|set| !set.is_empty())
        && all.without(own).is_empty()
        && count.is_none_or(|it| [all.len(), total] == [it; 2])
}

/// Whether a reply has an answer to this question for each rank that it says has answered, and for no other.
fn is_sound(reply: &Reply, question: &Question, own: &Members) -> bool {
    let (answered, all) = (&reply.answered, Some(reply.answered.len()));
    let needed = |is_asked: bool| if is_asked { all } else { Some(0) };
    let (texts, scans) = match question {
        Question::Evaluate { texts, .. } if !answered.is_empty() => (texts.len(), 0),
        Question::Scan(scan) if !answered.is_empty() => (0, scan.scans.len()),
        _ => (0, 0),
    };
    let is_look = matches!(question, Question::Look { .. });
    let mut waits = reply.waits.received().map(|group| &group.value.0);
    let at_most_once = |total: usize| (total <= own.len()).then_some(total);
    own.len() == reply.pids.len()
        && reply
            .job
            .as_ref()
            .map_or(own.is_empty(), |job| job.size.is_none_or(|size| size <= MAX_RANKS && own.last_rank() < Some(size)))
        && answered.without(own).is_empty()
        && reply.moving.without(answered).is_empty()
        && at_most_once(reply.failures.received().map(|it| it.members.len()).sum())
            .is_some_and(|it| fits(&reply.failures, &own.without(answered), Some(it)))
        && at_most_once(reply.marks.received().map(|it| it.members.len()).sum())
            .is_some_and(|it| fits(&reply.marks, answered, Some(it)))
        && fits(&reply.warnings, answered, None)
        && fits(&reply.stacks, answered, None)
        && reply
            .stacks
            .received()
            .all(|group| group.value.threads.len() <= MAX_THREADS && group.value.threads.is_sorted())
        && fits(&reply.places, answered, needed(matches!(question, Question::Evaluate { .. })))
        && (reply.values.len(), reply.scans.len()) == (texts, scans)
        && reply.values.iter().all(|values| fits(values, answered, all))
        && reply.scans.iter().all(|(outlines, contents)| fits(outlines, answered, all) && fits(contents, answered, all))
        && fits(&reply.standings, answered, needed(is_look))
        && fits(&reply.waits, answered, needed(is_look))
        && waits.all(|waits| waits.iter().map(|it| it.operations.len().max(1)).sum::<usize>() <= 4 * MAX_OPERATIONS)
}

impl<'a> Merger<'a> {
    pub fn new(question: &'a Question) -> Merger<'a> {
        let (senders, settled, pids, reply, problems) = Default::default();
        Merger { question, senders, settled, pids, reply, problems }
    }

    pub fn blame(&mut self, node: &str, error: Error) {
        self.settled.insert(node.into());
        self.problems.push(Problem { members: Members::default(), node: Some(node.into()), error, is_warning: false });
    }

    fn accept(&mut self, node: &str, json: &str) -> Result<(), Error> {
        let senseless = || Error::new("its reply makes no sense", SAME_BUILD);
        let mut reply = serde_json::from_str::<Result<Reply, Error>>(&printable(json)).map_err(|_| senseless())??;
        let is_plausible =
            reply.pids.len() <= MAX_RANKS_OF_NODE && reply.pids.iter().all(|(rank, _)| *rank < MAX_RANKS);
        let own: Members = reply.pids.iter().filter(|_| is_plausible).map(|(rank, _)| *rank).collect();
        if !is_sound(&reply, self.question, &own) {
            return Err(senseless());
        }
        // A launcher may start several on one node.
        if reply.pids.iter().all(|(rank, pid)| self.pids.get(rank) == Some(pid)) {
            return Ok(());
        } else if self.reply.job.is_some() && self.reply.job != reply.job
            || own.ranks().any(|it| self.pids.contains_key(&it))
        {
            let remedy = "choose one with --job PID-OF-ITS-LAUNCHER, --exe F or --slurm JOB.STEP";
            return Err(Error::new("its ranks are of another job than those of the other nodes", remedy));
        }
        self.pids.extend(reply.pids.iter().copied());
        if let Question::Members = self.question {
            let member = |(rank, pid): &(u32, u32)| Member {
                name: Name::Rank(*rank),
                core: None,
                pid: Some(*pid),
                node: Some(node.into()),
                started: None,
                dumped: None,
            };
            reply.members = reply.pids.iter().map(member).collect();
        }
        self.reply.job = reply.job.take();
        self.reply.merge(reply);
        Ok(())
    }

    /// Takes one line of the launcher's output.
    pub fn take(&mut self, line: &[u8]) {
        let Some((name, line)) = lines::parse(line).filter(|(name, _)| name.len() <= MAX_NAME) else { return };
        if let Line::Hello { version, node } = line {
            if self.senders.len() < MAX_SENDERS && !self.senders.contains_key(name) {
                let node = &node[..node.floor_char_boundary(MAX_NAME)];
                if version != VERSION {
                    let version = &version[..version.floor_char_boundary(MAX_NAME)];
                    self.blame(
                        node,
                        Error::new(format!("it runs version {version} of offsight, and this is {VERSION}"), SAME_BUILD),
                    );
                }
                self.senders.insert(
                    name.into(),
                    Sender { node: node.into(), open: (version == VERSION).then(Default::default) },
                );
            }
            return;
        }
        let Some(Sender { node, open }) = self.senders.get_mut(name) else { return };
        let Some((json, parts)) = open else { return };
        let is_whole = match line {
            Line::Part { number, text } if number == *parts && json.len() + text.len() <= MAX_REPLY => {
                *parts += 1;
                return json.push_str(text);
            }
            Line::End { count } => count == *parts,
            _ => false,
        };
        let (node, json) = (node.clone(), open.take().unwrap_or_default().0);
        let damaged = Error::new("its reply was damaged on the way", "use a launcher that passes whole lines on");
        let accepted = if is_whole { self.accept(&node, &json) } else { Err(damaged) };
        match accepted {
            Ok(()) => _ = self.settled.insert(node),
            Err(error) => self.blame(&node, error),
        }
    }

    pub fn has_all(&self, ranks: &Members) -> bool {
        self.pids.len() >= ranks.len() && ranks.ranks().all(|rank| self.pids.contains_key(&rank))
    }

    pub fn ranks(&self) -> Members {
        let mut ranks: Vec<u32> = self.pids.keys().copied().collect();
        ranks.sort_unstable();
        ranks.into_iter().collect()
    }

    /// The nodes that have begun a reply, and have finished none. What they sent is dropped.
    pub fn take_unfinished(&mut self) -> Vec<String> {
        let open = self.senders.values_mut().filter_map(|sender| sender.open.take().map(|_| sender.node.clone()));
        let mut nodes: Vec<String> = open.filter(|node| !self.settled.contains(node)).collect();
        nodes.sort();
        nodes.dedup();
        nodes
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_nodes_text_cannot_act_on_a_terminal() {
        let text: String = serde_json::from_str(&super::printable("\"a\\u001b[2J\\r\u{9b}\\\\u\\n\\\"é\"")).unwrap();
        assert_eq!(text, "a\\u001b[2J\\r\\u009b\\u\n\"é");
    }
}
