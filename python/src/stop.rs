//! A stop's threads, lanes, modules and memory.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use offsight::{Error, LaneGroup, LaneInfo, LaneRange, ModuleInfo};
use offsight_eval::Scratch;
use offsight_resolver::Code;
use offsight_workspace::{Context, Variables};
use pyo3::prelude::*;

use crate::failure::{Failure, words};
use crate::frame::{Described, Frame, FrameInfo};
use crate::owner::{Held, Owner};

/// Memory is read in such pieces, so that a size which is garbage takes no room.
const PIECE: u64 = 1 << 20;

/// The grid, the block and the thread.
pub type Lane = (usize, [u32; 3], [u32; 3]);
/// The first and last `blockIdx` and `threadIdx`, from `x` to `z`.
type Bounds = [[(u32, u32); 3]; 2];
/// The first lane, all of them, their stack, and whether they are at fault.
type Group = (Lane, Vec<Bounds>, Vec<FrameInfo>, bool);
/// The path, whether it is a device's, the build id and the debug file.
type Module = (OsString, bool, Option<String>, Option<OsString>);

#[pyclass(frozen, module = "offsight._native")]
pub struct Stop(pub Held<offsight::Stop>);

fn lane(lane: LaneInfo) -> Lane {
    (lane.grid, lane.block, lane.thread)
}

impl Stop {
    pub fn owned(stop: offsight::Stop) -> Stop {
        let canceller = stop.canceller();
        let switch = move |is_cancelled| if is_cancelled { canceller.cancel() } else { canceller.reset() };
        Stop(Owner::new(Box::new(switch), stop.own_files()).hold(stop))
    }
}

#[pymethods]
impl Stop {
    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.owner().close());
    }

    fn is_closed(&self) -> bool {
        self.0.owner().is_closed()
    }

    fn is_gpu(&self, py: Python<'_>) -> PyResult<bool> {
        self.0.briefly(py, |stop, _| Ok(stop.is_gpu()))
    }

    fn executable(&self, py: Python<'_>) -> PyResult<Option<OsString>> {
        self.0.briefly(py, |stop, _| Ok(stop.executable().map(Into::into)))
    }

    fn warnings(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        self.0.briefly(py, |stop, _| Ok(stop.warnings().into_iter().map(words).collect()))
    }

    fn modules(&self, py: Python<'_>) -> PyResult<Vec<Module>> {
        let module = |it: ModuleInfo| (it.path.into(), it.is_device, it.build_id, it.debug_file.ok().map(Into::into));
        self.0.at_length(py, move |stop, _| Ok(stop.modules().into_iter().map(module).collect()))
    }

    fn threads(&self, py: Python<'_>) -> PyResult<Vec<(usize, u32, Option<u32>)>> {
        self.0.briefly(py, |stop, _| Ok(stop.threads().iter().map(|it| (it.number, it.id, it.signal)).collect()))
    }

    /// The frame to start at, in a thread or in the whole stop.
    fn frame(&self, py: Python<'_>, thread: Option<usize>) -> PyResult<Described> {
        self.0.at_length(py, move |stop, owner| {
            Ok(Frame::described(owner, thread.map_or_else(|| Ok(stop.frame()), |number| stop.thread(number))?))
        })
    }

    fn frames(&self, py: Python<'_>, thread: usize) -> PyResult<Vec<Described>> {
        self.0
            .at_length(py, move |stop, owner| Ok(stop.frames(thread)?.map(|it| Frame::described(owner, it)).collect()))
    }

    fn at_line(&self, py: Python<'_>, file: PathBuf, line: u32) -> PyResult<Described> {
        self.0.at_length(py, move |stop, owner| {
            // The threads of the global pool would be missing after a fork.
            let pool = rayon::ThreadPoolBuilder::new().build();
            let pool = pool.map_err(|error| Error::new(format!("no thread can be started: {error}"), "try again"))?;
            let frame = pool.install(|| offsight_symbols::frame_at_line(&stop.frame(), &file, line))?;
            Ok(Frame::described(owner, frame))
        })
    }

    /// The lane that it is seen from.
    fn lane(&self, py: Python<'_>) -> PyResult<Option<Lane>> {
        self.0.briefly(py, |stop, _| Ok(stop.lane().map(lane)))
    }

    fn seen_from(&self, py: Python<'_>, grid: Option<usize>, block: [u32; 3], thread: [u32; 3]) -> PyResult<Stop> {
        self.0.briefly(py, |stop, owner| {
            let stop = stop.seen_from(grid, block, thread)?;
            if let Some(why) = stop.why_no_lane() {
                return Err(Failure::new(Code::NoSuchLane, why.cause, "`lanes` lists those that the dump has"));
            }
            Ok(Stop(owner.hold(stop)))
        })
    }

    fn lane_groups(&self, py: Python<'_>) -> PyResult<Vec<Group>> {
        let axes = |axes: [RangeInclusive<u32>; 3]| axes.map(RangeInclusive::into_inner);
        let group = move |group: LaneGroup| {
            let bounds = group.ranges.into_iter().map(|it: LaneRange| [it.blocks, it.threads].map(axes)).collect();
            (lane(group.first), bounds, group.frames.iter().map(FrameInfo::from).collect(), group.is_at_fault)
        };
        self.0.at_length(py, move |stop, _| Ok(stop.lane_groups()?.into_iter().map(group).collect()))
    }

    fn read(&self, py: Python<'_>, address: u64, size: u64) -> PyResult<Vec<u8>> {
        self.0.at_length(py, move |stop, _| {
            Context::enter(&stop.global_scope(), &Variables::new(), |context| {
                let mut bytes = Vec::new();
                for start in (0..size).step_by(PIECE as usize) {
                    bytes.resize((start + PIECE.min(size - start)) as usize, 0);
                    let (address, piece) = (address.saturating_add(start), &mut bytes[start as usize..]);
                    let read = context.process.proceed();
                    let read = read.and_then(|()| Scratch::default().read(context.target(), address, piece));
                    read.map_err(|refusal| context.refusal(refusal, "", 0))?;
                }
                Ok(bytes)
            })
        })
    }
}
