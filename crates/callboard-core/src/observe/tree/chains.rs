//! Where the chains of waiting end, and how many tasks are behind each point. It knows only numbers.
//!
//! Vertices that wait for each other are merged into a *component*, which leaves a graph with no
//! circles. An *end* is a component that waits for nothing, so it is what holds the others up.
//!
//! A task can be behind an end by several paths, and must count once. So a component that waits for
//! just one other is *folded* into that, as are all behind it, and only the rest are searched.

use super::lists::{Index, Lists, index};

/// The component of a vertex that has no edges.
const NONE: Index = Index::MAX;

pub(super) struct Chains {
    /// By vertex.
    components: Vec<Index>,
    // The rest are by component. Those that wait come before those that they wait for.
    members: Lists,
    /// How many tasks are in it or behind it.
    totals: Vec<Index>,
    /// Of the ends that it leads to, the one with the highest total, and then the oldest.
    ends: Vec<Index>,
    /// Whether it leads to other ends too.
    has_several: Vec<bool>,
}

impl Chains {
    /// `edges` lead from a waiter to what it waits for. The first `tasks` of the `vertices` count.
    pub(super) fn new(
        (vertices, tasks): (usize, Index),
        edges: impl Iterator<Item = (Index, Index)> + Clone,
        age: impl Fn(Index) -> u64,
    ) -> Self {
        let order = finishing_order(vertices, &Lists::group(vertices, edges.clone()));
        let back = Lists::group(vertices, edges.map(|(waiter, awaited)| (awaited, waiter)));
        let (components, members, waiters) = merge_circles(vertices, &order, &back);
        let sizes = (0..members.len())
            .map(|it| index(members.get(it).iter().filter(|&&vertex| vertex < tasks).count()));
        let totals = count(sizes.collect(), &waiters);

        let rank = |end: Index| (totals[end as usize], age(members.get(end)[0]));
        let mut ends: Vec<_> = (0..members.len()).collect();
        let mut has_several = vec![false; ends.len()];
        for component in (0..members.len()).rev() {
            let (end, is_one_of_several) =
                (ends[component as usize], has_several[component as usize]);
            for &waiter in waiters.get(component) {
                let best = &mut ends[waiter as usize];
                has_several[waiter as usize] |= is_one_of_several || ![waiter, end].contains(best);
                if *best == waiter || rank(end) > rank(*best) {
                    *best = end;
                }
            }
        }
        Self { components, members, totals, ends, has_several }
    }

    /// How many tasks are in `vertex`'s component or behind it, unless it has no edges.
    pub(super) fn total(&self, vertex: Index) -> Option<usize> {
        Some(self.totals[self.component(vertex)? as usize] as usize)
    }

    /// The vertices of the end that `vertex` is held up by, or is a part of.
    pub(super) fn end_of(&self, vertex: Index) -> Option<&[Index]> {
        Some(self.members.get(self.ends[self.component(vertex)? as usize]))
    }

    pub(super) fn has_several_ends(&self, vertex: Index) -> bool {
        self.component(vertex).is_some_and(|it| self.has_several[it as usize])
    }

    /// Whether `vertex` is part of an end.
    pub(super) fn is_end(&self, vertex: Index) -> bool {
        self.component(vertex).is_some_and(|it| self.ends[it as usize] == it)
    }

    /// The vertices of each end.
    pub(super) fn ends(&self) -> impl Iterator<Item = &[Index]> {
        let ends = (0..self.members.len()).filter(|&it| self.ends[it as usize] == it);
        ends.map(|end| self.members.get(end))
    }

    fn component(&self, vertex: Index) -> Option<Index> {
        Some(self.components[vertex as usize]).filter(|&it| it != NONE)
    }
}

/// The vertices that have edges, as a depth-first search is done with them.
fn finishing_order(vertices: usize, edges: &Lists) -> Vec<Index> {
    let (mut order, mut is_seen, mut path) = (Vec::new(), vec![false; vertices], Vec::new());
    let mut is_new = |vertex: Index| !std::mem::replace(&mut is_seen[vertex as usize], true);
    for start in 0..edges.len() {
        if !edges.get(start).is_empty() && is_new(start) {
            path.push((start, edges.get(start).iter()));
        }
        while let Some((vertex, rest)) = path.last_mut() {
            if let Some(&next) = rest.find(|&&next| is_new(next)) {
                path.push((next, edges.get(next).iter()));
            } else {
                order.push(*vertex);
                path.pop();
            }
        }
    }
    order
}

/// Kosaraju's algorithm. Gives each vertex's component, and each component's members and waiters.
fn merge_circles(vertices: usize, order: &[Index], back: &Lists) -> (Vec<Index>, Lists, Lists) {
    let (mut components, mut members, mut waiters) =
        (vec![NONE; vertices], Lists::new(), Lists::new());
    let (mut inside, mut outside) = (Vec::new(), Vec::new());
    for &start in order.iter().rev() {
        if components[start as usize] != NONE {
            continue;
        }
        let (component, mut visited) = (members.len(), 0);
        components[start as usize] = component;
        inside.push(start);
        while let Some(&vertex) = inside.get(visited) {
            visited += 1;
            for &waiter in back.get(vertex) {
                match components[waiter as usize] {
                    NONE => {
                        components[waiter as usize] = component;
                        inside.push(waiter);
                    }
                    other if other != component => outside.push(other),
                    _ => {}
                }
            }
        }
        members.push(inside.drain(..));
        waiters.push(outside.drain(..));
    }
    (components, members, waiters)
}

