//! A call has the stop's world, and not that of the machine which makes it.

use crate::common::{refusal, value};
use crate::project::Project;

const PROGRAM: &str = r#"
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
extern "C" int getcpu(unsigned *, unsigned *);
#define RUN(name, code) long name() { long result; asm volatile(code : "=a"(result) : "a"(0L), "c"(0) : "rbx", "rdx"); return result; }
RUN(ticks, "rdtsc") RUN(ordered, "rdtscp") RUN(dice, "rdrand %%rax") RUN(seed, "rdseed %%ax")
RUN(processor, "rdpid %%rax") RUN(limit, "lsl %%eax, %%eax") RUN(vendor, "cpuid") RUN(features, "xgetbv")
// These bytes are only an operand.
RUN(lookalike, "mov $0xf0c70f31, %%eax; sub $0xf0c70f00, %%eax; mov $0xa20f310f, %%edx")
long now(clockid_t clock) { timespec at; clock_gettime(clock, &at); return at.tv_sec; }
long seconds() { return time(nullptr); }
long micros() { timeval at; gettimeofday(&at, nullptr); return at.tv_usec; }
unsigned node() { unsigned cpu, node; getcpu(&cpu, &node); return node; }
long maybe(bool is_wanted) { long result = 7; if (is_wanted) asm volatile("rdrand %0" : "=r"(result)); return result; }
template <class T> T unused(T low) { T result = low; if (!low) asm volatile("rdrand %0" : "=r"(result)); return result; }
int (*made)(), (*made_dice)(), (*made_alone)();
int main() {
    auto code = (char *)mmap(nullptr, 8192, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\xb8\x2a\0\0\0\xc3\x0f\xc7\xf0\xc3", 10);
    memcpy(code + 4096, code, 6);
    made = (int (*)())code, made_dice = (int (*)())(code + 6), made_alone = (int (*)())(code + 4096);
    __builtin_trap();
}
"#;

#[test]
#[ignore = "needs g++, clang and gdb"]
fn a_call_that_reads_this_machine_is_refused() {
    for build in ["g++", "clang++-22 -O1 -static"] {
        let project = Project::new(&[("m.cpp", PROGRAM)]);
        let mut session = project.shell(&format!("{build} -g m.cpp -o m")).crash("./m").open("core");
        for (call, text) in [
            ("ticks()", "read the processor's clock with `rdtsc`, in `ticks` at m.cpp:8"),
            ("ordered()", "`rdtscp`"),
            ("dice()", "`rdrand`"),
            ("seed()", "`rdseed`"),
            ("processor()", "`rdpid`"),
            ("limit()", "`lsl`"),
            ("vendor()", "`cpuid`"),
            ("features()", "`xgetbv`"),
            ("maybe(true)", "`rdrand`"),
            ("made_dice()", "`rdrand`"),
            ("unused(0)", "`rdrand`"),
            ("now(1)", "vDSO"),
            ("now(5)", "vDSO"),
            ("seconds()", "vDSO"),
            ("micros()", "vDSO"),
            ("node()", "vDSO"),
        ] {
            let error = refusal(&mut session, call);
            // A static C library makes some of them as system calls.
            let is_system_call = text == "vDSO" && error.code == "system-call";
            assert!(is_system_call || error.code == "not-in-stop" && error.message.contains(text), "{call}: {error:?}");
        }
        for (call, result) in
            [("lookalike()", "49"), ("maybe(false)", "7"), ("made()", "42"), ("made_alone()", "42"), ("unused(3)", "3")]
        {
            assert_eq!(value(&mut session, call), result, "{build}: {call}");
        }
        project.offsight("snapshot --core core -o small");
        assert_eq!(refusal(&mut project.open("small"), "dice()").code, "not-in-stop");
    }
}

#[test]
#[ignore = "needs g++"]
fn code_beside_the_bytes_of_rdtsc_reads_a_snapshots_partial_page() {
    let source = "extern const char bytes[] = {0x0f, 0x31}; int level = 7; int get() { return level; }
        int main() { __builtin_trap(); }";
    let project = Project::new(&[("m.cpp", source)]);
    project.shell("g++ -g -Wl,-z,noseparate-code m.cpp -o m").crash("./m");
    project.open("core").snapshot(&project.path("small")).unwrap();
    assert_eq!(value(&mut project.open("small"), "get()"), "7");
}
