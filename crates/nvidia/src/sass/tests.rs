//! The decoder against `nvdisasm`, and the replay against the registers that a real GPU had.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;

use offsight_image::{Bytes, Monitor};
use offsight_machine::LaneState;
use offsight_target::Space;

use super::calculation::{Calculation, Term};
use super::replay::Run;
use super::{Condition, LaneAtStop, Operand, Sm, TRUE, disassemble};
use crate::container::Container;
use crate::dump::lanes_for_tests;
use crate::{Instruction, Register};

const DUMPS: [&str; 5] = ["blur-lineinfo", "blur-clang", "blur-debug", "library", "triton"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures/cuda").join(name)
}

fn dump(name: &str) -> Bytes {
    let (file, mut bytes) = (std::fs::File::open(fixture(&format!("{name}.nvcore.xz"))).unwrap(), Vec::new());
    xz2::read::XzDecoder::new(file).read_to_end(&mut bytes).unwrap();
    bytes.into()
}

#[test]
fn what_is_computed_again_is_what_the_gpu_computed() {
    let mut compared = 0;
    for name in DUMPS {
        lanes_for_tests(&dump(name), &Monitor::default(), &mut |lane: &dyn LaneAtStop, code, pc| {
            let Some(run) = Run::of(Sm(90), code, pc, pc) else { return };
            let predicates = (0..TRUE).map(Register::Predicate);
            for register in (0..64).flat_map(|it| [Register::General(it), Register::Uniform(it)]).chain(predicates) {
                let both = run.replay(lane).computed(register, run.len()).zip(lane.register(register));
                assert!(both.is_none_or(|(own, real)| own == real), "{name}, {register} at {pc:#x}: {both:x?}");
                compared += usize::from(both.is_some());
            }
        });
    }
    assert!(compared > 1000, "{compared}");
}

fn spelled(operand: Operand) -> String {
    match operand {
        Operand::Number(number) => format!("{number:#x}"),
        Operand::Register(Register::State(LaneState::Coordinate(coordinate, axis))) => {
            let name = if coordinate == offsight_machine::Coordinate::ThreadIdx { "TID" } else { "CTAID" };
            format!("SR_{name}.{}", char::from(b'X' + axis))
        }
        Operand::Register(register) => register.to_string(),
        Operand::Constant { bank, offset } => format!("c[{bank:#x}][{offset:#x}]"),
    }
}

fn number(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    Some(sign * u64::from_str_radix(digits.strip_prefix("0x")?, 16).ok()? as i64)
}

/// An instruction as nvdisasm spells it.
struct Spelled {
    guard: Option<String>,
    /// The mnemonic and its suffixes.
    words: Vec<String>,
    operands: Vec<String>,
}

impl Spelled {
    fn of(text: &str) -> Spelled {
        let text = text.replace(".reuse", "").replace("[RZ]", "[0x0]").replace("[URZ]", "[0x0]");
        let (guard, text) = match text.strip_prefix('@').and_then(|rest| rest.split_once(' ')) {
            Some((guard, rest)) => (Some(guard.replace('U', "")), rest),
            None => (None, &*text),
        };
        let (name, operands) = text.split_once(' ').unwrap_or((text, ""));
        let plain = |operand: &str| match number(operand) {
            _ if operand == "RZ" || operand == "URZ" => "0x0".into(),
            Some(number) => format!("{:#x}", number as u32),
            None => operand.into(),
        };
        Spelled {
            guard,
            words: name.split('.').map(Into::into).collect(),
            operands: operands.split(", ").map(plain).collect(),
        }
    }

    fn has(&self, suffix: &str) -> bool {
        self.words[1..].iter().any(|word| word == suffix)
    }

    /// The predicates that come before the sources, and the register among them.
    fn destinations(&self) -> Vec<&str> {
        let is_predicate = |operand: &&String| operand.starts_with('P') || operand.starts_with("UP");
        let name = &*self.words[0];
        let leading = self.operands.iter().take_while(is_predicate).count().min(2);
        let count = match name {
            "BRA" | "EXIT" | "BSSY" | "NANOSLEEP" | "DEPBAR" => 0,
            _ if name.starts_with("ST") || name.starts_with("RED") => 0,
            _ if name.ends_with("SETP") || name == "PLOP3" || name == "FCHK" => leading,
            _ => leading + 1 + self.operands.iter().skip(leading + 1).take_while(is_predicate).count(),
        };
        self.operands.iter().take(count).map(String::as_str).collect()
    }

    /// How many registers it sets, as far as its suffixes show.
    fn width(&self) -> u8 {
        let is_double = self.words[0].starts_with('D') || self.words[0] == "CS2R" && !self.has("32");
        let is_pair =
            self.has("64") || self.has("WIDE") || is_double || self.words.get(1).is_some_and(|it| it == "F64");
        if self.has("128") { 4 } else { 1 + u8::from(is_pair && self.words[0] != "F2I") }
    }
}

