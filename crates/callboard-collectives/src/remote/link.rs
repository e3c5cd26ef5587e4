//! A rank's end of its link.

use std::any::Any;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::{fmt, mem};

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::frame::{
    Command, Event, GroupKey, Notice, Request, Ticket, Update, Violation, WRONG_COUNT, require,
    require_rank,
};
use crate::failure::Failure;
use crate::group::{Group, Observer};
use crate::monitor::Monitor;
use crate::reader::Reader;
use crate::rounds::Presence;
use crate::signature::Signature;
use crate::util::lock;

/// Makes the first mirror of `rank`, with the two directions of its link.
pub(crate) fn open_link(
    rank: usize,
    size: usize,
) -> (Reader, mpsc::UnboundedReceiver<Request>, Downlink) {
    let (sender, requests) = mpsc::unbounded_channel();
    let link = Arc::new(Link { requests: sender, state: Mutex::default(), cut: OnceLock::new() });
    let reader = link.mirror(0, rank, (0..size).collect(), (0..size).collect());
    (
        reader,
        requests,
        Downlink { link: Arc::downgrade(&link), values: Vec::new(), run_fold: |fold| fold() },
    )
}

/// Lives as long as one of its mirrors.
struct Link {
    requests: mpsc::UnboundedSender<Request>,
    state: Mutex<State>,
    /// Set before `state` is emptied for the last time.
    cut: OnceLock<Cut>,
}

#[derive(Default)]
struct State {
    last_ticket: Ticket,
    unanswered: HashMap<Ticket, Question>,
    mirrors: HashMap<GroupKey, (Weak<Group>, usize)>,
}

/// A request that awaits its answer.
struct Question {
    /// How many values the answer holds, or `None` if it is a new group.
    values: Option<usize>,
    /// Of the group that it was asked in.
    size: usize,
    /// In an `all_reduce`, whose answer may also be one value.
    fold: Option<Fold>,
    answer: oneshot::Sender<Result<Answer, Arc<Failure>>>,
}

/// Folds encoded values into one, if it can.
pub(super) type Fold = Arc<dyn Fn(&[Bytes]) -> Option<Bytes> + Send + Sync>;

pub(super) enum Answer {
    Values(Vec<Bytes>),
    Group(Reader),
}

const FITS: &str = "the link passes on only an answer that fits its question";

impl Answer {
    pub(super) fn into_values(self) -> Vec<Bytes> {
        let Self::Values(values) = self else { unreachable!("{FITS}") };
        values
    }

    pub(super) fn into_group(self) -> Reader {
        let Self::Group(reader) = self else { unreachable!("{FITS}") };
        reader
    }
}

/// Why a link broke.
struct Cut {
    beside_relay: Vec<usize>,
    why: String,
}

impl Link {
    fn mirror(
        self: &Arc<Self>,
        key: GroupKey,
        rank: usize,
        parent_ranks: Vec<usize>,
        links: Vec<usize>,
    ) -> Reader {
        let monitors = links.iter().map(|_| Monitor::new()).collect();
        let uplink = Uplink { link: Arc::clone(self), key, links };
        let mirror = Group::new(parent_ranks, monitors, Some(Box::new(uplink)));
        lock(&self.state).mirrors.insert(key, (Arc::downgrade(&mirror), rank));
        Reader::new(mirror, rank)
    }

    /// Passes `answer` on if it fits the question. If not, the question stays unanswered until the
    /// link is cut.
    fn answer(
        &self,
        ticket: Ticket,
        answer: Result<Answer, Arc<Failure>>,
    ) -> Result<(), Violation> {
        let mut state = lock(&self.state);
        let Entry::Occupied(asked) = state.unanswered.entry(ticket) else {
            return Err(Violation::new("answers nothing that was asked"));
        };
        let Question { values, size, .. } = *asked.get();
        match &answer {
            Ok(Answer::Values(got)) if got.len() == 1 && asked.get().fold.is_some() => {}
            Ok(Answer::Values(got)) => require(values == Some(got.len()), WRONG_COUNT)?,
            Ok(Answer::Group(_)) => require(values.is_none(), WRONG_COUNT)?,
            Err(failure) => require_ranks(failure, size)?,
        }
        let question = asked.remove();
        drop(state);
        // The rank need not have waited.
        let _ = question.answer.send(answer);
        Ok(())
    }
}

/// One mirror's way to the relay.
pub(super) struct Uplink {
    link: Arc<Link>,
    key: GroupKey,
    /// Each rank's number in the link's first group.
    links: Vec<usize>,
}

impl Uplink {
    /// The uplink of `mirror`, which must be one.
    pub(super) fn of(mirror: &Group) -> &Self {
        let uplink = mirror.observer().and_then(|observer| (observer as &dyn Any).downcast_ref());
        uplink.expect("a transport that encodes has a link")
    }

    pub(super) fn send(&self, command: Command) {
        // A carrier that has gone has cut the link, which is how the rank hears of it.
        let _ = self.link.requests.send(Request::new(self.key, command));
    }

    /// Sends a request whose answer is so many `values`, or else a new group. The channel closes
    /// if the link is cut.
    pub(super) fn ask(
        &self,
        values: Option<usize>,
        fold: Option<Fold>,
        command: impl FnOnce(Ticket) -> Command,
    ) -> (Ticket, oneshot::Receiver<Result<Answer, Arc<Failure>>>) {
        let (answer, answered) = oneshot::channel();
        let mut state = lock(&self.link.state);
        state.last_ticket += 1;
        let ticket = state.last_ticket;
        if self.link.cut.get().is_none() {
            state
                .unanswered
                .insert(ticket, Question { values, size: self.links.len(), fold, answer });
        }
        drop(state);
        self.send(command(ticket));
        (ticket, answered)
    }

