//! How long Cargo takes over a user's program, in its default profile.
//!
//! Each library has a package below `target/builds`, held to the versions in our lock file.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use crate::contender::Contender;

const METHODS: u64 = 50;

/// Which of its features a library is built with.
#[derive(Clone, Copy)]
pub(crate) enum Features {
    /// Only those that the program needs.
    Needed,
    Default,
}

/// What differs between the two libraries' programs.
struct Dialect {
    /// Its line in a manifest, up to the choice of default features.
    dependency: &'static str,
    counter: &'static str,
    /// Up to the first method.
    opening: &'static str,
    method_attribute: &'static str,
    spawn: &'static str,
    call: fn(u64) -> String,
}

const CALLBOARD: Dialect = Dialect {
    dependency: r#"callboard = { path = "../../../crates/callboard""#,
    counter: include_str!("../../../../examples/counter.rs"),
    opening: "struct Wide(u64);\n#[callboard::actor]\nimpl Wide {",
    method_attribute: "",
    spawn: "callboard::spawn(Wide(0))",
    call: |method| format!("wide.add{method}(1)"),
};

const KAMEO: Dialect = Dialect {
    dependency: r#"kameo = { version = "0.22", features = ["macros"]"#,
    counter: include_str!("builds/kameo_counter.rs"),
    opening: "#[derive(kameo::Actor)]\nstruct Wide(u64);\n#[kameo::messages]\nimpl Wide {",
    method_attribute: "#[message]",
    spawn: "<Wide as kameo::actor::Spawn>::spawn(Wide(0))",
    call: |method| format!("wide.ask(Add{method} {{ by: 1 }})"),
};

/// Milliseconds to build the counter example and all that it depends on.
pub(crate) fn clean(contender: Contender, features: Features) -> f64 {
    let package = Package::create(contender, features);
    package.write("src/bin/counter.rs", package.dialect.counter);
    package.cargo(&["clean"]);
    package.cargo(&["fetch"]);
    let (millis, output) = package.build_and_run("counter");
    assert!(output.ends_with("total: 5\n"), "the counter printed {output:?}");
    millis
}

/// Milliseconds to build an actor again after an edit to one of its methods.
pub(crate) fn again(contender: Contender) -> f64 {
    let package = Package::create(contender, Features::Needed);
    let build = |bonus| {
        package.write("src/bin/wide.rs", &package.dialect.wide_actor(bonus));
        let (millis, output) = package.build_and_run("wide");
        assert_eq!(output.trim(), (METHODS + bonus).to_string());
        millis
    };
    build(1);
    build(2)
}

impl Dialect {
    /// A program that calls each method once. Every other one is async, and the first adds `bonus`.
    fn wide_actor(&self, bonus: u64) -> String {
        let Self { opening, method_attribute, spawn, call, .. } = self;
        let (mut methods, mut calls) = (String::new(), String::new());
        for method in 0..METHODS {
            let (kind, call) = (if method % 2 == 0 { "fn" } else { "async fn" }, call(method));
            let bonus = if method == 0 { bonus } else { 0 };
            let body = format!("{{ self.0 += by + {bonus}; self.0 }}");
            writeln!(
                methods,
                "{method_attribute} {kind} add{method}(&mut self, by: u64) -> u64 {body}"
            )
            .and(writeln!(calls, "let _total = {call}.await.unwrap();"))
            .expect("a string takes any text");
        }
        format!(
            "{opening}\n{methods}}}\n#[tokio::main]\nasync fn main() {{\n\
             let wide = {spawn};\n{calls}println!(\"{{_total}}\");\n}}\n"
        )
    }
}

struct Package {
    root: PathBuf,
    dialect: &'static Dialect,
}

impl Package {
    fn create(contender: Contender, features: Features) -> Self {
        let dialect = if contender.is_callboard() { &CALLBOARD } else { &KAMEO };
        let root = Path::new(crate::WORKSPACE).join(format!("target/builds/{contender}"));
        fs::create_dir_all(root.join("src/bin")).expect("`target` is writable");
        let package = Self { root, dialect };
        // Cargo builds a dependency incrementally only if it is named by a path, as ours is here.
        let manifest = format!(
            "[workspace]\n[package]\nname = \"program\"\nedition = \"2024\"\n[dependencies]\n\
             {}, default-features = {} }}\n\
             tokio = {{ version = \"1\", features = [\"macros\", \"rt-multi-thread\", \"time\"] }}\n\
             [profile.dev.package.\"*\"]\nincremental = false\n",
            dialect.dependency,
            matches!(features, Features::Default),
        );
        package.write("Cargo.toml", &manifest);
        package.write("Cargo.lock", include_str!("../../../../Cargo.lock"));
        package
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.root.join(file), text).expect("`target` is writable");
    }

    /// Returns how long the build took, and what the program printed.
    fn build_and_run(&self, program: &str) -> (f64, String) {
        let start = Instant::now();
        self.cargo(&["build", "--bin", program]);
        (start.elapsed().as_secs_f64() * 1e3, self.cargo(&["run", "--bin", program]))
    }

    fn cargo(&self, arguments: &[&str]) -> String {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(arguments).current_dir(&self.root);
        // Whatever the user has set, or `clean` could empty a directory that others share.
        cargo.env("CARGO_TARGET_DIR", "target").env("CARGO_BUILD_BUILD_DIR", "target");
        let output = cargo.output().expect("Cargo runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}
