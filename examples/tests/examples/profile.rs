use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use callboard::{System, TaskOptions, cancel};
use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::interrupt::Running;
use crate::{Run, closed_pipe, example, status};

/// Writes the traces to "0.json", "1.json" and so on, and names them as arguments.
fn command(dir: &TempDir, ranks: usize, traces: &[impl AsRef<[u8]>]) -> Command {
    let mut command = Command::new(example("profile"));
    command.current_dir(dir).arg(format!("--ranks={ranks}"));
    for (index, trace) in traces.iter().enumerate() {
        fs::write(dir.path().join(format!("{index}.json")), trace).unwrap();
        command.arg(format!("{index}.json"));
    }
    command
}

fn profile(ranks: usize, traces: &[impl AsRef<[u8]>]) -> Run {
    Run::of(&mut command(&TempDir::new().unwrap(), ranks, traces))
}

/// The table's rows, with one space between the columns.
fn rows(run: &Run) -> Vec<String> {
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.text()
        .lines()
        .skip(1)
        .map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// The row of a name with one span.
fn once(name: &str, time: &str) -> String {
    format!("1 {} {name}", [time; 5].join(" "))
}

fn complete(name: &str, duration: impl std::fmt::Display) -> String {
    format!(r#"{{"ph": "X", "name": "{name}", "ts": 0, "dur": {duration}}}"#)
}

fn array(events: impl IntoIterator<Item = String>) -> String {
    format!("[{}]", events.into_iter().collect::<Vec<_>>().join(",\n"))
}

#[test]
fn with_no_file_it_reads_the_sample() {
    let expected =
        "   count        total us       p50 us       p90 us       p99 us       max us  name
       6        8194.000      963.000     2384.000     2384.000     2384.000  request
       6        7474.000      843.000     2264.000     2264.000     2264.000  handle
       6        6223.000      617.000     2121.000     2121.000     2121.000  query
       6         380.700       56.100       85.600       85.600       85.600  parse
";
    Run::of(&mut Command::new(example("profile"))).assert(0, expected, "");
}

#[tokio::test(start_paused = true)]
async fn it_reads_the_trace_that_the_history_writes() {
    let system = System::current();
    system.set_history(100);
    let named = |name| TaskOptions::new().name(name);
    let request = named("request").spawn(async move {
        let query = |millis| named("query \"a\"").spawn(sleep(Duration::from_millis(millis)));
        for overlapping in [1, 2, 3].map(query) {
            overlapping.await.unwrap();
        }
        // It never starts, so it is a mark and has no duration.
        cancel(&named("spare").spawn(async {}), true);
    });
    request.await.unwrap();
    let mut trace = Vec::new();
    system.history().write_chrome_trace(&mut trace).unwrap();

    let run = profile(2, &[trace]);
    let queries = "3 6000.000 2000.000 3000.000 3000.000 3000.000 query \"a\"".to_owned();
    assert_eq!((rows(&run), &*run.stderr), (vec![queries, once("request", "3000.000")], ""));
}

#[test]
fn percentiles_are_over_all_the_files() {
    let file = |first| array((first..=200).step_by(3).map(|time| complete("a", time)));
    let run = profile(2, &[1, 2, 3].map(file));
    assert_eq!(rows(&run), ["200 20100.000 100.000 180.000 198.000 200.000 a"]);
}

#[test]
fn any_number_of_ranks_gives_the_same_table() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut event = || complete(&format!("name {}", rng.u8(..40)), rng.f64() * 1e4);
    let traces = [(); 11].map(|()| array((0..300).map(|_| event())));
    let alone = profile(1, &traces);
    assert_eq!(rows(&alone).len(), 40);
    for ranks in [3, 8, 256] {
        profile(ranks, &traces).assert(0, alone.text(), "");
    }
}

#[test]
fn every_way_to_write_one_trace_reads_alike() {
    let event = complete("work", 2.5);
    for trace in [
        format!("[{event}]"),
        format!(r#"{{"otherData": {{}}, "traceEvents": [{event}], "displayTimeUnit": "ns"}}"#),
        format!("\u{feff}\r\n[\r\n{event}\r\n]\r\n"),
        format!("[\r{event}\r]"),
        format!("[\n{event}"),
        format!("[\n{event},\n"),
        format!("[\n{event},\n]\n"),
        format!("[\n{event},\n{{}}]"),
        format!(r#"[{{"ph": "M", "name": "thread_name", "args": {{"name": "x"}}}}, {event}]"#),
        format!(r#"[{event}, {{"ph": "s", "name": "f", "ts": 0}}, {{"ph": "i", "name": "i"}}]"#),
        r#"[{"ph": "X", "name": "work", "pid": "gpu", "ts": "1", "dur": "25e-1"}]"#.to_owned(),
        r#"[{"ph": "B", "name": "work", "ts": -1}, {"ph": "E", "ts": 1.5}]"#.to_owned(),
        r#"[{"ph": "E", "ts": 1700000000000002.5}, {"ph": "B", "name": "work", "ts": 1.7e15}]"#
            .to_owned(),
        r#"[{"ph": "b", "name": "work", "id": "0x1", "ts": 1, "tid": 1},
            {"ph": "e", "name": "work", "id": "0x1", "ts": 3.5, "tid": 2}]"#
            .to_owned(),
        r#"[{"ph": "S", "name": "work", "id": 1, "ts": 1}, {"ph": "F", "id": 1, "ts": 3.5}]"#
            .to_owned(),
    ] {
        let run = profile(2, &[&trace]);
        assert_eq!((rows(&run), &*run.stderr), (vec![once("work", "2.500")], ""), "{trace}");
    }
}

#[test]
fn an_end_finds_its_own_begin() {
    let trace = r#"[
        {"ph": "B", "name": "outer", "tid": 1, "ts": 0},
        {"ph": "B", "name": "inner", "tid": 1, "ts": 0},
        {"ph": "B", "name": "other thread", "tid": 2, "ts": 1},
        {"ph": "E", "tid": 1, "ts": 8},
        {"ph": "E", "tid": 2, "ts": 8},
        {"ph": "E", "tid": 1, "ts": 9},
        {"ph": "b", "name": "overlaps", "id": 1, "ts": 0},
        {"ph": "b", "name": "overlapped", "id": 1, "ts": 2},
        {"ph": "b", "name": "other id", "id": 2, "ts": 3},
        {"ph": "b", "name": "other category", "cat": "c", "id": 2, "ts": 5},
        {"ph": "e", "name": "overlaps", "id": 1, "ts": 6},
        {"ph": "e", "name": "overlapped", "id": 1, "ts": 7},
        {"ph": "e", "id": 2, "ts": 7},
        {"ph": "e", "cat": "c", "id": 2, "ts": 8},
        {"ph": "b", "name": "local", "id2": {"local": 9}, "pid": 1, "ts": 0},
        {"ph": "b", "name": "other process", "id2": {"local": 9}, "pid": 2, "ts": 2},
        {"ph": "e", "id2": {"local": 9}, "pid": 1, "ts": 2},
        {"ph": "e", "id2": {"local": 9}, "pid": 2, "ts": 3}
    ]"#;
    let longest_first =
        "outer,inner,other thread,overlaps,overlapped,other id,other category,local,other process";
    let expected = longest_first.split(',').zip((1..=9).rev());
    let expected: Vec<_> =
        expected.map(|(name, time)| once(name, &format!("{time}.000"))).collect();
    assert_eq!(rows(&profile(3, &[trace])), expected);
}

fn edge(phase: char, name: &str, process: u8, time: u8) -> String {
    format!(r#"{{"ph": "{phase}", "name": "{name}", "id": 7, "pid": {process}, "ts": {time}}}"#)
}

/// Checks that the second of three edges closes nothing, and that the third closes the first.
#[track_caller]
fn assert_stray(edges: [String; 3]) {
    let run = profile(1, &[array(edges)]);
    assert_eq!(rows(&run), [once("load", "100.000")]);
    assert_eq!(
        run.stderr,
        "profile: 0.json: spans left out for want of a begin or an end: 1, the first at line 2 \
         column 1\n"
    );
}

#[test]
fn a_named_end_closes_no_span_of_another_name() {
    for (begin, end) in [('b', 'e'), ('S', 'F'), ('B', 'E')] {
        let stray = edge(end, "paint", 1, 5);
        assert_stray([edge(begin, "load", 1, 0), stray, edge(end, "load", 1, 100)]);
    }
}

#[test]
fn an_end_closes_no_span_of_another_kind() {
    for (begin, other, end) in [('b', 'F', 'e'), ('S', 'e', 'F'), ('B', 'e', 'E')] {
        let stray = edge(other, "load", 1, 5);
        assert_stray([edge(begin, "load", 1, 0), stray, edge(end, "load", 1, 100)]);
    }
}

#[test]
fn an_async_end_prefers_a_begin_in_its_own_process() {
    let trace = array([
        edge('b', "load", 1, 0),
        edge('b', "load", 2, 9),
        edge('e', "load", 1, 10),
        edge('e', "load", 2, 19),
        edge('b', "handed over", 1, 20),
        edge('e', "handed over", 2, 23),
    ]);
    let run = profile(1, &[trace]);
    let loads = "2 20.000 10.000 10.000 10.000 10.000 load".to_owned();
    assert_eq!((rows(&run), &*run.stderr), (vec![loads, once("handed over", "3.000")], ""));
}

fn gzip(text: &str) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::default());
    packer.write_all(text.as_bytes()).unwrap();
    packer.finish().unwrap()
}

fn profile_packed(bytes: &[u8]) -> Run {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("pt.trace.json.gz"), bytes).unwrap();
    Run::of(command(&dir, 1, &[""; 0]).arg("pt.trace.json.gz"))
}

