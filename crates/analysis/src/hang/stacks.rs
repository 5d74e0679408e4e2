//! What a thread's stack says about its part in a team. The runtimes have no debug info, and few symbols.

use offsight_eval::StackFrame;
use offsight_image::is_runtime_library;

use super::BarrierKind;
use super::sites::{Site, Sites, barrier_in, is_runtime_function};
use offsight_workspace::FrameInfo;

const MAX_FRAMES: usize = 4096;

pub(super) fn is_openmp_library(file_name: &str) -> bool {
    ["libomp", "libiomp5", "libgomp"].contains(&file_name.split(['.', '-']).next().unwrap_or_default())
}

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Program,
    OpenMp,
    /// The C or C++ runtime.
    System,
}

#[derive(Clone)]
pub(super) enum Activity {
    Working,
    /// It is the primary thread, and is still setting the team up.
    Forking,
    Waiting(Site),
    /// It has only the runtime's frames: it is after a region's body, before one, or idle.
    Outside,
}

#[derive(Clone)]
pub(super) struct Standing {
    pub activity: Activity,
    /// The functions that the runtime has called, innermost first, by their addresses: regions and tasks.
    pub bodies: Vec<u64>,
    /// The innermost parallel region that it started.
    pub fork: Option<Site>,
    pub place: Option<FrameInfo>,
    pub calling: Option<String>,
}

impl Sites<'_> {
    /// The name of a frame's symbol, which a snapshot keeps for the libraries that it leaves out.
    fn symbol(&self, frame: &StackFrame) -> Option<String> {
        match frame.module() {
            Some(_) => Some(
                self.context.process.symbol_at(frame.pc()?.wrapping_sub((frame.number() > 0).into()))?.0.name.into(),
            ),
            None => frame.function(self.context.db),
        }
    }

    fn owner(&self, frame: &StackFrame) -> Owner {
        match frame.module_name(self.context.db) {
            Some(module) if is_runtime_library(&module) => Owner::System,
            Some(module) if is_openmp_library(&module) => Owner::OpenMp,
            _ if self.symbol(frame).is_some_and(|name| is_runtime_function(&name)) => Owner::OpenMp,
            _ => Owner::Program,
        }
    }

    fn called_by(&self, frame: &StackFrame) -> Option<Site> {
        self.barrier_behind(&self.call_ending_at(frame.pc()?)?)
    }

    fn is_forking(&self, frame: &StackFrame) -> bool {
        match self.symbol(frame).as_deref() {
            Some("__kmp_fork_call" | "gomp_team_start") => true,
            // GNU's ends with a jump, so it has no frame once the region's body is done. LLVM's has one throughout.
            Some("GOMP_parallel") => frame
                .module()
                .is_some_and(|module| module.image(self.context.db).exported_symbol("__kmpc_fork_call").is_none()),
            _ => false,
        }
    }

    /// `inside` are the libraries' frames at the top of the stack, and `caller` the program's frame below them.
    fn activity(&self, inside: &[(StackFrame, Owner)], caller: Option<&StackFrame>) -> Activity {
        let runtime: Vec<&StackFrame> =
            inside.iter().filter(|(_, it)| *it == Owner::OpenMp).map(|(frame, _)| frame).collect();
        let names: Vec<String> = runtime.iter().filter_map(|frame| self.symbol(frame)).collect();
        let unplaced = |name: &String| Some(Site { kind: barrier_in(name)?, place: None, note: None });
        if let Some(body) = names.iter().position(|name| name == "__kmp_invoke_microtask") {
            // The region's body has left no frame.
            return names[..body].iter().rev().find_map(unplaced).map_or(Activity::Working, Activity::Waiting);
        } else if runtime.iter().any(|frame| self.is_forking(frame)) {
            return Activity::Forking;
        }
        // After a jump, the caller's line is not the barrier's.
        let named = || names.iter().rev().find_map(unplaced);
        match caller {
            _ if runtime.is_empty() => Activity::Working,
            Some(caller) => self.called_by(caller).or_else(named).map_or(Activity::Working, Activity::Waiting),
            None => Activity::Outside,
        }
    }

    pub fn standing(&self, thread: usize) -> Standing {
        let context = self.context;
        let frames =
            context.process.frames(context.db, thread).take_while(|frame| !frame.is_guessed()).take(MAX_FRAMES);
        let frames: Vec<(StackFrame, Owner)> = frames.map(|frame| (frame.clone(), self.owner(&frame))).collect();
        let (inside, below) = frames.split_at(frames.iter().take_while(|(_, owner)| *owner != Owner::Program).count());
        let caller = below.first().map(|(frame, _)| frame);
        let borders = |inner, outer| frames.windows(2).filter(move |pair| (pair[0].1, pair[1].1) == (inner, outer));
        let body =
            |frame: &StackFrame| frame.pc().and_then(|pc| self.start_of(pc.wrapping_sub((frame.number() > 0).into())));
        let mut entered = borders(Owner::OpenMp, Owner::Program).filter_map(|pair| self.called_by(&pair[1].0));

        // A library without lines says less than the program's call of it.
        let own = below.iter().position(|(frame, owner)| *owner == Owner::Program && frame.line().is_some());
        let position = inside.len() + own.unwrap_or(0);
        let callee = position.checked_sub(1).filter(|_| caller.is_some()).map(|index| &frames[index].0);
        let entry = || self.entry(&self.call_ending_at(frames.get(position)?.0.pc()?)?);
        Standing {
            activity: self.activity(inside, caller),
            bodies: borders(Owner::Program, Owner::OpenMp).map(|pair| body(&pair[0].0).unwrap_or(0)).collect(),
            fork: entered.find(|site| site.kind == BarrierKind::Region),
            place: frames.get(position).map(|(frame, _)| context.frame_info(frame)),
            calling: callee.and_then(|callee| {
                entry().or_else(|| callee.short_name(context.db)).or_else(|| callee.module_name(context.db))
            }),
        }
    }
}