fn condition(Condition { index, is_negated }: Condition) -> String {
    format!("{}P{}", if is_negated { "!" } else { "" }, if index == TRUE { "T".into() } else { index.to_string() })
}

fn check_address(own: super::memory::Addressing, real: &Spelled) {
    let operand = real.operands.iter().find(|operand| operand.ends_with(']')).unwrap();
    let (mut register, mut uniform, mut offset) = ("0x0", "0x0", 0);
    for part in operand[operand.rfind('[').unwrap() + 1..operand.len() - 1].split('+') {
        match number(part) {
            Some(number) => offset = number,
            None if part.starts_with("UR") => uniform = part,
            None => register = part,
        }
    }
    let (name, suffix) = register.split_once('.').unwrap_or((register, ""));
    let space = match &*real.words[0] {
        "LDS" | "STS" | "ATOMS" => Space::Shared,
        "LDL" | "STL" => Space::Local,
        _ => Space::Generic,
    };
    let own_offset = if name == "0x0" && uniform == name { own.offset & 0xff_ffff } else { own.offset };
    assert_eq!(
        (own.space, spelled(own.register), spelled(own.uniform), own_offset),
        (space, name.replace("RZ", "0x0"), uniform.replace("URZ", "0x0"), offset)
    );
    assert_eq!(own.scale, suffix.strip_prefix('X').map_or(1, |scale| scale.parse().unwrap()));
    assert!(own.is_wide == (real.has("E") && suffix != "U32") || name == "0x0");
    let sizes = [("U8", 1), ("S8", 1), ("U16", 2), ("S16", 2), ("64", 8), ("F64", 8), ("S64", 8), ("128", 16)];
    let size = sizes.into_iter().find(|(suffix, _)| real.has(suffix)).map_or(4, |(_, size)| size);
    assert!(own.size.is_none_or(|own| own == size));
}

fn check_calculation(own: Calculation, real: &Spelled) {
    let destinations = real.destinations();
    let mut sources: Vec<String> = real.operands[destinations.len()..].to_vec();
    let [first, second] = own.addends.map(spelled);
    let mut expected = match (own.term, &*real.words[0]) {
        (Term::Plain(Operand::Number(number)), "HFMA2") => {
            // It prints the halves as decimal fractions.
            let half =
                |bits: u32| f64::from(f32::from_bits((bits & 0x7fff) << 13 | (bits & 0x8000) << 16)) * 2f64.powi(112);
            let printed = [2, 3].map(|index| sources[index].trim().parse::<f64>().ok());
            let is_same =
                |(real, own): (Option<f64>, f64)| real.is_none_or(|real| (real - own).abs() <= own.abs() * 1e-9);
            assert!(printed.into_iter().zip([half(number >> 16), half(number)]).all(is_same));
            sources.truncate(2);
            vec!["-RZ".into(), "0x0".into()]
        }
        (Term::Plain(source), "MOV" | "UMOV" | "LDC" | "ULDC" | "LDCU" | "S2R" | "S2UR") => vec![spelled(source)],
        (Term::Plain(term), "IADD3") => vec![spelled(term), first, second],
        (Term::Plain(term), "IADD" | "VIADD") => vec![spelled(term), first],
        (Term::Product { factors: [a, b], is_signed }, "IMAD") => {
            assert!(!own.is_wide || is_signed != real.has("U32"));
            vec![spelled(a), spelled(b), first]
        }
        (Term::Shifted { low, high, by, takes_high }, "LEA") => {
            assert_eq!((takes_high, high.is_none()), (real.has("HI"), real.has("SX32")));
            let high = high.filter(|_| takes_high).map(spelled);
            [spelled(low), first].into_iter().chain(high).chain([format!("{by:#x}")]).collect()
        }
        (Term::Shifted { low, high, by, takes_high }, "SHF") => {
            assert_eq!(real.words[1..].join("."), if takes_high { "L.U64.HI" } else { "L.U32" });
            vec![spelled(low), format!("{by:#x}"), high.map_or(sources[2].clone(), spelled)]
        }
        (Term::Sign(operand), "SHF") => {
            assert_eq!(real.words[1..].join("."), "R.S32.HI");
            vec![sources[0].clone(), "0x1f".into(), spelled(operand)]
        }
        (Term::Logic { operands, table }, "LOP3") => {
            sources.pop();
            operands.map(spelled).into_iter().chain([format!("{table:#x}")]).collect()
        }
        _ => panic!("it is read as {own:?}"),
    };
    let carries = if real.has("X") { 1 + usize::from(real.words[0] == "IADD3") } else { 0 };
    expected.extend(own.carries[..carries].iter().copied().map(condition));
    assert!(own.carries[carries..].iter().all(|carry| *carry == Condition::NEVER));
    assert_eq!(expected, sources);
    assert_eq!(own.is_wide, real.width() == 2);
    assert!(destinations.contains(&&*own.destination.to_string()) || destinations.contains(&"0x0"));
    assert!(own.carry_out.is_none_or(|index| destinations.get(1) == Some(&&*format!("P{index}"))));
}

