use crate::random::Random;
use crate::{Expression, Kind, Type, literals, operators, variables};

#[derive(Clone, Debug)]
struct Group {
    kind: Kind,
    patterns: Vec<String>,
}

/// Makes expressions over the variables and forms that it was given. It is a proptest `Strategy`.
#[derive(Clone, Debug)]
pub struct Generator {
    /// A group is chosen first, so that a variable with many forms does not crowd out the others.
    groups: Vec<Group>,
    enums: Vec<String>,
    depth: usize,
    operator_percent: usize,
    wide_types: bool,
}

impl Default for Generator {
    fn default() -> Self {
        Self::new()
    }
}

impl Generator {
    /// A generator that knows only literals and the language's operators.
    pub fn new() -> Self {
        Self { groups: Vec::new(), enums: Vec::new(), depth: 3, operator_percent: 80, wide_types: true }
    }

    /// Adds a variable, with every way to reach its members, bases, elements and pointees.
    pub fn variable(mut self, name: &str, of: &Type) -> Self {
        let found = variables::forms(name, of);
        for kind in [Kind::Integer, Kind::Floating, Kind::Scoped] {
            self = self.forms(kind, found.patterns.iter().filter(|form| form.0 == kind).map(|form| &form.1));
        }
        self.enums.extend(found.enums);
        self.enums.sort();
        self.enums.dedup();
        self
    }

    /// Adds patterns for expressions of one kind, such as the calls that a container allows.
    ///
    /// | In a pattern | Becomes |
    /// |---|---|
    /// | `$a` to `$l` | An integer expression; the same letter is the same expression |
    /// | `$m` to `$w` | An integer or a floating expression |
    /// | `$x` to `$z` | A floating expression |
    /// | `#5` | An index from 0 to 4, a new one each time |
    /// | `` `at;count` `` | One of the alternatives |
    ///
    /// Write binary operators with a space on each side. A pattern must be defined for all values of its operands.
    pub fn forms(mut self, kind: Kind, patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns: Vec<String> = patterns.into_iter().map(Into::into).collect();
        if !patterns.is_empty() {
            self.groups.push(Group { kind, patterns });
        }
        self
    }

    /// How deeply operators nest at most. The default is 3.
    pub fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// How often a node is one of the language's operators, and not a variable or form. The default is 80.
    pub fn operator_percent(self, operator_percent: usize) -> Self {
        Self { operator_percent, ..self }
    }

    /// Keeps `__int128` and `long double` out of casts and literals, as device code must.
    pub fn without_wide_types(self) -> Self {
        Self { wide_types: false, ..self }
    }

    /// The first `count` expressions of this seed.
    pub fn sample(&self, seed: u64, count: usize) -> Vec<Expression> {
        let mut random = Random(seed);
        (0..count).map(|_| self.expression(&mut random)).collect()
    }

    pub(crate) fn enums(&self) -> &[String] {
        &self.enums
    }

    pub(crate) fn expression(&self, random: &mut Random) -> Expression {
        let kind = match random.below(100) {
            0 if self.groups.iter().any(|group| group.kind == Kind::Scoped) => Kind::Scoped,
            0..75 => Kind::Integer,
            _ => Kind::Floating,
        };
        let depth = random.within(self.depth.min(1)..=self.depth);
        self.of_kind(kind, Some(depth), random)
    }

    /// At depth zero there are no more operators, and below it only literals.
    fn of_kind(&self, kind: Kind, depth: Option<usize>, random: &mut Random) -> Expression {
        let literal = |random: &mut Random| Expression::leaf(kind, literals::of_kind(kind, self.wide_types, random));
        let Some(depth) = depth else { return literal(random) };
        let pattern = match kind {
            Kind::Index(_) if random.percent(70) => return literal(random),
            Kind::Index(bound) => {
                format!("`(int);(unsigned);(long);(unsigned long)`($a & 4095) % {}", bound.max(1))
            }
            Kind::Integer if depth > 0 && random.percent(self.operator_percent) => {
                operators::integer(self.wide_types, random)
            }
            Kind::Floating if depth > 0 && random.percent(self.operator_percent) => {
                operators::floating(self.wide_types, random)
            }
            _ => {
                let groups: Vec<&Group> = self.groups.iter().filter(|group| group.kind == kind).collect();
                if groups.is_empty() || (depth == 0 && kind != Kind::Scoped && random.percent(30)) {
                    return literal(random);
                }
                let group = *random.pick(&groups);
                random.pick(&group.patterns).clone()
            }
        };
        self.fill(kind, &choose_alternatives(&pattern, random), depth.checked_sub(1), random)
    }

    fn fill(&self, kind: Kind, pattern: &str, depth: Option<usize>, random: &mut Random) -> Expression {
        let (mut pieces, mut uses, mut operands, mut letters) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut rest = pattern;
        while let Some((before, hole, after)) = next_hole(rest) {
            pieces.push(before.to_owned());
            rest = after;
            let earlier = letters.iter().find(|(letter, _)| hole == Hole::Letter(*letter));
            if let Some(&(_, operand)) = earlier {
                uses.push(operand);
                continue;
            }
            let operand_kind = match hole {
                Hole::Index(bound) => Kind::Index(bound),
                Hole::Letter(b'x'..=b'z') => Kind::Floating,
                Hole::Letter(b'm'..=b'w') if random.percent(35) => Kind::Floating,
                Hole::Letter(_) => Kind::Integer,
            };
            if let Hole::Letter(letter) = hole {
                letters.push((letter, operands.len()));
            }
            uses.push(operands.len());
            operands.push(self.of_kind(operand_kind, depth, random));
        }
        pieces.push(rest.to_owned());
        Expression::new(kind, pieces, uses, operands)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Hole {
    Letter(u8),
    Index(usize),
}

fn next_hole(pattern: &str) -> Option<(&str, Hole, &str)> {
    pattern.match_indices(['$', '#']).find_map(|(at, sign)| {
        let (before, rest) = (&pattern[..at], &pattern[at + 1..]);
        if sign == "$" {
            let letter = rest.bytes().next().filter(u8::is_ascii_lowercase)?;
            return Some((before, Hole::Letter(letter), &rest[1..]));
        }
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        Some((before, Hole::Index(digits.parse().ok()?), after))
    })
}

fn choose_alternatives(pattern: &str, random: &mut Random) -> String {
    let choose = |(position, part): (usize, _)| match position % 2 {
        0 => part,
        _ => *random.pick(&str::split(part, ';').collect::<Vec<_>>()),
    };
    pattern.split('`').enumerate().map(choose).collect()
}
