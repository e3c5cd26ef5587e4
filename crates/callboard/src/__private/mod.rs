//! What the code that `#[actor]` generates needs. It is no part of the public API.

pub mod check;
pub mod errors;

#[cfg(feature = "cluster")]
pub use callboard_cluster::__private as cluster;
pub use callboard_core::__private::*;
pub use callboard_core::{Callee, LocalActor, Priority};

pub use crate::__if_cluster as if_cluster;
pub use crate::__inspect_err as inspect_err;
pub use crate::__needs_store as needs_store;

#[cfg(feature = "store")]
pub mod store {
    pub use inventory;

    pub use crate::store::call::{Call, Finished, Held, Step};
    pub use crate::store::endpoint::{Endpoint, Further, Items, Storable, serve, serve_stream};
    pub use crate::store::{OldState, Outbox, StoredActor};
}

/// Passes on the error for a `#[actor(stored)]` without the feature.
#[cfg(not(feature = "store"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __needs_store {
    ($($error:tt)*) => { $($error)* };
}

#[cfg(feature = "store")]
#[doc(hidden)]
#[macro_export]
macro_rules! __needs_store {
    ($($error:tt)*) => {};
}

/// Passes on the code for `#[actor(remote)]`, since the macro cannot see this crate's features.
#[cfg(feature = "cluster")]
#[doc(hidden)]
#[macro_export]
macro_rules! __if_cluster {
    ({ $($then:tt)* } else { $($otherwise:tt)* }) => { $($then)* };
}

#[cfg(not(feature = "cluster"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __if_cluster {
    ({ $($then:tt)* } else { $($otherwise:tt)* }) => { $($otherwise)* };
}
