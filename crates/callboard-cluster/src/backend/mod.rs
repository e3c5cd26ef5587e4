//! The two ways to do a node's I/O.

pub(crate) mod memory;
pub(crate) mod nats;
#[cfg(test)]
mod tests;
