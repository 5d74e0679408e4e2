//! The stops of a program that offsight itself runs. They all share one database.

use std::sync::Arc;

use offsight_host::HostTarget;
use offsight_image::DebugSearch;
use offsight_target::{LoadedModule, OpenError, Target};

use crate::database::Linkage;
use crate::stop::{Opened, StopState};
use crate::{Error, Frame, Stop, Workspace};

/// The program as `open` finds it now. The earlier stop is then over, and what was resolved in it is kept.
pub fn open(
    workspace: &Workspace,
    earlier: Option<&Stop>,
    open: impl FnOnce(&DebugSearch) -> Result<HostTarget, OpenError>,
) -> Result<Stop, Error> {
    let Some(earlier) = earlier else { return workspace.open(|search| Opened::from_host(open(search))) };
    let opened = Opened::from_host(open(&workspace.search(&earlier.0.process.monitor)?))?;
    Ok(relinked(&earlier.followed_by(opened)))
}

/// The same stop, but it asks anew how names are bound. The dynamic linker announces a library before it binds those.
pub fn relinked(stop: &Stop) -> Stop {
    let state = stop.seen_as(stop.0.opened.clone()).0;
    let linkage = Linkage::new(state.linkage.modules.clone(), state.process.loader());
    let (workspace, db, opened) = (state.workspace.clone(), state.db.clone(), state.opened.clone());
    let (process, is_over) = (state.process.clone(), state.is_over.clone());
    Stop(Arc::new(StopState { workspace, db, linkage, opened, process, is_over }))
}

/// The executable, the libraries and the JIT-compiled objects.
pub fn modules(stop: &Stop) -> &[LoadedModule] {
    stop.target().modules()
}

/// The frame with this number of a thread that has stopped while the others run. `target` has the stop's modules.
///
/// `like` is that frame at an earlier hit of the same breakpoint, and saves looking it up again.
pub fn frame_of_hit(stop: &Stop, target: Arc<dyn Target>, number: usize, like: Option<&Frame>) -> Option<Frame> {
    let StopState { workspace, db, linkage, process, is_over, .. } = &*stop.0;
    let like = like.filter(|like| Arc::ptr_eq(&like.stop.0.linkage, linkage));
    let process = Arc::new(like.map_or(process, |like| &like.stop.0.process).later(target.clone()));
    let frame = match like {
        Some(like) => process.frame_again(&like.stop.0.process, &like.inner),
        None => process.frames(&*stop.db(), 0).nth(number),
    };
    let (workspace, db, linkage, is_over) = (workspace.clone(), db.clone(), linkage.clone(), is_over.clone());
    let opened = Opened::new(target, Vec::new());
    Some(Stop(Arc::new(StopState { workspace, db, linkage, opened, process, is_over })).frame_of(frame?))
}
