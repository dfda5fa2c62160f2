//! Headers as one borrowed buffer of `Name: value` lines, which holds no pointers for Go to pin.

use crate::Headers;

pub struct HeaderLines<'a>(pub &'a [u8]);

impl Headers for HeaderLines<'_> {
    fn for_each_value(&self, name: &str, visit: &mut dyn FnMut(&[u8])) {
        for line in self.0.split(|&byte| byte == b'\n') {
            if let Some((candidate, [b':', value @ ..])) = line.split_at_checked(name.len())
                && candidate.eq_ignore_ascii_case(name.as_bytes())
            {
                visit(value.trim_ascii());
            }
        }
    }

    fn for_each_header(&self, visit: &mut dyn FnMut(&[u8], &[u8])) -> bool {
        for line in self.0.split(|&byte| byte == b'\n') {
            if let Some(colon) = line.iter().position(|&byte| byte == b':') {
                visit(&line[..colon], line[colon + 1..].trim_ascii());
            }
        }
        true
    }
}
