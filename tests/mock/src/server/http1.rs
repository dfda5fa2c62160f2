//! One HTTP/1.1 connection.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use socket2::SockRef;

use super::shared::Shared;
use crate::request::{Request, header};
use crate::step::{Fault, Sink, Step};

const MAX_HEAD: u64 = 1 << 20;
const MAX_HEADERS: usize = 256;
const MAX_BODY: u64 = 256 << 20;
/// How fast a body is read under `?read=slowly`.
const SLOW_BYTES_PER_SECOND: f64 = (4 << 20) as f64;

pub(super) fn serve(
    server: &Shared,
    mut input: impl BufRead,
    stream: &TcpStream,
    connection: u64,
) -> io::Result<()> {
    let mut output = Output { stream: BufWriter::new(stream), chunked: false };
    let sleep = |delay| server.sleep(delay);
    loop {
        let request = match read_request(server, &mut input, stream, connection) {
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                let refusal = Step::text(400, error).header("connection", "close");
                return refusal.play(&mut output, false, sleep).map(drop);
            }
            request => request?,
        };
        let step = (server.site)(&request);
        let closes = request.says("connection", "close") || step.closes();
        match step.play(&mut output, request.method == "HEAD", sleep)? {
            None if !closes => {}
            Some(Fault::Hang) => return io::copy(&mut input, &mut io::sink()).map(drop),
            Some(Fault::Die) => return server.stop(),
            _ => return Ok(()),
        }
    }
}

struct Output<'a> {
    stream: BufWriter<&'a TcpStream>,
    chunked: bool,
}

impl Sink for Output<'_> {
    fn head(&mut self, status: u16, headers: &[(String, String)]) -> io::Result<()> {
        self.chunked = header(headers, "transfer-encoding").is_some();
        write!(self.stream, "HTTP/1.1 {status} \r\n")?;
        for (name, value) in headers {
            write!(self.stream, "{name}: {value}\r\n")?;
        }
        write!(self.stream, "\r\n")
    }

    fn data(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !self.chunked {
            return self.stream.write_all(bytes);
        }
        write!(self.stream, "{:x}\r\n", bytes.len())?;
        self.stream.write_all(bytes)?;
        write!(self.stream, "\r\n")
    }

    fn end(&mut self) -> io::Result<()> {
        self.data(b"")
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

/// Reads a whole request. `InvalidData` means that it is malformed or too large.
fn read_request(
    server: &Shared,
    input: &mut impl BufRead,
    mut stream: &TcpStream,
    connection: u64,
) -> io::Result<Request> {
    let head = read_to_blank_line(input)?;
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut parsed = httparse::Request::new(&mut headers);
    if parsed.parse(&head).map_err(invalid)?.is_partial() {
        return Err(invalid("no request line"));
    }
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let request = Request {
        method: parsed.method.unwrap_or_default().into(),
        target: parsed.path.unwrap_or_default().into(),
        headers: (parsed.headers.iter())
            .map(|header| (header.name.to_ascii_lowercase(), text(header.value)))
            .collect(),
        body: Vec::new(),
        connection,
    };
    if request.says("expect", "100-continue") {
        stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let pace = request.query().find(|(key, _)| key == "read").map(|(_, pace)| pace);
    let Some(pace) = pace else { return with_body(request, input) };
    // Otherwise the kernel would take most of the body at once.
    SockRef::from(stream).set_recv_buffer_size(1 << 17)?;
    if pace == "never" {
        server.sleep(Duration::MAX);
    }
    with_body(request, &mut BufReader::new(Slowly { input, due: Instant::now() }))
}

fn with_body(mut request: Request, input: &mut impl BufRead) -> io::Result<Request> {
    if request.says("transfer-encoding", "chunked") {
        read_chunks(input, &mut request.body)?;
    } else if let Some(length) = request.header("content-length") {
        read_body(input, length.parse().map_err(invalid)?, &mut request.body)?;
    }
    Ok(request)
}

struct Slowly<R> {
    input: R,
    due: Instant,
}

impl<R: Read> Read for Slowly<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(self.due.saturating_duration_since(Instant::now()));
        let length = self.input.read(buffer)?;
        self.due += Duration::from_secs_f64(length as f64 / SLOW_BYTES_PER_SECOND);
        Ok(length)
    }
}

fn read_chunks(input: &mut impl BufRead, body: &mut Vec<u8>) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        input.take(MAX_HEAD).read_until(b'\n', &mut line)?;
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, 0))) => return read_to_blank_line(input).map(drop),
            Ok(httparse::Status::Complete((_, size))) => read_body(input, size, body)?,
            _ => return Err(invalid("invalid chunk size")),
        }
        input.read_exact(&mut [0; b"\r\n".len()])?;
    }
}

fn read_body(input: &mut impl Read, length: u64, body: &mut Vec<u8>) -> io::Result<()> {
    if length > MAX_BODY - body.len() as u64 {
        return Err(invalid("the body is over 256 MiB"));
    }
    if (input.take(length).read_to_end(body)? as u64) < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

fn read_to_blank_line(input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut input = input.take(MAX_HEAD);
    let mut lines = Vec::new();
    loop {
        let start = lines.len();
        input.read_until(b'\n', &mut lines)?;
        match &lines[start..] {
            b"" if input.limit() == 0 => return Err(invalid("the head is over 1 MiB")),
            b"" => return Err(io::ErrorKind::UnexpectedEof.into()),
            b"\r\n" | b"\n" => return Ok(lines),
            _ => {}
        }
    }
}

pub(super) fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
