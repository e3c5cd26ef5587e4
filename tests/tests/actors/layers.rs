//! The folders of `callboard-core` and `callboard-cluster` are layers, which import one another in one direction only.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may import only those before it.
const CORE: &[&str] =
    &["util", "types", "runtime", "task", "actor", "patterns", "observe", "system", "sim"];
const CLUSTER: &[&str] = &[
    "types",
    "codec",
    "wire",
    "io",
    "link",
    "membership",
    "placer",
    "hub",
    "calls",
    "ownership",
    "engine",
    "backend",
    "node",
];

#[test]
fn every_import_points_to_an_earlier_layer() {
    assert_layered("callboard-core", CORE);
    assert_layered("callboard-cluster", CLUSTER);
}

#[test]
fn only_the_clusters_back_end_and_its_options_know_of_nats_or_the_oss_clock() {
    let root = source_of("callboard-cluster");
    let is_exempt =
        |file: &&PathBuf| file.starts_with(root.join("backend")) || file.ends_with("access.rs");
    for file in files_below(&root).iter().filter(|file| !is_exempt(file)) {
        let source = fs::read_to_string(file).unwrap();
        for word in [
            "async_nats",
            "getrandom",
            "std::time::Instant",
            "Duration, Instant",
            "SystemTime::now",
        ] {
            assert!(!source.contains(word), "{} must not use {word}", file.display());
        }
    }
}

fn source_of(package: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates").join(package).join("src")
}

fn assert_layered(package: &str, layers: &[&str]) {
    let root = source_of(package);
    let files = files_below(&root);
    assert!(files.len() > layers.len());
    for file in files.iter().filter(|file| !file.ends_with("lib.rs")) {
        let module = file.strip_prefix(&root).unwrap().with_extension("");
        let module: Vec<_> = module.iter().map(|part| part.to_str().unwrap()).collect();
        let wrong = wrong_imports(layers, &module, &fs::read_to_string(file).unwrap());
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
        assert_eq!(wrong_imports(CORE, &module.split('/').collect::<Vec<_>>(), source), [wrong]);
    }
    let source = "use crate::util::X; use super::end; // crate::actor";
    assert!(wrong_imports(CORE, &["task", "run"], source).is_empty());
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The paths through the crate's root that do not go on to this layer or an earlier one.
fn wrong_imports(layers: &[&str], module: &[&str], source: &str) -> Vec<String> {
    let own = layers.iter().position(|&layer| layer == module[0]).expect("it is in a layer");
    let depth = module.iter().filter(|&&part| part != "mod").count();
    let code = source.lines().filter_map(|line| line.split("//").next());
    let mut wrong = Vec::new();
    for line in code {
        for root in ["crate::".to_owned(), "super::".repeat(depth)] {
            for rest in line.split(&root).skip(1) {
                let next = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                if !layers[..=own].contains(&next) {
                    wrong.push(format!("{root}{next}"));
                }
            }
        }
    }
    wrong
}
