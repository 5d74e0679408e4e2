//! `threads` on a GPU: what happened, then the lanes.

use std::io::{self, Write};

use offsight_session::Session;
use offsight_workspace::{FrameInfo, GpuFault, GpuStop, LaneGroup, LaneRange, SmFault, escape};

use super::Form;
use super::locals::{StackLocals, StackWriter};
use crate::{Outcome, Status, hang, json, text};

/// Every second lane of a warp is already 16 ranges. `--json` has them all.
const MAX_RANGES: usize = 6;

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn write_fault(session: &Session, fault: &GpuFault, out: &mut dyn Write) -> io::Result<()> {
    match fault.suspects - 1 {
        0 => writeln!(out, "{} in {}", fault.cause, fault.lane)?,
        others => {
            let (joint, others) = (if fault.is_certain { "and" } else { "or" }, text::count(others, "lane"));
            writeln!(out, "{} in {}, {joint} in {others} in step with it", fault.cause, fault.lane)?
        }
    }
    write_place(session, &fault.place, fault.access, fault.address, out)
}

fn write_sm_fault(session: &Session, stop: &GpuStop, fault: &SmFault, out: &mut dyn Write) -> io::Result<()> {
    let device = if stop.devices.len() > 1 { format!(" of device {}", fault.device) } else { String::new() };
    writeln!(out, "{} on SM {}{device}, in lanes that have exited", fault.cause, fault.sm)?;
    fault.place.iter().try_for_each(|place| write_place(session, place, fault.access, None, out))
}

fn write_place(
    session: &Session,
    place: &FrameInfo,
    access: Option<&str>,
    address: Option<u64>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let access = access.map(|access| match address {
        Some(address) => format!("the {access} at {address:#x}, "),
        None => format!("the {access}, "),
    });
    let pc = place.pc.map(|pc| format!(", pc {pc:#x}"));
    writeln!(out, "  {}in {place}{}", access.unwrap_or_default(), pc.unwrap_or_default())?;
    let source = place.line.zip(session.stop().source_line(place));
    source.map_or(Ok(()), |(number, text)| writeln!(out, "  {number} | {text}"))
}

fn write_stop(session: &Session, stop: &GpuStop, is_whole: bool, out: &mut dyn Write) -> io::Result<()> {
    match (&stop.fault, &stop.sm_fault) {
        (Some(fault), _) => write_fault(session, fault, out)?,
        (_, Some(fault)) => write_sm_fault(session, stop, fault, out)?,
        _ if !is_whole => writeln!(out, "no fault is recorded in what is left of the dump")?,
        _ if stop.kernels.is_empty() => writeln!(out, "no kernel is running on {}", escape(&stop.devices.join("; ")))?,
        _ if stop.records_all_faults => writeln!(out, "no fault: the dump was made on request")?,
        _ => writeln!(out, "no fault is recorded for the lanes in the dump")?,
    }
    for kernel in &stop.kernels {
        let number = if stop.kernels.len() > 1 { format!("grid {}: ", kernel.number) } else { String::new() };
        let device = if stop.devices.len() > 1 { format!("device {}, ", kernel.device) } else { String::new() };
        writeln!(
            out,
            "{number}kernel {} <<<{}, {}>>> on {device}{}, with {}",
            escape(kernel.name.as_deref().unwrap_or("??")),
            triple(kernel.grid_dim),
            triple(kernel.block_dim),
            escape(stop.devices.get(kernel.device).map_or("", String::as_str)),
            text::count(kernel.lanes, "live lane"),
        )?;
    }
    Ok(())
}

pub fn write_ranges(ranges: &[LaneRange], indent: &str, out: &mut dyn Write) -> io::Result<()> {
    ranges.iter().take(MAX_RANGES).try_for_each(|range| writeln!(out, "{indent}{range}"))?;
    match ranges.len().saturating_sub(MAX_RANGES) {
        0 => Ok(()),
        more => writeln!(out, "{indent}and {}", text::count(more, "more range")),
    }
}

fn write_group(
    stop: &GpuStop,
    group: &LaneGroup,
    locals: &StackLocals,
    form: Form,
    out: &mut dyn Write,
) -> io::Result<()> {
    let grid = if stop.kernels.len() > 1 { format!(" of grid {}", group.first.grid) } else { String::new() };
    writeln!(out, "\n{}{grid}{}", text::count(group.count, "lane"), if group.is_at_fault { ", at fault" } else { "" })?;
    write_ranges(&group.ranges, "  ", out)?;
    if form.has_locals && group.count > 1 {
        writeln!(out, "  with the locals of {}", group.first)?;
    }
    StackWriter::new(form.listing).write(None, &group.frames, locals, out)
}

pub fn list(session: &mut Session, stop: &GpuStop, form: Form, out: &mut dyn Write) -> Outcome {
    let barriers = session.barriers()?;
    if form.is_json {
        let mut line = json::Gpu::from(stop);
        line.barriers = Some(json::list(&barriers));
        json::write(out, &line)?;
    } else {
        let is_whole = !stop.devices.is_empty() && (!stop.kernels.is_empty() || session.warnings().is_empty());
        write_stop(session, stop, is_whole, out)?;
    }
    for group in session.lane_groups()? {
        if form.has_locals {
            session.select_lane_in(group.first.grid, group.first.block, group.first.thread)?;
        }
        let locals = form.locals(session, 1, &group.frames)?;
        if form.is_json {
            json::write(out, &json::LaneGroup::new(&group, &locals.values))?;
        } else {
            write_group(stop, &group, &locals, form, out)?;
        }
    }
    if !form.is_json {
        hang::write(&barriers, out)?;
    }
    Ok(Status::Answered)
}
