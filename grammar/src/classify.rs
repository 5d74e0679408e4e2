//! Settles what C++ leaves to name lookup: which `<` opens template arguments, and where a type-id starts.
//!
//! One pass copies tokens to the output. A bracketed argument is judged when it ends, by which time
//! everything inside it is classified, so no token is classified twice.

use crate::token::{Lexeme, Token};
use crate::{BinaryOp, MAX_NESTING, Name, Span, SyntaxError, cpp};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameKind {
    Type,
    /// A variable or an enumerator: anything that cannot take template arguments.
    Value,
    /// A template, a function, or a name that the program lacks.
    Other,
}

/// Answers the questions about names that parsing C++ depends on.
pub trait Oracle {
    fn kind(&mut self, name: &Name) -> NameKind;

    /// Whether the member whose name starts at this offset is known to be a data member.
    fn is_data_member(&mut self, _offset: u32) -> bool {
        false
    }
}

/// The oracle for text that stands in no scope, such as a type's name in debug info.
pub struct NoScope;

impl Oracle for NoScope {
    fn kind(&mut self, _: &Name) -> NameKind {
        NameKind::Other
    }
}

#[derive(Clone, Copy)]
pub struct Marked<'a> {
    pub token: Token<'a>,
    pub span: Span,
    pub starts_type: bool,
    /// For a bracket, the index of its partner.
    pub partner: usize,
}

/// What the arguments between a pair of brackets may be.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    /// Only a type.
    Type,
    /// Template arguments, where `int(int)` is a type.
    Template,
    /// Call arguments or a whole query, where `int(x)` is a value.
    Argument,
    /// Parentheses where an operand may start, so they may be a cast.
    Operand,
    /// Never a type.
    Value,
}

struct Open {
    at: usize,
    argument: usize,
    context: Context,
}

struct Classifier<'a, 'o> {
    input: &'o [Lexeme<'a>],
    out: Vec<Marked<'a>>,
    open: Vec<Open>,
    oracle: &'o mut dyn Oracle,
    /// Bounds the search for closing `>`s, which crafted text could make quadratic.
    lookahead: usize,
}

pub fn classify<'a>(
    input: &[Lexeme<'a>],
    whole: Context,
    oracle: &mut dyn Oracle,
) -> Result<Vec<Marked<'a>>, SyntaxError> {
    let out = Vec::with_capacity(input.len() + 2);
    let mut classifier = Classifier { input, out, open: Vec::new(), oracle, lookahead: 1 << 22 };
    for index in 0..input.len() {
        classifier.step(index)?;
    }
    if classifier.open.is_empty() {
        classifier.judge(0, whole, None);
    }
    Ok(classifier.out)
}

