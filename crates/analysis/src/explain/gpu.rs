//! What happened on a GPU. Without debug info, the machine code and the kernel's arguments still say a good deal.

mod bearings;

use std::ffi::OsString;

use offsight_source::{on_path, subprocess, work_folder};
use offsight_target::{ExceptionKind, FaultingAccess, Gpu, Space};
use offsight_workspace::{Context, Error, FrameInfo, GpuFault, GpuStop, KernelArgument, KernelInfo, LaneInfo, SmFault};

use super::statement::{Examined, Moment, Symptom, examine};
use super::wording::place;
use super::{Cause, Explanation};

/// How many instructions are listed on each side of the faulting one.
const AROUND: u64 = 4;
/// Linux maps nothing below this, so such an address is a null pointer with an offset.
const NULL_REACH: u64 = 1 << 16;

/// The kernel that faulted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Its name and dimensions.
    pub kernel: KernelInfo,
    /// What it was given, if the dump records that.
    pub arguments: Option<Vec<KernelArgument>>,
    /// The machine code around the fault, if the vendor's disassembler is on `PATH`.
    pub code: Vec<CodeLine>,
}

/// A machine instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CodeLine {
    /// Where it is.
    pub address: u64,
    /// As the disassembler spells it, unescaped.
    pub text: String,
    /// It is the one that faulted.
    pub is_at_fault: bool,
}

fn code_around(context: &Context<'_>, gpu: &dyn Gpu, pc: u64) -> Vec<CodeLine> {
    let launch = |program: &str, arguments: &[String], input: &[u8]| {
        let (program, folder) = (on_path(program.as_ref())?, work_folder().ok()?);
        std::fs::write(folder.path().join("code"), input).ok()?;
        let arguments: Vec<OsString> = arguments.iter().map(Into::into).chain(["code".into()]).collect();
        let finished = subprocess::run(&program, &arguments, folder.path(), &context.process.monitor).ok()?;
        (finished.status == Some(0)).then_some(finished.messages)
    };
    let listed = gpu.disassemble(pc, AROUND, &launch).into_iter();
    listed.map(|it| CodeLine { is_at_fault: it.address == pc, address: it.address, text: it.text }).collect()
}

fn cause_of(gpu: &dyn Gpu, exception: u32) -> Cause {
    match gpu.exception_kind(exception) {
        ExceptionKind::Address => Cause::BadAddress,
        ExceptionKind::Instruction => Cause::IllegalInstruction,
        ExceptionKind::StackOverflow => Cause::StackOverflow,
        ExceptionKind::Assertion => Cause::Assertion,
        ExceptionKind::Other => Cause::Signal,
    }
}

fn an(access: &str) -> String {
    format!("{} {access}", if access.starts_with(['a', 'e', 'i', 'o', 'u']) { "an" } else { "a" })
}

/// Such as `block (0,0,0) thread (77,0,0), a load from global memory at 0x10`.
fn who_and_what(fault: &GpuFault, access: Option<&FaultingAccess>) -> String {
    let mut text = match (fault.suspects - 1, fault.is_certain) {
        (0, true) => fault.lane.to_string(),
        (0, false) => format!("the warp of {}", fault.lane),
        (others, true) => format!("{} and {others} more of its warp", fault.lane),
        (others, false) => format!("{} or one of {others} more of its warp", fault.lane),
    };
    if let Some(what) = fault.access {
        text += &format!(", {}", an(what));
    }
    match access.zip(fault.address) {
        Some((FaultingAccess { space: Space::Generic, .. }, address)) => text + &format!(" at {address:#x}"),
        Some((access, address)) => text + &format!(" at offset {:#x}", address.wrapping_sub(access.window)),
        None => text,
    }
}

/// The warp runs on a little, so its own frames may be a line past the fault.
fn stack_at(context: &Context<'_>, error_pc: Option<u64>) -> Vec<FrameInfo> {
    let mut stack: Vec<FrameInfo> = context.process.frames(context.db, 0).map(|it| context.frame_info(&it)).collect();
    let at_fault = error_pc.into_iter().flat_map(|pc| context.process.frames_at_address(pc));
    let at_fault: Vec<FrameInfo> = at_fault.map(|frame| context.frame_info(&frame)).collect();
    let is_same_call = |(a, b): (&FrameInfo, &FrameInfo)| (&a.function, a.is_inlined) == (&b.function, b.is_inlined);
    if at_fault.len() <= stack.len() && at_fault.iter().zip(&stack).all(is_same_call) {
        for (own, frame) in stack.iter_mut().zip(at_fault) {
            (own.file, own.line) = (frame.file, frame.line);
        }
    }
    stack
}

/// The statement at the faulting instruction. It has values only if the lane is still at that line.
fn statement_at(context: &Context<'_>, place: &FrameInfo, symptom: Option<&Symptom>) -> Examined {
    let own = context.frame_info(context.frame);
    let has_run_on = own.number == 0 && own.pc != place.pc && (&own.file, own.line) != (&place.file, place.line);
    match place.pc.filter(|_| has_run_on).and_then(|pc| context.process.frames_at_address(pc).next()) {
        Some(frame) => examine(&Context { frame: &frame.into(), ..*context }, Moment::During, None),
        None => examine(context, Moment::During, symptom),
    }
}

