//! Runs the code in the README and the manual as doctests.

macro_rules! pages {
    ($($page:ident: $path:literal,)*) => {$(
        #[doc = include_str!(concat!("../../../", $path))]
        mod $page {}
    )*};
}

pages! {
    readme: "README.md",
    actors: "docs/actors.md",
    architecture: "docs/architecture.md",
    cancellation: "docs/cancellation.md",
    collectives: "docs/collectives.md",
    observability: "docs/observability.md",
    patterns: "docs/patterns.md",
    pipelines: "docs/pipelines.md",
    recipes: "docs/recipes.md",
    shutdown: "docs/shutdown.md",
    supervision: "docs/supervision.md",
}

#[cfg(feature = "cluster")]
pages! {
    cluster: "docs/cluster.md",
}

#[cfg(all(feature = "cluster", feature = "dashboard"))]
pages! {
    dashboard: "docs/dashboard.md",
}

#[cfg(feature = "store")]
pages! {
    stored: "docs/stored.md",
}

#[cfg(feature = "tower")]
pages! {
    services: "docs/services.md",
}
