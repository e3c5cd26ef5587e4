//! What is refused before anything runs. None of this needs a runtime.

use callboard::pipeline::GraphErrorKind::{
    self, Circle, Duplicate, Unknown, WrongType, WrongWidth,
};
use callboard::pipeline::{Key, Pipeline, Progress, Report, Request, Run, Stage, StageContext};

use crate::support::{A, B, C, D, gives};

#[track_caller]
fn refused(stages: impl IntoIterator<Item = Stage>, kind: GraphErrorKind, text: &str) {
    let error = Pipeline::new(stages).unwrap_err();
    assert_eq!((error.kind(), &*error.to_string()), (kind, text));
}

#[test]
fn a_circle_is_named_without_the_stages_that_only_hang_from_it() {
    refused(
        [
            gives(Stage::builder("tail").input(&A), 0),
            gives(Stage::builder("a").input(&D).input(&B), 0),
            gives(Stage::builder("b").input(C.optional(0)), 0),
            gives(Stage::builder("c").input(&A), 0),
            gives(Stage::builder("d"), 0),
        ],
        Circle,
        r#"stages depend on each other in a circle: "a" -> "b" -> "c" -> "a""#,
    );
}

#[test]
fn a_stage_that_reads_what_it_puts_out_is_a_circle() {
    refused(
        [
            gives(Stage::builder("a"), 0),
            Stage::builder("more").input(&A).output(&A).body(async |_| Ok(())),
        ],
        Circle,
        r#"stages depend on each other in a circle: "more" -> "more""#,
    );
}

#[test]
fn a_huge_circle_needs_no_recursion_and_has_a_short_message() {
    const LENGTH: usize = 100_000;
    let link = |n: usize| {
        let next = Key::<usize>::from(((n + 1) % LENGTH).to_string());
        gives(Stage::builder(n.to_string()).input(&next), 0)
    };
    let text = Pipeline::new((0..LENGTH).map(link)).unwrap_err().to_string();
    assert!(text.ends_with(r#""18" -> "19" -> 99980 more -> "0""#), "{text}");
}

#[test]
fn an_unknown_input_is_refused_even_if_it_is_optional() {
    let text = r#"stage "a" reads "b", which no stage puts out"#;
    refused([gives(Stage::builder("a").input(&B), 0)], Unknown, text);
    refused([gives(Stage::builder("a").input(B.optional(0)), 0)], Unknown, text);
}

#[test]
fn declared_outputs_replace_the_stages_own_name() {
    refused(
        [
            Stage::builder("a").output(&C).body(async |_| Ok(())),
            gives(Stage::builder("b").input(&A), 0),
        ],
        Unknown,
        r#"stage "b" reads "a", which no stage puts out"#,
    );
}

#[test]
fn duplicates_are_refused() {
    let a = || gives(Stage::builder("a"), 0);
    refused([a(), a()], Duplicate, r#"two stages are named "a""#);
    refused(
        [a(), gives(Stage::builder("b").input(&A).input(A.own_rank()), 0)],
        Duplicate,
        r#"stage "b" declares the input "a" twice"#,
    );
    refused(
        [Stage::builder("b").output(&A).output(&A).body(async |_| Ok(()))],
        Duplicate,
        r#"stage "b" declares the output "a" twice"#,
    );
}

#[test]
fn a_name_has_one_type() {
    let a = || Stage::builder("a").body(async |_| Ok(0.5));
    refused(
        [a(), gives(Stage::builder("b").input(&A), 0)],
        WrongType,
        r#"stage "b" reads "a" as usize, but stage "a" puts it out as f64"#,
    );
    refused(
        [a(), Stage::builder("b").output(&A).body(async |_| Ok(()))],
        WrongType,
        r#"stage "b" puts out "a" as usize, but stage "a" puts it out as f64"#,
    );
}

#[test]
fn a_result_that_would_be_lost_is_refused() {
    refused(
        [gives(Stage::builder("a").output(&B), 0)],
        WrongType,
        r#"stage "a" declares outputs, so it must `put` them and return (), not usize"#,
    );
}

#[test]
fn own_rank_needs_every_producer_to_be_as_wide() {
    let producer =
        |name, ranks| Stage::builder(name).ranks(ranks).output(&A).body(async |_| Ok(()));
    let reader = || gives(Stage::builder("b").ranks(2).input(A.own_rank()), 0);
    let text =
        r#"stage "b" reads its own rank's "a", but it has a width of 2 and stage "odd" of 3"#;
    refused([producer("odd", 3), reader()], WrongWidth, text);
    refused([producer("odd", 3), producer("even", 2), reader()], WrongWidth, text);
    refused([producer("even", 2), producer("odd", 3), reader()], WrongWidth, text);
    refused([producer("none", 0)], WrongWidth, r#"stage "none" has no ranks"#);
    let too_many = r#"stage "many" has 65537 ranks, and the limit is 65536"#;
    refused([producer("many", 65_537)], WrongWidth, too_many);
}

#[test]
fn a_request_is_checked_too() {
    let pipeline = Pipeline::new([gives(Stage::builder("a"), 0)]).unwrap();
    let unknown = pipeline.want(&A).want(&B).start().unwrap_err();
    assert_eq!(unknown.to_string(), r#"the run wants "b", which no stage puts out"#);
    assert_eq!(pipeline.want(&Key::<u8>::new("a")).start().unwrap_err().kind(), WrongType);
}

#[test]
fn the_public_types_can_be_shared_between_threads() {
    fn shareable<T: Send + Sync + Unpin + 'static>() {}
    shareable::<(Pipeline, Request, Run, Progress, Report, Stage, StageContext, Key<u8>)>();
}
