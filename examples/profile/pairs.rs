//! Joining begin and end events into spans.

use std::collections::{BTreeMap, HashMap};

/// A begin or an end.
pub(crate) struct Edge {
    /// What the two have in common: their kind, and a thread or an async id.
    pub(crate) track: Vec<Option<String>>,
    pub(crate) process: String,
    pub(crate) time: f64,
    pub(crate) begins: bool,
    /// An end need not have one.
    pub(crate) name: String,
    /// Where it is in its file.
    pub(crate) offset: usize,
}

/// A name and a process to look for. `None` matches any.
type Query<'a> = (Option<&'a str>, Option<&'a str>);

/// The spans that have begun on one track, by their place in time order.
#[derive(Default)]
struct Open<'a> {
    begins: BTreeMap<usize, &'a Edge>,
    /// The places that answer each query. Those that have ended are dropped as they are met.
    places: HashMap<Query<'a>, Vec<usize>>,
}

impl<'a> Open<'a> {
    fn begin(&mut self, place: usize, begin: &'a Edge) {
        self.begins.insert(place, begin);
        for name in [Some(&*begin.name), None] {
            for process in [Some(&*begin.process), None] {
                self.places.entry((name, process)).or_default().push(place);
            }
        }
    }

    /// Ends the latest span of the end's name, or of any name if it has none. Processes often use
    /// the same ids, so a span of its own process comes first.
    fn end(&mut self, end: &'a Edge) -> Option<&'a Edge> {
        let name = Some(&*end.name).filter(|name| !name.is_empty());
        self.take((name, Some(&end.process))).or_else(|| self.take((name, None)))
    }

    fn take(&mut self, query: Query<'a>) -> Option<&'a Edge> {
        let places = self.places.get_mut(&query)?;
        std::iter::from_fn(|| places.pop()).find_map(|place| self.begins.remove(&place))
    }
}

/// Adds each span's name and duration to `spans`, and returns the offsets of the edges left over.
pub(crate) fn join(mut edges: Vec<Edge>, spans: &mut Vec<(String, f64)>) -> Vec<usize> {
    // Tracers flush their buffers in any order. Edges at one time keep the order of the file.
    edges.sort_by(|a, b| a.time.total_cmp(&b.time));

    let (mut tracks, mut left_over) = (HashMap::<_, Open<'_>>::new(), Vec::new());
    for (place, edge) in edges.iter().enumerate() {
        let open = tracks.entry(&edge.track).or_default();
        if edge.begins {
            open.begin(place, edge);
            continue;
        }
        match open.end(edge) {
            Some(begin) => spans.push((begin.name.clone(), edge.time - begin.time)),
            None => left_over.push(edge.offset),
        }
        if open.begins.is_empty() {
            tracks.remove(&edge.track);
        }
    }
    left_over.extend(tracks.values().flat_map(|open| open.begins.values()).map(|edge| edge.offset));
    left_over
}
