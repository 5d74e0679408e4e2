//! The open targets, by their numbers.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use lsp_types::MessageType;
use offsight_ranks::{Job, Name};
use offsight_session::Session;
use offsight_workspace::{Change, Error, Options, Stamp};

use super::client::Client;
use super::fault::Fault;
use super::place::Place;
use super::progress::Reporter;
use super::settings::Settings;
use super::text::Text;

const MAX_TARGETS: usize = 256;

pub struct Targets {
    open: BTreeMap<u32, OpenTarget>,
    last_id: u32,
    /// It changes whenever a value on the editor's screen may have.
    version: u64,
    /// The target that the running request reached last.
    in_use: Option<u32>,
    client: Client,
    reporter: Reporter,
}

/// A target of many processes.
#[derive(Clone)]
pub struct OpenJob {
    pub job: Job,
    /// The member that the target's session is of, unless it is on another node.
    pub chosen: Option<Name>,
    /// The selected place in each member, while there is no session.
    pub place: offsight_ranks::Place,
}

impl OpenJob {
    pub fn session(&self, name: Option<&Name>) -> Result<Session, Error> {
        let name = name.ok_or_else(|| {
            Error::new("this is for one process", "give `rank`, or choose one with `offsight/select`")
        })?;
        Ok(self.job.stop(name)?.frame().into())
    }
}

struct OpenTarget {
    job: Option<OpenJob>,
    session: Result<Session, Error>,
    /// There is none for a debugger's target, which is not for the editor's requests.
    may_compile: Option<bool>,
    /// There is none for what cannot be opened again: a process, or a debugger's target.
    origin: Option<Origin>,
    /// A hash of each source file as it was first seen.
    sources: HashMap<PathBuf, Option<u64>>,
    /// The executable was rebuilt, so a source file that was not seen before may be the new build's.
    is_outdated: bool,
}

struct Origin {
    settings: Settings,
    files: Vec<Stamp>,
    /// The selected place.
    route: Place,
}

fn hash_lines(text: &Text) -> u64 {
    let mut hasher = DefaultHasher::new();
    for (number, line) in text.lines().enumerate().filter(|(_, line)| !line.is_empty()) {
        (number, &text.content()[line]).hash(&mut hasher);
    }
    hasher.finish()
}

impl Targets {
    pub fn new(client: Client, reporter: Reporter) -> Targets {
        Targets { open: BTreeMap::new(), last_id: 0, version: 0, in_use: None, client, reporter }
    }

    /// The library's options for a new target.
    pub fn options(&self, settings: &Settings) -> Options {
        let (mut options, reporter) = (settings.options(), self.reporter.clone());
        options.on_progress(move |progress| reporter.report(progress));
        options
    }

    /// Those that a target's files were opened with, or else the default ones.
    pub fn options_of(&self, id: Option<u32>) -> Options {
        let origin = self.find(id).ok().and_then(|id| self.open[&id].origin.as_ref());
        self.options(origin.map_or(&Settings::default(), |origin| &origin.settings))
    }

    fn load(&self, settings: Settings, route: Place, executable: Option<&Path>) -> OpenTarget {
        let mut files: Vec<Stamp> = settings.files().chain(executable).map(Stamp::take).collect();
        let (options, chosen) = (self.options(&settings), route.member().flatten());
        let job = settings.processes().is_job().then(|| settings.open_job(&options));
        let job = job.map(|job| job.map(|job| OpenJob { job, chosen, place: route.in_job(Default::default()) }));
        let mut session = match &job {
            Some(job) => job.as_ref().map_err(Error::clone).and_then(|job| job.session(job.chosen.as_ref())),
            None => settings.open(&options),
        };
        if let Ok(session) = &mut session {
            let found = session.executable().filter(|_| settings.exe.is_none() && executable.is_none());
            files.extend(found.map(Stamp::take));
            let home = session.place();
            if route.select(session).is_err() {
                let _ = session.go_to(&home);
            }
        }
        let may_compile = Some(!settings.no_compile);
        let origin = (!settings.is_live()).then_some(Origin { settings, files, route });
        OpenTarget {
            job: job.and_then(Result::ok),
            session,
            may_compile,
            origin,
            sources: HashMap::new(),
            is_outdated: false,
        }
    }

    /// Adds a target even if it cannot be opened, since its files may yet appear.
    pub fn open(&mut self, settings: Settings) -> Result<u32, Fault> {
        if self.open.len() >= MAX_TARGETS {
            return Err(Error::new(format!("{MAX_TARGETS} targets are open"), "close one with `offsight/close`").into());
        }
        let target = self.load(settings, Place::default(), None);
        Ok(self.insert(target))
    }

    /// Adds a target whose owner says when it changes.
    pub fn add(&mut self, session: Session) -> u32 {
        self.insert(OpenTarget {
            job: None,
            session: Ok(session),
            may_compile: None,
            origin: None,
            sources: HashMap::new(),
            is_outdated: false,
        })
    }

    fn insert(&mut self, target: OpenTarget) -> u32 {
        self.last_id += 1;
        self.version += 1;
        self.open.insert(self.last_id, target);
        self.last_id
    }

