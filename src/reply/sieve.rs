//! A quick test that rules out most words which are not in a set, by their length and last letter.

#[derive(Debug, Default)]
pub(crate) struct Sieve {
    /// For each length, a bit for each letter that a word ends in.
    endings: [u32; 32],
}

impl Sieve {
    pub(crate) fn new<'a>(words: impl Iterator<Item = &'a str>) -> Self {
        let mut endings = [0; 32];
        for word in words {
            endings[word.len() % 32] |= ending(word.as_bytes());
        }
        Self { endings }
    }

    /// True of every word of the set, in any letter case.
    #[inline]
    pub(crate) fn may_have(&self, word: &[u8]) -> bool {
        self.endings[word.len() % 32] & ending(word) != 0
    }
}

fn ending(word: &[u8]) -> u32 {
    word.last().map_or(0, |last| 1 << (last % 32))
}
