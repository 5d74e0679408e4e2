//! The session's place, and what is there.

use std::path::{Path, PathBuf};

use offsight_workspace::{
    Declarations, Error, Frame, FrameInfo, GpuStop, LaneGroup, LaneInfo, Local, Stop, ThreadGroup, ThreadInfo,
};

use crate::{Session, enter};

impl Session {
    pub(crate) fn move_to(&mut self, frame: Frame) {
        if !frame.stop().shares_memory_with(self.stop()) {
            self.variables.forget_uncopied();
        }
        self.frame = frame.compiling_as(&self.frame);
    }

    /// The current thread and frame, lane or line.
    pub fn place(&self) -> Frame {
        self.frame.clone()
    }

    /// Moves to any frame of the current stop.
    pub fn go_to(&mut self, place: &Frame) -> Result<(), Error> {
        if !place.stop().is_same_moment(self.stop()) {
            return Err(Error::new("the place is from an earlier stop, or from another session", "choose it again"));
        }
        self.move_to(place.clone());
        Ok(())
    }

    /// Moves to [`Stop::thread`].
    pub fn select_thread(&mut self, number: usize) -> Result<(), Error> {
        self.stop().thread(number).map(|frame| self.move_to(frame))
    }

    /// Moves to [`Frame::numbered`].
    pub fn select_frame(&mut self, number: usize) -> Result<(), Error> {
        self.frame.numbered(number).map(|frame| self.move_to(frame))
    }

    /// Moves to [`Frame::in_function`].
    pub fn select_function(&mut self, name: &str) -> Result<(), Error> {
        self.frame.in_function(name).map(|frame| self.move_to(frame))
    }

    /// Moves to the scope at a line of the file whose path ends with `file`. Its locals have types, but no values.
    ///
    /// A line that only device code has is in that code, with the device's layouts and functions. If that code has no
    /// DWARF, a host copy of it stands in, and [`Session::warnings`] says so. The layouts of classes are then refused.
    pub fn select_line(&mut self, file: &Path, line: u32) -> Result<(), Error> {
        offsight_symbols::frame_at_line(&self.frame, file, line).map(|frame| self.move_to(frame))
    }

    /// Moves to a lane, in the current kernel if that has it.
    ///
    /// If the lane has exited or is not in the dump, this says which and still leaves the last lane: until another is
    /// chosen, each expression is refused for the same reason.
    pub fn select_lane(&mut self, block: [u32; 3], thread: [u32; 3]) -> Result<(), Error> {
        self.enter_lane(self.stop().seen_from(None, block, thread)?)
    }

    /// Like [`Session::select_lane`], in the kernel with this number.
    pub fn select_lane_in(&mut self, grid: usize, block: [u32; 3], thread: [u32; 3]) -> Result<(), Error> {
        self.enter_lane(self.stop().seen_from(Some(grid), block, thread)?)
    }

    fn enter_lane(&mut self, stop: Stop) -> Result<(), Error> {
        self.move_to(stop.frame());
        stop.why_no_lane().map_or(Ok(()), Err)
    }

    /// See [`Stop::threads`].
    pub fn threads(&self) -> Vec<ThreadInfo> {
        self.stop().threads()
    }

    /// The number of the current thread.
    pub fn thread(&self) -> Option<usize> {
        self.frame.thread()
    }

    /// The current frame.
    pub fn frame(&self) -> FrameInfo {
        self.frame.info()
    }

    /// See [`Stop::frames`].
    pub fn frames(&self, thread: usize) -> Result<impl Iterator<Item = FrameInfo>, Error> {
        Ok(self.stop().frames(thread)?.map(|frame| frame.info()))
    }

    /// [`Frame::locals`], as text.
    pub fn locals(&self) -> Vec<Local> {
        self.frame.locals().into_iter().map(Local::from).collect()
    }

    /// See [`Frame::declarations`].
    pub fn declarations(&self) -> Declarations {
        self.frame.declarations()
    }

    /// See [`Frame::source_path`].
    pub fn source_path(&self) -> Option<PathBuf> {
        self.frame.source_path()
    }

    /// [`Stop::source_line`] of the current frame.
    pub fn source_line(&self) -> Option<String> {
        self.stop().source_line(&self.frame())
    }

    /// See [`Stop::is_gpu`].
    pub fn is_gpu(&self) -> bool {
        self.stop().is_gpu()
    }

    /// See [`Stop::lane`].
    pub fn lane(&self) -> Option<LaneInfo> {
        self.stop().lane()
    }

    /// See [`Stop::lanes_in_step`].
    pub fn lanes_in_step(&self) -> Vec<LaneInfo> {
        self.stop().lanes_in_step()
    }

    /// See [`Stop::lane_groups`].
    pub fn lane_groups(&self) -> Result<Vec<LaneGroup>, Error> {
        self.stop().lane_groups()
    }

    /// See [`Stop::gpu_stop`].
    pub fn gpu_stop(&self) -> Option<GpuStop> {
        self.stop().gpu_stop()
    }

    /// The threads that stop when the current one does.
    pub fn stop_together(&self) -> ThreadGroup {
        enter(self, |context| context.target().stop_together())
    }

    /// The threads that move when the current one is stepped. On a GPU, [`Session::lanes_in_step`] lists them.
    pub fn step_together(&self) -> ThreadGroup {
        enter(self, |context| context.target().step_together())
    }
}
