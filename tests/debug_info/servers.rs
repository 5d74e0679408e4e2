//! debuginfod, with the real client and a small server on this machine's loopback interface.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use crate::assert_says;
use crate::common::{offsight, printed};
use crate::project::Project;

/// Serves the folder `served`, in which a link `ID` leads to the folder of each binary's files.
struct Server {
    project: Project,
    url: String,
    /// The folder and the rest of the path, for each request.
    requests: Arc<Mutex<Vec<String>>>,
}

const PUBLISH: &str = r#"
publish() {
    mkdir -p served/$1/source$PWD
    objcopy --only-keep-debug $1 served/$1/debuginfo; strip $1; cp -p $1 served/$1/executable
    cp -p *.cpp *.h served/$1/source$PWD
    ln -s $1 served/$(readelf -n $1 | sed -n 's/.*Build ID: //p')
}"#;

const FILES: [(&str, &str); 4] = [
    (
        "h.h",
        "struct Pair { int a, b; };\ninline int sum(Pair p) { int s = 0; for (int n : {p.a, p.b}) s += n; return s; }",
    ),
    (
        "m.cpp",
        "#include <initializer_list>\n#include \"h.h\"\n#define SCALE 100\nstruct Secret; Secret *open_it(); int other();\nint main() { Pair pair{2, 3}; Secret *secret = open_it(); other(); __builtin_trap(); }",
    ),
    ("one.cpp", "struct Secret { int code = 77; }; Secret *open_it() { return new Secret; }"),
    (
        "two.cpp",
        "namespace two { struct { int level = 5; } settings; int stock = 6; } static int own = 9; int other() { return own++ + two::settings.level; }",
    ),
];

impl Server {
    fn start(compiler: &str) -> Server {
        let project = Project::new(&FILES);
        let libraries = format!("for l in one two; do {compiler} -g -shared -fPIC $l.cpp -o lib$l.so; done");
        project.shell(&format!("{libraries}; {compiler} -g m.cpp -L. -lone -ltwo -Wl,-rpath,$PWD -o m")).crash("./m");
        project.shell(&format!("{PUBLISH}\nfor f in m libone.so libtwo.so; do publish $f; done"));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, requests) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<_>>>::default());
        let (served, log) = (project.path("served"), requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
                let request = Vec::from_iter(head).concat().replace("%2F", "/");
                let (id, rest) = request.split(' ').nth(1).unwrap()["/buildid/".len()..].split_once('/').unwrap();
                let owner = served.join(id).read_link().unwrap_or(PathBuf::from("unknown"));
                log.lock().unwrap().push(format!("{} {}", owner.display(), rest.rsplit('/').next().unwrap()));
                let file = served.join(id).join(rest);
                let (status, body) = fs::read(&file).map_or(("404 No", Vec::new()), |body| ("200 OK", body));
                let date = Command::new("date").args(["-uR", "-r"]).arg(file).output().unwrap().stdout;
                let date = String::from_utf8(date).unwrap().trim().replace("+0000", "GMT");
                let size = body.len();
                let head = format!("HTTP/1.0 {status}\r\nContent-Length: {size}\r\nLast-Modified: {date}\r\n\r\n");
                let _ = stream.write_all(&[head.as_bytes(), &body].concat());
            }
        });
        Server { project, url, requests }
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = offsight();
        command.current_dir(self.project.path("")).args(arguments.split(' ')).env("DEBUGINFOD_URLS", &self.url);
        command.env("DEBUGINFOD_CACHE_PATH", self.project.path("client")).env("no_proxy", "*");
        command.env("XDG_CACHE_HOME", self.project.path("cache"));
        command
    }

    /// What the command prints, and what it asks for.
    fn run(&self, arguments: &str) -> (String, Vec<String>) {
        let printed = printed(&self.command(arguments).output().unwrap());
        (printed, std::mem::take(&mut self.requests.lock().unwrap()))
    }
}

#[test]
#[ignore = "needs g++, binutils, debuginfod-find and gdb"]
fn only_the_libraries_that_may_have_a_name_are_asked_about() {
    let server = Server::start("g++");
    let (printed, asked) = server.run("eval --core core stokc pair.c stokc(1) std::stokc");
    assert_says(&printed, "`offsight doctor` downloads");
    assert_eq!(asked, ["m debuginfo"]);
    let (printed, asked) = server.run("eval --core core --no-compile two::stock");
    assert_says(&printed, "= 6");
    assert_eq!(asked, ["libtwo.so debuginfo"]);
    assert_says(&server.run("eval --core core --no-compile secret->code").0, "= 77");

    server.project.shell("rm -r client");
    assert_says(&server.run("eval --core core --no-compile own").0, "`offsight doctor` downloads");
    server.run("doctor --core core");
    assert_says(&server.run("eval --core core --no-compile own").0, "= 10");
}

#[test]
#[ignore = "needs g++, clang, binutils, debuginfod-find and gdb"]
fn a_core_is_enough() {
    for compiler in ["g++", "clang++-22"] {
        let server = Server::start(compiler);
        server.run("snapshot --core core -o small");
        // One library is gone and one is another build, and a header has been edited.
        server
            .project
            .shell("rm -r client m m.cpp libone.so; g++ -shared -fPIC one.cpp -o libtwo.so; sed -i s/0/1/ h.h");
        let (printed, asked) = server.run("eval --core core --cxxflags= sum(pair)*SCALE two::stock");
        assert_says(&printed, "= 500");
        assert_says(&printed, "= 6");
        for request in ["m executable", "libone.so executable", "libtwo.so executable", "m m.cpp", "m h.h"] {
            assert!(asked.iter().any(|it| it == request), "{request} in {asked:?}");
        }
        assert_says(&server.run("eval --core small pair.b").0, "= 3");
    }
}

#[test]
#[ignore = "needs g++, binutils, debuginfod-find and gdb"]
fn a_download_is_shown_and_checked() {
    let server = Server::start("g++");
    let logged = printed(&server.command("eval --core core pair.a").env("OFFSIGHT_LOG", "info").output().unwrap());
    assert_says(&logged, "downloading the debug info of m");
    server.project.shell("rm -r client m; cp served/libone.so/executable served/m/executable");
    assert_says(&server.run("eval --core core pair.a").0, "was not found");
}

#[test]
#[ignore = "needs g++, binutils and gdb"]
fn a_missing_client_is_named() {
    let server = Server::start("g++");
    let without = |arguments| printed(&server.command(arguments).env("PATH", "").output().unwrap());
    let remedy = "`debuginfod-find` is not on PATH";
    assert_says(&without("eval --core core pair.a"), remedy);
    assert_says(&without("doctor"), remedy);
    server.project.shell("rm m");
    assert_says(&without("eval --core core pair.a"), remedy);
}
