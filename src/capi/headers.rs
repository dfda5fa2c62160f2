//! Headers as one borrowed buffer of `Name: value` lines, which holds no pointers for Go to pin.

use crate::Headers;

pub struct HeaderLines<'a>(pub &'a [u8]);

impl HeaderLines<'_> {
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let line;
            (line, rest) = split_at(b'\n', rest).or((!rest.is_empty()).then_some((rest, &[])))?;
            Some(line)
        })
    }
}

/// Searches a word at a time. On text this short, `memchr` takes longer to start than to search.
fn split_at(byte: u8, text: &[u8]) -> Option<(&[u8], &[u8])> {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, tail) = text.as_chunks();
    let in_words = words.iter().enumerate().find_map(|(index, word)| {
        let unlike = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        let alike = unlike.wrapping_sub(ONES) & !unlike & (ONES << 7);
        (alike != 0).then(|| index * 8 + alike.trailing_zeros() as usize / 8)
    });
    let in_tail = || Some(words.len() * 8 + tail.iter().position(|&it| it == byte)?);
    in_words.or_else(in_tail).map(|at| (&text[..at], &text[at + 1..]))
}

impl Headers for HeaderLines<'_> {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        for line in self.lines() {
            if let Some((candidate, [b':', value @ ..])) = line.split_at_checked(name.len())
                && candidate.eq_ignore_ascii_case(name.as_bytes())
            {
                visit(value.trim_ascii());
            }
        }
    }

    fn for_each_header(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        for line in self.lines() {
            if let Some((name, value)) = split_at(b':', line) {
                visit(name, value.trim_ascii());
            }
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::split_at;

    #[test]
    fn the_first_separator_is_found_among_any_bytes() {
        for other in (0..=u8::MAX).filter(|&other| other != b':') {
            for at in 0..20 {
                let (before, after) = (vec![other; at], [other, b':']);
                let text = [&before[..], b":", &after].concat();
                assert_eq!(split_at(b':', &text), Some((&before[..], &after[..])));
                assert_eq!(split_at(b':', &before), None);
            }
        }
    }
}
