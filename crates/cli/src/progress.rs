//! Shows long work on a terminal.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use offsight_workspace::{Options, Progress, escape};

const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);

struct Running {
    task: String,
    since: Instant,
    done: u64,
    total: Option<u64>,
}

struct Display {
    tasks: Vec<Running>,
    bar: Option<ProgressBar>,
    is_drawing: bool,
}

static DISPLAY: Mutex<Display> = Mutex::new(Display { tasks: Vec::new(), bar: None, is_drawing: false });

pub fn show_on_terminal(options: &mut Options) {
    if io::stderr().is_terminal() {
        options.on_progress(note);
    }
}

/// Runs `write` with the bar off the screen.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    match DISPLAY.lock().ok().and_then(|display| display.bar.clone()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

fn note(Progress { task, done, total, is_over, .. }: Progress<'_>) {
    let Ok(mut display) = DISPLAY.lock() else { return };
    match display.tasks.iter().position(|running| running.task == task) {
        Some(index) if is_over => drop(display.tasks.remove(index)),
        Some(index) => display.tasks[index].done = done,
        None if is_over => {}
        None => display.tasks.push(Running { task: task.to_string(), since: Instant::now(), done, total }),
    }
    if display.tasks.is_empty() {
        display.bar.take().inspect(ProgressBar::finish_and_clear);
    } else if !std::mem::replace(&mut display.is_drawing, true) {
        // A compiler reports nothing while it works, so drawing cannot wait for reports.
        thread::spawn(|| while draw() {});
    }
}

fn draw() -> bool {
    thread::sleep(REDRAW);
    let Ok(mut display) = DISPLAY.lock() else { return false };
    let Display { tasks, bar, is_drawing } = &mut *display;
    if let Some(running) = tasks.iter().rfind(|running| running.since.elapsed() >= PATIENCE) {
        let bar = bar.get_or_insert_with(ProgressBar::new_spinner);
        let template = if running.total.is_some() { "{msg} {wide_bar} {percent}%" } else { "{spinner} {wide_msg}" };
        bar.set_style(ProgressStyle::with_template(template).expect("both templates are valid"));
        bar.set_length(running.total.unwrap_or(0));
        bar.set_position(running.done);
        bar.set_message(escape(&running.task));
    }
    *is_drawing = !tasks.is_empty();
    *is_drawing
}
