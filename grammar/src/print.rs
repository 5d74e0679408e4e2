//! Prints trees as C++. Parentheses are nodes of the tree, so none is added.

use std::fmt::{self, Display, Formatter, Write};

use crate::{
    BinaryOp, CastKind, Cv, Encoding, Expr, ExprKind, FloatSuffix, IntegerSuffix, Literal, Name, Segment, TypeId,
    UnaryOp,
};

/// Prints without the integer suffixes, on which compilers disagree in template arguments.
pub fn normalised(expr: &Expr) -> String {
    format!("{expr:#}")
}

fn list<T: Display>(f: &mut Formatter<'_>, open: &str, items: &[T], close: &str) -> fmt::Result {
    f.write_str(open)?;
    for (index, item) in items.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        item.fmt(f)?;
    }
    f.write_str(close)
}

/// Writes each part in turn, keeping the formatter's flags.
fn parts(f: &mut Formatter<'_>, parts: &[&dyn Display]) -> fmt::Result {
    parts.iter().try_for_each(|part| part.fmt(f))
}

impl Display for Expr {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.kind {
            ExprKind::Literal(literal) => literal.fmt(f),
            ExprKind::Name(name) => name.fmt(f),
            ExprKind::Dollar(name) => write!(f, "${name}"),
            ExprKind::This => f.write_str("this"),
            ExprKind::Paren(inner) => parts(f, &[&"(", inner, &")"]),
            ExprKind::Unary(op @ (UnaryOp::PostIncrement | UnaryOp::PostDecrement), operand) => {
                parts(f, &[operand, &op.text()])
            }
            ExprKind::Unary(op, operand) => {
                // `- -x` is not `--x`.
                let gap = matches!(operand.kind, ExprKind::Unary(inner, _) if inner.text().starts_with(op.text()) && *op != UnaryOp::Deref);
                parts(f, &[&op.text(), &if gap { " " } else { "" }, operand])
            }
            ExprKind::Binary(BinaryOp::Comma, a, b) => parts(f, &[a, &", ", b]),
            ExprKind::Binary(op, a, b) => parts(f, &[a, &" ", &op.text(), &" ", b]),
            ExprKind::Assign(op, a, b) => parts(f, &[a, &" ", &op.map_or("", BinaryOp::text), &"= ", b]),
            ExprKind::Conditional(a, b, c) => parts(f, &[a, &" ? ", b, &" : ", c]),
            ExprKind::Member { object, arrow, member } => parts(f, &[object, &if *arrow { "->" } else { "." }, member]),
            ExprKind::Subscript(object, index) => object.fmt(f).and_then(|()| list(f, "[", index, "]")),
            ExprKind::Call(callee, args) => callee.fmt(f).and_then(|()| list(f, "(", args, ")")),
            ExprKind::Cast(CastKind::Space(space), ty, operand) => {
                parts(f, &[&"(", &space.text(), &" ", ty, &")", operand])
            }
            ExprKind::Cast(CastKind::CStyle, ty, operand) => parts(f, &[&"(", ty, &")", operand]),
            ExprKind::Cast(kind, ty, operand) => parts(f, &[&kind.keyword(), &"<", ty, &">(", operand, &")"]),
            ExprKind::Construct { ty, braces: true, args } => ty.fmt(f).and_then(|()| list(f, "{", args, "}")),
            ExprKind::Construct { ty, braces: false, args } => ty.fmt(f).and_then(|()| list(f, "(", args, ")")),
            ExprKind::List(items) => list(f, "{", items, "}"),
            ExprKind::Designated(path, value) => parts(f, &[&".", &path.join("."), &" = ", value]),
            ExprKind::Sizeof(operand) => measure(f, "sizeof", operand),
            ExprKind::Alignof(operand) => measure(f, "alignof", operand),
            ExprKind::Type(ty) => ty.fmt(f),
            ExprKind::Pack(pattern) => parts(f, &[pattern, &"..."]),
            ExprKind::PackSize(name) => parts(f, &[&"sizeof...(", name, &")"]),
            ExprKind::Fold(left, op, right) => {
                f.write_str("(")?;
                if let Some(left) = left {
                    parts(f, &[left, &" ", &op.text(), &" "])?;
                }
                f.write_str("...")?;
                if let Some(right) = right {
                    parts(f, &[&" ", &op.text(), &" ", right])?;
                }
                f.write_str(")")
            }
        }
    }
}

fn measure(f: &mut Formatter<'_>, keyword: &str, operand: &Expr) -> fmt::Result {
    match operand.kind {
        ExprKind::Type(_) => parts(f, &[&keyword, &"(", operand, &")"]),
        ExprKind::Paren(_) => parts(f, &[&keyword, operand]),
        _ => parts(f, &[&keyword, &" ", operand]),
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        for (index, segment) in self.segments.iter().enumerate() {
            parts(f, &[&if self.global || index > 0 { "::" } else { "" }, segment])?;
        }
        Ok(())
    }
}

