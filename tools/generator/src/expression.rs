use crate::precedence;
use std::fmt;

/// What an expression may be an operand of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// Any integer type, `bool`, a character type or an unscoped enum.
    Integer,
    Floating,
    /// A scoped enum, which is only ever a whole expression.
    Scoped,
    /// An integer from zero up to, but without, this bound.
    Index(usize),
}

/// A generated expression. Each node is defined for every value of its operands' kinds, so an operand can be
/// exchanged for any other of its kind, and that is how an expression shrinks.
#[derive(Clone, PartialEq, Eq)]
pub struct Expression {
    kind: Kind,
    /// The text between the operands: one more than there are `uses`.
    pieces: Vec<String>,
    /// Which operand follows each piece. A guard uses one operand several times.
    uses: Vec<usize>,
    operands: Vec<Expression>,
}

impl Expression {
    pub(crate) fn new(kind: Kind, pieces: Vec<String>, uses: Vec<usize>, operands: Vec<Self>) -> Self {
        Self { kind, pieces, uses, operands }
    }

    pub(crate) fn leaf(kind: Kind, text: String) -> Self {
        Self::new(kind, vec![text], Vec::new(), Vec::new())
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The C++ text, with no parentheses that precedence makes needless.
    pub fn text(&self) -> String {
        let operands: Vec<String> = self.operands.iter().map(Self::text).collect();
        let mut text = self.pieces[0].clone();
        for (&operand, after) in self.uses.iter().zip(&self.pieces[1..]) {
            precedence::append(&mut text, &operands[operand], after);
            text.push_str(after);
        }
        text
    }

    /// Simpler expressions that are just as well defined, the shortest first.
    pub fn simplifications(&self) -> Vec<Self> {
        let candidates = self.descendants().into_iter().cloned().chain(self.with_one_operand_simpler());
        let mut by_text: Vec<_> = candidates.map(|candidate| (candidate.text(), candidate)).collect();
        by_text.sort_by(|(a, _), (b, _)| (a.len(), a).cmp(&(b.len(), b)));
        by_text.dedup_by(|(a, _), (b, _)| a == b);
        by_text.into_iter().map(|(_, candidate)| candidate).collect()
    }

    fn descendants(&self) -> Vec<&Self> {
        self.operands.iter().flat_map(|operand| [operand].into_iter().chain(operand.descendants())).collect()
    }

    fn with_one_operand_simpler(&self) -> Vec<Self> {
        let mut found = Vec::new();
        for (position, operand) in self.operands.iter().enumerate() {
            let inner = operand.descendants().into_iter().filter(|inner| inner.kind == operand.kind).cloned();
            let simplest = Some(Self::simplest(operand.kind)).filter(|simplest| simplest != operand);
            for replacement in inner.chain(simplest).chain(operand.with_one_operand_simpler()) {
                let mut changed = self.clone();
                changed.operands[position] = replacement;
                found.push(changed);
            }
        }
        found
    }

    fn simplest(kind: Kind) -> Self {
        let text = match kind {
            Kind::Floating => "1.",
            Kind::Index(_) => "0",
            Kind::Integer | Kind::Scoped => "1",
        };
        Self::leaf(kind, text.into())
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{self}`")
    }
}
