//! What is asked of each member, and the folded answers of many.

use std::ops::ControlFlow;

use offsight_workspace::{Error, Stop};
use serde::{Deserialize, Serialize};

use crate::evaluate::{self, Shown};
use crate::explain::{Look, Standing, Waits, watch};
use crate::find::JobId;
use crate::fold::{Alike, Fold};
use crate::scan::{Contents, Outline, ScanQuestion};
use crate::stacks::{self, Stack};
use crate::visit::{Local, Pause, Visited};
use crate::{JobCanceller, Located, Member, Members, Name, Place, Problem};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    Members,
    Stacks {
        with_locals: bool,
    },
    Evaluate {
        texts: Vec<String>,
        place: Place,
    },
    Scan(ScanQuestion),
    /// With `watches`, a live rank is also watched for a while, to see whether its call returns.
    Look {
        watches: bool,
    },
}

/// One member's answer.
pub(crate) enum Finding {
    Present,
    Stacks(Vec<Stack>),
    Values(Located, Vec<Shown>),
    Scans(Vec<(Outline, Contents)>),
    Look(Look),
}

/// Only the parts that the question fills are there.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reply {
    pub job: Option<JobId>,
    /// Each rank with its process, whether or not it answered.
    pub pids: Vec<(u32, u32)>,
    /// The same, once it is known which node they are from.
    #[serde(skip)]
    pub members: Vec<Member>,
    pub answered: Members,
    pub failures: Fold<Error>,
    pub warnings: Fold<Error>,
    pub stacks: Fold<Stack>,
    pub places: Fold<Located>,
    /// For each expression.
    pub values: Vec<Fold<Shown>>,
    /// For each scan. Its places are mostly the same in all ranks, and its values are not.
    pub scans: Vec<(Fold<Outline>, Fold<Contents>)>,
    pub standings: Fold<Standing>,
    pub waits: Fold<Waits>,
    /// A number that changes as a rank goes on.
    pub marks: Fold<u64>,
    /// Those whose call was seen to return.
    pub moving: Members,
}

impl Alike for Error {}
impl Alike for u64 {}

fn at<T: Default>(list: &mut Vec<T>, index: usize) -> &mut T {
    list.resize_with(list.len().max(index + 1), T::default);
    &mut list[index]
}

impl Reply {
    pub fn add(&mut self, name: &Name, finding: Finding) {
        self.answered.push(name.clone());
        match finding {
            Finding::Present => {}
            Finding::Stacks(stacks) => stacks.into_iter().for_each(|stack| self.stacks.add(name, stack)),
            Finding::Values(place, values) => {
                self.places.add(name, place);
                values.into_iter().enumerate().for_each(|(index, value)| at(&mut self.values, index).add(name, value));
            }
            Finding::Scans(scans) => {
                for (index, (outline, contents)) in scans.into_iter().enumerate() {
                    let both = at(&mut self.scans, index);
                    both.0.add(name, outline);
                    both.1.add(name, contents);
                }
            }
            Finding::Look(Look { standing, waits, mark, .. }) => {
                self.standings.add(name, standing);
                self.waits.add(name, waits);
                mark.into_iter().for_each(|mark| self.marks.add(name, mark));
            }
        }
    }

    /// The sets of members are not in order again until [`Reply::sorted`].
    pub fn merge(&mut self, other: Reply) {
        self.members.extend(other.members);
        self.answered.append(&other.answered);
        self.failures.merge(other.failures);
        self.warnings.merge(other.warnings);
        self.stacks.merge(other.stacks);
        self.places.merge(other.places);
        other.values.into_iter().enumerate().for_each(|(index, values)| at(&mut self.values, index).merge(values));
        for (index, (outlines, contents)) in other.scans.into_iter().enumerate() {
            let both = at(&mut self.scans, index);
            both.0.merge(outlines);
            both.1.merge(contents);
        }
        self.standings.merge(other.standings);
        self.waits.merge(other.waits);
        self.marks.merge(other.marks);
        self.moving.append(&other.moving);
    }

    pub fn sorted(self) -> Reply {
        Reply { answered: self.answered.sorted(), moving: self.moving.sorted(), ..self }
    }

    pub fn take_problems(&mut self) -> Vec<Problem> {
        let both = [(&mut self.failures, false), (&mut self.warnings, true)];
        let problems = |(fold, is_warning): (&mut Fold<Error>, bool)| {
            let groups = std::mem::take(fold).into_groups().into_iter();
            groups.map(move |group| Problem { members: group.members, node: None, error: group.value, is_warning })
        };
        both.into_iter().flat_map(problems).collect()
    }
}

impl Question {
    fn read(&self, member: &Member, stop: &Stop, pause: Option<Pause>) -> Result<Finding, Error> {
        Ok(match self {
            Question::Members => Finding::Present,
            Question::Stacks { with_locals } => Finding::Stacks(stacks::read(stop, *with_locals)?),
            Question::Evaluate { texts, place } => {
                let (place, values) = evaluate::read(stop, texts, place)?;
                Finding::Values(place, values)
            }
            Question::Scan(scan) => Finding::Scans(scan.read(stop)?.into_iter().map(crate::scan::split).collect()),
            Question::Look { watches } => Finding::Look(Look::at(stop, member, pause, *watches)?),
        })
    }

    pub fn put_to(&self, local: &Local, members: &[Member], canceller: &JobCanceller) -> Reply {
        let mut reply = Reply { job: local.roster.job.clone(), ..Reply::default() };
        reply.pids = local.roster.members.iter().filter_map(|member| member.name.rank().zip(member.pid)).collect();
        if let Question::Members = self {
            members.iter().for_each(|member| reply.add(&member.name, Finding::Present));
            return reply.sorted();
        }
        let mut watches = Vec::new();
        let take = |member: &Member, visited: Visited<Finding>| {
            match visited {
                Ok((mut finding, warnings)) => {
                    if let Finding::Look(look) = &mut finding {
                        watches.extend(look.watches.drain(..).map(|watch| (member.name.clone(), watch)));
                    }
                    reply.add(&member.name, finding);
                    warnings.into_iter().for_each(|warning| reply.warnings.add(&member.name, warning));
                }
                Err(error) => reply.failures.add(&member.name, error),
            }
            ControlFlow::Continue(())
        };
        local.visit(members, canceller, |member, stop, pause| self.read(member, stop, pause), take);
        reply.moving = watch::returning(watches);
        reply.sorted()
    }
}
