//! Standard output and standard error. Unlike `println!`, neither panics on a closed pipe.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, StdoutLock, Write};

/// An error ends the command with its text on standard error, and exit status 2.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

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

/// One line of JSON that is safe to print.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(ascii(&serde_json::to_string(value)?))
}

/// The same JSON in ASCII: `serde_json` leaves later control and bidirectional characters as they are.
pub fn ascii(json: &str) -> String {
    let mut text = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => text.push(byte.into()),
            _ => text += &format!("\\u{unit:04x}"),
        }
    }
    text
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