#[test]
fn a_gzipped_trace_is_read_to_its_last_member() {
    let (first, second) = (format!("[{},", complete("a", 2)), format!("{}]", complete("b", 1)));
    for packed in [gzip(&format!("{first}{second}")), [gzip(&first), gzip(&second)].concat()] {
        let run = profile_packed(&packed);
        assert_eq!((rows(&run), &*run.stderr), (vec![once("a", "2.000"), once("b", "1.000")], ""));
    }
}

#[test]
fn a_damaged_gzip_file_is_an_error() {
    let trace = array([complete("a", 1)]);
    let packed = gzip(&trace);
    for damaged in [&packed[..packed.len() - 4], &packed[..packed.len() / 2], trace.as_bytes()] {
        let run = profile_packed(damaged);
        assert_eq!((run.status, run.text()), (1, ""));
        let cause = "profile: pt.trace.json.gz: cannot be unpacked: ";
        assert!(run.stderr.starts_with(cause), "{}", run.stderr);
    }
}

#[test]
fn what_cannot_be_timed_is_left_out_with_a_warning() {
    let trace = r#"[{"ph": "X", "name": "whole", "dur": 1},
  {"ph": "E", "ts": 0}, {"ph": "B", "name": "open", "ts": 1}, {"ph": "X", "name": "cut", "ts": 1}]"#;
    let run = profile(1, &[trace, "[]"]);
    assert_eq!(rows(&run), [once("whole", "1.000")]);
    assert_eq!(
        run.stderr,
        "profile: 0.json: spans left out for want of a begin or an end: 3, the first at line 2 \
         column 3\nprofile: 1.json: no event has a duration\n"
    );
}