    pub fn close(&mut self, id: Option<u32>) -> Result<(), Fault> {
        self.open.remove(&self.find(id)?);
        self.version += 1;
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

    /// The session, opened again if its files have changed, and ready to be cancelled with the running request.
    pub fn session(&mut self, id: Option<u32>) -> Result<&mut Session, Fault> {
        let id = self.find(id)?;
        self.follow_files(id);
        self.in_use = Some(id);
        let target = self.open.get_mut(&id).expect("it was just found");
        let session = target.session.as_mut().map_err(|error| error.clone())?;
        if let Some(may_compile) = target.may_compile {
            session.allow_compiling(may_compile);
        }
        let canceller = session.canceller();
        canceller.reset();
        self.client.on_cancel(move || canceller.cancel());
        self.client.proceed().map(|()| session)
    }

    /// `None` if the target is one process.
    pub fn job(&mut self, id: Option<u32>) -> Result<Option<OpenJob>, Fault> {
        let id = self.find(id)?;
        if self.open[&id].job.is_some() {
            self.follow_files(id);
        }
        Ok(self.open[&id].job.clone())
    }

    /// Selects a member of a job with its session, or all of them. A live one that was selected goes on.
    pub fn choose(&mut self, id: Option<u32>, job: OpenJob, session: Result<Session, Error>) -> Result<(), Fault> {
        self.open.entry(self.find(id)?).and_modify(|target| (target.job, target.session) = (Some(job), session));
        Ok(())
    }

    /// The latest target's session, which starts no compiler.
    pub fn for_editor(&mut self) -> Option<&mut Session> {
        self.open.last_key_value()?.1.may_compile?;
        let session = self.session(None).ok()?;
        session.allow_compiling(false);
        Some(session)
    }

    pub fn may_compile(&self) -> bool {
        self.open.last_key_value().is_some_and(|(_, target)| target.may_compile == Some(true))
    }

    pub fn version(&mut self) -> u64 {
        if let Ok(latest) = self.find(None) {
            self.follow_files(latest);
        }
        self.version
    }

    /// Notes that a target's session was moved for good.
    pub fn moved(&mut self, place: Place) -> Result<(), Fault> {
        let id = self.find(place.target)?;
        if let Some(origin) = self.open.get_mut(&id).and_then(|target| target.origin.as_mut()) {
            origin.route.follow_with(place);
        }
        self.version += 1;
        Ok(())
    }

    /// Whether a file's lines are those that were on disk when the latest target first needed them.
    pub fn is_unedited(&mut self, path: &Path, text: &Text) -> bool {
        let Some(mut latest) = self.open.last_entry() else { return false };
        let OpenTarget { sources, is_outdated, .. } = latest.get_mut();
        let on_disk = || Text::read(path).filter(|_| !*is_outdated).as_ref().map(hash_lines);
        *sources.entry(path.into()).or_insert_with(on_disk) == Some(hash_lines(text))
    }

    /// A panic may have left the session in another frame than the selected one.
    pub fn recover(&mut self) {
        let Some(id) = self.in_use.take() else { return };
        if let Some(Origin { settings, route, .. }) = self.open.get(&id).and_then(|target| target.origin.as_ref()) {
            let target = self.load(settings.clone(), route.clone(), None);
            self.open.insert(id, target);
        }
    }

    fn follow_files(&mut self, id: u32) {
        let Some(OpenTarget { origin: Some(origin), session, .. }) = self.open.get_mut(&id) else { return };
        let changes = origin.files.iter_mut().map(|file| (file.renew(), file.path()));
        let Some((change, path)) = changes.filter_map(|(change, path)| Some((change?, path))).max() else { return };
        let (name, was_open) = (path.display().to_string(), session.is_ok());
        let executable = origin.files.get(origin.settings.files().count()).map(|file| file.path().to_path_buf());
        let (settings, route) = (origin.settings.clone(), origin.route.clone());
        let target = self.load(settings, route, executable.as_deref());
        // A rebuilt executable without a build id lets the core open, but answers for nothing.
        let unused =
            target.session.as_ref().ok().filter(|_| was_open && change == Change::Replaced).and_then(|session| {
                session.stop().changed_files().find(|(path, _)| Some(*path) == session.executable()).map(|(_, why)| why)
            });
        match unused.as_ref().map_or(target.session.as_ref(), Err) {
            outcome if outcome.is_ok() || target.job.is_some() => {
                self.client.show(MessageType::INFO, &format!("`{name}` has changed, so the program was opened again"))
            }
            // The old file is still mapped, and the core belongs to it.
            Err(error) if was_open && change == Change::Replaced => {
                let message = format!("`{name}` has changed, and values still come from the file that it was: {error}");
                self.open.entry(id).and_modify(|old| old.is_outdated = true);
                return self.client.show(MessageType::WARNING, &message);
            }
            outcome => {
                outcome.err().into_iter().for_each(|error| self.client.show(MessageType::ERROR, &error.to_string()))
            }
        }
        self.open.insert(id, target);
        self.version += 1;
    }
}
