//! A kernel that is compiled while the program runs, and that has a copy on the host.

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::common::suite::Suite;
use crate::common::tools;
use crate::debuggers::{Debugger, Exchange};

const IN_KERNEL: &[Exchange<'_>] = &[
    ("print index + 5", &["$1 = {37}"]),
    ("print anAccessor[5][3][4]", &["$2 = 1234"]),
    ("oprint anAccessor.get_range()[1] * 1001", &["$3 = 6006"]),
    ("print anAccessor[workItemId - 1]", &["= 1184"]),
    ("print anAccessor[8]", &["index 8 is out of range"]),
    ("whatis anAccessor[5][3][4]", &["int"]),
    ("oprint ($1 * 2)[0]", &["= 74"]),
    ("oprint anAccessor[5]", &["{{1209, "]),
    ("oprint $[3][4]", &["= 1234"]),
];

#[test]
#[ignore = "needs DPC++, gdb 13 and gdb 18"]
fn gdb_stops_in_the_kernel_alone_and_prints_there_and_on_its_core() {
    let (suite, folder) = (Suite::read("sycl_first"), tempfile::tempdir().unwrap());
    let (executable, core) = (suite.build("dpcpp", &[], folder.path()), folder.path().join("kernel.core"));
    let dump = format!("gcore {}", core.display());
    let start: &[Exchange<'_>] = &[
        ("obreak {kernel} if anAccessor[workItemId] == 1234", &["host copy", "when its code is loaded"]),
        ("run", &["Breakpoint 1.2"]),
        ("info breakpoints", &["MData", "!$_offsight_stops"]),
        (&dump, &[]),
    ];
    Debugger::Gdb18.check(&suite.source, &executable, None, &[start, IN_KERNEL].concat());
    Debugger::Gdb13.check(&suite.source, &executable, Some(&core), IN_KERNEL);
}

const CRASH: &str = "#include <sycl/sycl.hpp>
int main(int n, char **) {
    sycl::queue queue;
    long *out = sycl::malloc_shared<long>(4, queue), wild = long(n) << 36;
    queue.parallel_for(sycl::range<2>(2, 8), [=](sycl::id<2> at) {
        if (at[0] == 1 && at[1] == 6) out[wild] = 1;
    }).wait();
}";

/// The variables that gdb's debug adapter lists in the innermost frame of a core.
fn adapters_variables(executable: &Path, core: &Path) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Debugger::Gdb18.command(folder.path());
    let mut gdb = command.args(["-i", "dap"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (gdb.stdin.take().unwrap(), BufReader::new(gdb.stdout.take().unwrap()));
    let mut send = |command: &str, arguments: Value| {
        let body = json!({ "seq": 1, "type": "request", "command": command, "arguments": arguments }).to_string();
        write!(input, "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    };
    let mut answer = |wanted: &str| loop {
        let mut lines = output.by_ref().lines().map(Result::unwrap);
        let length = lines.find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap();
        lines.next();
        let mut body = vec![0; length];
        output.read_exact(&mut body).unwrap();
        let mut message: Value = serde_json::from_slice(&body).unwrap();
        assert_ne!(message["success"], false, "{message}");
        if message["command"] == wanted || message["event"] == wanted {
            break message["body"].take();
        }
    };
    send("initialize", json!({}));
    send("attach", json!({ "program": executable, "coreFile": core }));
    send("configurationDone", json!({}));
    let thread = answer("stopped")["threadId"].take();
    send("stackTrace", json!({ "threadId": thread, "levels": 1 }));
    send("scopes", json!({ "frameId": answer("stackTrace")["stackFrames"][0]["id"] }));
    send("variables", json!({ "variablesReference": answer("scopes")["scopes"][0]["variablesReference"] }));
    let variables = answer("variables")["variables"].as_array().unwrap().clone();
    gdb.kill().and_then(|()| gdb.wait()).unwrap();
    variables
}

#[test]
#[ignore = "needs DPC++, gdb 13, gdb 18 and lldb 22"]
fn each_debugger_finds_the_locals_in_a_crashed_kernel() {
    let folder = tempfile::tempdir().unwrap();
    let (source, core) = (folder.path().join("crash.cpp"), folder.path().join("core"));
    std::fs::write(&source, CRASH).unwrap();
    let executable = tools::build("dpcpp", &source, &[], folder.path());
    tools::run(tools::with_opencl("sh").current_dir(&folder).args(["-c", "ulimit -c unlimited; ./crash; true"]));
    // This machine may send its cores elsewhere.
    if !core.exists() {
        Debugger::Gdb18.check(&source, &executable, None, &[("run", &[]), (&format!("gcore {}", core.display()), &[])]);
    }
    let exchanges: &[Exchange<'_>] =
        &[("oprint (at + 5)[1]", &["= 11", "!offsight:"]), ("oprint wild >> 36", &["= 1"])];
    for debugger in [Debugger::Gdb13, Debugger::Gdb18, Debugger::Lldb] {
        debugger.check(&source, &executable, Some(&core), exchanges);
    }
    let variables = adapters_variables(&executable, &core);
    assert!(variables.iter().any(|it| it["name"] == "at" && it["value"] == "{1, 6}"), "{variables:?}");

    let live: &[Exchange<'_>] = &[
        ("obreak crash.cpp:6 if at[0] == 1 && at[1] == 6", &[]),
        ("run", &[]),
        ("oprint at", &["{1, 6}"]),
        ("kill", &[]),
    ];
    Debugger::Lldb.check(&source, &executable, None, live);
}