#[test]
fn a_broken_file_is_an_error_that_names_it_and_the_place() {
    let good = array([complete("a", 1)]);
    let cases: [(&[u8], _); 12] = [
        (b"[{},\n {\"ph\" \"X\"}]", "not a trace in JSON: expected `:` at line 2 column 8"),
        (
            b"{\"traceEvents\": [\n{}",
            "not a trace in JSON: EOF while parsing a list at line 2 column 2",
        ),
        (
            b"{\"events\": []}",
            "not a trace in JSON: missing field `traceEvents` at line 1 column 14",
        ),
        (b"", "not a trace in JSON: EOF while parsing a value at line 1 column 0"),
        (
            b"[\xff]",
            "not UTF-8 text, so unpack it or save it as that: invalid utf-8 sequence of 1 bytes from index 1",
        ),
        (b"[{},\n 7]", "the event at line 2 column 2 is not an object"),
        (b"[{},\r\n 7]", "the event at line 2 column 2 is not an object"),
        (b"[{},\r 7]", "the event at line 2 column 2 is not an object"),
        (br#"[{"name": "a"}]"#, r#"the event at line 1 column 2 has no phase ("ph")"#),
        (br#"[{"ph": "B", "ts": 1}]"#, r#"the event at line 1 column 2 has no "name""#),
        (br#"[{"ph": "E"}]"#, r#"the event at line 1 column 2 has no "ts""#),
        (
            br#"[{"ph": "X", "name": "a", "dur": -3}]"#,
            r#"the event at line 1 column 2 has a "dur" of -3, which is not a time in microseconds"#,
        ),
    ];
    for (broken, cause) in cases {
        for ranks in [1, 8] {
            let run = profile(ranks, &[good.as_bytes(), broken, good.as_bytes()]);
            run.assert(1, "", &format!("profile: 1.json: {cause}\n"));
        }
    }
}

#[test]
fn bad_arguments_are_refused() {
    let dir = TempDir::new().unwrap();
    let run = Run::of(command(&dir, 2, &["[]"; 0]).arg("absent.json"));
    run.assert(1, "", "profile: absent.json: No such file or directory (os error 2)\n");
    for ranks in [0, 257] {
        let run = profile(ranks, &["[]"]);
        assert_eq!(run.status, 2);
        assert!(run.stderr.contains("--ranks takes a number from 1 to 256"), "{}", run.stderr);
    }
}

#[test]
fn a_name_stays_on_its_line() {
    let run = profile(1, &[array([complete(r"größe\n\u001b[2J", 1)])]);
    assert_eq!(rows(&run), [once("größe [2J", "1.000")]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    assert_eq!(status(&mut Command::new(example("profile")), closed_pipe(), closed_pipe()), 0);
}

#[test]
fn ctrl_c_stops_it_between_files() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("t"), array((0..20_000).map(|time| complete("a", time)))).unwrap();
    let log = dir.path().join("log");
    let mut command = command(&dir, 1, &["[]"; 0]);
    command.arg("/dev/stdin").args(vec!["t"; 20_000]).stdin(Stdio::piped()).stdout(Stdio::null());
    let mut program = Running(command.stderr(File::create(&log).unwrap()).spawn().unwrap());

    // More than a pipe holds, so the program is reading by the time that this is written.
    let mut input = program.0.stdin.take().unwrap();
    input.write_all(format!("[{}", " ".repeat(1 << 21)).as_bytes()).unwrap();
    program.interrupt();
    drop(input);

    assert_eq!(program.status(), 1);
    assert!(fs::read_to_string(log).unwrap().ends_with("profile: interrupted\n"));
}
