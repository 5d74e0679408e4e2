//! `x`, `disassemble` and `info registers`.

use offsight_report::{Outcome, Status, Streams, names, text};
use offsight_session::Session;
use offsight_workspace::{AssemblyLine, Diagnostic, Error, escape};

const MAX_UNITS: u16 = 4096;
/// `disassemble` shows this many instructions on either side.
const AROUND: u16 = 12;
const PLACE_WIDTH: usize = 40;

/// gdb's `/NFU`: a count, a format and a unit's size.
#[derive(Debug, PartialEq)]
pub struct Examine {
    count: u16,
    format: char,
    size: usize,
}

impl Examine {
    pub fn parse(text: &str) -> Option<Examine> {
        let (digits, letters) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
        let (mut format, mut size) = (None, None);
        for letter in letters.chars() {
            let is_repeated = match "bhwg".find(letter) {
                Some(power) => size.replace(1 << power).is_some(),
                None if "xduotcafsi".contains(letter) => format.replace(letter).is_some(),
                None => return None,
            };
            if is_repeated {
                return None;
            }
        }
        let size = match (format, size) {
            (Some('a'), _) | (Some('f'), None | Some(1 | 2)) => 8,
            (Some('c'), _) => 1,
            (_, size) => size.unwrap_or(4),
        };
        let count = if digits.is_empty() { 1 } else { digits.parse().unwrap_or(u16::MAX) };
        Some(Examine { count, format: format.unwrap_or('x'), size })
    }

    fn unit(&self, bytes: &[u8]) -> String {
        let bits = bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let unused = 64 - 8 * self.size;
        match self.format {
            'd' => (((bits << unused) as i64) >> unused).to_string(),
            'u' => bits.to_string(),
            'o' => format!("0{bits:o}"),
            't' => format!("{bits:0width$b}", width = 8 * self.size),
            'c' => format!("'{}'", bytes[0].escape_ascii()),
            'f' if self.size == 4 => format!("{:?}", f32::from_bits(bits as u32)),
            'f' => format!("{:?}", f64::from_bits(bits)),
            _ => format!("{bits:#0width$x}", width = 2 + 2 * self.size),
        }
    }

    pub fn run(&self, session: &mut Session, expression: &str, streams: &mut Streams<'_>) -> Outcome {
        if !(1..=MAX_UNITS).contains(&self.count) {
            let remedy = "for a large array, use `table --stats` or `table --npy`";
            return Err(Error::new(format!("`x` shows from 1 to {MAX_UNITS} units"), remedy).into());
        }
        let Some(address) = address_of(session, expression, streams) else { return Ok(Status::Refused) };
        match self.format {
            'i' => write_assembly(session, &session.place().disassemble(address, 0, self.count)?, streams),
            's' => self.write_strings(session, expression, address, streams),
            _ => self.write_units(session, expression, address, streams),
        }
    }

    /// The cast keeps the address space of a GPU's pointer, which its number alone would lose.
    fn write_units(&self, session: &mut Session, expression: &str, address: u64, streams: &mut Streams<'_>) -> Outcome {
        let array = format!("*(const unsigned char (*)[{}])({expression})", usize::from(self.count) * self.size);
        let read = session.inspect(&array).and_then(|value| value.bytes());
        let Some(bytes) = shown(read, expression, streams) else { return Ok(Status::Refused) };
        let units: Vec<String> = bytes.chunks(self.size).map(|bytes| self.unit(bytes)).collect();
        let (per_line, width) = ((16 / self.size).min(8), text::widest(&units));
        for (line, units) in units.chunks(per_line).enumerate() {
            let cells: String = units.iter().map(|unit| format!("  {unit:>width$}")).collect();
            writeln!(streams.out, "{:#x}:{cells}", address.wrapping_add((line * per_line * self.size) as u64))?;
        }
        Ok(Status::Answered)
    }

    fn write_strings(
        &self,
        session: &mut Session,
        expression: &str,
        mut address: u64,
        streams: &mut Streams<'_>,
    ) -> Outcome {
        for _ in 0..self.count {
            let string = format!("(const char *){address:#x}");
            let read = session.inspect(&string).and_then(|value| value.answer());
            let Some(answer) = shown(read, expression, streams) else { return Ok(Status::Refused) };
            writeln!(streams.out, "{}", answer.value)?;
            let Some(length) = number(session, &format!("__builtin_strlen({string})")).ok().flatten() else { break };
            address = address.wrapping_add(length).wrapping_add(1);
        }
        Ok(Status::Answered)
    }
}

