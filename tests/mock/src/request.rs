//! Reading one HTTP/1.1 request.

use std::io::{self, BufRead, Read, Write};

const MAX_HEAD: u64 = 1 << 20;
const MAX_HEADERS: usize = 256;
const MAX_BODY: u64 = 256 << 20;

pub(crate) struct Request {
    pub method: String,
    /// Without the query.
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    /// Reads a whole request. `InvalidData` means that it is malformed or too large.
    pub fn read(input: &mut impl BufRead, mut output: impl Write) -> io::Result<Self> {
        let head = read_to_blank_line(input)?;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        if parsed.parse(&head).map_err(invalid)?.is_partial() {
            return Err(invalid("no request line"));
        }
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut request = Self {
            method: parsed.method.unwrap_or_default().into(),
            path: parsed.path.and_then(|path| path.split('?').next()).unwrap_or_default().into(),
            headers: (parsed.headers.iter())
                .map(|header| (header.name.to_ascii_lowercase(), text(header.value)))
                .collect(),
            body: Vec::new(),
        };
        if request.says("expect", "100-continue") {
            output.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        if request.says("transfer-encoding", "chunked") {
            request.read_chunks(input)?;
        } else if let Some(length) = request.header("content-length") {
            request.read_body(input, length.parse().map_err(invalid)?)?;
        }
        Ok(request)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    pub fn says(&self, name: &str, value: &str) -> bool {
        self.header(name).is_some_and(|found| found.eq_ignore_ascii_case(value))
    }

    fn read_chunks(&mut self, input: &mut impl BufRead) -> io::Result<()> {
        loop {
            let mut line = Vec::new();
            input.take(MAX_HEAD).read_until(b'\n', &mut line)?;
            match httparse::parse_chunk_size(&line) {
                Ok(httparse::Status::Complete((_, 0))) => {
                    return read_to_blank_line(input).map(drop);
                }
                Ok(httparse::Status::Complete((_, size))) => self.read_body(input, size)?,
                _ => return Err(invalid("invalid chunk size")),
            }
            input.read_exact(&mut [0; b"\r\n".len()])?;
        }
    }

    fn read_body(&mut self, input: &mut impl Read, length: u64) -> io::Result<()> {
        if length > MAX_BODY - self.body.len() as u64 {
            return Err(invalid("the body is over 256 MiB"));
        }
        if (input.take(length).read_to_end(&mut self.body)? as u64) < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }
}

pub(crate) fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| &**value)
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

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}
