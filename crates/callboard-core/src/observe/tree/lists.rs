//! Many short lists of indexes, in two allocations.

/// A place in a list. Half the size of a `usize`, since a snapshot's time goes on touching memory.
pub(super) type Index = u32;

pub(super) fn index(at: usize) -> Index {
    Index::try_from(at).expect("no program has that many tasks")
}

/// The lists are numbered from zero.
pub(super) struct Lists {
    /// Where each list begins, and then where the last one ends.
    bounds: Vec<Index>,
    items: Vec<Index>,
}

impl Lists {
    pub(super) fn new() -> Self {
        Self { bounds: vec![0], items: Vec::new() }
    }

    /// `len` lists, from pairs of a list's number and an item of it. Items keep their order.
    pub(super) fn group(len: usize, pairs: impl Iterator<Item = (Index, Index)> + Clone) -> Self {
        // A list's cursor is one place on, where it ends up as the next list's bound.
        let mut bounds = vec![0; len + 2];
        pairs.clone().for_each(|(list, _)| bounds[list as usize + 2] += 1);
        for at in 2..bounds.len() {
            bounds[at] += bounds[at - 1];
        }
        let mut items = vec![0; bounds[len + 1] as usize];
        pairs.for_each(|(list, item)| {
            let cursor = &mut bounds[list as usize + 1];
            items[*cursor as usize] = item;
            *cursor += 1;
        });
        bounds.pop();
        Self { bounds, items }
    }

    /// Adds a list, and returns its number.
    pub(super) fn push(&mut self, items: impl IntoIterator<Item = Index>) -> Index {
        self.items.extend(items);
        self.bounds.push(index(self.items.len()));
        self.len() - 1
    }

    pub(super) fn len(&self) -> Index {
        index(self.bounds.len() - 1)
    }

    pub(super) fn get(&self, list: Index) -> &[Index] {
        &self.items[self.bounds[list as usize] as usize..self.bounds[list as usize + 1] as usize]
    }

    /// Every item, after its list's number.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (Index, Index)> + Clone {
        (0..self.len()).flat_map(|list| self.get(list).iter().map(move |&item| (list, item)))
    }

    pub(super) fn sort_each<K: Ord>(&mut self, key: impl Fn(Index) -> K) {
        for bounds in self.bounds.windows(2).filter(|it| it[1] - it[0] > 1) {
            self.items[bounds[0] as usize..bounds[1] as usize].sort_by_key(|&item| key(item));
        }
    }
}
