//! Who is refused, and what.

use std::io::ErrorKind;

use callboard::TaskState;
use callboard::dashboard::DashboardOptions;

use crate::http::{request, send};
use crate::support::{Jam, Program, VIEWS, runtime};

fn changes(jam: &Jam) -> [String; 3] {
    let (task, actor) = (jam.request.id(), jam.db.id());
    [
        format!("tasks/{task}/cancel?recursive=true"),
        format!("actors/{actor}/stop"),
        format!("actors/{actor}/kill"),
    ]
}

#[track_caller]
fn assert_untouched(program: &Program, jam: &Jam) {
    assert_eq!(
        (jam.request.state(), jam.running.state()),
        (TaskState::Running, TaskState::Running)
    );
    assert_eq!(program.get("actors")["items"][0]["state"], "running");
}

fn status_for_host(program: &Program, host: &str) -> u16 {
    let head = format!("GET /api/tasks HTTP/1.1\r\nHost: {host}\r\n{}\r\n", program.pass());
    send(program.address(), head).status
}

#[test]
fn the_url_is_on_loopback_with_a_token_of_its_own() {
    let (program, other) = (Program::start(), Program::start());
    let (port, token) = (program.address().port(), program.dashboard.token());
    assert_eq!(program.dashboard.url(), format!("http://127.0.0.1:{port}/?token={token}"));
    assert_eq!(token.len(), 32);
    assert_eq!(request(other.address(), "GET /api/tasks", &program.pass()).status, 401);
    assert!(!format!("{:?}", program.dashboard).contains(token));
}

#[test]
fn data_and_changes_need_the_whole_token() {
    let program = Program::start();
    let jam = program.jam();
    let token = program.dashboard.token();
    let mut lines = Vec::from(VIEWS.map(|view| format!("GET /api/{view}")));
    lines.push(format!("GET /api/tasks/{}", jam.request.id()));
    lines.extend(changes(&jam).map(|route| format!("POST /api/{route}")));
    for line in lines {
        assert_eq!(request(program.address(), &line, "").status, 401, "{line}");
        for wrong in ["", &token[..31], &format!("{token}0")] {
            let header = format!("Authorization: Bearer {wrong}\r\n");
            assert_eq!(request(program.address(), &line, &header).status, 401, "{line}");
        }
    }
    assert_untouched(&program, &jam);
    let in_query = |token| request(program.address(), &format!("GET /api/tasks?token={token}"), "");
    assert_eq!((in_query(token).status, in_query("wrong").status), (200, 401));
}

#[test]
fn only_loopback_and_allowed_hosts_are_served() {
    let program = Program::with(DashboardOptions::new().allow_host("ops.example"));
    for host in ["localhost:9000", "LOCALHOST", "127.0.0.1", "[::1]:80", "OPS.example:443"] {
        assert_eq!(status_for_host(&program, host), 200, "{host}");
    }
    for host in ["other.example", "localhost.example", "127.0.0.1.example", "192.0.2.1"] {
        assert_eq!(status_for_host(&program, host), 403, "{host}");
    }
    for host in ["", "a b", "other.example@localhost", "localhost\r\nHost: other.example"] {
        assert_eq!(status_for_host(&program, host), 400, "{host}");
    }
    let page = send(program.address(), "GET / HTTP/1.1\r\nHost: other.example\r\n\r\n");
    assert_eq!(page.status, 403);
}

#[test]
fn a_foreign_origin_is_refused_even_with_the_token() {
    let program = Program::start();
    let jam = program.jam();
    let from = |origin: &str, line: &str| {
        request(program.address(), line, &format!("{}Origin: {origin}\r\n", program.pass())).status
    };
    for origin in ["http://other.example", "null", "http://127.0.0.1:1", "http://127.0.0.1"] {
        assert_eq!(from(origin, "GET /api/tasks"), 403, "{origin}");
        for route in changes(&jam) {
            assert_eq!(from(origin, &format!("POST /api/{route}")), 403, "{origin}");
        }
    }
    assert_untouched(&program, &jam);
    assert_eq!(from(&format!("http://{}", program.address()), "GET /api/tasks"), 200);
}

#[test]
fn read_only_shows_everything_and_changes_nothing() {
    let program = Program::with(DashboardOptions::new().read_only(true));
    let jam = program.jam();
    assert_eq!(changes(&jam).map(|route| program.post(&route)), [403; 3]);
    assert_eq!(VIEWS.map(|view| program.ask("GET", view).status), [200; VIEWS.len()]);
    assert_eq!(program.get("status")["read_only"], true);
    assert_untouched(&program, &jam);
}

