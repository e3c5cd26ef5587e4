//! Actors as the ranks of a group.

use callboard::collectives::{CollectiveError, CollectiveErrorKind, Communicator, group};
use callboard::spawn;
use callboard_tests::{apply, both_schedulers};

struct Rank(Communicator);

#[callboard::actor]
impl Rank {
    #[call(interruptible)]
    async fn total(&mut self, part: u64) -> Result<u64, CollectiveError> {
        self.0.all_reduce(part, |a, b| a + b).await
    }
}

#[apply(both_schedulers)]
async fn actors_reduce_together_and_one_that_is_killed_is_named() {
    let ranks: Vec<_> = group(2).into_iter().map(|comm| spawn(Rank(comm))).collect();
    for total in [ranks[0].total(1), ranks[1].total(2)] {
        assert_eq!(total.await.unwrap().unwrap(), 3);
    }
    let waiting = ranks[0].total(1);
    ranks[1].kill();
    let error = waiting.await.unwrap().unwrap_err();
    assert_eq!((error.kind(), error.ranks()), (CollectiveErrorKind::Left, &[1][..]));
    assert!(std::io::Error::from(error).get_ref().unwrap().is::<CollectiveError>());
}