/// For each component, the sum of the `sizes` of itself and of all that are behind it.
fn count(mut sizes: Vec<Index>, waiters: &Lists) -> Vec<Index> {
    let mut awaited = vec![0_u8; sizes.len()];
    for (_, waiter) in waiters.pairs() {
        awaited[waiter as usize] = awaited[waiter as usize].saturating_add(1);
    }
    // From here on, `sizes` include what is folded in. `totals` may be too high at first.
    let (mut unfolded, mut totals, mut rest) = (Lists::new(), sizes.clone(), Vec::new());
    for component in 0..waiters.len() {
        let at = component as usize;
        for &waiter in waiters.get(component) {
            totals[at] = totals[at].saturating_add(totals[waiter as usize]);
            if awaited[waiter as usize] == 1 && unfolded.get(waiter).is_empty() {
                sizes[at] += sizes[waiter as usize];
            } else {
                rest.push(waiter);
            }
        }
        unfolded.push(rest.drain(..));
    }

    // The thousand running calls of an actor all have its queue behind them. So those that have the
    // same largest waiter share one search of that.
    let largest = |it| unfolded.get(it).iter().copied().max_by_key(|&it| totals[it as usize]);
    let joins = (0..unfolded.len()).filter(|&it| unfolded.get(it).len() > 1);
    let mut joins: Vec<_> = joins.filter_map(|it| Some((largest(it)?, it))).collect();
    joins.sort_unstable();
    let mut search =
        Search { waiters: &unfolded, sizes: &sizes, marks: vec![0; sizes.len()], last: 0 };
    for group in joins.chunk_by(|a, b| a.0 == b.0) {
        let shared = search.sum(group[0].0, None);
        let counted = Some(search.last);
        for &(_, join) in group {
            totals[join as usize] = shared + search.sum(join, counted);
        }
    }
    for component in 0..unfolded.len() {
        if let [only] = *unfolded.get(component) {
            totals[component as usize] = sizes[component as usize] + totals[only as usize];
        }
    }
    totals
}

struct Search<'a> {
    waiters: &'a Lists,
    sizes: &'a [Index],
    /// For each component, the number of the search that counted it last.
    marks: Vec<Index>,
    last: Index,
}

impl Search<'_> {
    /// The sizes of `start` and of all behind it, without those that the search `counted` did.
    fn sum(&mut self, start: Index, counted: Option<Index>) -> Index {
        self.last += 1;
        let (mut sum, mut stack) = (0, vec![start]);
        while let Some(component) = stack.pop() {
            let mark = &mut self.marks[component as usize];
            if *mark != self.last && Some(*mark) != counted {
                *mark = self.last;
                sum += self.sizes[component as usize];
                stack.extend(self.waiters.get(component));
            }
        }
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The vertices from which `goal` can be reached, itself included.
    fn behind(edges: &[(Index, Index)], goal: Index) -> Vec<Index> {
        let mut found = vec![goal];
        while let Some(&(waiter, _)) =
            edges.iter().find(|(from, to)| found.contains(to) && !found.contains(from))
        {
            found.push(waiter);
        }
        found
    }

    fn check(vertices: Index, edges: &[(Index, Index)]) {
        let tasks = vertices - 1;
        let chains = Chains::new((vertices as usize, tasks), edges.iter().copied(), u64::from);
        let behind: Vec<_> = (0..vertices).map(|it| behind(edges, it)).collect();
        let reaches = |from: Index, to: Index| behind[to as usize].contains(&from);
        let is_end = |it| (0..vertices).all(|other| !reaches(it, other) || reaches(other, it));
        let total = |it: Index| behind[it as usize].iter().filter(|&&it| it < tasks).count();
        for vertex in 0..vertices {
            if !edges.iter().any(|&(from, to)| from == vertex || to == vertex) {
                assert_eq!(chains.total(vertex), None);
                continue;
            }
            assert_eq!(chains.total(vertex), Some(total(vertex)), "{vertex} in {edges:?}");
            assert_eq!(chains.is_end(vertex), is_end(vertex), "{vertex} in {edges:?}");
            let end = chains.end_of(vertex).unwrap()[0];
            let ends = (0..vertices).filter(|&it| is_end(it) && reaches(vertex, it));
            assert!(is_end(end) && reaches(vertex, end), "{vertex} in {edges:?}");
            let has_several = ends.clone().any(|other| !reaches(end, other));
            assert_eq!(chains.has_several_ends(vertex), has_several, "{vertex} in {edges:?}");
            assert_eq!(ends.map(total).max(), Some(total(end)), "{vertex} in {edges:?}");
        }
    }

    fn check_every_subset(vertices: Index, keep: fn(&(Index, Index)) -> bool) {
        let pairs = (0..vertices).flat_map(|from| (0..vertices).map(move |to| (from, to)));
        let all: Vec<_> = pairs.filter(keep).collect();
        for subset in 0..1_u32 << all.len() {
            let chosen = all.iter().enumerate().filter(|(bit, _)| subset >> bit & 1 == 1);
            check(vertices, &chosen.map(|(_, &edge)| edge).collect::<Vec<_>>());
        }
    }

    #[test]
    fn every_small_graph_agrees_with_a_plain_search() {
        check_every_subset(4, |(from, to)| from != to);
        check_every_subset(5, |(from, to)| from > to);
    }
}
