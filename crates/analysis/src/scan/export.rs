//! Takes a scan's numbers to the statistics and to files. No file is touched until all are complete.

use std::ops::ControlFlow;

use offsight_resolver::Scalar;

use super::draft::{Draft, unwritable};
use super::heat::{Heat, Layout};
use super::job::{Job, Places};
use super::npy::Npy;
#[cfg(feature = "pictures")]
use super::picture::Picture;
use super::statistics::Summary;
use super::{ScanError, ScanExports, ScanFailure, ScanReport};
use offsight_workspace::{Context, Error};

/// Up to this many numbers are kept for the histogram. More are computed again.
const MAX_KEPT: u64 = 1 << 19;

pub fn ragged(job: &Job) -> Error {
    let examples = match &job.places {
        Places::Indices { space, .. } => space.raggedness.as_ref().map(|raggedness| &raggedness.examples),
        Places::Threads(_) => None,
    };
    let detail = examples
        .map(|[(one, first), (other, second)]| format!(": one is {first:?} at {one:?}, and {second:?} at {other:?}"));
    Error::new(
        format!("the ranges are ragged, so they make no array or picture{}", detail.unwrap_or_default()),
        "give every row the same range, and fill the gaps as in 'j < a[i].size() ? a[i][j] : 0'",
    )
}

pub fn refused(job: &Job, failure: &ScanFailure, help: &str) -> ScanError {
    let mut diagnostic = Box::new(failure.diagnostic.clone());
    diagnostic.help.push(help.to_string());
    ScanError::Refused { text: job.source.written.clone(), diagnostic }
}

pub fn run(context: &Context<'_>, job: &Job, exports: &ScanExports) -> Result<ScanReport, ScanError> {
    let ty = job.ty.representation(context.db).unwrap_or(Scalar::U64);
    let layout = (exports.npy.is_some() || exports.png.is_some())
        .then(|| Layout::of(job).ok_or_else(|| ragged(job)))
        .transpose()?;
    let (mut array, mut picture) = (None, None);
    if let Some((path, layout)) = exports.npy.as_deref().zip(layout.as_ref()) {
        let npy = Npy::new(ty, &layout.shape, job.is_complex);
        let npy = npy
            .map_err(|why| unwritable(path, why, "convert the value, as in 'double(a[i])', or export a part of it"))?;
        array = Some((npy, Draft::start(context, path)?));
    }
    if let Some((path, layout)) = exports.png.as_deref().zip(layout.as_ref()) {
        if !cfg!(feature = "pictures") {
            return Err(
                unwritable(path, "this build draws no pictures", "turn on offsight's feature `pictures`").into()
            );
        }
        let draft = Draft::start(context, path)?;
        if array.as_ref().is_some_and(|(_, other)| other.path == draft.path) {
            return Err(
                unwritable(path, "it is named for both the array and the picture", "give each its own file").into()
            );
        }
        picture = Some((Heat::new(layout, ty), draft));
    }

    let (mut summary, mut kept, mut failure) = (Summary::new(ty), Vec::new(), None);
    let is_kept = exports.histogram && job.domain.count <= MAX_KEPT;
    let mut report = job.run(context, None, |stretch| {
        summary.add(stretch);
        picture.iter_mut().for_each(|(heat, _)| heat.add(stretch));
        kept.extend(is_kept.then(|| stretch.findings.clone()));
        let Some((npy, draft)) = &mut array else { return ControlFlow::Continue(()) };
        failure = npy.write(&stretch.findings.numbers, draft.file.as_file_mut()).err().map(|error| draft.failed(error));
        if failure.is_none() && stretch.findings.failures.is_empty() {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    failure.map_or(Ok(()), Err)?;
    match report.failures.first() {
        Some(first) if array.is_some() => {
            let help =
                "nothing was written, as an array cannot mark a place without a value; `--stats` counts those places";
            return Err(refused(job, first, help));
        }
        Some(first) if report.failed() == report.visited => {
            return Err(refused(job, first, &format!("none of the {} places has a value", report.visited)));
        }
        _ => {}
    }

    let mut statistics = summary.statistics();
    if let Some(mut histogram) = summary.histogram().filter(|_| exports.histogram) {
        kept.iter().for_each(|findings| histogram.add(findings));
        if !is_kept {
            job.run(context, None, |stretch| {
                histogram.add(&stretch.findings);
                ControlFlow::Continue(())
            })?;
        }
        statistics.histogram = histogram.bins();
    }
    #[cfg(feature = "pictures")]
    if let Some((heat, draft)) = &picture {
        use std::io::{BufWriter, Write};

        let (title, type_name, missing) = (&job.source.written, &job.domain.type_name, report.failed());
        let (statistics, span, mut out) = (&statistics, summary.span(), BufWriter::new(draft.file.as_file()));
        let written =
            Picture { heat, title, type_name, is_integer: !ty.is_float(), statistics, span, missing }.write(&mut out);
        written.and_then(|()| out.flush()).map_err(|error| draft.failed(error))?;
    }
    let drafts: Vec<Draft<'_>> =
        array.map(|(_, draft)| draft).into_iter().chain(picture.map(|(_, draft)| draft)).collect();
    drafts.iter().try_for_each(|draft| draft.file.as_file().sync_all().map_err(|error| draft.failed(error)))?;
    context.process.proceed().map_err(|cancelled| job.source.error(context, cancelled))?;
    drafts.into_iter().try_for_each(Draft::publish)?;
    report.statistics = Some(statistics);
    Ok(report)
}
