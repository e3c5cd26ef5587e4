//! Request context: typed values that a task hands down to its descendants.

use std::any::{Any, TypeId};
use std::fmt;
use std::sync::Arc;

use super::{CurrentTask, discard};

type Value = Arc<dyn Any + Send + Sync>;

/// At most one value of each type. A child shares its parent's until either is changed.
#[derive(Clone, Default)]
pub(crate) struct Values(Option<Arc<[Value]>>);

impl Values {
    pub(super) fn of(value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new([Arc::new(value) as Value])))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// These, and those of `earlier` whose types they lack.
    pub(super) fn or(&self, earlier: &Self) -> Self {
        let (Some(own), Some(earlier)) = (&self.0, &earlier.0) else {
            return Self(self.0.as_ref().or(earlier.0.as_ref()).cloned());
        };
        let is_kept = |value: &&Value| own.iter().all(|it| type_of(it) != type_of(value));
        Self(Some(own.iter().chain(earlier.iter().filter(is_kept)).cloned().collect()))
    }

    pub(super) fn find<T: Any>(&self) -> Option<&T> {
        self.0.as_ref()?.iter().find_map(|value| value.downcast_ref())
    }
}

fn type_of(value: &Value) -> TypeId {
    (**value).type_id()
}

impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} values", self.0.as_ref().map_or(0, |values| values.len()))
    }
}

/// The current task's value of type `T`: its own, or that of the nearest ancestor that had one when
/// it made the next. A [detached](crate::TaskOptions::detached) task has no ancestor.
///
/// ```
/// use callboard::{TaskOptions, context};
///
/// #[derive(Clone)]
/// struct Tenant(&'static str);
///
/// struct Files;
///
/// #[callboard::actor]
/// impl Files {
///     fn folder(&self) -> Option<String> {
///         context::get::<Tenant>().map(|tenant| format!("data/{}", tenant.0))
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
/// let files = callboard::spawn(Files);
/// let request = TaskOptions::new().context(Tenant("blue")).spawn(async move { files.folder().await });
/// assert_eq!(request.await??.unwrap(), "data/blue");
/// # Ok(()) }
/// ```
pub fn get<T: Clone + Send + Sync + 'static>() -> Option<T> {
    // Cloned outside the task's lock, since `clone` is the user's code.
    CurrentTask::with(|task| task.if_extras(|it| it.values.clone()))??.find().cloned()
}

/// Gives the current task a value, in place of any of that type. The tasks that it makes from now on
/// [`get`] it too, and its parent does not.
///
/// # Panics
///
/// Outside a task, where the value would be lost. Use
/// [`TaskOptions::context`](crate::TaskOptions::context) there.
#[track_caller]
pub fn set<T: Clone + Send + Sync + 'static>(value: T) {
    let task = CurrentTask::get().expect(
        "`context::set` needs a Callboard task to hold the value: use `TaskOptions::context`",
    );
    let own = Values::of(value);
    let earlier = task.with_extras(|extras| {
        task.state().note_values();
        // A body that was abandoned runs on, but its task has let go of all that is the user's.
        let values = if task.has_ended() { Values::default() } else { own.or(&extras.values) };
        std::mem::replace(&mut extras.values, values)
    });
    discard(Some((earlier, own)));
}
