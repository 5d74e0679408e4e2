//! Folds neighbouring places into ranges, along every axis, as they stream by.

use std::io::{self, Write};

use offsight_analysis::{ScanDomain, ScanKind, ScanPlace, ScanRun};
use offsight_workspace::{FrameInfo, escape};

/// A box of places: the first and last coordinate on each axis, outermost first.
#[derive(Clone)]
pub struct Region {
    sides: Vec<[i64; 2]>,
    /// Only threads in the same function and line are folded.
    frame: Option<FrameInfo>,
}

impl Region {
    pub fn of(place: &ScanPlace) -> Region {
        let (coordinates, frame) = match place {
            ScanPlace::Index(index) => (index.clone(), None),
            ScanPlace::Thread { number, frame, .. } => (vec![*number as i64], frame.clone()),
            ScanPlace::Lane { grid, block, thread, .. } => {
                let inner = block.iter().rev().chain(thread.iter().rev()).map(|at| i64::from(*at));
                (std::iter::once(*grid as i64).chain(inner).collect(), None)
            }
            _ => (Vec::new(), None),
        };
        Region { sides: coordinates.into_iter().map(|at| [at; 2]).collect(), frame }
    }

    /// Takes in the next region, if the two make a box that is longer along this axis.
    pub fn absorb(&mut self, next: &Region, axis: usize) -> bool {
        let fits = |(at, (own, other)): (usize, (&[i64; 2], &[i64; 2]))| match at == axis {
            true => own[1].checked_add(1) == Some(other[0]),
            false => own == other,
        };
        let is_box = self.frame == next.frame && self.sides.iter().zip(&next.sides).enumerate().all(fits);
        if is_box {
            self.sides[axis][1] = next.sides[axis][1];
        }
        is_box
    }

    /// As in `i = 3, j = 0..=7`, `[3][0..=7]` or `block (3,0,0) thread (0..=7,0,0)`.
    pub fn label(&self, domain: &ScanDomain) -> String {
        let side =
            |[first, last]: &[i64; 2]| if first == last { first.to_string() } else { format!("{first}..={last}") };
        let sides: Vec<String> = self.sides.iter().map(side).collect();
        match (domain.kind, &sides[..]) {
            (ScanKind::Threads, [numbers]) => match &self.frame {
                Some(frame) => format!("thread {numbers}, frame {}: {frame}", frame.number),
                None => format!("thread {numbers}"),
            },
            (ScanKind::Lanes, [grid, bz, by, bx, z, y, x]) => {
                let grid = if grid == "1" { String::new() } else { format!("grid {grid} ") };
                format!("{grid}block ({bx},{by},{bz}) thread ({x},{y},{z})")
            }
            (_, []) => "[]".to_string(),
            _ => domain.axes.iter().zip(&sides).fold(String::new(), |label, (axis, side)| match &axis.name {
                Some(name) => format!("{label}{}{} = {side}", if label.is_empty() { "" } else { ", " }, escape(name)),
                None if label.is_empty() || label.ends_with(']') => format!("{label}[{side}]"),
                None => format!("{label}, [{side}]"),
            }),
        }
    }
}

pub struct Folder {
    domain: ScanDomain,
    /// For each axis, the region that may still grow along it. What cannot grow is handed outwards.
    growing: Vec<Option<Region>>,
}

impl Folder {
    pub fn new(domain: &ScanDomain) -> Folder {
        Folder { domain: domain.clone(), growing: Vec::new() }
    }

    pub fn add(&mut self, out: &mut dyn Write, run: &ScanRun) -> io::Result<()> {
        let mut region = Region::of(&run.first);
        region.sides.iter_mut().rev().take(1).for_each(|[_, last]| *last += run.count as i64 - 1);
        self.growing.resize(region.sides.len(), None);
        self.hand_out(out, region, self.growing.len())
    }

    /// Offers a region to the first `axes` axes, innermost first.
    fn hand_out(&mut self, out: &mut dyn Write, mut region: Region, axes: usize) -> io::Result<()> {
        for (axis, growing) in self.growing[..axes].iter_mut().enumerate().rev() {
            if growing.as_mut().is_some_and(|growing| growing.absorb(&region, axis)) {
                return Ok(());
            }
            let Some(complete) = growing.replace(region) else { return Ok(()) };
            region = complete;
        }
        writeln!(out, "{}", region.label(&self.domain))
    }

    /// Writes all that is held back.
    pub fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        for axis in (0..self.growing.len()).rev() {
            self.growing[axis].take().map_or(Ok(()), |region| self.hand_out(out, region, axis))?;
        }
        Ok(())
    }
}
