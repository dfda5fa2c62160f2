//! Reads what `curl -i` prints. The fuzz target includes this file, so it uses no other of the command's.

/// The most that all heads may take together. curl itself refuses a head of over 300 KiB.
const MAX_HEADS: usize = 1 << 20;

/// [`parse`] needs no more of the input than this.
pub const MAX_INPUT: usize = MAX_HEADS + redial::MAX_BODY;

/// The last response in the input.
#[derive(Debug)]
pub struct Response<'a> {
    /// From 200 to 999.
    pub status: u16,
    pub headers: Vec<(String, Vec<u8>)>,
    pub body: &'a [u8],
    /// The status of a redirect that came first: of several, the surest sign that the request ran.
    pub redirected: Option<u16>,
    /// It says `Connection established`: a proxy's answer to CONNECT.
    opens_tunnel: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is empty; if curl got no response, its own exit status says why")]
    Empty,
    #[error("the text is UTF-16; save it as UTF-8, or let curl write the file with -o")]
    Utf16,
    #[error("expected a status line such as `HTTP/1.1 429` at the start; run curl with -i")]
    NoStatusLine,
    #[error("the headers have a terminal's colour codes; run curl with --no-styled-output")]
    Styled,
    #[error("a line ends in CR alone; save the text with CRLF or LF")]
    BareCr,
    #[error("the headers are unreadable: {0}")]
    Headers(httparse::Error),
    #[error("the headers are over the limit of 1 MiB")]
    TooLarge,
    #[error("status {0} is a proxy's or an interim one, and no readable response follows it")]
    NoFinalResponse(u16),
}

/// What curl's exit status says of an exchange, if it failed.
pub fn failure(exit_status: u8) -> Option<redial::Failure> {
    use redial::Failure::{Interrupted, NotSent, Permanent, TimedOut};
    Some(match exit_status {
        0 => return None,
        // A bad command line or URL, or a refused certificate.
        1..=4 | 58 | 60 | 77 | 90 => Permanent,
        // No address, no connection or no handshake.
        5..=7 | 35 => NotSent,
        28 => TimedOut,
        _ => Interrupted,
    })
}

pub fn parse(input: &[u8]) -> Result<Response<'_>, Error> {
    let mut rest = match input {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(Error::Utf16),
        [0xef, 0xbb, 0xbf, text @ ..] | text => text,
    };
    if rest.trim_ascii().is_empty() {
        return Err(Error::Empty);
    }
    let mut redirected = None;
    loop {
        let response = Response { redirected, ..Response::read(rest.trim_ascii_start())? };
        redirected = response.redirected_so_far();
        if input.len() - response.body.len() > MAX_HEADS {
            return Err(Error::TooLarge);
        }
        match response.successor() {
            Some(next) => rest = next,
            None if response.status < 200 || response.opens_tunnel => {
                return Err(Error::NoFinalResponse(response.status));
            }
            None => return Ok(response),
        }
    }
}

impl<'a> Response<'a> {
    /// Reads one head, which ends at a blank line or with the text. All that follows is its body.
    fn read(text: &'a [u8]) -> Result<Self, Error> {
        let (status, reason) = status_line(text).ok_or(Error::NoStatusLine)?;
        // httparse knows no HTTP/2 status line, and wants the closing blank line.
        let mut head = b"HTTP/1.1 200\n".to_vec();
        let (mut body, mut count) = (text, 0);
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            body = &body[line.len()..];
            match line.trim_ascii_end() {
                [] => break,
                // Skipping such a line as an odd one would lose its hint.
                [0x1b, ..] => return Err(Error::Styled),
                line if line.contains(&b'\r') => return Err(Error::BareCr),
                _ if count == 0 => {}
                header => head.extend(header.iter().chain(b"\n")),
            }
            count += 1;
        }
        head.push(b'\n');

        let mut slots = vec![httparse::EMPTY_HEADER; count];
        let mut parsed = httparse::Response::new(&mut slots);
        httparse::ParserConfig::default()
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_space_before_first_header_name(true)
            .allow_spaces_after_header_name_in_responses(true)
            .ignore_invalid_headers_in_responses(true)
            .parse_response(&mut parsed, &head)
            .map_err(Error::Headers)?;
        let headers = parsed
            .headers
            .iter()
            .map(|header| (header.name.into(), unfold(header.value)))
            .collect();
        let opens_tunnel = status < 300 && reason.eq_ignore_ascii_case(b"connection established");
        Ok(Self { status, headers, body, redirected: None, opens_tunnel })
    }

    /// As `redirected`, for whatever comes after this response.
    pub fn redirected_so_far(&self) -> Option<u16> {
        [303, 302, 301, 307, 308]
            .into_iter()
            .find(|&it| it == self.status || Some(it) == self.redirected)
    }

    /// The rest of the input from the next response, unless all that follows this head is its body.
    fn successor(&self) -> Option<&'a [u8]> {
        let length =
            self.header("content-length").and_then(|text| str::from_utf8(text).ok()?.parse().ok());
        // curl prints no body for a response that it goes on to act on.
        let may_be_acted_on = match self.status {
            ..200 | 300..=399 | 407 | 417 => true,
            401 => self.header("www-authenticate").is_some(),
            // Some proxies answer CONNECT with a plain `200 OK`, and may even call it chunked.
            200..300 => {
                self.opens_tunnel || (length.is_none() && self.header("content-type").is_none())
            }
            _ => false,
        };
        let at_once = may_be_acted_on.then_some(self.body);
        // `curl --retry` prints each response whole.
        let after_the_body = length.and_then(|length: usize| self.body.get(length..));
        (at_once.into_iter().chain(after_the_body))
            .find(|rest| status_line(rest.trim_ascii_start()).is_some())
    }

    fn header(&self, name: &str) -> Option<&[u8]> {
        let found = self.headers.iter().find(|(candidate, _)| candidate.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.as_slice())
    }
}

/// The status and the reason phrase, if the text starts with a status line.
fn status_line(text: &[u8]) -> Option<(u16, &[u8])> {
    let line = text.strip_prefix(b"HTTP/")?.split(|&byte| byte == b'\n').next()?;
    let (version, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace)?);
    let (code, reason) = rest.trim_ascii_start().split_at_checked(3)?;
    let status = str::from_utf8(code).ok()?.parse().ok().filter(|&status| status >= 100)?;
    let is_version = matches!(version, [b'0'..=b'9'] | [b'0'..=b'9', b'.', b'0'..=b'9']);
    (is_version && reason.first().is_none_or(u8::is_ascii_whitespace))
        .then(|| (status, reason.trim_ascii()))
}

/// Joins the lines of a folded value with one blank.
fn unfold(value: &[u8]) -> Vec<u8> {
    value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b' ')
}
