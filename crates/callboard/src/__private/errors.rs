//! Telling by its type, and with no bound on it, whether a method returns a `Result`.
//!
//! An inherent constant hides a trait's of the same name, but only where its bounds hold.

use std::any::{Any, type_name};
use std::fmt::{Debug, Display};
use std::marker::PhantomData;

use callboard_core::__private::InspectErr;
use callboard_core::TaskError;

/// The [`InspectErr`] that shows the most of a type's errors, if the type is a `Result`.
#[doc(hidden)]
#[macro_export]
macro_rules! __inspect_err {
    ($output:ty) => {{
        #[allow(unused_imports)]
        use $crate::__private::errors::{NoResult as _, Returns};
        $crate::__private::errors::best([
            <Returns<$output>>::DISPLAY,
            <Returns<$output>>::DEBUG,
            <Returns<$output>>::NAME,
        ])
    }};
}

#[derive(Debug)]
pub struct Returns<R>(PhantomData<R>);

pub trait NoResult {
    const DISPLAY: Option<InspectErr> = None;
    const DEBUG: Option<InspectErr> = None;
    const NAME: Option<InspectErr> = None;
}

impl<R> NoResult for Returns<R> {}

impl<T: 'static, E: Display + 'static> Returns<Result<T, E>> {
    // With `#`, an error such as anyhow's shows its causes too.
    pub const DISPLAY: Option<InspectErr> = Some(|value, look| {
        error::<T, E>(value).inspect(|error| look(&format_args!("{error:#}")));
    });
}

impl<T: 'static, E: Debug + 'static> Returns<Result<T, E>> {
    pub const DEBUG: Option<InspectErr> = Some(|value, look| {
        error::<T, E>(value).inspect(|error| look(&format_args!("{error:?}")));
    });
}

impl<T: 'static, E: 'static> Returns<Result<T, E>> {
    pub const NAME: Option<InspectErr> = Some(|value, look| {
        error::<T, E>(value).inspect(|_| look(&type_name::<E>()));
    });
}

fn error<T: 'static, E: 'static>(value: &dyn Any) -> Option<&E> {
    value.downcast_ref::<Result<T, E>>()?.as_ref().err()
}

pub const fn best(choices: [Option<InspectErr>; 3]) -> Option<InspectErr> {
    match choices {
        [Some(best), ..] | [None, Some(best), _] => Some(best),
        [None, None, last] => last,
    }
}

/// For a method of a trait that has nowhere to put a failed call.
pub trait OrPanic<R> {
    #[track_caller]
    fn unwrap(result: Result<R, TaskError>) -> R {
        result.unwrap_or_else(|error| panic!("{error}"))
    }
}

impl<R> OrPanic<R> for Returns<R> {}

impl<T, E> Returns<Result<T, E>> {
    pub fn unwrap(result: Result<Result<T, E>, TaskError>) -> Result<T, E>
    where
        E: HasRoom,
    {
        result.map_err(E::hold)?
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hold a `TaskError`, and a call can fail with one",
    label = "the reference returns this method's error type",
    note = "implement `From<callboard::TaskError>` for it, as a variant with `#[from]` does"
)]
pub trait HasRoom {
    fn hold(error: TaskError) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<TaskError>> HasRoom for E {
    fn hold(error: TaskError) -> Self {
        error.into()
    }
}
