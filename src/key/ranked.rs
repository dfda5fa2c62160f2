//! An ordered set that can say what the keys below a given one add up to, which `BTreeSet` can't.
//!
//! It is a B-tree whose branches sum their keys. Nodes are dropped when empty rather than merged.

use crate::limits::Load;

const FULL: usize = 64;

#[derive(Debug)]
pub(super) enum Ranked<K> {
    /// Each key with its cost.
    Leaf(Vec<(K, u64)>),
    Branch(Vec<Child<K>>),
}

#[derive(Debug)]
pub(super) struct Child<K> {
    /// Above every key of the children before this one. In all but the first, no key is below it.
    floor: K,
    load: Load,
    keys: Ranked<K>,
}

impl<K> Default for Ranked<K> {
    fn default() -> Self {
        Self::Leaf(Vec::new())
    }
}

impl<K: Copy + Ord> Ranked<K> {
    /// The keys below `key`.
    pub(super) fn before(&self, key: K) -> Load {
        match self {
            Self::Leaf(keys) => sum(&keys[..below(keys, key)]),
            Self::Branch(children) => {
                let index = home(children, key);
                total(&children[..index]) + children[index].keys.before(key)
            }
        }
    }

    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Leaf(keys) => keys.len() as u64,
            Self::Branch(children) => total(children).calls,
        }
    }

    /// The key that has `index` keys below it.
    pub(super) fn nth(&self, mut index: u64) -> Option<K> {
        match self {
            Self::Leaf(keys) => Some(keys.get(index as usize)?.0),
            Self::Branch(children) => children.iter().find_map(|child| {
                let found = (index < child.load.calls).then(|| child.keys.nth(index));
                index = index.saturating_sub(child.load.calls);
                found
            })?,
        }
    }

    /// `key` must not be in the set.
    pub(super) fn insert(&mut self, key: K, cost: u64) {
        if let Some(upper) = self.insert_or_split(key, cost) {
            *self = Self::Branch(vec![std::mem::take(self).into_child(), upper]);
        }
    }

    /// `key` must be in the set.
    pub(super) fn remove(&mut self, key: K) {
        self.remove_below(key);
        while let Self::Branch(children) = self
            && children.len() <= 1
        {
            *self = children.pop().map(|only| only.keys).unwrap_or_default();
        }
    }

    /// Returns the upper half of this node, if the key filled it.
    fn insert_or_split(&mut self, key: K, cost: u64) -> Option<Child<K>> {
        let upper = match self {
            Self::Leaf(keys) => {
                let index = below(keys, key);
                Self::Leaf(insert_at(keys, index, (key, cost))?)
            }
            Self::Branch(children) => {
                let index = home(children, key);
                let child = &mut children[index];
                child.load = child.load + Load { calls: 1, cost };
                let upper = child.keys.insert_or_split(key, cost)?;
                child.load = child.load - upper.load;
                Self::Branch(insert_at(children, index + 1, upper)?)
            }
        };
        Some(upper.into_child())
    }

    fn remove_below(&mut self, key: K) -> Load {
        match self {
            Self::Leaf(keys) => Load { calls: 1, cost: keys.remove(below(keys, key)).1 },
            Self::Branch(children) => {
                let index = home(children, key);
                let child = &mut children[index];
                let removed = child.keys.remove_below(key);
                child.load = child.load - removed;
                if child.load.calls == 0 {
                    children.remove(index);
                }
                removed
            }
        }
    }

    fn into_child(self) -> Child<K> {
        let (floor, load) = match &self {
            Self::Leaf(keys) => (keys[0].0, sum(keys)),
            Self::Branch(children) => (children[0].floor, total(children)),
        };
        Child { floor, load, keys: self }
    }
}

fn below<K: Copy + Ord>(keys: &[(K, u64)], key: K) -> usize {
    keys.partition_point(|&(other, _)| other < key)
}

/// The child in which `key` is or belongs.
fn home<K: Copy + Ord>(children: &[Child<K>], key: K) -> usize {
    children[1..].partition_point(|child| child.floor <= key)
}

fn sum<K>(keys: &[(K, u64)]) -> Load {
    keys.iter().map(|&(_, cost)| Load { calls: 1, cost }).sum()
}

fn total<K>(children: &[Child<K>]) -> Load {
    children.iter().map(|child| child.load).sum()
}

/// Returns the upper part of a node that the item fills. A queue grows at its end, so a split there
/// leaves the node nearly full.
fn insert_at<T>(items: &mut Vec<T>, index: usize, item: T) -> Option<Vec<T>> {
    items.insert(index, item);
    let kept = if index + 1 == FULL { FULL - FULL / 8 } else { FULL / 2 };
    (items.len() == FULL).then(|| items.split_off(kept))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::jitter::Jitter;

    #[test]
    fn ranks_match_a_sorted_list_as_the_set_grows_and_drains() {
        let (mut set, mut sorted, mut jitter) = (Ranked::default(), Vec::new(), Jitter::new(7));
        for round in 0..30_000 {
            let key = jitter.between(0, 9_999);
            let growing = round / 10_000 % 2 == 0;
            match sorted.binary_search(&key) {
                Err(index) if growing || round % 4 == 0 => {
                    set.insert(key, key);
                    sorted.insert(index, key);
                }
                _ if sorted.is_empty() => {}
                // From the front too, as a queue is served.
                _ => set.remove(sorted.remove(key as usize % sorted.len() * (round % 2))),
            }
            let below = &sorted[..sorted.partition_point(|&other| other < key)];
            assert_eq!(set.before(key).calls, below.len() as u64);
            assert_eq!(set.nth(below.len() as u64), sorted.get(below.len()).copied());
            if round % 50 == 0 {
                assert_eq!(set.before(key).cost, below.iter().sum::<u64>());
            }
        }
        sorted.into_iter().for_each(|key| set.remove(key));
        assert!(matches!(set, Ranked::Leaf(keys) if keys.is_empty()));
    }
}
