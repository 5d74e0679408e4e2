//! Takes a scan's numbers to an array in memory.

use std::ops::ControlFlow;

use offsight_resolver::{Code, Scalar};
use offsight_workspace::Context;

use super::export::{ragged, refused};
use super::heat::Layout;
use super::job::Job;
use super::npy::pack;
use super::prepare::refusal;
use super::{ScanError, ScanReport};
use crate::{ArrayElement, ArrayLayout};

pub fn run<B: AsMut<[u8]>>(
    context: &Context<'_>,
    job: &Job,
    allocate: impl FnOnce(usize) -> Option<B>,
) -> Result<(ScanReport, ArrayLayout, B), ScanError> {
    let ty = job.ty.representation(context.db).unwrap_or(Scalar::U64);
    let number = ArrayElement::of(ty).ok_or_else(|| {
        let refusal = refusal(Code::Unsupported, format!("an array cannot hold a value of type `{}`", ty.text()));
        job.source.error(context, refusal.help("convert the value, as in 'double(a[i])'"))
    })?;
    let (mut shape, size) = (Layout::of(job).ok_or_else(|| ragged(job))?.shape, number.size() as usize);
    let complex = number.paired().filter(|_| job.is_complex && shape.pop_if(|last| *last == 2).is_some());
    let layout = ArrayLayout { shape, element: complex.unwrap_or(number), is_column_major: false };
    let mut buffer = layout.allocate(allocate).map_err(|refusal| job.source.error(context, refusal))?;
    let report = job.run(context, None, |stretch| {
        let numbers = &stretch.findings.numbers;
        pack(ty, numbers, &mut buffer.as_mut()[stretch.start as usize * size..][..numbers.len() * size]);
        if stretch.findings.failures.is_empty() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    match report.failures.first() {
        Some(first) => Err(refused(job, first, "an array cannot mark a place without a value, and a table can")),
        None => Ok((report, layout, buffer)),
    }
}
