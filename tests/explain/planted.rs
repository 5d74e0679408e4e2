//! One fault in each of many generated programs. `OFFSIGHT_PLANTED=200` asks for that many.
//!
//! A statement mixes the faulty term with sound ones, and with null pointers and zeros that do no harm.

use offsight::Cause;

use crate::{Program, culprit};

/// It has no headers, so that it builds quickly. `hide` keeps the optimiser from knowing a value.
const PRELUDE: &str = r#"extern "C" {
[[noreturn]] void __assert_fail(const char *, const char *, unsigned, const char *) noexcept;
[[noreturn]] void abort() noexcept;
void *malloc(unsigned long) noexcept;
void free(void *) noexcept;
unsigned long strlen(const char *) noexcept;
}
#define assert(e) ((e) ? (void)0 : __assert_fail(#e, __FILE__, __LINE__, __func__))
template <class T> T hide(T value) { asm volatile("" : "+r"(value)); return value; }
struct Pair { int low, high; };
struct Node {
    MEMBERS
    int size() const { return count; }
};
int cells[8] = {1, 2, 3, 4, 5, 6, 7, 8};
int twice(int n) { return 2 * n; }
Node tail, head;
volatile long sink;
[[gnu::noinline]] Node *find(int key) { sink = key; return hide<Node *>(key > 2 ? nullptr : &head); }
[[gnu::noinline]] int down(int n) { volatile int pad[9]; pad[0] = n; return hide(1) ? down(n + 1) + pad[0] : 0; }
"#;
const MEMBERS: [&str; 9] = [
    "int count = 3;",
    "int zero = 0;",
    "long weight = 7;",
    "Node *next = nullptr;",
    "Node *link = nullptr;",
    "int *data = nullptr;",
    "int grid[4] = {};",
    "Pair pair = {1, 2};",
    "int (*hook)(int) = nullptr;",
];
const FUNCTION: &str = "[[gnu::noinline]] long work(Node *a, Node *none, Node *spare, Node *wild, int *row, int *gap, int i, long far, int z, char *text)";
const MAIN: &str = r#"
int main() {
    head.next = &tail, head.data = cells, head.hook = twice;
    sink = work(hide(&head), hide<Node *>(nullptr), hide<Node *>(nullptr), hide((Node *)WILD), hide(+cells), hide<int *>(nullptr),
                hide(2), hide(1L << 34), hide(0), hide((char *)"constant"));
}
"#;

const SOUND: [&str; 16] = [
    "a->count",
    "a->next->weight",
    "a->data[i]",
    "row[i + 1]",
    "*row",
    "a->grid[i]",
    "(*a).pair.high",
    "(spare ? spare->count : 1)",
    "(spare && spare->weight > i)",
    "(!a->link || a->link->count)",
    "(z != 0 ? i / z : 0)",
    "a->weight / i",
    "a->size()",
    "a->hook(i)",
    "find(i)->count",
    "(long)sizeof(*spare)",
];

/// A term, and its culprit.
const TERMS: [(&str, Cause, &str); 23] = [
    ("none->count", Cause::NullPointer, "none"),
    ("(*none).pair.high", Cause::NullPointer, "none"),
    ("none->grid[i]", Cause::NullPointer, "none"),
    ("none[i].weight", Cause::NullPointer, "none"),
    ("a->link->weight", Cause::NullPointer, "a->link"),
    ("a->next->next->count", Cause::NullPointer, "a->next->next"),
    ("a->next->data[i]", Cause::NullPointer, "a->next->data"),
    ("*gap", Cause::NullPointer, "gap"),
    ("*(gap + i)", Cause::NullPointer, "gap"),
    ("gap[far]", Cause::NullPointer, "gap"),
    ("*gap++", Cause::NullPointer, "gap++"),
    ("(i > 1 && none->weight)", Cause::NullPointer, "none"),
    ("find(i + 1)->pair.low", Cause::NullPointer, "find(i + 1)"),
    ("a->next->hook(i)", Cause::NullPointer, "a->next->hook"),
    ("strlen((char *)gap)", Cause::NullPointer, "gap"),
    ("wild->weight", Cause::BadAddress, "wild"),
    ("wild->grid[i]", Cause::BadAddress, "wild"),
    ("row[far]", Cause::BadAddress, "far"),
    ("a->data[far + i]", Cause::BadAddress, "far + i"),
    ("a->count / z", Cause::Arithmetic, "z"),
    ("far % a->zero", Cause::Arithmetic, "a->zero"),
    ("a->weight / (i - 2)", Cause::Arithmetic, "i - 2"),
    ("i / find(i)->zero", Cause::Arithmetic, "find(i)->zero"),
];
/// A statement, in which `#` is a sound term.
const STATEMENTS: [(&str, Cause, &str); 10] = [
    ("none->weight = #;", Cause::NullPointer, "none"),
    ("a->link->count += #;", Cause::NullPointer, "a->link"),
    ("text[i] = #;", Cause::BadAddress, "text"),
    ("a->weight /= z * #;", Cause::Arithmetic, "z * #"),
    ("assert(a->count > 0 && i == a->zero);", Cause::Assertion, "i == a->zero"),
    ("void *block = hide(malloc(24)); free(hide(block));\n    free(block);", Cause::Heap, "block"),
    ("if (i) throw #;", Cause::Exception, ""),
    ("if (i) abort();", Cause::Abort, ""),
    ("if (i) __builtin_trap();", Cause::IllegalInstruction, ""),
    ("sink = down(#);", Cause::StackOverflow, ""),
];
const SHAPES: [&str; 8] = [
    "return #;",
    "sink = #;",
    "long sum = #;\n    sink = sum;",
    "if (# > 4) sink = 1;",
    "for (int k = 0; k < i; k++) sink = sink + (#);",
    "a->grid[1] += #;",
    "auto run = [&] { return #; };\n    sink = run();",
    "switch (i) {\n    case 2: sink = twice(#); break;\n    }",
];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % bound
    }

    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.below(all.len())]
    }
}

