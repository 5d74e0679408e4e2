//! The thread or lane, and the frame, that the command line names.

use clap::Args;
use offsight_report::place::{Selection, coordinates};
use offsight_session::Session;
use offsight_workspace::Error;

#[derive(Args)]
#[command(next_help_heading = "Place")]
pub struct Place {
    /// The thread, from 1, or on a GPU its threadIdx [default: the one that stopped]
    #[arg(long, value_name = "N|X,Y,Z")]
    pub thread: Option<String>,
    /// On a GPU, the thread's blockIdx [default: that of the one that stopped]
    #[arg(long, value_name = "X,Y,Z")]
    pub block: Option<String>,
    /// On a GPU that runs several kernels, the thread's, as `threads` numbers them
    #[arg(long, value_name = "N")]
    pub grid: Option<usize>,
    /// The frame, by its number from 0 or its function's name [default: the innermost of the program's own]
    #[arg(long, value_name = "N|FUNCTION")]
    pub frame: Option<String>,
}

impl Place {
    pub fn select(&self, session: &mut Session) -> Result<(), Error> {
        let block = self.block.as_deref().map(coordinates).transpose()?;
        let mut selection = Selection { grid: self.grid, block, frame: self.frame.clone(), ..Selection::default() };
        match &self.thread {
            Some(lane) if block.is_some() || self.grid.is_some() || session.is_gpu() => {
                selection.lane = Some(coordinates(lane)?)
            }
            Some(thread) => {
                let invalid = |_| Error::new(format!("`{thread}` is not a thread's number"), "give a number from 1");
                selection.thread = Some(thread.parse().map_err(invalid)?);
            }
            None => {}
        }
        selection.select(session)
    }
}
