//! Values as data for a program: arrays in bulk, members, entries and types. `python/tests` has many more shapes.

mod common;

use std::ops::ControlFlow;

use offsight::{Argument, ArrayElement, ArraySlice, Contents, Number, Scan, ScanPlace, Value, read_array};

fn inspect(stop: &str, expression: &str) -> Value {
    common::open(stop).inspect(expression).unwrap()
}

/// The shape and the elements of an array of `int`, or the code of its refusal.
fn integers(value: &Value, slices: &[ArraySlice]) -> Result<(Vec<u64>, Vec<i32>), &'static str> {
    let (layout, bytes) = read_array(value, slices, |size| Some(vec![0; size])).map_err(|refusal| refusal.code)?;
    assert_eq!((layout.element, layout.is_column_major), (ArrayElement::Signed(4), false));
    Ok((layout.shape, bytes.as_chunks().0.iter().map(|it| i32::from_le_bytes(*it)).collect()))
}

fn number(value: &Value) -> Number {
    value.number().unwrap().unwrap()
}

#[test]
fn an_accessor_is_read_whole_or_in_slices() {
    let cube = inspect("sycl_first/kernel", "anAccessor");
    assert_eq!(integers(&cube, &[]), Ok((vec![8, 6, 7], (999..1335).collect())));
    let slice = |start, step, count| ArraySlice { start, step, count };
    let falling = [slice(5, 1, 1), slice(3, 1, 1), slice(4, -2, 3)];
    assert_eq!(integers(&cube, &falling), Ok((vec![1, 1, 3], vec![1234, 1232, 1230])));
    for beyond in [slice(7, 1, 2), slice(0, -1, 2), slice(0, i64::MAX, u64::MAX)] {
        assert_eq!(integers(&cube, &[beyond]), Err("out-of-range"));
    }
}

#[test]
fn missing_memory_refuses_the_array() {
    assert_eq!(integers(&inspect("tour/main", "*(int *)heap@200000"), &[]), Err("not-in-snapshot"));
}

#[test]
fn a_struct_is_a_record() {
    let (layout, bytes) = read_array(&inspect("tour/main", "preset"), &[], |size| Some(vec![0; size])).unwrap();
    let ArrayElement::Record(8, fields) = layout.element else { panic!("{layout:?}") };
    let named: Vec<_> = fields.iter().map(|field| (field.name.as_str(), bytes[field.offset as usize])).collect();
    assert_eq!(named, [("fixed", 4), ("free", 5)]);
}

#[test]
fn a_bitset_is_written_from_its_highest_bit_and_indexed_from_its_lowest() {
    let (mut session, mut found) = (common::open("std_containers/main"), Vec::new());
    assert_eq!(common::value(&mut session, "mask"), "{0 <repeats 94 times>, 1, 0, 1, 1, 0, 1}");
    let report = session.scan_matches(&Scan::new("mask"), |_, runs| {
        found.extend(runs.iter().flat_map(|run| run.places()));
        ControlFlow::Continue(())
    });
    assert_eq!((report.unwrap().matches, found), (4, [0, 2, 3, 5].map(|bit| ScanPlace::Index(vec![bit])).into()));
}

#[test]
fn a_map_is_walked_a_page_at_a_time() {
    let ages = inspect("std_containers/main", "ages");
    assert_eq!(ages.contents(), Ok(Contents::Map(3)));
    let first = ages.entries(None, 0, 1).unwrap();
    let last = ages.entries(first.rest.as_ref(), 1, 9).unwrap();
    let [(Some(key), age)] = &last.items[..] else { panic!("one entry is left") };
    assert_eq!((key.text(), number(age)), (Ok((1, b"cedar".into())), Number::Signed(300)));
    assert!(last.rest.is_none());
}

#[test]
fn a_value_is_an_argument_of_another_expression() {
    let next = inspect("tour/main", "ring").member("next").unwrap();
    assert_eq!(next.ty().target().map(|link| (link.name(), link.size())), Some(("Link".into(), Some(16))));
    let arguments = [("p".into(), Argument::Value(next.clone())), ("n".into(), Argument::Number(Number::Signed(41)))];
    assert_eq!(number(&next.frame().inspect_with("$p->value + $n", &arguments).unwrap()), Number::Signed(42));
}
