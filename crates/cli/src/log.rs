//! `OFFSIGHT_LOG`, which has timings, the files that were passed over, and plans written to standard error.

use offsight_workspace::Error;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::prelude::*;

pub fn start() -> Result<(), Error> {
    let Some(setting) = std::env::var_os("OFFSIGHT_LOG").filter(|setting| !setting.is_empty()) else { return Ok(()) };
    let filter: Targets = setting.to_string_lossy().parse().map_err(|why| {
        Error::new(format!("OFFSIGHT_LOG cannot be read: {why}"), "set it to `info`, `debug` or `offsight_image=debug`")
    })?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_span_events(FmtSpan::CLOSE);
    let lines = lines.with_timer(tracing_subscriber::fmt::time::uptime());
    tracing_subscriber::registry().with(lines).with(filter).init();
    Ok(())
}
