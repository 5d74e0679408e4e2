//! `threads` on a GPU: what happened, then the lanes.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use offsight::{FrameInfo, GpuFault, GpuStop, KernelInfo, LaneGroup, LaneRange, Local, Session, SmFault, escape};
use serde_json::{Value, json};

use super::{frames_json, locals_by_frame, write_frames};
use crate::{Outcome, Status, hang, json, output};

/// Every second lane of a warp is already 16 ranges. `--json` has them all.
const MAX_RANGES: usize = 6;

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn write_fault(session: &Session, fault: &GpuFault, out: &mut dyn Write) -> io::Result<()> {
    match fault.candidates - 1 {
        0 => writeln!(out, "{} in {}", fault.cause, fault.lane)?,
        others => writeln!(
            out,
            "{} in {}, or in the {} in step with it",
            fault.cause,
            fault.lane,
            output::count(others, "lane")
        )?,
    }
    write_place(session, &fault.place, fault.access, out)
}

fn write_sm_fault(session: &Session, stop: &GpuStop, fault: &SmFault, out: &mut dyn Write) -> io::Result<()> {
    let device = if stop.devices.len() > 1 { format!(" of device {}", fault.device) } else { String::new() };
    writeln!(out, "{} on SM {}{device}, in lanes that have exited", fault.cause, fault.sm)?;
    fault.place.iter().try_for_each(|place| write_place(session, place, fault.access, out))
}

fn write_place(session: &Session, place: &FrameInfo, access: Option<&str>, out: &mut dyn Write) -> io::Result<()> {
    let instruction = access.zip(place.pc).map(|(access, pc)| format!("the {access} at {pc:#x}, "));
    let address = || place.pc.map(|pc| format!("at {pc:#x}, "));
    writeln!(out, "  {}in {place}", instruction.or_else(address).unwrap_or_default())?;
    let source = place.line.zip(session.source_line_of(place));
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
            output::count(kernel.lanes, "live lane"),
        )?;
    }
    Ok(())
}

pub fn write_ranges(ranges: &[LaneRange], indent: &str, out: &mut dyn Write) -> io::Result<()> {
    ranges.iter().take(MAX_RANGES).try_for_each(|range| writeln!(out, "{indent}{range}"))?;
    match ranges.len().saturating_sub(MAX_RANGES) {
        0 => Ok(()),
        more => writeln!(out, "{indent}and {}", output::count(more, "more range")),
    }
}

fn write_group(stop: &GpuStop, group: &LaneGroup, locals: &[Vec<Local>], out: &mut dyn Write) -> io::Result<()> {
    let grid = if stop.kernels.len() > 1 { format!(" of grid {}", group.first.grid) } else { String::new() };
    writeln!(
        out,
        "\n{}{grid}{}",
        output::count(group.count, "lane"),
        if group.is_at_fault { ", at fault" } else { "" }
    )?;
    write_ranges(&group.ranges, "  ", out)?;
    if !locals.is_empty() && group.count > 1 {
        writeln!(out, "  with the locals of {}", group.first)?;
    }
    write_frames(&group.frames, locals, out)
}

pub fn stop_json(stop: &GpuStop) -> Value {
    let fault = |fault: &GpuFault| {
        json!({
            "cause": fault.cause, "exception": fault.exception, "access": fault.access,
            "grid": fault.lane.grid, "block": fault.lane.block, "thread": fault.lane.thread,
            "candidates": fault.candidates, "frame": json::frame(&fault.place, None),
        })
    };
    let sm_fault = |fault: &SmFault| {
        json!({
            "cause": fault.cause, "exception": fault.exception, "access": fault.access,
            "grid": null, "block": null, "thread": null, "candidates": 0,
            "frame": fault.place.as_ref().map(|place| json::frame(place, None)), "device": fault.device, "sm": fault.sm,
        })
    };
    let fault = stop.fault.as_ref().map(fault).or_else(|| stop.sm_fault.as_ref().map(sm_fault));
    let kernel = |kernel: &KernelInfo| {
        json!({
            "grid": kernel.number, "name": kernel.name, "device": kernel.device,
            "grid_dim": kernel.grid_dim, "block_dim": kernel.block_dim, "lanes": kernel.lanes,
        })
    };
    let kernels: Value = stop.kernels.iter().map(kernel).collect();
    json!({ "devices": stop.devices, "fault": fault, "kernels": kernels })
}

pub fn range_json(range: &LaneRange) -> Value {
    let bounds = |ranges: &[RangeInclusive<u32>; 3]| ranges.each_ref().map(|range| [*range.start(), *range.end()]);
    json!({ "block": bounds(&range.blocks), "thread": bounds(&range.threads) })
}

pub fn group_json(group: &LaneGroup, locals: &[Vec<Local>]) -> Value {
    json!({
        "grid": group.first.grid, "block": group.first.block, "thread": group.first.thread,
        "lanes": group.count, "at_fault": group.is_at_fault,
        "ranges": group.ranges.iter().map(range_json).collect::<Value>(), "frames": frames_json(&group.frames, locals),
    })
}

pub fn list(session: &mut Session, stop: &GpuStop, as_json: bool, with_locals: bool, out: &mut dyn Write) -> Outcome {
    let barriers = session.barriers()?;
    if as_json {
        let mut line = stop_json(stop);
        line["barriers"] = hang::json(&barriers);
        json::write_line(&line)?;
    } else {
        let is_whole = !stop.devices.is_empty() && (!stop.kernels.is_empty() || session.warnings().is_empty());
        write_stop(session, stop, is_whole, out)?;
    }
    for group in session.lane_groups()? {
        let mut locals = Vec::new();
        if with_locals {
            session.select_lane_in(group.first.grid, group.first.block, group.first.thread)?;
            locals = locals_by_frame(session, group.frames.len())?;
        }
        if as_json {
            json::write_line(&group_json(&group, &locals))?;
        } else {
            write_group(stop, &group, &locals, out)?;
        }
    }
    if !as_json {
        hang::write(&barriers, out)?;
    }
    Ok(Status::Answered)
}
