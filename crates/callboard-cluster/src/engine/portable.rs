//! What a remote method may take and give.

use std::error::Error;
use std::iter::successors;
use std::sync::Arc;

use callboard_core::__private::remote::contain;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Shared;
use super::values::Encoded;

/// What an argument of a remote actor must be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to another node",
    label = "a remote actor's arguments and results must be `Serialize` and `Deserialize`",
    note = "derive both, or mark this method `#[call(local)]`"
)]
pub trait Portable: Serialize + DeserializeOwned + Send + 'static {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + Send + 'static> Portable for T {}

/// What a result, or an item of a stream, must be. `How` is inferred, and keeps the two kinds apart.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent to another node",
    label = "a remote actor's arguments and results must be `Serialize` and `Deserialize`",
    note = "derive both, or mark this method `#[call(local)]`"
)]
pub trait Returned<How>: Send + 'static {
    /// What travels.
    type Sent: Portable;

    /// Converts it for sending.
    fn into_sent(self) -> Self::Sent;

    /// Converts what has arrived.
    fn from_sent(sent: Self::Sent) -> Self;
}

/// A value travels as it is.
#[derive(Debug)]
pub enum Whole {}

#[diagnostic::do_not_recommend]
impl<T: Portable> Returned<Whole> for T {
    type Sent = Self;

    fn into_sent(self) -> Self {
        self
    }

    fn from_sent(sent: Self) -> Self {
        sent
    }
}

/// An error of any type, such as `anyhow`'s, travels as its message and those of its sources.
#[derive(Debug)]
pub enum AsMessages {}

/// Dropping a chain recurses, and a source may be its own.
const MAX_SOURCES: usize = 256;

#[diagnostic::do_not_recommend]
impl<T: Portable, E> Returned<AsMessages> for Result<T, E>
where
    E: AsRef<dyn Error + Send + Sync> + From<RemoteError> + Send + 'static,
{
    type Sent = Result<T, Vec<String>>;

    fn into_sent(self) -> Self::Sent {
        self.map_err(|error| {
            let chain = successors(Some(error.as_ref() as &dyn Error), |&error| error.source());
            chain.take(MAX_SOURCES).map(ToString::to_string).collect()
        })
    }

    fn from_sent(sent: Self::Sent) -> Self {
        sent.map_err(|mut messages| {
            messages.truncate(MAX_SOURCES);
            let link = |source: Option<_>, message| {
                Some(RemoteError { message, source: source.map(Box::new) })
            };
            messages.into_iter().rev().fold(None, link).unwrap_or_default().into()
        })
    }
}

/// What is left of an error that has travelled as its messages.
#[derive(Debug, Default)]
pub struct RemoteError {
    message: String,
    source: Option<Box<Self>>,
}

impl std::fmt::Display for RemoteError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for RemoteError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

impl Shared {
    pub(super) fn encode_returned<R: Returned<How>, How>(
        self: &Arc<Self>,
        value: R,
    ) -> Result<Encoded, String> {
        let sent = contain(|| value.into_sent())?;
        let encoded = self.encode(&sent);
        let _ = contain(|| drop(sent));
        encoded
    }

    pub(super) fn decode_returned<R: Returned<How>, How>(
        self: &Arc<Self>,
        bytes: &[u8],
    ) -> Result<R, String> {
        self.decode(bytes).map(R::from_sent)
    }
}
