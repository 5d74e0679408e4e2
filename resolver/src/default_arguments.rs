//! Shortens the name of a standard container that the debug info only declares, and so gives no template parameters.

use offsight_grammar::{ExprKind, NoScope, parse_expression};

const CONTAINERS: &str = "basic_string deque forward_list list map multimap multiset set unordered_map \
    unordered_multimap unordered_multiset unordered_set vector";

/// Drops the last arguments that are the standard's defaults, down to `depth` templates inside `name`.
pub(crate) fn without_default_arguments(name: &str, depth: u32) -> Option<String> {
    let template = name.strip_prefix("std::")?.split_once('<')?.0;
    let is_known = depth > 0 && CONTAINERS.split(' ').any(|known| known == template);
    let ExprKind::Name(parsed) = is_known.then(|| parse_expression(name, &mut NoScope).ok())??.kind else {
        return None;
    };
    let [_, last] = &parsed.segments[..] else { return None };
    let mut args: Vec<String> = last.args.as_ref()?.iter().map(ToString::to_string).collect();
    let (key, is_map) = (args.first()?.clone(), template.ends_with("map"));
    let element = if is_map { format!("std::pair<const {key}, {}>", args.get(1)?) } else { key.clone() };
    let policies: &[&str] = match template {
        "basic_string" => &["char_traits"],
        _ if template.starts_with("unordered") => &["hash", "equal_to"],
        _ if is_map || template.ends_with("set") => &["less"],
        _ => &[],
    };
    let defaults = policies.iter().map(|policy| format!("std::{policy}<{key}>"));
    let defaults: Vec<String> = defaults.chain([format!("std::allocator<{element}>")]).collect();
    let default_at = |at: usize| defaults.get(at.checked_sub(1 + usize::from(is_map))?);
    while args.last() == default_at(args.len() - 1) {
        args.pop();
    }
    let args: Vec<String> =
        args.into_iter().map(|arg| without_default_arguments(&arg, depth - 1).unwrap_or(arg)).collect();
    Some(match (template, args.join(", ")) {
        ("basic_string", args) if args == "char" => "std::string".into(),
        (_, args) => format!("std::{template}<{args}>"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_standards_defaults_are_dropped() {
        let short = |name: &str| without_default_arguments(name, 8);
        let text = "std::basic_string<char, std::char_traits<char>, std::allocator<char>>";
        let rest = format!("std::equal_to<{text}>, std::allocator<std::pair<const {text}, int>>");
        let map = |hash: &str| short(&format!("std::unordered_map<{text}, int, {hash}, {rest}>")).unwrap();
        assert_eq!(map(&format!("std::hash<{text}>")), "std::unordered_map<std::string, int>");
        assert_eq!(map("Fnv"), "std::unordered_map<std::string, int, Fnv>");
        assert_eq!(short("std::map<int, std::less<int>>").unwrap(), "std::map<int, std::less<int>>");
        assert_eq!(short("my::vector<int, std::allocator<int>>"), None);
    }
}
