//! A frame's registers and machine code, as a debugger lists them.

use crate::Frame;

const MAX_GPU_REGISTERS: usize = 255;

impl Frame {
    /// The names of its general registers, which an expression writes after a `$`.
    pub fn register_names(&self) -> Vec<String> {
        self.enter(|context| match context.target().gpu() {
            Some(gpu) => {
                let general = (0..MAX_GPU_REGISTERS).map(|n| format!("{}{n}", gpu.architecture().general_prefix));
                std::iter::once("pc".to_string()).chain(general).collect()
            }
            None => context.process.machine.general_names.iter().map(|name| name.to_string()).collect(),
        })
    }
}
