//! The folders of `callboard-core` are layers, which import one another in one direction only.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may import only those before it.
const LAYERS: [&str; 9] =
    ["util", "types", "runtime", "task", "actor", "patterns", "observe", "system", "sim"];

#[test]
fn every_import_points_to_an_earlier_layer() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/callboard-core/src");
    let files = files_below(&root);
    assert!(files.len() > LAYERS.len());
    for file in files.iter().filter(|file| !file.ends_with("lib.rs")) {
        let module = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<_> = module.iter().map(|part| part.to_str().unwrap()).collect();
        let wrong = wrong_imports(&module, &fs::read_to_string(file).unwrap());
        assert!(wrong.is_empty(), "{} must not import {wrong:?}", module.join("/"));
    }
}

#[test]
fn an_import_that_points_the_wrong_way_is_found() {
    for (module, source, wrong) in [
        ("task/run", "use crate::actor::Mailbox;", "crate::actor"),
        ("task/run", "fn f() { crate::system::stop(); }", "crate::system"),
        ("task/run", "use crate::{util, actor};", "crate::"),
        ("task/run", "use crate::System;", "crate::System"),
        ("task/run", "use super::super::actor;", "super::super::actor"),
        ("task/mod", "use super::actor;", "super::actor"),
    ] {
        assert_eq!(wrong_imports(&module.split('/').collect::<Vec<_>>(), source), [wrong]);
    }
    let source = "use crate::util::X; use super::end; // crate::actor";
    assert!(wrong_imports(&["task", "run"], source).is_empty());
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The paths through the crate's root that do not go on to this layer or an earlier one.
fn wrong_imports(module: &[&str], source: &str) -> Vec<String> {
    let own = LAYERS.iter().position(|&layer| layer == module[0]).expect("it is in a layer");
    let depth = module.iter().filter(|&&part| part != "mod").count();
    let code = source.lines().filter_map(|line| line.split("//").next());
    let mut wrong = Vec::new();
    for line in code {
        for root in ["crate::".to_owned(), "super::".repeat(depth)] {
            for rest in line.split(&root).skip(1) {
                let next = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                if !LAYERS[..=own].contains(&next) {
                    wrong.push(format!("{root}{next}"));
                }
            }
        }
    }
    wrong
}
