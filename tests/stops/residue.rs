//! A snapshot has no piece of the arguments and the environment, unless a variable holds it.

use crate::common::{refusal, value};
use crate::project::Project;

const PROGRAM: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
struct Padded { char tag; long number; };
char user[32], *home;
void work(long *freed, Padded *padded) {
    char line[4096];
    long unset[64];
    int answer = 42;
    // Registers hold pieces too.
    asm volatile("movdqu (%0), %%xmm3; mov 3(%0), %%r12; ud2" : : "r"(getenv("API_TOKEN")));
}
int main(int count, char **words) {
    for (int i = 1; i < count; i++) if (!strcmp(words[i], "-v")) return 0;
    getenv("API_TIMEOUT");
    strcpy(user, getenv("LOGIN"));
    home = strdup(getenv("PLACE"));
    auto freed = (long *)malloc(256);
    auto padded = (Padded *)malloc(256);
    strcpy((char *)freed + 40, words[1]), strcpy((char *)freed + 100, getenv("PIN"));
    memcpy(padded, getenv("API_TOKEN"), 16), padded->tag = 1, padded->number = 77;
    freed[0] = 5;
    puts("");
    work(freed, padded);
}
"#;

const COMMAND: &str = "env -i API_TOKEN=PLANTED_ENV_1234567 PIN=zq9x7 LOGIN=a-kept-login-name PLACE=/a/kept/place ./m --password=PLANTED_ARG_456";

#[test]
#[ignore = "needs g++, clang and gdb"]
fn pieces_are_cleared_and_copies_are_kept() {
    let project = Project::new(&[("m.cpp", PROGRAM)]);
    for compiler in ["g++", "clang++-22 -static"] {
        project.shell(&format!("{compiler} -g -w m.cpp -o m")).crash(COMMAND);
        let said = project.offsight("snapshot --core core -o small");
        let (cleared, kept) = said.split_once("\nkept").unwrap();
        assert!(cleared.contains("registers that held pieces of") && cleared.contains("$API_TOKEN"), "{said}");
        assert!(kept.ends_with("of $LOGIN, $PLACE\n") && !said.contains("PLANTED"), "{said}");

        let bytes = std::fs::read(project.path("small")).unwrap();
        let secrets = ["PLANTED_ENV_1234567", "--password=PLANTED_ARG_456"];
        for piece in secrets.iter().flat_map(|secret| secret.as_bytes().windows(8)).chain([&b"zq9x7"[..]]) {
            assert!(!bytes.windows(piece.len()).any(|there| there == piece), "{}", piece.escape_ascii());
        }

        let mut session = project.open("small");
        assert_eq!(value(&mut session, "user"), "\"a-kept-login-name\"");
        assert!(value(&mut session, "home").ends_with("\"/a/kept/place\""));
        assert_eq!(value(&mut session, "answer + freed[0] + padded->number + padded->tag"), "125");
        // What was cleared is missing, and not zero.
        assert_eq!(refusal(&mut session, "freed[6]").code, "not-in-snapshot");
        refusal(&mut session, "$r12");
    }
}
