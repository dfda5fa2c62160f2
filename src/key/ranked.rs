//! An ordered set that can say how many of its keys are below a given one, which `BTreeSet` can't.
//!
//! It is a B-tree whose branches count their keys. Nodes are dropped when empty rather than merged.

const FULL: usize = 64;

#[derive(Debug)]
pub(super) enum RankedSet<K> {
    Leaf(Vec<K>),
    Branch(Vec<Child<K>>),
}

#[derive(Debug)]
pub(super) struct Child<K> {
    /// Above every key of the children before this one. In all but the first, no key is below it.
    floor: K,
    len: usize,
    keys: RankedSet<K>,
}

impl<K> Default for RankedSet<K> {
    fn default() -> Self {
        Self::Leaf(Vec::new())
    }
}

impl<K: Copy + Ord> RankedSet<K> {
    /// How many keys are below `key`.
    pub(super) fn rank(&self, key: K) -> usize {
        match self {
            Self::Leaf(keys) => below(keys, key),
            Self::Branch(children) => {
                let index = home(children, key);
                total(&children[..index]) + children[index].keys.rank(key)
            }
        }
    }

    /// `key` must not be in the set.
    pub(super) fn insert(&mut self, key: K) {
        if let Some(upper) = self.insert_or_split(key) {
            *self = Self::Branch(vec![std::mem::take(self).into_child(), upper]);
        }
    }

    /// `key` must be in the set.
    #[inline(never)]
    pub(super) fn remove(&mut self, key: K) {
        self.remove_below(key);
        while let Self::Branch(children) = self
            && children.len() <= 1
        {
            *self = children.pop().map(|only| only.keys).unwrap_or_default();
        }
    }

    /// Returns the upper half of this node, if the key filled it.
    fn insert_or_split(&mut self, key: K) -> Option<Child<K>> {
        let upper = match self {
            Self::Leaf(keys) => {
                let index = below(keys, key);
                Self::Leaf(insert_at(keys, index, key)?)
            }
            Self::Branch(children) => {
                let index = home(children, key);
                let child = &mut children[index];
                child.len += 1;
                let upper = child.keys.insert_or_split(key)?;
                child.len -= upper.len;
                Self::Branch(insert_at(children, index + 1, upper)?)
            }
        };
        Some(upper.into_child())
    }

    fn remove_below(&mut self, key: K) {
        match self {
            Self::Leaf(keys) => drop(keys.remove(below(keys, key))),
            Self::Branch(children) => {
                let index = home(children, key);
                children[index].len -= 1;
                match children[index].len {
                    0 => drop(children.remove(index)),
                    _ => children[index].keys.remove_below(key),
                }
            }
        }
    }

    fn into_child(self) -> Child<K> {
        let (floor, len) = match &self {
            Self::Leaf(keys) => (keys[0], keys.len()),
            Self::Branch(children) => (children[0].floor, total(children)),
        };
        Child { floor, len, keys: self }
    }
}

// Nodes are scanned in order: in a long queue they are cold, and a binary search would miss the
// cache once for each step.
fn below<K: Copy + Ord>(keys: &[K], key: K) -> usize {
    keys.iter().take_while(|&&other| other < key).count()
}

/// The child in which `key` is or belongs.
fn home<K: Copy + Ord>(children: &[Child<K>], key: K) -> usize {
    children[1..].iter().take_while(|child| child.floor <= key).count()
}

fn total<K>(children: &[Child<K>]) -> usize {
    children.iter().map(|child| child.len).sum()
}

/// Returns the upper part of a node that the item fills. A queue grows at its end, so a split there
/// leaves the node nearly full, which takes fewer cache lines.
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
        let (mut set, mut sorted, mut jitter) = (RankedSet::default(), Vec::new(), Jitter::new(7));
        for round in 0..60_000 {
            let key = jitter.between(0, 9_999);
            let growing = round / 15_000 % 2 == 0;
            match sorted.binary_search(&key) {
                Err(index) if growing || round % 4 == 0 => {
                    set.insert(key);
                    sorted.insert(index, key);
                }
                _ if sorted.is_empty() => {}
                // From the front too, as a queue is served.
                _ => set.remove(sorted.remove(key as usize % sorted.len() * (round % 2))),
            }
            assert_eq!(set.rank(key), sorted.partition_point(|&other| other < key));
        }
        sorted.into_iter().for_each(|key| set.remove(key));
        assert!(matches!(set, RankedSet::Leaf(keys) if keys.is_empty()));
    }
}
