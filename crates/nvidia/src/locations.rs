//! Rewrites variables' locations: PTX registers become the machine's, and addresses become generic ones.
#![allow(non_upper_case_globals)]

use std::ops::Range;

use gimli::constants::*;
use gimli::{LittleEndian, Operation, Reader as _};
use offsight_machine::LaneState;

use crate::Register;
use crate::container::{Container, Kind, is_loaded};
use crate::dwarf::{Id, LocationList, Ops, Reader, Tree, Value};
use crate::register_map::{Home, RegisterMap, RegisterMaps, Stay};

/// The values of `DW_AT_address_class`.
const CONSTANT: u64 = 4;
const GLOBAL: u64 = 5;
const LOCAL: u64 = 6;
const PARAMETER: u64 = 7;
const SHARED: u64 = 8;
const GENERIC: u64 = 12;

const ENCODING: gimli::Encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
/// How many steps rewriting may take for each byte of the register maps and the DWARF. Past it, locations are dropped.
const STEPS_PER_BYTE: usize = 256;

/// An expression's part for one piece of the object.
enum Part<'a> {
    Missing,
    /// In a PTX register.
    In(u64),
    /// Starts from a PTX register's content plus an offset.
    From(u64, i64, &'a [u8]),
    Plain(&'a [u8]),
}

/// With each part's size in bits. `None` if the expression uses what cannot be moved to another unit.
fn parts(ops: &[u8]) -> Option<Vec<(Part<'_>, Option<u64>)>> {
    let (mut all, mut rest) = (Vec::new(), Reader::new(ops, LittleEndian));
    while !rest.is_empty() {
        let mut operands = rest.range_from(1..);
        let register = match DwOp(rest[0]) {
            DW_OP_regx => Some((operands.read_uleb128().ok()?, None)),
            DW_OP_bregx => Some((operands.read_uleb128().ok()?, Some(operands.read_sleb128().ok()?))),
            _ => None,
        };
        if register.is_some() {
            rest = operands;
        }
        let (start, mut length, mut bits) = (rest.slice(), 0, None);
        while !rest.is_empty() && bits.is_none() {
            use Operation::*;
            match Operation::parse(&mut rest, ENCODING).ok()? {
                Piece { size_in_bits, bit_offset: None | Some(0) } => bits = Some(size_in_bits),
                Deref { base_type: gimli::UnitOffset(0), space: false, .. }
                | Address { .. }
                | FrameOffset { .. }
                | CallFrameCFA
                | UnsignedConstant { .. }
                | SignedConstant { .. }
                | PlusConstant { .. }
                | ImplicitValue { .. }
                | StackValue
                | Nop
                | Pick { .. }
                | Drop
                | Swap
                | Rot
                | Abs
                | And
                | Div
                | Minus
                | Mod
                | Mul
                | Neg
                | Not
                | Or
                | Plus
                | Shl
                | Shr
                | Shra
                | Xor
                | Eq
                | Ge
                | Gt
                | Le
                | Lt
                | Ne => length = start.len() - rest.len(),
                _ => return None,
            }
        }
        let part = match (register, &start[..length]) {
            (None, []) => Part::Missing,
            (None, body) => Part::Plain(body),
            (Some((number, None)), []) => Part::In(number),
            (Some((number, offset)), body) => Part::From(number, offset.unwrap_or(0), body),
        };
        all.push((part, bits));
    }
    Some(all)
}

#[derive(Default)]
struct Function {
    code: Range<u64>,
    is_kernel: bool,
    map: RegisterMap,
}

impl Function {
    fn stays(&self, part: &Part<'_>) -> &[Stay] {
        match part {
            Part::In(number) | Part::From(number, ..) => self.map.get(number).map_or(&[], Vec::as_slice),
            _ => &[],
        }
    }

    /// Where each word of the part's register is at an address, lowest first.
    fn homes(&self, part: &Part<'_>, address: u64) -> Vec<Option<Home>> {
        let stays = self.stays(part);
        let at = |word| stays.iter().find(|stay| stay.word == word && stay.range.contains(&address));
        let count = match part {
            // ptxas drops a 64-bit register's upper half when nothing reads it.
            Part::From(number, ..) if is_wide(*number) => 2,
            _ => stays.iter().map(|stay| stay.word + 1).max().unwrap_or(0),
        };
        (0..count).map(|word| at(word).map(|stay| stay.home)).collect()
    }

    /// Makes the address that `body` computes a generic one.
    fn in_space(&self, ops: Ops, body: &[u8], class: Option<u64>) -> Option<Ops> {
        let stated = body.strip_prefix(&[DW_OP_addr.0]).and_then(<[u8]>::first_chunk).map(|at| u64::from_le_bytes(*at));
        let window = match class {
            _ if body.first() == Some(&DW_OP_fbreg.0) || body.last() == Some(&DW_OP_stack_value.0) => None,
            Some(LOCAL) => Some(Register::State(LaneState::LocalWindow)),
            Some(SHARED) => Some(Register::State(LaneState::SharedWindow)),
            Some(PARAMETER) if self.is_kernel => Some(Register::State(LaneState::ParameterBank)),
            Some(PARAMETER) => return None,
            _ if stated.is_some_and(|address| !is_loaded(address)) => return None,
            _ => None,
        };
        Some(match window {
            Some(window) => ops.then(body).content(window, 0).op(DW_OP_plus),
            None => ops.then(body),
        })
    }

    fn expression(&self, parts: &[(Part<'_>, Option<u64>)], class: Option<u64>, address: u64) -> Ops {
        let mut all = Ops::default();
        for (part, bits) in parts {
            let (homes, mut left) = (self.homes(part, address), bits.unwrap_or(u64::MAX));
            let computed = match (part, &homes[..]) {
                (Part::Plain(body), _) => self.in_space(Ops::default(), body, class),
                (Part::From(_, offset, body), [Some(low), high @ ..]) if high.iter().all(Option::is_some) => {
                    let mut ops = low.push(Ops::default());
                    if let [Some(high), ..] = high {
                        ops = high.push(ops).op(DW_OP_constu).unsigned(32).op(DW_OP_shl).op(DW_OP_or);
                    }
                    self.in_space(ops.op(DW_OP_consts).signed(*offset).op(DW_OP_plus), body, class)
                }
                (Part::In(_), _) => {
                    for home in homes {
                        let used;
                        (all, used) = match home {
                            _ if left == 0 => break,
                            Some(home) => home.piece(all, left),
                            None => (all.bits(left.min(32), 0), left.min(32)),
                        };
                        left -= used;
                    }
                    None
                }
                _ => None,
            };
            all = all.then(&computed.unwrap_or_default().0);
            if bits.is_some() && left > 0 {
                all = all.bits(left, 0);
            }
        }
        all
    }

    /// One entry for each stretch of the range in which no register moves.
    fn split(&self, range: Range<u64>, ops: &[u8], class: Option<u64>, budget: &mut usize, into: &mut LocationList) {
        let Some(parts) = parts(ops) else { return };
        let stays = || parts.iter().flat_map(|(part, _)| self.stays(part));
        let count = parts.iter().map(|(part, _)| self.stays(part).len() + 1).sum::<usize>();
        let Some(left) = budget.checked_sub(count.saturating_mul(count + ops.len())) else { return };
        *budget = left;
        let moves = stays().flat_map(|stay| [stay.range.start, stay.range.end]).filter(|at| range.contains(at));
        let mut bounds: Vec<u64> = moves.chain([range.start, range.end]).collect();
        bounds.sort_unstable();
        bounds.dedup();
        let is_independent = parts.iter().any(|(part, _)| matches!(part, Part::Plain(_)));
        for (&start, &end) in bounds.iter().zip(&bounds[1..]) {
            if is_independent || stays().any(|stay| stay.range.contains(&start)) {
                let Ops(ops) = self.expression(&parts, class, start);
                match into.last_mut() {
                    Some((last, same)) if last.end == start && *same == ops => last.end = end,
                    _ => into.push((start..end, ops)),
                }
            }
        }
    }

    fn rewrite(&self, tree: &mut Tree<'_>, id: Id, budget: &mut usize) {
        let class = tree.number(id, DW_AT_address_class);
        let stated = match tree.take(id, DW_AT_location) {
            Some(Value::Expression(ops)) => match parts(&ops) {
                Some(parts) if parts.iter().all(|(part, _)| matches!(part, Part::Plain(_) | Part::Missing)) => {
                    return tree.set(id, DW_AT_location, Value::Expression(self.expression(&parts, class, 0).0));
                }
                _ => vec![(self.code.clone(), ops)],
            },
            Some(Value::Locations(list)) => list,
            _ => return,
        };
        let mut list = Vec::new();
        for (range, ops) in stated.into_iter().filter(|(range, _)| is_loaded(range.start) && !range.is_empty()) {
            self.split(range, &ops, class, budget, &mut list);
        }
        tree.set(id, DW_AT_location, Value::Locations(list));
    }
}

/// Whether a PTX register's name starts with `%rd`, `%fd` or `%SP`.
fn is_wide(number: u64) -> bool {
    let name = number.to_be_bytes();
    matches!(name[number.leading_zeros() as usize / 8..], [b'%', b'r' | b'f', b'd', ..] | [b'%', b'S', b'P', ..])
}

pub(crate) fn rewrite(tree: &mut Tree<'_>, cubin: &Container) {
    let mut maps = RegisterMaps::index(cubin);
    let sizes = [".nv_debug_info_reg_sass", ".debug_info", ".debug_loc"].map(|name| cubin.section(name).len());
    let mut budget = STEPS_PER_BYTE * sizes.iter().sum::<usize>();
    // Parents come before their children, so this is a stack of the open functions.
    let (mut functions, mut depths) = (vec![Function::default()], vec![0; tree.ids().len()]);
    for id in tree.ids() {
        depths[id] = tree.parent(id).map_or(0, |parent| depths[parent]);
        functions.truncate(depths[id] + 1);
        match tree.tag(id) {
            DW_TAG_subprogram => {
                let code = tree.code(id).unwrap_or_default();
                let symbol = cubin.function_at(code.start).filter(|symbol| symbol.range.start == code.start);
                let map = symbol.map(|symbol| maps.take(symbol)).unwrap_or_default();
                functions.push(Function { code, is_kernel: symbol.is_some_and(|own| own.kind == Kind::Kernel), map });
                depths[id] += 1;
            }
            // Its value is an offset in a window, and would be followed as if it were an address.
            DW_TAG_pointer_type | DW_TAG_reference_type
                if !matches!(tree.number(id, DW_AT_address_class), None | Some(0 | CONSTANT | GLOBAL | GENERIC)) =>
            {
                tree.set_tag(id, DW_TAG_unspecified_type);
                tree.set(id, DW_AT_name, Value::text("<pointer into an address space>"));
            }
            _ => functions[depths[id]].rewrite(tree, id, &mut budget),
        }
    }
}
