//! What happened on a GPU.

use offsight_workspace::{Context, Error, GpuStop};

use super::statement::{Moment, Symptom, examine};
use super::wording::place;
use super::{Cause, Explanation};

pub(super) fn explain(context: &Context<'_>, stop: &GpuStop) -> Result<Explanation, Error> {
    let Some(fault) = &stop.fault else {
        let barriers = crate::barriers(context)?;
        let (cause, summary) = match barriers.is_empty() {
            true => (Cause::None, "no lane has faulted"),
            false => (Cause::Barrier, "lanes wait at a barrier that others have not reached"),
        };
        return Ok(Explanation { cause, summary: summary.into(), barriers, ..Explanation::default() });
    };
    let symptom = fault.access.map(|_| Symptom::Access { address: None, is_write: None });
    let examined = examine(context, Moment::During, symptom.as_ref());
    Ok(Explanation {
        cause: if fault.access.is_some() { Cause::BadAddress } else { Cause::Signal },
        summary: format!("{}{} ({})", fault.cause, place(Some(&fault.place)), fault.lane),
        address: examined.address,
        frame: Some(fault.place.clone()),
        lane: context.stop.lane(),
        statement: examined.statement,
        culprit: examined.culprit,
        stack: context.process.frames(context.db, 0).map(|frame| context.frame_info(&frame)).collect(),
        ..Explanation::default()
    })
}
