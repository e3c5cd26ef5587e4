//! What the code that `#[actor]` generates needs. It is no part of the public API.

pub mod check;
pub mod errors;

#[cfg(feature = "cluster")]
pub use callboard_cluster::__private as cluster;
pub use callboard_core::__private::*;
pub use callboard_core::{Callee, LocalActor, Priority};

pub use crate::__if_cluster as if_cluster;
pub use crate::__inspect_err as inspect_err;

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