fn explain_fault(context: &Context<'_>, gpu: &dyn Gpu, stop: &GpuStop, fault: &GpuFault) -> Explanation {
    let (culprit, access) = (gpu.culprit(), gpu.faulting_access());
    let error_pc = culprit.filter(|lane| !lane.has_failed_assert).and_then(|lane| gpu.warps()[lane.warp].error_pc);
    let arguments = context.stop.kernel_arguments(fault.lane.grid);
    let mut cause = match (fault.exception, culprit) {
        (Some(exception), _) => cause_of(gpu, exception),
        (None, Some(lane)) if gpu.warps()[lane.warp].is_broken && gpu.has_overflowed(&lane) => Cause::StackOverflow,
        (None, Some(lane)) if gpu.warps()[lane.warp].is_broken => Cause::IllegalInstruction,
        (None, _) => Cause::Signal,
    };

    let is_own_lane = context.stop.lane() == Some(fault.lane);
    let is_access = is_own_lane && cause == Cause::BadAddress && fault.access.is_some();
    let symptom = match cause {
        Cause::Assertion => Some(Symptom::Assertion),
        _ => is_access.then_some(Symptom::Access { address: fault.address, is_write: None }),
    };
    let mut notes =
        access.map(|it| bearings::notes(gpu, it, arguments.as_deref().unwrap_or_default())).unwrap_or_default();
    let examined = if is_own_lane {
        statement_at(context, &fault.place, symptom.as_ref())
    } else {
        notes.extend(
            context.stop.lane().map(|lane: LaneInfo| format!("the statement and the stack are those of {lane}")),
        );
        examine(context, Moment::During, None)
    };
    notes.extend(examined.notes);
    if cause == Cause::BadAddress && fault.address.map_or(examined.is_null, |address| address < NULL_REACH) {
        cause = Cause::NullPointer;
    }
    let kernel = stop.kernels.iter().find(|kernel| kernel.number == fault.lane.grid).cloned();
    // With variables to show, the machine code would only be in the way.
    let is_told = examined.culprit.is_some() || cause == Cause::Assertion;
    let code = error_pc.filter(|_| !is_told).map(|pc| code_around(context, gpu, pc)).unwrap_or_default();
    Explanation {
        cause,
        summary: format!("{}{} ({})", fault.cause, place(Some(&fault.place)), who_and_what(fault, access)),
        address: fault.address.or(examined.address),
        frame: Some(fault.place.clone()),
        lane: Some(fault.lane).filter(|_| fault.is_certain || examined.culprit.is_some()),
        statement: examined.statement,
        culprit: examined.culprit,
        notes,
        stack: stack_at(context, error_pc.filter(|_| is_own_lane)),
        launch: kernel.map(|kernel| Launch { kernel, arguments, code }),
        ..Explanation::default()
    }
}

fn explain_exited(context: &Context<'_>, gpu: &dyn Gpu, stop: &GpuStop, fault: &SmFault) -> Explanation {
    let access = fault.access.map_or(String::new(), |access| format!(", {}", an(access)));
    let pc = fault.place.as_ref().and_then(|place| place.pc);
    let frame = pc.and_then(|pc| context.process.frames_at_address(pc).next());
    let examined = frame.map(|frame| examine(&Context { frame: &frame.into(), ..*context }, Moment::During, None));
    // The SM does not record which kernel its warps were running.
    let kernel = stop.kernels.first().filter(|_| stop.kernels.len() == 1).cloned();
    let launch = kernel.map(|kernel| Launch {
        arguments: context.stop.kernel_arguments(kernel.number),
        code: pc.map(|pc| code_around(context, gpu, pc)).unwrap_or_default(),
        kernel,
    });
    Explanation {
        cause: cause_of(gpu, fault.exception),
        summary: format!(
            "{}{} (lanes of SM {} that have exited{access})",
            fault.cause,
            place(fault.place.as_ref()),
            fault.sm
        ),
        frame: fault.place.clone(),
        statement: examined.and_then(|examined| examined.statement),
        launch,
        ..Explanation::default()
    }
}

pub(super) fn explain(context: &Context<'_>, stop: &GpuStop) -> Result<Explanation, Error> {
    match (context.target().gpu(), &stop.fault, &stop.sm_fault) {
        (Some(gpu), Some(fault), _) => return Ok(explain_fault(context, gpu, stop, fault)),
        (Some(gpu), _, Some(fault)) => return Ok(explain_exited(context, gpu, stop, fault)),
        _ => {}
    }
    let barriers = crate::barriers(context)?;
    let (cause, summary) = match (barriers.is_empty(), stop.records_all_faults) {
        (false, _) => (Cause::Barrier, "lanes wait at a barrier that others have not reached"),
        (true, true) if stop.kernels.is_empty() => (Cause::None, "no kernel is running, and none has faulted"),
        (true, true) => (Cause::None, "no lane has faulted"),
        (true, false) => (Cause::None, "no fault is recorded in what the dump holds"),
    };
    Ok(Explanation { cause, summary: summary.into(), barriers, ..Explanation::default() })
}
