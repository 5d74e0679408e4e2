//! Ctrl-C. The first one cancels the running work, which stops its compiler and removes its files. With no work
//! running, or the second time, it ends the process.

use std::sync::{Mutex, Once};

use offsight_session::Session;
use offsight_workspace::Canceller;

static RUNNING: Mutex<Option<Canceller>> = Mutex::new(None);

fn replace(canceller: Option<Canceller>) -> Option<Canceller> {
    RUNNING.lock().ok().and_then(|mut running| std::mem::replace(&mut *running, canceller))
}

fn exit() -> ! {
    std::process::exit(130)
}

/// Also returns whether the work was interrupted.
fn watching<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> (T, bool) {
    static HANDLER: Once = Once::new();
    // Without the handler, Ctrl-C still ends the process, and an existing file is still intact.
    HANDLER.call_once(|| _ = ctrlc::set_handler(|| replace(None).unwrap_or_else(|| exit()).cancel()));
    let outer = replace(Some(session.canceller()));
    let result = work(session);
    let was_interrupted = replace(outer).is_none();
    session.canceller().reset();
    (result, was_interrupted)
}

/// Ctrl-C ends this work, and the command goes on.
pub fn cancels<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> T {
    watching(session, work).0
}

/// Ctrl-C ends this work, and then the command.
pub fn ends<T>(session: &mut Session, work: impl FnOnce(&mut Session) -> T) -> T {
    match watching(session, work) {
        (result, false) => result,
        (_, true) => exit(),
    }
}