/// The source, the cause and the culprit.
fn generate(seed: usize) -> (String, Cause, String) {
    let random = &mut Random((seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    // Each kind of fault has its turn, in an order that spreads a short run over them.
    let (statement, cause, culprit) = match seed * 7 % (TERMS.len() + STATEMENTS.len()) {
        kind if let Some((term, cause, culprit)) = TERMS.get(kind) => {
            let mut terms: Vec<&str> = (0..random.below(4)).map(|_| random.pick(&SOUND)).collect();
            terms.insert(random.below(terms.len() + 1), term);
            let sum = terms.join(random.pick(&[" + ", " - ", " +\n        "]));
            (random.pick(&SHAPES).replace('#', &sum), *cause, culprit.to_string())
        }
        kind => {
            let ((statement, cause, culprit), term) = (STATEMENTS[kind - TERMS.len()], random.pick(&SOUND[..7]));
            (statement.replace('#', term), cause, culprit.replace('#', term))
        }
    };
    let mut members = MEMBERS.to_vec();
    let shuffled: Vec<&str> = (1..=MEMBERS.len()).rev().map(|left| members.swap_remove(random.below(left))).collect();
    let main = MAIN.replace("WILD", random.pick(&["0xdead0000", "0x4141414141414140", "0x7000dead0000"]));
    let body = format!("{{\n    sink = {};\n    {statement}\n    return 0;\n}}", random.pick(&SOUND));
    (PRELUDE.replace("MEMBERS", &shuffled.join("\n    ")) + FUNCTION + &body + &main, cause, culprit)
}

#[test]
#[ignore = "needs g++, clang and core dumps"]
fn the_cause_is_always_right_and_no_culprit_is_wrong() {
    let count = std::env::var("OFFSIGHT_PLANTED").map_or(12, |count| count.parse().unwrap());
    let (mut wrong, mut named, mut nameable) = (Vec::new(), [0; 2], [0; 2]);
    for seed in 0..count {
        let (source, cause, expected) = generate(seed);
        for (compiler, level) in [("gcc", 0), ("gcc", 1), ("clang", 0), ("clang", 1)] {
            let flag = ["-O0", "-O2"][level];
            let explanation = Program::new(&source, compiler, &[flag]).explain("");
            let (found, text) = (culprit(&explanation), explanation.statement.as_ref().map(|it| it.text.trim()));
            let case = format!("seed {seed}, {compiler} {flag}: {text:?}");
            if explanation.cause != cause || !found.is_empty() && found != expected {
                wrong.push(format!("{case}: {:?} `{found}`, and not {cause:?} `{expected}`", explanation.cause));
            } else if found != expected && level == 0 {
                println!("{case}: `{expected}` is not named");
            }
            nameable[level] += usize::from(!expected.is_empty());
            named[level] += usize::from(!expected.is_empty() && found == expected);
        }
    }
    println!("named {} of {} at -O0, and {} of {} at -O2", named[0], nameable[0], named[1], nameable[1]);
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(100 * named[0] >= 95 * nameable[0]);
}
