//! `threads` on a GPU: what happened, then the lanes.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use offsight::{GpuFault, GpuStop, KernelInfo, LaneGroup, LaneRange, Local, Session, escape};
use serde_json::{Value, json};

use super::{frames_json, locals_by_frame, print_frames};
use crate::{Outcome, Status, json, output};

/// Every second lane of a warp is already 16 ranges. `--json` has them all.
const MAX_RANGES: usize = 6;

fn triple([x, y, z]: [u32; 3]) -> String {
    format!("({x},{y},{z})")
}

fn print_fault(fault: &GpuFault) -> io::Result<()> {
    let mut out = io::stdout().lock();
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
    let instruction = fault.access.zip(fault.place.pc).map(|(access, pc)| format!("the {access} at {pc:#x}, "));
    let address = || fault.place.pc.map(|pc| format!("at {pc:#x}, "));
    writeln!(out, "  {}in {}", instruction.or_else(address).unwrap_or_default(), fault.place)
}

fn print_stop(stop: &GpuStop, is_whole: bool) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match &stop.fault {
        Some(fault) => print_fault(fault)?,
        None if !is_whole => writeln!(out, "no fault is recorded in what is left of the dump")?,
        None if stop.kernels.is_empty() => {
            writeln!(out, "no kernel is running on {}", escape(&stop.devices.join("; ")))?
        }
        None => writeln!(out, "no fault: the dump was made on request")?,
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

fn print_group(stop: &GpuStop, group: &LaneGroup, locals: &[Vec<Local>]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let grid = if stop.kernels.len() > 1 { format!(" of grid {}", group.first.grid) } else { String::new() };
    writeln!(
        out,
        "\n{}{grid}{}",
        output::count(group.count, "lane"),
        if group.is_at_fault { ", at fault" } else { "" }
    )?;
    group.ranges.iter().take(MAX_RANGES).try_for_each(|range| writeln!(out, "  {range}"))?;
    if let Some(more @ 1..) = group.ranges.len().checked_sub(MAX_RANGES) {
        writeln!(out, "  and {}", output::count(more, "more range"))?;
    }
    if !locals.is_empty() && group.count > 1 {
        writeln!(out, "  with the locals of {}", group.first)?;
    }
    print_frames(&group.frames, locals)
}

pub fn stop_json(stop: &GpuStop) -> Value {
    let fault = |fault: &GpuFault| {
        json!({
            "cause": fault.cause, "exception": fault.exception, "access": fault.access,
            "grid": fault.lane.grid, "block": fault.lane.block, "thread": fault.lane.thread,
            "candidates": fault.candidates, "frame": json::frame(&fault.place, None),
        })
    };
    let kernel = |kernel: &KernelInfo| {
        json!({
            "grid": kernel.number, "name": kernel.name, "device": kernel.device,
            "grid_dim": kernel.grid_dim, "block_dim": kernel.block_dim, "lanes": kernel.lanes,
        })
    };
    let kernels: Value = stop.kernels.iter().map(kernel).collect();
    json!({ "devices": stop.devices, "fault": stop.fault.as_ref().map(fault), "kernels": kernels })
}

pub fn group_json(group: &LaneGroup, locals: &[Vec<Local>]) -> Value {
    let bounds = |ranges: &[RangeInclusive<u32>; 3]| ranges.each_ref().map(|range| [*range.start(), *range.end()]);
    let range = |range: &LaneRange| json!({ "block": bounds(&range.blocks), "thread": bounds(&range.threads) });
    json!({
        "grid": group.first.grid, "block": group.first.block, "thread": group.first.thread,
        "lanes": group.count, "at_fault": group.is_at_fault,
        "ranges": group.ranges.iter().map(range).collect::<Value>(), "frames": frames_json(&group.frames, locals),
    })
}

pub fn run(session: &mut Session, stop: &GpuStop, as_json: bool, with_locals: bool) -> Outcome {
    if as_json {
        json::write_line(&stop_json(stop))?;
    } else {
        print_stop(stop, !stop.devices.is_empty() && (!stop.kernels.is_empty() || session.warnings().is_empty()))?;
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
            print_group(stop, &group, &locals)?;
        }
    }
    Ok(Status::Answered)
}