#[test]
fn a_get_changes_nothing() {
    let program = Program::start();
    let jam = program.jam();
    assert_eq!(changes(&jam).map(|route| program.ask("GET", &route).status), [405; 3]);
    assert_untouched(&program, &jam);
}

#[test]
fn a_malformed_parameter_is_named() {
    let program = Program::start();
    for (method, route, named) in [
        ("GET", "tasks?limit=501", "at most 500"),
        ("GET", "tasks?offset=-1", "offset"),
        ("GET", "tasks?state=asleep", "asleep"),
        ("GET", "tasks?parent=root", "root"),
        ("GET", "tasks?actor=db", "db"),
        ("GET", "tasks/99999999999999999999999", "not a task id"),
        ("GET", "tasks/%FF", "UTF-8"),
        ("GET", "actors?sort=size", "size"),
        ("GET", "history?state=running", "finished, failed, cancelled"),
        ("GET", "timeline?seconds=NaN", "seconds"),
        ("POST", "tasks/1/cancel", "recursive"),
        ("POST", "actors/db/kill", "db"),
    ] {
        let reply = program.ask(method, route);
        assert_eq!(reply.status, 400, "{route}");
        assert!(reply.json()["error"].as_str().unwrap().contains(named), "{route}: {reply:?}");
    }
    assert_eq!(send(program.address(), b"\x00\xff not HTTP\r\n\r\n").status, 400);
    for (method, route, status) in [("GET", "nothing", 404), ("POST", "tasks", 405)] {
        let reply = program.ask(method, route);
        assert_eq!((reply.status, reply.json()["error"].is_string()), (status, true));
    }
}

#[test]
fn oversized_requests_are_refused_before_the_rest_is_sent() {
    let program = Program::start();
    assert_eq!(program.ask("GET", &format!("tasks?search={}", "x".repeat(3000))).status, 414);
    for body in ["Content-Length: 1000000000\r\n", "Transfer-Encoding: chunked\r\n"] {
        let headers = format!("{}{body}", program.pass());
        assert_eq!(request(program.address(), "POST /api/actors/1/kill", &headers).status, 413);
    }
    let endless = format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(32 * 1024));
    assert_eq!(send(program.address(), endless).status, 431);
}

#[test]
fn the_page_may_load_nothing_foreign_and_tells_nobody_its_url() {
    let program = Program::start();
    let page = request(program.address(), "GET /", "");
    assert_eq!(page.status, 200);
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'self';"));
    assert_eq!(page.header("referrer-policy"), Some("no-referrer"));
    assert!(!page.body.contains(program.dashboard.token()));
}

#[test]
fn bad_options_are_named() {
    let (program, runtime) = (Program::start(), runtime());
    let _entered = runtime.enter();
    let taken = DashboardOptions::new().address(program.address()).start().unwrap_err();
    assert_eq!(taken.kind(), ErrorKind::AddrInUse);
    assert!(taken.to_string().contains(&program.address().to_string()));
    for host in ["https://ops.example", "ops.example:80", ""] {
        let error = DashboardOptions::new().allow_host(host).start().unwrap_err();
        assert!(error.to_string().starts_with(&format!("{host:?} is not a host")), "{error}");
    }
}

#[test]
fn a_deployment_s_token_is_taken_unless_it_is_weak() {
    let strong = "f3a91c07be5d42869d0c7e1ab45f2e83";
    let program = Program::with(DashboardOptions::new().token(strong));
    assert_eq!((program.dashboard.token(), program.ask("GET", "status").status), (strong, 200));

    let _entered = program.runtime.enter();
    for (weak, cause) in [
        ("", "has 0 characters"),
        (&strong[1..], "has 31 characters"),
        (&strong.repeat(17), "has 544 characters"),
        (&format!("{strong}\n"), "'\\n' as character 33"),
        (&"a".repeat(40), "too regular"),
        (&"changeme123".repeat(4), "too regular"),
        (&"0123456789abcdef".repeat(2), "too regular"),
    ] {
        let options = DashboardOptions::new().token(weak);
        let (shown, error) = (format!("{options:?}"), options.start().unwrap_err());
        assert!(error.to_string().contains(cause), "{weak:?}: {error}");
        assert!(weak.is_empty() || !format!("{shown} {error}").contains(&weak[..20]));
    }
}
