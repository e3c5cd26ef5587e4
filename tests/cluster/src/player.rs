//! An actor that is one rank of a group, and does as the test says.

use std::future::pending;
use std::time::Duration;

use callboard::cluster::{Node, Remote};
use callboard::collectives::{CollectiveError, Communicator};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::BoardRef;

/// An error of a group, as it travels to the test.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Told {
    pub kind: String,
    pub ranks: Vec<usize>,
    pub text: String,
}

impl From<CollectiveError> for Told {
    fn from(error: CollectiveError) -> Self {
        let (kind, ranks) = (format!("{:?}", error.kind()), error.ranks().to_vec());
        Self { kind, ranks, text: error.to_string() }
    }
}

/// Any number can be written, but 0 cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u8")]
struct Fussy(u8);

impl TryFrom<u8> for Fussy {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        if number == 0 { Err("zero is not allowed") } else { Ok(Self(number)) }
    }
}

#[derive(Debug)]
pub struct Player {
    node: Node,
    board: BoardRef,
    comm: Option<Communicator<Remote>>,
}

impl Player {
    pub(crate) fn new(node: Node, board: BoardRef) -> Self {
        Self { node, board, comm: None }
    }

    fn comm(&mut self) -> &mut Communicator<Remote> {
        self.comm.as_mut().unwrap()
    }
}

#[callboard::actor(remote, interruptible)]
impl Player {
    /// Leaves the group that it is in, if any, and joins the one named `g`.
    pub async fn enter(&mut self, rank: usize, size: usize) -> Result<(), String> {
        self.comm = None;
        let comm = self.node.communicator("g", rank, size).await;
        self.comm = Some(comm.map_err(|error| format!("{:?}: {error}", error.kind()))?);
        Ok(())
    }

    pub async fn barrier(&mut self) -> Result<(), Told> {
        Ok(self.comm().barrier().await?)
    }

    pub async fn barrier_within(&mut self, timeout: Duration) -> Result<(), Told> {
        self.comm().set_timeout(Some(timeout));
        self.barrier().await
    }

    pub async fn gather(&mut self, root: usize, value: u32) -> Result<Option<Vec<u32>>, Told> {
        Ok(self.comm().gather(root, value).await?)
    }

    pub async fn gather_text(&mut self, root: usize) -> Result<(), Told> {
        Ok(self.comm().gather(root, String::new()).await.map(drop)?)
    }

    pub async fn broadcast(&mut self, root: usize, value: Option<u32>) -> Result<u32, Told> {
        Ok(self.comm().broadcast(root, value).await?)
    }

    pub async fn all_gather(&mut self, value: u32) -> Result<Vec<u32>, Told> {
        Ok(self.comm().all_gather(value).await?)
    }

    /// Posts `gathering` once it has contributed.
    pub async fn all_gather_and_recv(&mut self, value: u32) -> Result<(Vec<u32>, u32), Told> {
        let gathered = self.comm().all_gather(value);
        self.board.note("gathering").await;
        let (_, message) = self.comm().recv().await?;
        Ok((gathered.await?, message))
    }

    /// The first of the sums of `count` numbers. A 0 cannot be read.
    pub async fn all_reduce(&mut self, value: u8, count: usize) -> Result<u8, Told> {
        let add =
            |a: Vec<Fussy>, b: Vec<Fussy>| a.iter().zip(b).map(|(a, b)| Fussy(a.0 + b.0)).collect();
        Ok(self.comm().all_reduce(vec![Fussy(value); count], add).await?[0].0)
    }

    pub fn send(&mut self, to: usize, value: u32) -> Result<(), Told> {
        Ok(self.comm().send(to, value)?)
    }

    /// Sends each of `values` to every rank. Unless it `reads`, it then only finishes.
    pub async fn exchange(
        &mut self,
        values: Vec<u32>,
        reads: bool,
    ) -> Result<Vec<(usize, u32)>, Told> {
        let comm = self.comm();
        for value in values {
            (0..comm.size()).try_for_each(|to| comm.send(to, value))?;
        }
        if !reads {
            comm.send_finish().await?;
            return Ok(Vec::new());
        }
        Ok(comm.recv_until_finish().try_collect().await?)
    }

    /// What it gets of a `scatter`, a `reduce`, an `all_reduce`, an `all_to_all`, and an
    /// `all_gather` among the ranks as odd or even as itself.
    pub async fn the_rest(&mut self) -> Result<Vec<Vec<usize>>, Told> {
        let comm = self.comm();
        let (rank, size) = (comm.rank(), comm.size());
        let row: Vec<_> = (0..size).map(|to| 10 * rank + to).collect();
        let digits = |a, b| 10 * a + b;
        Ok(vec![
            vec![comm.scatter(1, (rank == 1).then(|| row.clone())).await?],
            comm.reduce(2, rank + 1, digits).await?.into_iter().collect(),
            vec![comm.all_reduce(rank + 1, digits).await?],
            comm.all_to_all(row).await?,
            comm.split(rank % 2).await?.all_gather(rank).await?,
        ])
    }

    /// Returns the old numbers of the ranks that remain.
    pub async fn shrink(&mut self) -> Result<Vec<usize>, Told> {
        self.comm = Some(self.comm().shrink().await?);
        Ok(self.comm().parent_ranks().to_vec())
    }

    /// Broadcasts so many bytes from rank 0, and returns how many came.
    pub async fn broadcast_bytes(&mut self, count: usize) -> Result<usize, Told> {
        let text = (self.comm().rank() == 0).then(|| "x".repeat(count));
        Ok(self.comm().broadcast(0, text).await?.len())
    }

    pub async fn gather_fussy(&mut self, value: u8) -> Result<(), Told> {
        Ok(self.comm().gather(0, Fussy(value)).await.map(drop)?)
    }

    pub async fn barrier_with_long_tag(&mut self, length: usize) -> Result<(), Told> {
        Ok(self.comm().tag("x".repeat(length)).barrier().await?)
    }

    pub fn quit(&mut self) {
        self.comm = None;
    }

    pub fn crash(&mut self) {
        let _comm = self.comm.take();
        panic!("told to crash");
    }

    /// Posts `stuck`, and holds the communicator until it is cancelled.
    pub async fn stick(&mut self) {
        let _comm = self.comm.take();
        self.board.note("stuck").await;
        pending::<()>().await;
    }
}
