//! The JSON routes, which `docs/dashboard.md` describes. Every list and every text has a bound.

mod actors;
mod cancel;
#[cfg(feature = "cluster")]
pub(crate) mod cluster;
mod history;
mod holdups;
mod overview;
mod paging;
mod pipelines;
mod rows;
mod stores;
mod task;
mod tasks;
mod text;
mod timeline;

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::{any, get, post};
use axum::{Json, Router};

use crate::program::Program;
use crate::refusal::Refusal;

pub(crate) type Routes = Router<Arc<Program>>;
type Shared = State<Arc<Program>>;
type Reply<T> = Result<Json<T>, Refusal>;
// Handlers take the rejections, so that these too are sent as JSON.
type Params<T> = Result<Query<T>, QueryRejection>;
type Segment = Result<Path<String>, PathRejection>;

pub(crate) fn routes(program: &Program) -> Routes {
    let routes = match program {
        #[cfg(feature = "cluster")]
        Program { cluster: Some(cluster), .. } => cluster::routes(cluster),
        Program { .. } => Router::new(),
    };
    routes
        .route("/api/status", get(overview::status))
        .route("/api/overview", get(overview::show))
        .route("/api/actors", get(actors::list))
        .route("/api/actors/{id}/stop", post(actors::stop))
        .route("/api/actors/{id}/kill", post(actors::kill))
        .route("/api/tasks", get(tasks::list))
        .route("/api/tasks/{id}", get(task::show))
        .route("/api/tasks/{id}/cancel", post(task::cancel))
        .route("/api/history", get(history::list))
        .route("/api/trace", get(history::trace))
        .route("/api/timeline", get(timeline::show))
        .route("/api/pipelines", get(pipelines::list))
        .route("/api/stores", get(stores::list))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "read with GET, and change with POST")
        })
        .route("/api/{*unknown}", any(unknown))
}

async fn unknown(State(program): Shared, path: Segment) -> Refusal {
    if program.node().is_none() && path.is_ok_and(|path| path.starts_with("cluster/")) {
        return Refusal::not_found("this dashboard was given no cluster: see `DashboardOptions`");
    }
    Refusal::not_found("there is no such route")
}

fn parse_id<T: FromStr<Err: Display>>(text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|error: T::Err| Refusal::malformed(error.to_string()))
}