/// The tokens as the parser takes them.
pub fn stream<'a, 'm>(marked: &'m [Marked<'a>]) -> impl Iterator<Item = (usize, Token<'a>, usize)> + 'm {
    let mut index = 0;
    let mut mark_given = false;
    std::iter::from_fn(move || {
        let next = marked.get(index)?;
        let range = next.span.range();
        mark_given = next.starts_type && !mark_given;
        if mark_given {
            return Some((range.start, Token::TypeMark, range.start));
        }
        index += 1;
        Some((range.start, next.token, range.end))
    })
}

impl<'a> Classifier<'a, '_> {
    fn previous(&self) -> Option<Token<'a>> {
        self.out.last().map(|marked| marked.token)
    }

    fn push(&mut self, token: Token<'a>, span: Span) {
        self.out.push(Marked { token, span, starts_type: false, partner: usize::MAX });
    }

    fn in_template(&self) -> bool {
        self.open.last().is_some_and(|open| self.out[open.at].token == Token::OpenTemplate)
    }

    fn step(&mut self, index: usize) -> Result<(), SyntaxError> {
        let Lexeme { token, span } = self.input[index];
        let next = self.input.get(index + 1).map(|lexeme| lexeme.token);
        let previous = self.previous();
        let after_operand = previous.is_some_and(Token::ends_operand);
        match token {
            Token::Op(BinaryOp::Lt) if matches!(previous, Some(Token::Cast(_))) => {
                self.enter(Token::OpenTemplate, span, Context::Type)?;
            }
            Token::Op(BinaryOp::Lt) if self.opens_template(index) => {
                self.enter(Token::OpenTemplate, span, Context::Template)?
            }
            Token::Op(BinaryOp::Gt) if self.in_template() => self.leave(Token::CloseTemplate, span, next),
            Token::Op(BinaryOp::Shr) if self.in_template() => {
                self.leave(Token::CloseTemplate, Span { end: span.start + 1, ..span }, None);
                let second = Span { start: span.start + 1, ..span };
                if self.in_template() {
                    self.leave(Token::CloseTemplate, second, next);
                } else {
                    self.push(Token::Op(BinaryOp::Gt), second);
                }
            }
            Token::OpenParen => {
                let context = match previous {
                    Some(Token::Decltype | Token::Ellipsis) => Context::Value,
                    Some(Token::Sizeof | Token::Alignof) => Context::Argument,
                    _ if after_operand && !self.after_cast() => Context::Argument,
                    _ => Context::Operand,
                };
                self.enter(token, span, context)?;
            }
            Token::OpenSquare if matches!(previous, None | Some(Token::OpenParen | Token::COMMA)) => {
                return Err(SyntaxError::new("a lambda needs a compiler; write its body as an expression", span));
            }
            Token::OpenSquare | Token::OpenBrace => self.enter(token, span, Context::Value)?,
            _ if token.is_closing() => self.leave(token, span, next),
            Token::COMMA => {
                if let Some(&Open { argument, context, .. }) = self.open.last() {
                    self.judge(argument, context, None);
                }
                self.push(token, span);
                if let Some(open) = self.open.last_mut() {
                    open.argument = self.out.len();
                }
            }
            Token::Space(_) => {
                self.push(token, span);
                if let Some(open) = self.open.last_mut() {
                    (open.argument, open.context) = (self.out.len(), Context::Type);
                }
            }
            Token::Scope if self.segment_start(self.out.len()).is_none() => self.push(Token::GlobalScope, span),
            _ => self.push(token, span),
        }
        Ok(())
    }

    /// Whether the output ends in `(T)`, after which an operand starts.
    fn after_cast(&self) -> bool {
        self.out.last().is_some_and(|last| {
            last.token == Token::CloseParen
                && self
                    .out
                    .get(last.partner.wrapping_add(1))
                    .is_some_and(|first| first.starts_type || matches!(first.token, Token::Space(_)))
        })
    }

    fn enter(&mut self, token: Token<'a>, span: Span, context: Context) -> Result<(), SyntaxError> {
        if self.open.len() >= MAX_NESTING {
            return Err(SyntaxError::too_deep(MAX_NESTING, span));
        }
        self.open.push(Open { at: self.out.len(), argument: self.out.len() + 1, context });
        self.push(token, span);
        Ok(())
    }

    fn leave(&mut self, token: Token<'a>, span: Span, next: Option<Token<'a>>) {
        // The parser reports brackets that do not match.
        let Some(open) = self.open.pop() else { return self.push(token, span) };
        self.judge(open.argument, open.context, next.filter(|_| open.argument == open.at + 1));
        self.out[open.at].partner = self.out.len();
        self.out.push(Marked { token, span, starts_type: false, partner: open.at });
    }

    /// Where the name segment that ends just before `end` starts.
    fn segment_start(&self, end: usize) -> Option<usize> {
        let last = self.out[..end].last()?;
        let start = match last.token {
            Token::CloseTemplate | Token::CloseParen => last.partner.checked_sub(1).filter(|start| *start < end)?,
            _ => end - 1,
        };
        match self.out[start].token {
            Token::Decltype if last.token == Token::CloseParen => Some(start),
            Token::Identifier(_) | Token::OperatorName(_) if last.token != Token::CloseParen => Some(start),
            _ => None,
        }
    }

    /// Where the qualified name that ends just before `end` starts.
    fn name_start(&self, mut end: usize) -> Option<usize> {
        for _ in 0..MAX_NESTING {
            let start = self.segment_start(end)?;
            match self.out[..start].last().map(|before| before.token) {
                Some(Token::Scope) => end = start - 1,
                Some(Token::GlobalScope) => return Some(start - 1),
                _ => return Some(start),
            }
        }
        None
    }

    fn kind(&mut self, start: usize, end: usize) -> NameKind {
        let name = match &self.out[start..end] {
            [Marked { token: Token::Identifier(identifier), span, .. }] => Ok(Name::simple(*identifier, *span)),
            tokens => cpp::NameParser::new().parse(stream(tokens).skip(usize::from(tokens[0].starts_type))),
        };
        name.map_or(NameKind::Other, |name| self.oracle.kind(&name))
    }

    fn opens_template(&mut self, index: usize) -> bool {
        if !matches!(self.previous(), Some(Token::Identifier(_) | Token::OperatorName(_))) {
            return false;
        }
        let end = self.out.len();
        let (Some(start), Some(after)) = (self.name_start(end), self.after_template(index)) else { return false };
        let follower = self.input.get(after).map(|lexeme| lexeme.token);
        if matches!(self.out[..start].last().map(|before| before.token), Some(Token::Dot | Token::Arrow)) {
            // A member's kind depends on its object's type, which is not known yet.
            return matches!(follower, Some(Token::OpenParen | Token::Scope))
                && !self.oracle.is_data_member(self.out[end - 1].span.start);
        }
        !matches!(follower, Some(Token::Literal(_))) && self.kind(start, end) != NameKind::Value
    }

    /// The index after the `>` that would close template arguments opened at `open`.
    fn after_template(&mut self, open: usize) -> Option<usize> {
        let (mut angles, mut brackets) = (1, 0);
        for index in open + 1..self.input.len() {
            self.lookahead = self.lookahead.checked_sub(1)?;
            match self.input[index].token {
                token if token.is_opening() => brackets += 1,
                token if token.is_closing() && brackets == 0 => return None,
                token if token.is_closing() => brackets -= 1,
                _ if brackets > 0 => {}
                Token::Op(BinaryOp::Lt)
                    if matches!(self.input[index - 1].token, Token::Identifier(_) | Token::Cast(_)) =>
                {
                    angles += 1
                }
                Token::Op(BinaryOp::Gt) => angles -= 1,
                Token::Op(BinaryOp::Shr) => angles -= 2,
                Token::Assign(_) => return None,
                _ => {}
            }
            if angles <= 0 {
                // Below zero, the second half of a `>>` is what follows.
                return Some(index + usize::from(angles == 0));
            }
        }
        None
    }

    /// Marks the argument from `start` to the end of the output if it is a type-id.
    /// `next` is the token after the closing bracket, when the argument is alone in its brackets.
    fn judge(&mut self, start: usize, context: Context, next: Option<Token<'a>>) {
        let end = self.out.len();
        if start == end || context == Context::Value {
            return;
        }
        let shape = self.type_shape(start, end);
        let is_type = match (&shape, context) {
            (_, Context::Type) => true,
            (None, _) => false,
            (Some(shape), _) => self.is_type(shape, context, next),
        };
        if !is_type {
            return;
        }
        self.out[start].starts_type = true;
        self.mark_parameters(shape);
    }

    fn mark_parameters(&mut self, shape: Option<Shape>) {
        for list in shape.map(|shape| shape.parameter_lists).unwrap_or_default() {
            for (start, end) in self.arguments(list) {
                if self.out[start].token != Token::Ellipsis && !self.out[start].starts_type {
                    self.out[start].starts_type = true;
                    self.mark_parameters(self.type_shape(start, end));
                }
            }
        }
    }

    fn is_type(&mut self, shape: &Shape, context: Context, next: Option<Token<'a>>) -> bool {
        let mut specifier_is = |wanted: fn(NameKind) -> bool| match shape.name {
            Some((start, end)) if !shape.has_keyword => wanted(self.kind(start, end)),
            _ => true,
        };
        if shape.has_group {
            // `(*)` can only be a declarator, but `a * (*(b))[0]` is also a product.
            return !shape.group_has_parameters
                || specifier_is(|kind| kind != NameKind::Value)
                    && shape.parameter_lists.iter().all(|list| self.holds_only_types(*list));
        }
        if let Some(&list) = shape.parameter_lists.first() {
            // `a * (b)` and `int(b)` are values, unless template arguments are expected and nothing in them is a value.
            return context == Context::Template
                && specifier_is(|kind| kind != NameKind::Value)
                && self.holds_only_types(list);
        }
        if shape.has_pointer || shape.has_keyword {
            return true;
        }
        if shape.has_bound {
            return specifier_is(|kind| kind == NameKind::Type);
        }
        // A bare name: only a cast needs the mark, since the resolver can tell elsewhere.
        match next.filter(|_| context == Context::Operand) {
            Some(token) if token.only_starts_operand() => true,
            Some(
                Token::OpenParen
                | Token::Scope
                | Token::Increment
                | Token::Decrement
                | Token::Op(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::BitAnd),
            ) => specifier_is(|kind| kind == NameKind::Type),
            _ => false,
        }
    }

    fn holds_only_types(&mut self, list: usize) -> bool {
        self.arguments(list).into_iter().all(|(start, end)| {
            self.out[start].starts_type
                || self.out[start].token == Token::Ellipsis
                || self.skip_name(start, end) == Some(end) && self.kind(start, end) != NameKind::Value
        })
    }

    /// The token ranges of the non-empty arguments in the brackets that open at `open`.
    fn arguments(&self, open: usize) -> Vec<(usize, usize)> {
        let close = self.out[open].partner;
        let (mut ranges, mut start, mut at) = (Vec::new(), open + 1, open + 1);
        while at <= close {
            if at == close || self.out[at].token == Token::COMMA {
                ranges.extend((start < at).then_some((start, at)));
                start = at + 1;
            }
            at = self.skip(at);
        }
        ranges
    }

    /// The index after the token at `at`, or after its partner if it opens a bracket.
    fn skip(&self, at: usize) -> usize {
        if self.out[at].token.is_opening() { self.out[at].partner.saturating_add(1) } else { at + 1 }
    }

    fn token(&self, at: usize, end: usize) -> Option<Token<'a>> {
        self.out[..end].get(at).map(|marked| marked.token)
    }

    fn skip_name(&self, mut at: usize, end: usize) -> Option<usize> {
        at += usize::from(self.token(at, end)? == Token::GlobalScope);
        loop {
            at = match (self.token(at, end)?, self.token(at + 1, end)) {
                (Token::Identifier(_), Some(Token::OpenTemplate)) | (Token::Decltype, Some(Token::OpenParen)) => {
                    self.skip(at + 1)
                }
                (Token::Identifier(_), _) => at + 1,
                _ => return None,
            };
            if self.token(at, end) != Some(Token::Scope) {
                return Some(at);
            }
            at += 1;
        }
    }

    /// Reads the range as a type-id, if it has the form of one.
    fn type_shape(&self, start: usize, end: usize) -> Option<Shape> {
        let mut shape = Shape::default();
        let mut at = start;
        while let Some(Token::Cv(_) | Token::Elaborated) = self.token(at, end) {
            at += 1;
        }
        shape.has_keyword = at > start;
        if let Token::Builtin(_) = self.token(at, end)? {
            shape.has_keyword = true;
            at += 1;
        } else {
            let after = self.skip_name(at, end)?;
            shape.name = Some((at, after));
            at = after;
        }
        self.declarator_shape(at, end, &mut shape).then_some(shape)
    }

    fn declarator_shape(&self, mut at: usize, end: usize, shape: &mut Shape) -> bool {
        loop {
            at = match self.token(at, end) {
                Some(Token::Cv(_) | Token::Op(BinaryOp::Mul | BinaryOp::BitAnd | BinaryOp::And)) => at + 1,
                Some(Token::Identifier(_)) => match self.skip_name(at, end) {
                    Some(after) if self.token(after, end) == Some(Token::ScopeStar) => after + 1,
                    _ => return false,
                },
                _ => break,
            };
            shape.has_pointer = true;
        }
        if self.token(at, end) == Some(Token::OpenParen) && self.out[at].partner < end {
            let mut inner = Shape::default();
            if self.declarator_shape(at + 1, self.out[at].partner, &mut inner) && inner.has_pointer {
                (shape.has_group, shape.group_has_parameters) = (true, !inner.parameter_lists.is_empty());
                shape.parameter_lists.append(&mut inner.parameter_lists);
                at = self.skip(at);
            }
        }
        while let Some(token) = self.token(at, end) {
            match token {
                Token::OpenSquare => shape.has_bound = true,
                Token::OpenParen if self.out[at].partner < end => shape.parameter_lists.push(at),
                Token::Cv(_) if !shape.parameter_lists.is_empty() => {}
                _ => return false,
            }
            at = self.skip(at);
        }
        true
    }
}

/// What a run of tokens holds, when read as a type-id.
#[derive(Default)]
struct Shape {
    name: Option<(usize, usize)>,
    has_keyword: bool,
    has_pointer: bool,
    /// A declarator in parentheses, as in `int (*)[3]`.
    has_group: bool,
    group_has_parameters: bool,
    has_bound: bool,
    parameter_lists: Vec<usize>,
}
