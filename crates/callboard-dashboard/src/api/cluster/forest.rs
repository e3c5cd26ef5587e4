//! The cluster's live tasks, indexed so that any page of their trees is quick to reach.

use std::fmt;
use std::iter::successors;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use callboard_cluster::TaskInfo;
use callboard_core::__private::inspect::Recorded;
use callboard_core::TaskId;
use tokio::time::Instant;

use super::history::Ended;

/// What identifies a task in a cluster: its id, and the node that submitted it.
pub(super) struct Key {
    pub(super) id: TaskId,
    pub(super) node: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.id, self.node)
    }
}

impl FromStr for Key {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('@').filter(|(_, node)| !node.is_empty());
        let key =
            parts.and_then(|(id, node)| Some(Self { id: id.parse().ok()?, node: node.into() }));
        key.ok_or_else(|| {
            format!("{text:?} is not the id of a cluster's task: expected NUMBER@NODE")
        })
    }
}

/// A task whose parent is not listed is a root.
pub(super) struct Forest {
    /// By node, and then by id.
    tasks: Vec<Task>,
    roots: Vec<usize>,
    pub(super) ended: Arc<Ended>,
}

pub(super) struct Task {
    pub(super) info: TaskInfo,
    /// Its index among its parent's children, or among the roots.
    pub(super) position: usize,
    pub(super) descendants: usize,
    /// Its age at some time, and that time.
    age: Option<(Duration, Instant)>,
    parent: Option<usize>,
    children: Vec<usize>,
}

impl Task {
    pub(super) fn age(&self) -> Option<Duration> {
        self.age.map(|(age, at)| age + at.elapsed())
    }

    pub(super) fn children(&self) -> usize {
        self.children.len()
    }
}

impl Forest {
    /// What the nodes have `recorded` was asked for at the time `asked`.
    pub(super) fn new(
        mut listing: Vec<TaskInfo>,
        recorded: Vec<(String, Recorded)>,
        asked: Instant,
    ) -> Self {
        listing.sort_by(|a, b| (&a.node, a.id).cmp(&(&b.node, b.id)));
        let unlinked = |info| {
            let (age, parent, children) = Default::default();
            Task { info, position: 0, descendants: 0, age, parent, children }
        };
        let mut tasks: Vec<_> = listing.into_iter().map(unlinked).collect();
        let mut ended = Vec::new();
        for (node, recorded) in recorded {
            for (id, age) in recorded.ages {
                find(&tasks, &node, id).inspect(|&at| tasks[at].age = Some((age, asked)));
            }
            let node = Arc::<str>::from(node);
            ended.extend(recorded.ended.into_iter().rev().map(|task| (Arc::clone(&node), task)));
        }
        let ended = Arc::new(Ended::new(ended, asked));
        let mut forest = Self { tasks, roots: Vec::new(), ended };
        forest.link();
        forest.count_descendants();
        forest
    }

    pub(super) fn get(&self, key: &Key) -> Option<&Task> {
        Some(&self.tasks[find(&self.tasks, &key.node, key.id)?])
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Task> {
        self.tasks.iter()
    }

    /// The children of `parent`, or with none, the roots.
    pub(super) fn below(&self, parent: Option<&Key>) -> impl ExactSizeIterator<Item = &Task> {
        let indexes = match parent {
            Some(parent) => self.get(parent).map_or(&[][..], |parent| &parent.children),
            None => &self.roots,
        };
        indexes.iter().map(|&index| &self.tasks[index])
    }

    /// Nearest first. It ends even if a faulty node has listed a circle.
    pub(super) fn ancestors(&self, task: &Task) -> Vec<&Task> {
        let indexes = successors(task.parent, |&index| self.tasks[index].parent);
        indexes.take(self.tasks.len()).map(|index| &self.tasks[index]).collect()
    }

    fn link(&mut self) {
        for index in 0..self.tasks.len() {
            let info = &self.tasks[index].info;
            let parent = info.parent_node.as_ref().zip(info.parent);
            let parent = parent.and_then(|(node, id)| find(&self.tasks, node, id));
            let siblings = parent.map_or(&mut self.roots, |at| &mut self.tasks[at].children);
            let position = siblings.len();
            siblings.push(index);
            (self.tasks[index].parent, self.tasks[index].position) = (parent, position);
        }
    }

    fn count_descendants(&mut self) {
        let (mut order, mut visited) = (self.roots.clone(), 0);
        while let Some(&parent) = order.get(visited) {
            order.extend(&self.tasks[parent].children);
            visited += 1;
        }
        for index in order.into_iter().rev() {
            if let Task { parent: Some(parent), descendants, .. } = self.tasks[index] {
                self.tasks[parent].descendants += 1 + descendants;
            }
        }
    }
}

fn find(tasks: &[Task], node: &str, id: TaskId) -> Option<usize> {
    tasks.binary_search_by(|task| (&*task.info.node, task.info.id).cmp(&(node, id))).ok()
}
