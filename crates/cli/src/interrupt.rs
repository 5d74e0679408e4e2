//! Ctrl-C. The first one cancels the running work, which stops its compiler and removes its files. With no work
//! running, or the second time, it ends the process.

use std::sync::{Mutex, Once};

use offsight_session::Session;

type Cancel = Box<dyn Fn() + Send>;

static RUNNING: Mutex<Option<Cancel>> = Mutex::new(None);

fn replace(cancel: Option<Cancel>) -> Option<Cancel> {
    RUNNING.lock().ok().and_then(|mut running| std::mem::replace(&mut *running, cancel))
}

fn exit() -> ! {
    std::process::exit(130)
}

/// Also returns whether the work was interrupted.
pub fn watching<T>(cancel: impl Fn() + Send + 'static, work: impl FnOnce() -> T) -> (T, bool) {
    static HANDLER: Once = Once::new();
    // Without the handler, Ctrl-C still ends the process, and an existing file is still intact.
    HANDLER.call_once(|| _ = ctrlc::set_handler(|| replace(None).unwrap_or_else(|| exit())()));
    let outer = replace(Some(Box::new(cancel)));
    let result = work();
    (result, replace(outer).is_none())
}

/// Ends the command if the work was interrupted.
pub fn or_exit<T>((result, was_interrupted): (T, bool)) -> T {
    if was_interrupted { exit() } else { result }
}

fn in_session<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> (T, bool) {
    let canceller = session.canceller();
    let outcome = watching(move || canceller.cancel(), || work(session));
    session.canceller().reset();
    outcome
}

/// Ctrl-C ends this work, and the command goes on.
pub fn cancels<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> T {
    in_session(session, work).0
}

/// Ctrl-C ends this work, and then the command.
pub fn ends<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> T {
    or_exit(in_session(session, work))
}