/// A refusal of what was wrapped around the user's expression is shown as one of that expression.
fn shown<T>(outcome: Result<T, Box<Diagnostic>>, expression: &str, streams: &mut Streams<'_>) -> Option<T> {
    let show = |mut refusal: Box<Diagnostic>| {
        refusal.span = 0..expression.len();
        streams.refusal(expression, &refusal);
    };
    outcome.map_err(show).ok()
}

fn number(session: &mut Session, expression: &str) -> Result<Option<u64>, Box<Diagnostic>> {
    Ok(session.inspect(expression)?.answer()?.scalar.and_then(|digits| digits.parse().ok()))
}

fn address_of(session: &mut Session, expression: &str, streams: &mut Streams<'_>) -> Option<u64> {
    session.prepare(expression).map_err(|refusal| streams.refusal(expression, &refusal)).ok()?;
    shown(number(session, &format!("(unsigned long)(const volatile void *)({expression})")), expression, streams)?
}

fn write_assembly(session: &Session, lines: &[AssemblyLine], streams: &mut Streams<'_>) -> Outcome {
    let place =
        |line: &AssemblyLine| line.place.as_ref().map(|place| format!("<{}>", names::shorten(place, PLACE_WIDTH)));
    let places: Vec<String> = lines.iter().map(|line| escape(&place(line).unwrap_or_default())).collect();
    let (pc, width) = (session.frame().pc, text::widest(&places));
    for (line, place) in lines.iter().zip(places) {
        let mark = if pc == Some(line.address) { "=>" } else { "  " };
        writeln!(streams.out, "{mark} {:#x} {place:width$}  {}", line.address, escape(&line.text))?;
    }
    Ok(Status::Answered)
}

pub fn disassemble(session: &mut Session, operand: &str, streams: &mut Streams<'_>) -> Outcome {
    let address = if operand.is_empty() {
        session.frame().pc.ok_or_else(|| Error::new("this frame has no code", "write `disassemble FUNCTION`"))?
    } else if let Some(address) = address_of(session, operand, streams) {
        address
    } else {
        return Ok(Status::Refused);
    };
    let mut lines = session.place().disassemble(address, AROUND.into(), AROUND + 1)?;
    let next = lines.pop().filter(|_| !lines.is_empty());
    write_assembly(session, &lines, streams)?;
    if let Some(next) = next {
        writeln!(streams.out, "`x/40i {:#x}` goes on", next.address)?;
    }
    Ok(Status::Answered)
}

/// Those that are named, or else the general ones that this frame still has.
pub fn registers(session: &Session, operand: &str, streams: &mut Streams<'_>) -> Outcome {
    let frame = session.place();
    let named: Vec<String> = operand.split_whitespace().map(|name| name.trim_start_matches('$').into()).collect();
    let (mut status, mut first_refusal, mut is_any_shown) = (Status::Answered, None, false);
    for name in if named.is_empty() { frame.register_names() } else { named.clone() } {
        let expression = format!("${name}");
        match frame.evaluate(&format!("/x {expression}")).and_then(|hex| Ok((hex, frame.evaluate(&expression)?))) {
            Ok((hex, natural)) => {
                let natural = if natural.value == hex.value { "" } else { &natural.value };
                writeln!(streams.out, "{}", format!("{:<8}{:<20}{natural}", escape(&name), hex.value).trim_end())?;
                is_any_shown = true;
            }
            Err(refusal) if named.is_empty() => _ = first_refusal.get_or_insert((expression, refusal)),
            Err(refusal) => {
                shown::<()>(Err(refusal), &expression, streams);
                status = Status::Refused;
            }
        }
    }
    match first_refusal {
        Some((expression, refusal)) if !is_any_shown => {
            shown::<()>(Err(refusal), &expression, streams);
            status = Status::Refused;
        }
        Some(_) if !session.is_gpu() => writeln!(streams.out, "the others were not saved for this frame")?,
        _ => {}
    }
    Ok(status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letters_come_in_any_order_and_once() {
        assert_eq!(Examine::parse("4xg"), Some(Examine { count: 4, format: 'x', size: 8 }));
        assert_eq!(Examine::parse("4xg"), Examine::parse("4gx"));
        assert_eq!(Examine::parse("width"), None);
        assert_eq!(Examine::parse("2dh").unwrap().unit(&[0xfe, 0xff]), "-2");
    }
}
