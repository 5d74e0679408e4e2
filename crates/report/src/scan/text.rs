//! What people are told before and after a scan's matches or values.

use std::io::{self, Write};

use offsight_analysis::{ScanDomain, ScanKind, ScanPlace, ScanReport, ScanStatistics};
use offsight_session::Session;
use offsight_workspace::escape;

use super::fold::Region;
use crate::{Notes, names};

const BAR: u128 = 48;

fn label(place: &ScanPlace, domain: &ScanDomain) -> String {
    Region::of(place).label(domain)
}

/// `1 lane` or `2 lanes`.
pub fn places(count: u64, domain: &ScanDomain) -> String {
    let noun = match domain.kind {
        ScanKind::Elements => "element",
        ScanKind::Threads => "thread",
        ScanKind::Lanes => "lane",
        _ => "place",
    };
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The session's lane or thread.
pub fn thread(session: &Session) -> Option<String> {
    session.lane().map(|lane| lane.to_string()).or_else(|| Some(format!("thread {}", session.thread()?)))
}

/// Names the frame, unless each thread has its own.
pub fn heading(out: &mut dyn Write, domain: &ScanDomain, thread: &Option<String>) -> io::Result<()> {
    match (&domain.frame, thread) {
        (Some(frame), Some(thread)) => {
            writeln!(out, "{thread}, frame {}: {}", frame.number, names::frame(frame, names::WIDTH))
        }
        (Some(frame), None) => writeln!(out, "no thread: {frame}"),
        (None, _) => Ok(()),
    }
}

pub fn matches(out: &mut dyn Write, report: &ScanReport) -> io::Result<()> {
    let ScanReport { matches, visited, domain, .. } = report;
    let among = if *visited < domain.count { format!("the first {visited} of ") } else { String::new() };
    writeln!(
        out,
        "{matches} {} in {among}{}",
        if *matches == 1 { "match" } else { "matches" },
        places(domain.count, domain)
    )
}

pub fn values(out: &mut dyn Write, report: &ScanReport) -> io::Result<()> {
    let ScanReport { visited, domain, .. } = report;
    let extent = |axis: &offsight_analysis::ScanAxis| {
        Some(axis.range.as_ref().map(|range| range.end.abs_diff(range.start))?.to_string())
    };
    let shape = domain.axes.iter().map(extent).collect::<Option<Vec<_>>>().filter(|extents| extents.len() > 1);
    let shape = shape.map_or(String::new(), |extents| format!(" ({})", extents.join(" × ")));
    let all = format!("{}{shape} of type {}", places(domain.count, domain), escape(&domain.type_name));
    if *visited < domain.count {
        writeln!(out, "the first {visited} of {all}; see more with --limit, --stats, --npy or --png")
    } else {
        writeln!(out, "{all}")
    }
}

pub fn statistics(out: &mut dyn Write, domain: &ScanDomain, all: &ScanStatistics) -> io::Result<()> {
    statistics_at(out, all, &|_, place| label(place, domain))
}

/// `label` names the place of the first minimum, maximum, NaN or infinity, which are 0 to 3.
pub fn statistics_at(
    out: &mut dyn Write,
    all: &ScanStatistics,
    label: &dyn Fn(usize, &ScanPlace) -> String,
) -> io::Result<()> {
    let mut lines = vec![("count", all.count.to_string(), None)];
    for (which, name, extreme) in [(0, "minimum", &all.minimum), (1, "maximum", &all.maximum)] {
        lines.extend(extreme.as_ref().map(|it| (name, escape(&it.value), Some(label(which, &it.first)))));
    }
    lines.extend(all.mean.map(|mean| ("mean", format!("{mean:?}"), None)));
    for (which, name, tally) in [(2, "NaNs", &all.nans), (3, "infinities", &all.infinities)] {
        lines.push((name, tally.count.to_string(), tally.first.as_ref().map(|first| label(which, first))));
    }
    let width = crate::text::widest(lines.iter().filter(|(.., first)| first.is_some()).map(|(_, value, _)| value));
    for (name, value, first) in lines {
        match first {
            Some(first) => writeln!(out, "{name:<12}{value:width$}  first at {first}")?,
            None => writeln!(out, "{name:<12}{value}")?,
        }
    }
    if all.minimum.is_some() && all.nans.count.max(all.infinities.count) > 0 {
        writeln!(out, "the extremes, the mean and the histogram leave out NaNs and infinities")?;
    }
    let bins = || all.histogram.iter();
    let most = bins().map(|bin| bin.count).max().unwrap_or(0).max(1);
    let (width, digits) =
        (bins().map(|bin| bin.from.len().max(bin.to.len())).max().unwrap_or(0), most.to_string().len());
    let has_ranges = bins().any(|bin| bin.from != bin.to);
    for (at, bin) in bins().enumerate() {
        let to = if has_ranges { format!(" to {:>width$}", bin.to) } else { String::new() };
        // A bar that is not empty always shows.
        let bar = "█".repeat((u128::from(bin.count) * BAR).div_ceil(most.into()) as usize);
        let line = format!("{:>width$}{to}  {:>digits$} {bar}", bin.from, bin.count);
        writeln!(out, "{}  {}", if at == 0 { "\n" } else { "" }, line.trim_end())?;
    }
    Ok(())
}

/// Counts and explains the places without a value, and gives the notes.
pub fn explain(
    out: &mut dyn Write,
    notes: &mut Notes,
    report: &ScanReport,
    expression: &str,
    has_colour: bool,
) -> io::Result<()> {
    for failure in &report.failures {
        let (count, first) = (places(failure.count, &report.domain), label(&failure.first, &report.domain));
        let (verb, which) = if failure.count == 1 { ("has", ":") } else { ("have", ", starting with") };
        if failure.is_elsewhere {
            writeln!(out, "{count} {verb} no frame for this{which} {first} ({})", failure.diagnostic)?;
        } else {
            writeln!(
                out,
                "{count} {verb} no value{which} {first}\n{}",
                failure.diagnostic.render(expression, has_colour)
            )?;
        }
    }
    notes.write(&report.notes, expression, has_colour, out)
}