    /// What the cut, which must have happened, means for this group.
    pub(super) fn disconnection(&self) -> Arc<Failure> {
        let cut = self.link.cut.get().expect("only a cut leaves a question unanswered");
        let ranks = (0..self.links.len()).filter(|&r| cut.beside_relay.contains(&self.links[r]));
        Failure::disconnected(ranks.collect(), &cut.why)
    }
}

impl Observer for Uplink {
    fn passed_bad_argument(&self, call: &Signature, problem: &str) {
        self.send(Command::Refuse { call: call.to_string(), problem: problem.into() });
    }

    fn aborted(&self, reason: &str) {
        self.send(Command::Abort { reason: reason.into() });
    }

    fn left(&self, panicked: bool) {
        self.send(Command::Leave { panicked });
    }

    fn closed_inbox(&self) {
        self.send(Command::Close);
    }
}

impl Drop for Uplink {
    fn drop(&mut self) {
        lock(&self.link.state).mirrors.remove(&self.key);
    }
}

/// Takes in the relay's notices for one rank. Dropping it cuts the link.
pub struct Downlink {
    link: Weak<Link>,
    /// For the next `Done`.
    values: Vec<Bytes>,
    run_fold: fn(Box<dyn FnOnce() + Send>),
}

impl Downlink {
    /// Has `run` take the folds that the relay asks for, which are the user's code and may be slow.
    /// By default they run inside [`deliver`](Self::deliver).
    pub fn fold_with(&mut self, run: fn(Box<dyn FnOnce() + Send>)) {
        self.run_fold = run;
    }

    /// Acts on the link's next notice.
    ///
    /// # Errors
    ///
    /// If no sound relay would have sent it.
    pub fn deliver(&mut self, notice: Notice) -> Result<(), Violation> {
        let (key, event) = notice.into_parts();
        let Some(link) = self.link.upgrade() else { return Ok(()) };
        let (ticket, answer) = match event {
            Event::Take(value) => {
                self.values.push(value);
                return Ok(());
            }
            Event::Done { ticket } => (ticket, Ok(Answer::Values(mem::take(&mut self.values)))),
            Event::Fold { ticket } => {
                let fold = lock(&link.state).unanswered.get(&ticket).and_then(|it| it.fold.clone());
                let fold = fold.ok_or(Violation::new("asks to fold what is no reduction"))?;
                let values = mem::take(&mut self.values);
                (self.run_fold)(Box::new(move || {
                    // A panic happens again in each rank's own task, when those fold for themselves.
                    let value =
                        catch_unwind(AssertUnwindSafe(move || fold(&values))).ok().flatten();
                    let _ =
                        link.requests.send(Request::new(key, Command::Folded { ticket, value }));
                }));
                return Ok(());
            }
            Event::Denied { ticket, failure } => (ticket, Err(failure)),
            Event::Formed { rank, parent_ranks, links } => {
                require_rank(rank, links.len())?;
                require(parent_ranks.len() == links.len(), "gives a group two sizes")?;
                (key, Ok(Answer::Group(link.mirror(key, rank, parent_ranks, links))))
            }
            Event::Update(update) => {
                let mirror = lock(&link.state).mirrors.get(&key).cloned();
                let mirror = mirror.and_then(|(mirror, rank)| Some((mirror.upgrade()?, rank)));
                return mirror.map_or(Ok(()), |(mirror, rank)| apply_update(&mirror, rank, update));
            }
        };
        link.answer(ticket, answer)
    }

    /// Fails the rank's groups, and all that waits in them. `beside_relay` has the ranks of the
    /// first group that ran where the relay did.
    pub fn cut(&mut self, beside_relay: Vec<usize>, why: String) {
        let Some(link) = mem::take(&mut self.link).upgrade() else { return };
        link.cut.get_or_init(|| Cut { beside_relay, why });
        let State { unanswered, mirrors, .. } = mem::take(&mut *lock(&link.state));
        for (mirror, rank) in mirrors.into_values() {
            if let Some(mirror) = mirror.upgrade() {
                let failure = Uplink::of(&mirror).disconnection();
                mirror.fail_next_round(rank, failure);
            }
        }
        drop(unanswered);
    }
}

impl Drop for Downlink {
    fn drop(&mut self) {
        self.cut(Vec::new(), "this rank's node has stopped".into());
    }
}

impl fmt::Debug for Downlink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Downlink").finish_non_exhaustive()
    }
}

/// Brings the mirror of rank `me` up to date.
fn apply_update(mirror: &Group, me: usize, update: Update) -> Result<(), Violation> {
    let size = mirror.size();
    match update {
        Update::Failed(failure) => {
            require_ranks(&failure, size)?;
            mirror.fail_next_round(me, failure);
        }
        Update::Message { from, message } => {
            require_rank(from, size)?;
            let (phase, message) = message.into_message(from);
            // The sender has applied its limits. Only an inbox that is closed refuses.
            let _ = mirror.inbox(me).push(phase, message, usize::MAX, usize::MAX);
        }
        Update::Read { by } => {
            require_rank(by, size)?;
            let _placeholder = mirror.inbox(by).pop(u64::MAX, |_| true);
        }
        Update::Left { rank, presence } => {
            require_rank(rank, size)?;
            require(presence != Presence::Present, "has a rank both leave and stay")?;
            mirror.remove(rank, presence);
        }
        Update::Closed { rank } => {
            require_rank(rank, size)?;
            mirror.inbox(rank).close();
        }
    }
    Ok(())
}

fn require_ranks(failure: &Failure, size: usize) -> Result<(), Violation> {
    failure.causes().iter().try_for_each(|&rank| require_rank(rank, size))
}
