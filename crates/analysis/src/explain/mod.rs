//! What happened to a program: the cause, the statement's values, and who waits for whom.

mod abort;
mod code;
mod explanation;
mod fault;
mod finding;
mod gpu;
mod host;
mod locks;
mod memory;
mod overflow;
mod statement;
mod trace;
mod waits;
mod wording;

use offsight_workspace::{Context, Error};

pub use self::explanation::{Cause, Culprit, Explanation, Operand, StatementValues, Wait, WaitKind};
pub use self::gpu::{CodeLine, Launch};
pub use self::statement::{Moment, statement_values};
pub use self::wording::signal_name;

/// Explains the context's thread or lane. Its frame is the one whose statement is shown, unless it is the default one.
pub fn explain(context: &Context<'_>) -> Result<Explanation, Error> {
    let explanation = match context.stop.gpu_stop() {
        Some(stop) => gpu::explain(context, &stop)?,
        None if context.target().threads().is_empty() => {
            return Err(Error::new("an executable alone has not run, so nothing happened", "give --core or --pid"));
        }
        None => host::explain(context)?,
    };
    match context.process.monitor.is_cancelled() {
        true => Err(Error::new("the explanation was cancelled", "ask again")),
        false => Ok(explanation),
    }
}
