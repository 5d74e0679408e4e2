//! The requests about targets, threads and frames.

use offsight_session::Session;
use offsight_workspace::Error;
use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::{Fault, Reply, problems};
use super::jobs::{self, Whole};
use super::targets::OpenJob;
use super::{Place, Server, Settings};
use offsight_report::json;

const MAX_PAGE: u64 = 10_000;

/// A part of a long list.
#[derive(Deserialize)]
#[serde(default)]
pub struct Page {
    start: u64,
    count: u64,
}

impl Default for Page {
    fn default() -> Page {
        Page { start: 0, count: 100 }
    }
}

impl Page {
    pub fn range(&self) -> std::ops::Range<u64> {
        self.start..self.start.saturating_add(self.count.min(MAX_PAGE))
    }
}

#[derive(Deserialize)]
pub struct Open {
    #[serde(flatten)]
    pub settings: Settings,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Deserialize)]
pub struct Listing {
    #[serde(flatten)]
    page: Page,
    #[serde(flatten)]
    place: Place,
}

fn current(session: &Session) -> Value {
    let mut place = json!({ "thread": session.thread(), "frame": json::Frame::from(&session.frame()) });
    if session.is_gpu() {
        let lane = session.lane().map(|lane| json!({ "grid": lane.grid, "block": lane.block, "thread": lane.thread }));
        place["lane"] = json!(lane);
    }
    place
}

pub fn open(server: &mut Server, Open { settings, mut place }: Open) -> Reply {
    let id = server.targets.open(settings)?;
    place.target = Some(id);
    let mut opened = select(server, place).or_else(|fault| server.targets.close(Some(id)).and(Err(fault)))?;
    opened["target"] = json!(id);
    opened["warnings"] = problems(&warnings(server, Some(id))?);
    Ok(opened)
}

/// What is missing from a job, and from the selected process.
pub fn warnings(server: &mut Server, id: Option<u32>) -> Result<Vec<Error>, Fault> {
    let Some(open) = server.targets.job(id)? else { return Ok(server.targets.session(id)?.warnings()) };
    let own = server.targets.session(id).map(|session| session.warnings()).unwrap_or_default();
    Ok([open.job.warnings(), own].concat())
}

/// Moves to one member of a job, or to all. After an error, the selection is as it was.
fn select_in_job(server: &mut Server, mut open: OpenJob, mut place: Place) -> Reply {
    let chosen = place.member().unwrap_or(open.chosen.clone());
    open.chosen = chosen.map(|name| open.job.member(&name).map(|member| member.name.clone())).transpose()?;
    let (mut session, mut selected) =
        (open.session(open.chosen.as_ref()), jobs::current(&open.job, open.chosen.as_ref())?);
    if open.chosen.is_some() && !open.job.is_remote() {
        let session = session.as_mut().map_err(|error| error.clone())?;
        place.select(session)?;
        place.spell_out_lane(session);
        current(session).as_object().into_iter().flatten().for_each(|(name, value)| selected[name] = value.clone());
    } else {
        open.place = place.in_job(open.place);
    }
    server.targets.choose(place.target, open, session)?;
    server.targets.moved(place).map(|()| selected)
}

pub fn ranks(server: &mut Server, Listing { page, place }: Listing) -> Reply {
    jobs::members(server, &page, &place)
}

pub fn select(server: &mut Server, mut place: Place) -> Reply {
    match server.targets.job(place.target)? {
        Some(open) if place.member().is_some() || open.chosen.is_none() || open.job.is_remote() => {
            return select_in_job(server, open, place);
        }
        _ => drop(server.other_member(&place)?),
    }
    let session = server.targets.session(place.target)?;
    let home = session.place();
    place.select(session).or_else(|error| session.go_to(&home).and(Err(error)))?;
    place.spell_out_lane(session);
    let selected = current(session);
    server.targets.moved(place).map(|()| selected)
}

pub fn threads(server: &mut Server, place: Place) -> Reply {
    if let Some(whole) = server.whole_job(&place)? {
        return server.ask(&whole, Whole::threads);
    }
    server.at(&place, |session| {
        let (threads, barriers): (Vec<json::Thread>, _) = (json::list(&session.threads()), session.barriers()?);
        Ok(json!({ "threads": threads, "barriers": json::list::<_, json::Barrier>(&barriers) }))
    })
}

pub fn mappings(server: &mut Server, place: Place) -> Reply {
    server.at(&place, |session| Ok(json!({ "mappings": json::list::<_, json::Mapping>(&session.mappings()?) })))
}

pub fn lanes(server: &mut Server, Listing { page, place }: Listing) -> Reply {
    server.at(&place, |session| {
        let stop =
            session.gpu_stop().ok_or_else(|| Error::new("only a GPU's dump has lanes", "use `offsight/threads`"))?;
        let (groups, range) = (session.lane_groups()?, page.range());
        let wanted = groups.iter().skip(range.start as usize).take(range.count());
        let wanted: Vec<_> = wanted.map(|group| json::LaneGroup::new(group, &[])).collect();
        Ok(json!({ "stop": json::Gpu::from(&stop), "total": groups.len(), "groups": wanted }))
    })
}

pub fn frames(server: &mut Server, Listing { page, place }: Listing) -> Reply {
    server.at(&place, |session| {
        let range = page.range();
        let mut rest = session.frames(session.thread().unwrap_or(1))?.skip(range.start as usize);
        let frames: Value = rest.by_ref().take(range.count()).map(|frame| json!(json::Frame::from(&frame))).collect();
        Ok(json!({ "frames": frames, "more": rest.next().is_some() }))
    })
}

pub fn locals(server: &mut Server, place: Place) -> Reply {
    server.at(&place, |session| Ok(json!(json::Frame::with_locals(&session.frame(), &session.locals()))))
}

pub fn explain(server: &mut Server, place: Place) -> Reply {
    if let Some(whole) = server.whole_job(&place)? {
        return server.ask(&whole, Whole::explain);
    }
    let rank =
        place.member().or(server.targets.job(place.target)?.map(|open| open.chosen)).flatten().and_then(|it| it.rank());
    server.at(&place, |session| {
        let (mut explanation, mut text) = (session.explain()?, Vec::new());
        offsight_ranks::add_pending_calls(session, &mut explanation);
        let mut answer = json!(json::Explanation::from(&explanation));
        answer["rank"] = json!(rank);
        // Nothing fails to write to memory.
        offsight_report::explain::write(&explanation, &mut text).ok();
        answer["text"] = json!(String::from_utf8_lossy(&text));
        Ok(answer)
    })
}