impl Display for Segment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.identifier)?;
        match (&self.args, self.decltype_operand()) {
            (_, Some(operand)) => parts(f, &[&"(", operand, &")"]),
            (Some(args), None) => list(f, if self.identifier.ends_with('<') { " <" } else { "<" }, args, ">"),
            (None, None) => Ok(()),
        }
    }
}

impl Display for TypeId {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let alternate = f.alternate();
        let text = |part: &dyn Display| if alternate { format!("{part:#}") } else { part.to_string() };
        let (mut ty, mut cv, mut declarator) = (self, Cv::NONE, String::new());
        let base = loop {
            let (inner, prefix) = match ty {
                TypeId::Void => break "void".to_string(),
                TypeId::Auto => break "auto".to_string(),
                TypeId::Arithmetic(arithmetic) => break arithmetic.text().to_string(),
                TypeId::Named { name, elaborated } => {
                    break format!("{}{}", if *elaborated { "struct " } else { "" }, text(name));
                }
                TypeId::Qualified(more, inner) => {
                    (ty, cv) = (inner, cv.union(*more));
                    continue;
                }
                TypeId::Array(inner, bound) => {
                    declarator += &format!("[{}]", bound.as_ref().map(|bound| text(bound)).unwrap_or_default());
                    ty = inner;
                    continue;
                }
                TypeId::Function { result, params, variadic, cv } => {
                    let params: Vec<String> =
                        params.iter().map(|param| text(param)).chain(variadic.then(|| "...".into())).collect();
                    declarator += format!("({}) {}", params.join(", "), cv.text()).trim_end();
                    ty = result;
                    continue;
                }
                TypeId::Pointer(inner) => (inner, "*".to_string()),
                TypeId::Reference(inner) => (inner, "&".to_string()),
                TypeId::RvalueReference(inner) => (inner, "&&".to_string()),
                TypeId::MemberPointer(class, inner) => (inner, format!("{}::*", text(class))),
            };
            let gap = if cv == Cv::NONE || declarator.is_empty() { "" } else { " " };
            declarator = format!("{prefix}{}{gap}{declarator}", std::mem::take(&mut cv).text());
            if matches!(**inner, TypeId::Array(..) | TypeId::Function { .. }) {
                declarator = format!("({declarator})");
            }
            ty = inner;
        };
        if cv != Cv::NONE {
            write!(f, "{} ", cv.text())?;
        }
        let gap = if declarator.is_empty() || declarator.starts_with('[') { "" } else { " " };
        write!(f, "{base}{gap}{declarator}")
    }
}

impl Display for Literal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Literal::Bool(value) => write!(f, "{value}"),
            Literal::Nullptr => f.write_str("nullptr"),
            Literal::Integer { value, .. } if f.alternate() => write!(f, "{value}"),
            Literal::Integer { value, decimal, unsigned, suffix } => {
                if *decimal { write!(f, "{value}") } else { write!(f, "{value:#x}") }?;
                f.write_str(if *unsigned { "u" } else { "" })?;
                f.write_str(match suffix {
                    IntegerSuffix::None => "",
                    IntegerSuffix::Long => "l",
                    IntegerSuffix::LongLong => "ll",
                    IntegerSuffix::Size => "z",
                })
            }
            Literal::Float { digits, suffix } => {
                f.write_str(digits)?;
                f.write_str(match suffix {
                    FloatSuffix::None => "",
                    FloatSuffix::Float => "f",
                    FloatSuffix::Long => "l",
                    FloatSuffix::Half => "f16",
                    FloatSuffix::BFloat16 => "bf16",
                    FloatSuffix::Quad => "q",
                })
            }
            Literal::Char(encoding, units) => quoted(f, *encoding, units, '\''),
            Literal::String(encoding, units) => quoted(f, *encoding, units, '"'),
        }
    }
}

fn quoted(f: &mut Formatter<'_>, encoding: Encoding, units: &[u32], quote: char) -> fmt::Result {
    write!(f, "{}{quote}", encoding.prefix())?;
    let mut after_hex = false;
    for &unit in units {
        let printable =
            char::from_u32(unit).filter(|c| (' '..='~').contains(c) && !(after_hex && c.is_ascii_hexdigit()));
        after_hex = printable.is_none() && unit > 0o377;
        match printable {
            Some(c) if c == quote || c == '\\' => write!(f, "\\{c}")?,
            Some(c) => f.write_char(c)?,
            None if after_hex => write!(f, "\\x{unit:x}")?,
            None => write!(f, "\\{unit:03o}")?,
        }
    }
    f.write_char(quote)
}
