//! The thread or lane, and the frame, that the command line names.

use clap::Args;
use offsight_report::place::Selection;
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

/// `X`, `X,Y` or `X,Y,Z`, with or without parentheses.
fn coordinates(text: &str) -> Result<[u32; 3], Error> {
    let invalid =
        || Error::new(format!("`{text}` is not a block's or a thread's coordinates"), "write X,Y,Z, as in 5,2,0");
    let bare = text.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let mut all = [0; 3];
    for (axis, number) in bare.split(',').enumerate() {
        *all.get_mut(axis).ok_or_else(invalid)? = number.trim().parse().map_err(|_| invalid())?;
    }
    Ok(all)
}

pub fn select_lane(session: &mut Session, block: Option<&str>, thread: Option<&str>) -> Result<(), Error> {
    let (block, lane) = (block.map(coordinates).transpose()?, thread.map(coordinates).transpose()?);
    Selection { block, lane, ..Selection::default() }.select_lane(session)
}
