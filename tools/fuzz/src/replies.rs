//! What a launcher prints for the nodes of a job.

use std::fs;
use std::io::{self, Write};

use offsight_ranks::{Place, nodes};
use offsight_report::job::{self, Evaluating};
use offsight_report::{Notes, Streams, scan, threads};

/// A reply may rightly name more places than can be printed.
const MAX_OUTPUT: usize = 1 << 20;

struct Screen(Vec<u8>);

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() > MAX_OUTPUT { Err(io::ErrorKind::BrokenPipe.into()) } else { self.0.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Each is the JSON of some nodes, one on a line, as real ranks gave it.
pub fn recorded() -> Vec<Vec<u8>> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/replies")).unwrap();
    let mut all: Vec<Vec<u8>> = files.map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    all.sort();
    all.push(framed(&all[0]));
    all
}

fn framed(replies: &[u8]) -> Vec<u8> {
    let lines = |(json, node): (&[u8], usize)| {
        let start = format!("offsight-node {node} hello {} n{node}|\noffsight-node {node} part 0 ", nodes::VERSION);
        [start.as_bytes(), json, format!("|\noffsight-node {node} end 1|\n").as_bytes()].concat()
    };
    replies.trim_ascii_end().split(|byte| *byte == b'\n').zip(0..).flat_map(lines).collect()
}

/// Takes the input as the answer to each kind of question. One that starts with `{` has a node's JSON on each line, so
/// that a change need not mend the lines around it.
pub fn reply(input: &[u8]) -> bool {
    let job = nodes::recorded(&if input.starts_with(b"{") { framed(input) } else { input.into() }).unwrap();
    let (mut is_accepted, place) = (false, Place::default());
    for is_json in [false, true] {
        let (mut out, mut aside) = (Screen(Vec::new()), Screen(Vec::new()));
        let streams =
            &mut Streams { out: &mut out, aside: &mut aside, has_colour: false, notes: &mut Notes::default() };
        let form = if is_json { Evaluating::Json } else { Evaluating::WithPlaces };
        let mut outcomes = vec![
            job::explain(&job, is_json, streams),
            job::threads(&job, threads::Form { is_json, ..threads::Form::default() }, streams),
            job::evaluate(&job, &[b"1 / (me - 1)"[..].into()], &place, form, streams),
        ];
        for command in ["where", "table", "table --stats"] {
            let command = scan::parse(&format!("{command} {} halo", if is_json { "--json" } else { "" })).unwrap();
            outcomes.push(command.answer_for_job(&job, &place, streams));
        }
        is_accepted |= outcomes.iter().any(Result::is_ok);
        let shown = String::from_utf8_lossy(&[out.0, aside.0].concat()).into_owned();
        assert!(!shown.contains(|c: char| c.is_control() && c != '\n'), "{shown:?}");
    }
    is_accepted
}
