//! The open targets, by their numbers.

use std::collections::BTreeMap;

use offsight::{Error, Options, Session};

use super::fault::Fault;
use super::settings::Settings;

#[derive(Default)]
pub struct Targets {
    open: BTreeMap<u32, Session>,
    last_id: u32,
}

impl Targets {
    /// The library's options for a new target.
    pub fn options(&self, settings: &Settings) -> Options {
        settings.options()
    }

    pub fn open(&mut self, settings: Settings) -> Result<u32, Fault> {
        let session = settings.open(&self.options(&settings))?;
        Ok(self.add(session))
    }

    /// Adds a target whose owner says when it changes. Numbers are not used again.
    pub fn add(&mut self, session: Session) -> u32 {
        self.last_id += 1;
        self.open.insert(self.last_id, session);
        self.last_id
    }

    pub fn close(&mut self, id: Option<u32>) -> Result<(), Fault> {
        self.open.remove(&self.find(id)?);
        Ok(())
    }

    /// Without a number, the latest target that is still open.
    pub fn find(&self, id: Option<u32>) -> Result<u32, Fault> {
        let cause = match (id, self.open.last_key_value()) {
            (Some(id), _) if self.open.contains_key(&id) => return Ok(id),
            (Some(id), _) => format!("target {id} is not open"),
            (None, Some((latest, _))) => return Ok(*latest),
            (None, None) => "no program is open".to_string(),
        };
        Err(Error::new(cause, "give `core` or `exe` in `initializationOptions`, or to `offsight/open`").into())
    }

    pub fn session(&mut self, id: Option<u32>) -> Result<&mut Session, Fault> {
        let id = self.find(id)?;
        Ok(self.open.get_mut(&id).expect("it was just found"))
    }
}
