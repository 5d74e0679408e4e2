//! The requests about targets, threads and frames.

use offsight::{Error, Session};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fault::Reply;
use super::{Place, Server, Settings};
use crate::{hang, json, threads, whois};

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
    let mut place = json!({ "thread": session.thread(), "frame": json::frame(&session.frame(), None) });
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
    opened["warnings"] = server.targets.session(Some(id))?.warnings().iter().map(json::problem).collect();
    Ok(opened)
}

pub fn select(server: &mut Server, mut place: Place) -> Reply {
    let session = server.targets.session(place.target)?;
    let home = session.place();
    place.select(session).or_else(|error| session.go_to(&home).and(Err(error)))?;
    place.spell_out_lane(session);
    let selected = current(session);
    server.targets.moved(place).map(|()| selected)
}

pub fn threads(server: &mut Server, place: Place) -> Reply {
    server.at(&place, |session| {
        let threads: Value = session.threads().iter().map(json::thread).collect();
        Ok(json!({ "threads": threads, "barriers": hang::json(&session.barriers()?) }))
    })
}

pub fn mappings(server: &mut Server, place: Place) -> Reply {
    server.at(&place, |session| Ok(json!({ "mappings": whois::mappings_json(session)? })))
}

pub fn lanes(server: &mut Server, Listing { page, place }: Listing) -> Reply {
    server.at(&place, |session| {
        let stop =
            session.gpu_stop().ok_or_else(|| Error::new("only a GPU's dump has lanes", "use `offsight/threads`"))?;
        let (groups, range) = (session.lane_groups()?, page.range());
        let wanted = groups.iter().skip(range.start as usize).take(range.count());
        let wanted: Value = wanted.map(|group| threads::group_json(group, &[])).collect();
        Ok(json!({ "stop": threads::stop_json(&stop), "total": groups.len(), "groups": wanted }))
    })
}

pub fn frames(server: &mut Server, Listing { page, place }: Listing) -> Reply {
    server.at(&place, |session| {
        let range = page.range();
        let mut rest = session.frames(session.thread().unwrap_or(1))?.skip(range.start as usize);
        let frames: Value = rest.by_ref().take(range.count()).map(|frame| json::frame(&frame, None)).collect();
        Ok(json!({ "frames": frames, "more": rest.next().is_some() }))
    })
}

pub fn locals(server: &mut Server, place: Place) -> Reply {
    server.at(&place, |session| Ok(json::frame(&session.frame(), Some(&session.locals()))))
}
