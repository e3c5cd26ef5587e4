//! The page's files, built in. They hold no data, so they need no token.

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;

const INDEX: Html<&str> = Html(include_str!("../page/index.html"));

macro_rules! files {
    ($($media_type:literal: $($path:literal),+;)*) => {
        &[$($((concat!("/", $path), $media_type, include_str!(concat!("../page/", $path))),)+)*]
    };
}

const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": "icon.svg";
    "text/css; charset=utf-8": "style.css", "theme.css";
    "text/javascript; charset=utf-8":
        "actions.js", "api.js", "detail.js", "dom.js", "format.js", "frame.js", "holdup.js",
        "main.js", "parts.js", "place.js", "toast.js", "tree.js", "views/actors.js",
        "views/cluster.js", "views/cluster-detail.js", "views/history.js", "views/overview.js",
        "views/pipelines.js", "views/stores.js", "views/tasks.js", "views/timeline.js";
};

pub(crate) fn routes() -> Router {
    let index = Router::new().route("/", get(root)).route("/index.html", get(INDEX));
    FILES.iter().fold(index, |router, &(path, media_type, text)| {
        router.route(path, get(([(CONTENT_TYPE, media_type)], text)))
    })
}

/// The page's links are relative, so that it works under any prefix. From `/prefix` they would
/// lead outside it, and axum does not route `/prefix/` to a router nested at `/prefix`.
async fn root(OriginalUri(uri): OriginalUri) -> Response {
    match uri.path().rsplit('/').next() {
        None | Some("") => INDEX.into_response(),
        Some(last) => {
            let query = uri.query().unwrap_or_default();
            Redirect::temporary(&format!("./{last}/index.html?{query}")).into_response()
        }
    }
}
