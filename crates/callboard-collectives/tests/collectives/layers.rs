//! The crate's modules import one another in one direction only.

use std::fs;
use std::path::Path;

/// Every module. Each may import only those before it.
const ORDER: &[&str] = &[
    // Tools.
    "util",
    "sync",
    "values",
    "round_data",
    "transport",
    "report",
    // Errors and waiting.
    "signature",
    "failure",
    "error",
    "monitor",
    "wait",
    "operation",
    "latest",
    "latest::mpsc",
    // What a group's ranks share.
    "rounds",
    "rounds::tests",
    "shrink",
    "inbox",
    "group",
    // What one rank holds and does.
    "awaited",
    "endpoint",
    "reader",
    "abort_handle",
    "local",
    "regroup",
    "message",
    "incoming",
    // Groups that span processes.
    "remote::type_name",
    "remote::frame",
    "remote::reductions",
    "remote::relayed_group",
    "remote::relay",
    "remote::link",
    "remote::call",
    "remote",
    // The public API.
    "communicator",
    "models",
];

#[test]
fn every_import_points_to_an_earlier_module() {
    let mut modules = Vec::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut modules);
    modules.retain(|(name, _)| name != "lib");
    for (name, source) in &modules {
        let wrong = wrong_imports(name, source);
        assert!(wrong.is_empty(), "`{name}` must not import {wrong:?}");
    }
    assert_eq!(modules.len(), ORDER.len(), "a listed module does not exist");
}

#[test]
fn an_import_that_points_the_wrong_way_is_found() {
    for (module, source, wrong) in [
        ("group", "use crate::reader::Reader;", "reader::Reader"),
        ("group", "use crate::{inbox::{A, B},\n local};", "local"),
        ("group", "fn f() { crate::regroup::split(); }", "regroup::split"),
        ("group", "use super::local::barrier;", "local::barrier"),
        ("group", "use crate::Communicator;", "Communicator"),
        ("group", "use crate::*;", "*"),
        ("remote::frame", "use super::link::Uplink;", "remote::link::Uplink"),
        ("remote::frame", "use super::Relay;", "remote::Relay"),
        ("remote::frame", "use super::super::communicator;", "communicator"),
    ] {
        assert_eq!(wrong_imports(module, source), [wrong], "{source}");
    }
    assert!(wrong_imports("group", "use crate::inbox::Inbox; // crate::local").is_empty());
}

fn read_modules(directory: &Path, prefix: &str, modules: &mut Vec<(String, String)>) {
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        let name = format!("{prefix}{}", path.file_stem().unwrap().display());
        if path.is_dir() {
            read_modules(&path, &format!("{name}::"), modules);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            modules.push((name, fs::read_to_string(path).unwrap()));
        }
    }
}

/// The paths in `source` that lead to a later module, or to the crate's root, which is above all.
fn wrong_imports(module: &str, source: &str) -> Vec<String> {
    let own = ORDER.iter().position(|&listed| listed == module);
    let own = own.unwrap_or_else(|| panic!("`{module}` is not in the list"));
    let code: Vec<_> = source.lines().filter_map(|line| line.split("//").next()).collect();
    let code = code.join(" ");

    let mut paths = Vec::new();
    for (at, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        if !code[..at].ends_with("::") {
            expand("", &code[at..], &mut paths);
        }
    }
    let paths = paths.iter().map(|path| from_root(module, path));
    paths.filter(|path| position(path).is_none_or(|theirs| theirs > own)).collect()
}

/// Adds each path of the `use` tree at the start of `text`, and returns the text after it.
fn expand<'a>(prefix: &str, text: &'a str, paths: &mut Vec<String>) -> &'a str {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_:*".contains(c));
    let (path, rest) = text.split_at(end.unwrap_or(text.len()));
    let path = format!("{prefix}{path}");
    let Some(mut rest) = rest.strip_prefix('{') else {
        paths.push(path);
        return rest;
    };
    loop {
        rest = rest.trim_start_matches([' ', ',']);
        match rest.strip_prefix('}') {
            Some(after) => return after,
            None => rest = expand(&path, rest, paths),
        }
        // Skips an `as` and its name.
        rest = &rest[rest.find([',', '}']).unwrap()..];
    }
}

fn from_root(module: &str, path: &str) -> String {
    let mut segments: Vec<_> = module.split("::").collect();
    for segment in path.split("::") {
        match segment {
            "crate" => segments.clear(),
            "super" => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    segments.join("::")
}

/// The place in the list of the innermost module on `path`.
fn position(path: &str) -> Option<usize> {
    let listed = ORDER.iter().position(|&module| module == path);
    listed.or_else(|| position(path.rsplit_once("::")?.0))
}
