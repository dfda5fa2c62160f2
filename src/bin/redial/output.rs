//! Standard output and standard error. Unlike `println!`, neither panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

/// Buffered standard output: flush it to learn of an error.
///
/// Once its reader has gone, as `head` does, it drops what it is given, so that the exit status
/// still tells the result.
pub fn stdout() -> impl Write {
    BufWriter::new(QuietPipe(io::stdout().lock()))
}

/// Writes a line to standard error.
pub fn complain(message: impl Display) {
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "redial: {message}");
}

/// One line of JSON with no control character: `serde_json` leaves those above ASCII as they are.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let mut line = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if c.is_control() {
            line += &format!("\\u{:04x}", u32::from(c));
        } else {
            line.push(c);
        }
    }
    Ok(line)
}

struct QuietPipe(StdoutLock<'static>);

impl Write for QuietPipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn unless_closed<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(|error| match error.kind() {
        ErrorKind::BrokenPipe => Ok(instead),
        kind => Err(io::Error::new(kind, format!("standard output: {error}"))),
    })
}
