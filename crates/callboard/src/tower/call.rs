//! A method as a `Service`.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use callboard_core::{ActorRef, Callee, CancelOnDrop, Permit, TaskError, TaskHandle};
use tower_service::Service;

use super::BoxFuture;

/// An actor's method as a `Service`. Dropping a response's future cancels the call and its descendants.
///
/// It is ready once it holds a place in the actor's mailbox, so
/// [`max_pending_calls`](crate::ActorOptions::max_pending_calls) decides when it pushes back. If the
/// actor has ended, `poll_ready` fails with the cause.
///
/// ```
/// use callboard::ActorOptions;
/// use callboard::tower::CallService;
/// use tower::ServiceExt;
///
/// struct Doubler;
///
/// #[callboard::actor]
/// impl Doubler {
///     fn double(&self, number: u32) -> u32 { 2 * number }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let doubler = ActorOptions::new().max_pending_calls(64).spawn(Doubler)?;
/// let service = CallService::new(&doubler, DoublerRef::double);
/// assert_eq!(service.oneshot(21).await?, 42);
/// # Ok(()) }
/// ```
pub struct CallService<A, F> {
    actor: ActorRef<A>,
    call: F,
    place: Place<A>,
}

enum Place<A> {
    None,
    /// The lock is never taken. It makes the service `Sync`.
    Awaited(Mutex<BoxFuture<Result<Permit<A>, TaskError>>>),
    Held(Permit<A>),
}

impl<A: Callee, F> CallService<A, F> {
    /// A service that hands each request to `call`. It keeps `actor` alive, and uses its options.
    pub fn new<Request, R>(actor: &ActorRef<A>, call: F) -> Self
    where
        F: FnMut(&A::Ref, Request) -> TaskHandle<R>,
    {
        Self { actor: actor.clone(), call, place: Place::None }
    }
}

impl<A: Callee, F, Request, R> Service<Request> for CallService<A, F>
where
    F: FnMut(&A::Ref, Request) -> TaskHandle<R>,
{
    type Response = R;
    type Error = TaskError;
    type Future = CancelOnDrop<R>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), TaskError>> {
        loop {
            self.place = match &mut self.place {
                Place::None => Place::Awaited(Mutex::new(Box::pin(self.actor.reserve()))),
                Place::Awaited(reserve) => {
                    let reserve = reserve.get_mut().unwrap_or_else(PoisonError::into_inner);
                    let permit = ready!(reserve.as_mut().poll(cx));
                    self.place = Place::None;
                    Place::Held(permit?)
                }
                Place::Held(_) => return Poll::Ready(Ok(())),
            };
        }
    }

    fn call(&mut self, request: Request) -> CancelOnDrop<R> {
        let call = |actor: &A::Ref| (self.call)(actor, request).cancel_on_drop();
        match std::mem::replace(&mut self.place, Place::None) {
            Place::Held(permit) => permit.call(call),
            // It was not asked whether it is ready, so the mailbox may refuse.
            _ => call(&self.actor.clone().into()),
        }
    }
}

/// A clone holds no place.
impl<A, F: Clone> Clone for CallService<A, F> {
    fn clone(&self) -> Self {
        Self { actor: self.actor.clone(), call: self.call.clone(), place: Place::None }
    }
}

impl<A, F> fmt::Debug for CallService<A, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CallService").field(&self.actor).finish()
    }
}
