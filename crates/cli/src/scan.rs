//! `where` and `table`, on the standard streams.

use std::ffi::OsString;

use clap::Args;
use offsight_report::Outcome;
use offsight_report::scan::{Common, Outputs, ScanCommand};

use crate::arguments::Setting;
use crate::{interrupt, output};

const WHERE_EXAMPLES: &str = "\
Examples:
  offsight where --core gpu.nvcore 'mine < 0'
  offsight where --core core --for 'i in 0..v.size()' 'isnan(v[i])'
  offsight where --core core --for 'i in 0..n' --for 'j in 0..i' 'a[i][j] != a[j][i]'

The exit status is 1 if the condition has no value at some index, or in every thread.";

const TABLE_EXAMPLES: &str = "\
Examples:
  offsight table --core core acc
  offsight table --core core --stats --npy acc.npy --png acc.png acc
  offsight table --core core --for 'i in 0..n' 'bodies[i].mass' 'bodies[i].speed'
  offsight table --core gpu.nvcore --stats mine

The exit status is 1 if the expression has no value at some index, or in every thread.";

/// Find the threads, GPU lanes or indices at which a condition holds
#[derive(Args)]
#[command(after_help = WHERE_EXAMPLES)]
pub struct Where {
    #[command(flatten)]
    common: Common,
    /// C++; without --for, each thread uses its innermost frame in which the names resolve
    #[arg(value_name = "CONDITION")]
    expression: OsString,
    #[command(flatten)]
    setting: Setting,
}

/// Show a value across threads, GPU lanes, indices or an array's elements
#[derive(Args)]
#[command(after_help = TABLE_EXAMPLES)]
pub struct Table {
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    outputs: Outputs,
    /// C++; without --for, an array-like value is shown by its elements, and any other by thread; several are columns
    #[arg(value_name = "EXPR", required = true)]
    expressions: Vec<OsString>,
    #[command(flatten)]
    setting: Setting,
}

impl Where {
    pub fn run(self) -> Outcome {
        run(self.setting, self.common, None, &[self.expression])
    }
}

impl Table {
    pub fn run(self) -> Outcome {
        run(self.setting, self.common, Some(self.outputs), &self.expressions)
    }
}

fn run(mut setting: Setting, common: Common, outputs: Option<Outputs>, texts: &[OsString]) -> Outcome {
    // Each thread looks for the frame itself, and the one that stopped need not have it.
    let frame = setting.place.frame.take();
    let expressions = texts.iter().map(|text| text.as_encoded_bytes().into()).collect();
    let command = ScanCommand { common, outputs, frame, expressions };
    if let Some((job, place)) = setting.whole_job()? {
        return crate::job::answer(&job, |streams| command.answer_for_job(&job, &place, streams));
    }
    // Ctrl-C cancels the scan, and a second one ends the process.
    interrupt::cancels(&mut setting.open()?, |session| output::to_streams(|streams| command.answer(session, streams)))
}