/// Says which instruction an assertion failed at.
struct Culprit<'a>(Sm, &'a str, u128);

impl Drop for Culprit<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:?}: {} ({:032x})", self.0, self.1, self.2);
        }
    }
}

fn tool(name: &str) -> Command {
    let cuda = std::env::var_os("CUDA_PATH").map(|root| Path::new(&root).join("bin").join(name));
    Command::new(cuda.unwrap_or(name.into()))
}

/// Counts the instructions, the accesses among them, those of which the address is decoded, and the calculations.
fn check_code(sm: Sm, code: &[u8], folder: &Path) -> [usize; 4] {
    let launch = |program: &str, arguments: &[String], input: &[u8]| {
        std::fs::write(folder.join("code"), input).unwrap();
        String::from_utf8(tool(program).args(arguments).arg(folder.join("code")).output().unwrap().stdout).ok()
    };
    let (listed, mut counts) = (disassemble(&format!("sm_{}", sm.0), code, 0, &launch), [0; 4]);
    assert_eq!(listed.len(), code.len() / 16);
    for line in &listed {
        let (own, real) = (Instruction::at(code, line.address).unwrap(), Spelled::of(&line.text));
        let _culprit = Culprit(sm, &line.text, own.encoding());
        let name = &*real.words[0];
        assert_eq!(condition(own.guard()), real.guard.clone().unwrap_or("PT".into()));
        for register in real.destinations().into_iter().filter_map(Register::named) {
            let mut set = std::iter::successors(Some(Operand::Register(register)), |low| low.high());
            let is_covered = |operand| matches!(operand, Operand::Register(it) if own.may_write(sm, it));
            assert!(set.by_ref().take(real.width().into()).all(is_covered));
        }
        let leaves = ["BRA", "BRX", "JMP", "JMX", "CALL", "RET", "EXIT", "BSYNC", "BREAK", "WARPSYNC", "BPT", "KILL"];
        assert!(!leaves.contains(&name) || !own.goes_straight_on());
        assert_eq!(own.may_jump_anywhere(), ["BRX", "JMP", "JMX"].contains(&name));
        let target = real.operands.last().and_then(|last| number(last)).map(|target| target as u32);
        assert_eq!(own.branch_target(sm, line.address).map(|it| it as u32), target.filter(|_| name == "BRA"));
        // Lanes that meet again do so where no run passes.
        if let Some(target) = target.filter(|_| name == "BSSY") {
            assert!(!Instruction::at(code, u64::from(target) - 16).unwrap().may_fall_through());
        }
        let accesses = ["LD", "LDG", "LDL", "LDS", "ST", "STG", "STL", "STS", "ATOM", "ATOMG", "ATOMS", "RED", "REDG"];
        assert_eq!(own.access().is_some(), accesses.contains(&name) || name == "LDC");
        let address = own.addressing(sm).inspect(|own| check_address(*own, &real));
        let calculation = own.calculation(sm).inspect(|own| check_calculation(*own, &real));
        let found = [true, accesses.contains(&name), address.is_some(), calculation.is_some()];
        counts.iter_mut().zip(found).for_each(|(count, is_found)| *count += usize::from(is_found));
    }
    counts
}

#[test]
#[ignore = "needs nvcc and nvdisasm"]
fn each_instruction_is_read_as_nvdisasm_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let (ptx, cubin) = (folder.path().join("a.ptx"), folder.path().join("a.cubin"));
    let mut nvcc = tool("nvcc");
    nvcc.args(["-ccbin", "g++", "-arch=compute_75", "-ptx", "-o"]).arg(&ptx).arg(fixture("accesses.cu"));
    assert!(nvcc.status().unwrap().success());

    let mut all: BTreeMap<Sm, Vec<Vec<u8>>> = BTreeMap::new();
    for sm in (0..200).filter_map(|number| Sm::named(&format!("sm_{number}"))) {
        assert!(
            tool("ptxas").arg(format!("-arch=sm_{}", sm.0)).arg(&ptx).arg("-o").arg(&cubin).status().unwrap().success()
        );
        let sections = Container::parse(&std::fs::read(&cubin).unwrap().into(), false).unwrap().sections;
        all.entry(sm).or_default().extend(sections.iter().filter(|it| it.is_code).map(|it| it.data.to_vec()));
    }
    let more = std::env::var_os("OFFSIGHT_DUMPS").unwrap_or_default();
    let more = std::env::split_paths(&more).filter_map(|path| Bytes::map(&path).ok());
    for dump in DUMPS.map(dump).into_iter().chain(more) {
        all.entry(Sm(90)).or_default().extend(crate::dump::code_for_tests(&dump));
    }
    for (sm, mut sections) in all {
        sections.sort();
        sections.dedup();
        let [instructions, accesses, addresses, calculations] = check_code(sm, &sections.concat(), folder.path());
        println!(
            "{sm:?}: {instructions} instructions, {addresses} of {accesses} accesses, {calculations} calculations"
        );
        assert!(accesses > 100 && addresses * 100 >= accesses * 97 && calculations > 200);
    }
}
