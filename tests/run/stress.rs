//! No hit and no signal is lost. `OFFSIGHT_STRESS=100000` asks for that many calls.

use crate::{PLACES, build, run};

const CALLS: usize = 1500;

#[test]
#[ignore = "needs g++"]
fn threads_signals_stops_and_forks_lose_nothing() {
    let calls = std::env::var("OFFSIGHT_STRESS").map_or(CALLS, |count| count.parse().expect("it is a number"));
    let program = build("gcc", "stress.cpp", &[]);
    for (place, copies) in PLACES.into_iter().zip([1, 8]) {
        let ran = run(&["--at", place, "--print", "n"], &program, &[&calls.to_string()]);
        let others: Vec<&str> = ran.said.lines().filter(|line| !line.contains(": n = ")).collect();
        assert!(ran.status.success() && others.is_empty(), "at {place}: {}, {others:?}", ran.status);
        assert!(ran.printed.starts_with("lost 0 signals, changed 0, 0 bad children\n"), "at {place}: {}", ran.printed);
        let mut hits = vec![0; calls];
        ran.values("n").iter().for_each(|n| hits[n.parse::<usize>().unwrap()] += 1);
        let wrong: Vec<_> = hits.iter().enumerate().filter(|(_, count)| **count != copies).collect();
        assert!(wrong.is_empty(), "at {place}, these numbers had so many hits: {wrong:?}");
        println!("at {place}: {} hits, {}", calls * copies, ran.printed.lines().last().unwrap());
    }
}
