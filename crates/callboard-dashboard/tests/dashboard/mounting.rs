//! The dashboard inside an axum app.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use callboard::dashboard::DashboardOptions;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::http::{request, send};
use crate::support::runtime;

/// Serves an app with a route of its own, and gives its address and the dashboard's token.
fn app(runtime: &Runtime, prefix: &str, options: DashboardOptions) -> (SocketAddr, String) {
    runtime.block_on(async {
        let dashboard = options.mount().unwrap();
        let app = Router::new().route("/shop", get("open")).nest(prefix, dashboard.router());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, app.with_state("its own state")).into_future());
        (address, dashboard.token().to_owned())
    })
}

#[test]
fn under_a_prefix_the_page_leads_to_its_files_and_routes() {
    let runtime = runtime();
    let (address, token) = app(&runtime, "/ops/board", DashboardOptions::new());
    let get = |path: &str| request(address, &format!("GET {path}?token={token}"), "");
    let index = format!("./board/index.html?token={token}");
    assert_eq!(get("/ops/board").header("location"), Some(index.as_str()));
    assert!(get("/ops/board/index.html").body.contains("src=\"main.js\""));
    assert_eq!(get("/ops/board/main.js").status, 200);
    assert_eq!(get("/ops/board/api/tasks").json()["total"], 0);

    let (address, _) = app(&runtime, "/board/", DashboardOptions::new());
    assert_eq!(request(address, "GET /board/", "").status, 200);
    assert_eq!(request(address, "GET /board/main.js", "").status, 200);
}

#[test]
fn the_guards_cover_the_dashboard_and_none_of_the_app() {
    let runtime = runtime();
    let (address, token) = app(&runtime, "/board", DashboardOptions::new());
    let foreign =
        |path| send(address, format!("GET {path} HTTP/1.1\r\nHost: shop.example\r\n\r\n"));
    assert_eq!(request(address, "GET /board/api/tasks", "").status, 401);
    assert_eq!(foreign(format!("/board/api/tasks?token={token}")).status, 403);
    assert_eq!(foreign("/shop".to_owned()).body, "open");
    assert_eq!(foreign("/missing".to_owned()).status, 404);
}
