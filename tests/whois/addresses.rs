//! What addresses are, at recorded stops.

use offsight::{IdentityKind, Session};

use crate::common::open;
use crate::{assert_names, open_dump};

fn tour() -> Session {
    let mut session = open("tour/bottom");
    session.select_function("main").unwrap();
    session
}

/// `&x` must be named `x`.
#[track_caller]
fn assert_named_as_written(session: &mut Session, objects: &[&str]) {
    let addresses: Vec<String> = objects.iter().map(|object| format!("&{object}")).collect();
    assert_names(session, &addresses.iter().map(String::as_str).zip(objects.iter().copied()).collect::<Vec<_>>());
}

#[test]
fn a_variable_is_named_with_its_members_and_indices() {
    let mut session = tour();
    assert_named_as_written(&mut session, &["circle.radius", "circle.id", "view.rows", "samples[5]", "counter"]);
    let found = session.whois("(long)&zeros[7] + 1").unwrap();
    assert_eq!((&*found.name, found.offset, found.line), ("zeros[7]", 1, Some(52)));
    assert_eq!((found.type_name.as_deref(), found.region.as_deref()), (Some("int"), Some("the stack of thread 1")));
}

#[test]
fn members_of_bases_and_unions_and_statics_have_their_own_names() {
    let mut session = open("cpp_language/objects");
    let objects =
        ["widget.Sized::id", "widget.extent", "drive.serial", "drive.writes", "drive.sectors", "overlapped.only"];
    assert_named_as_written(&mut session, &objects);
    assert_names(&mut session, &[("&tagged.whole", "tagged.whole"), ("(void *)&tagged.whole", "tagged")]);
    let cases = [("&visits", "visits"), ("&taken", "geo::Survey::taken"), ("&perThread", "perThread")];
    assert_names(&mut open("cpp_language/scopes"), &cases);
}

#[test]
fn the_pointers_type_tells_an_object_from_its_first_member() {
    let cases = [("&ring", "ring"), ("(void *)&ring", "ring.value"), ("table", "table"), ("cursor", "table[0]")];
    assert_names(&mut tour(), &cases);
    assert_eq!(tour().whois("shape").unwrap().type_name.as_deref(), Some("Circle"));
}

#[test]
fn a_variable_of_another_call_has_its_own_frame() {
    let mut session = open("tour/bottom");
    session.select_frame(2).unwrap();
    let address = session.whois("&twice").unwrap().address;
    session.select_frame(0).unwrap();
    let found = session.whois(&address.to_string()).unwrap();
    assert_eq!((&*found.name, found.frame.unwrap().number), ("twice", 2));
}

#[test]
fn code_is_its_function_and_a_return_address_is_on_a_stack() {
    let mut session = open("tour/bottom");
    let found = session.whois("$pc").unwrap();
    assert_eq!((found.kind, &*found.name, found.line), (IdentityKind::Function, "descend", Some(40)));
    let found = session.whois("(char *)$rbp + 8").unwrap();
    assert_eq!((found.kind, &*found.name), (IdentityKind::Region, "the stack of thread 1"));
    assert_eq!(found.frame.unwrap().function.as_deref(), Some("descend"));
}

#[test]
fn elements_are_found_in_containers_of_containers() {
    let mut session = open("std_containers/main");
    let objects = ["primes[3]", "rows[1][2]", "parts[1].holes[2]", "parts[1].name[5]", "brief[2]", "queue[1200]"];
    assert_named_as_written(&mut session, &objects);
    let objects = ["groups[\"odd\"][1]", "weights[60]", "*some", "std::get<1>(choice)", "links->next->value"];
    assert_named_as_written(&mut session, &objects);
    assert_named_as_written(&mut session, &["std::get<2>(triple)", "std::get<0>(triple)"]);
    assert_names(&mut session, &[("&window[0]", "primes[1]"), ("&chain.back()", "chain[2]")]);
    assert_eq!(session.whois("primes.data() + 6").unwrap_err().code, "unknown-address");
}

#[test]
fn an_accessor_in_scope_comes_before_the_hosts_vector() {
    assert_named_as_written(&mut open("sycl_first/kernel"), &["anAccessor[5][3][4]", "anAccessor[0][5][6]", "out[9]"]);
}

#[test]
fn what_is_no_object_is_refused_with_the_reason() {
    let mut session = tour();
    for (text, code, words) in [
        ("wild", "unknown-address", "is not mapped"),
        ("nullptr", "unknown-address", "the null pointer"),
        ("~0ul", "unknown-address", "is not mapped"),
        ("heap + 4000", "unknown-address", "`heap[4000]` if `heap` points to that many"),
        ("1.5", "ill-formed", "is not an address"),
        ("circle", "ill-formed", "write `&x`"),
    ] {
        let refusal = session.whois(text).unwrap_err();
        assert!(refusal.code == code && refusal.render(text, false).contains(words), "{text}: {refusal:?}");
    }
    assert!(session.mappings().unwrap_err().cause.contains("libomptarget"));
}

#[test]
fn a_gpus_address_has_its_kind_of_memory() {
    let mut session = open_dump("blur-debug");
    session.select_function("blur").unwrap();
    for (text, name, region) in [
        ("mine.data + 9", "tile[1][1]", "the shared memory of block (2,0,0)"),
        ("cursor", "history[2]", "the local memory of block (2,0,0) thread (5,2,0)"),
        ("weight", "kWeights[1]", "constant memory"),
        ("&gTable[4]", "gTable[4]", "global memory"),
        ("&ids[3]", "ids[3]", "global memory"),
        ("in.data + 41", "global memory", "global memory"),
    ] {
        let found = session.whois(text).unwrap();
        assert_eq!((&*found.name, found.region.as_deref()), (name, Some(region)));
    }
    assert_eq!(session.whois("wild").unwrap_err().code, "unknown-address");
}
