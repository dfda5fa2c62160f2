//! One HTTP/2 connection (RFC 9113). It writes frames itself, since no library will put a GOAWAY
//! below a stream that it has read. It ignores flow control, so keep its replies under 64 KiB.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Mutex;
use std::thread;

use loona_hpack::{Decoder, Encoder};

use super::http1::invalid;
use super::shared::Shared;
use crate::request::Request;
use crate::step::{Fault, Sink};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const MAX_FRAME: usize = 1 << 14;

// Kinds of frame.
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

// Flags.
const ACK: u8 = 0x1;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;

struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: Vec<u8>,
}

struct Connection<'a> {
    socket: &'a TcpStream,
    /// Held for each write, so that frames stay whole and header blocks in order.
    encoder: Mutex<Encoder<'static>>,
}

pub(super) fn serve(
    server: &Shared,
    mut input: impl Read,
    socket: &TcpStream,
    number: u64,
) -> io::Result<()> {
    input.read_exact(&mut [0; PREFACE.len()])?;
    let connection = &Connection { socket, encoder: Mutex::new(Encoder::new()) };
    connection.write(SETTINGS, 0, 0, &[])?;
    let mut decoder = Decoder::new();
    let mut unfinished = HashMap::new();
    let mut last_stream = u32::MAX;
    thread::scope(|scope| {
        loop {
            let Frame { kind, flags, stream, payload } = Frame::read(&mut input)?;
            match kind {
                SETTINGS if flags & ACK == 0 => connection.write(SETTINGS, ACK, 0, &[])?,
                PING if flags & ACK == 0 => connection.write(PING, ACK, 0, &payload)?,
                HEADERS => {
                    unfinished.insert(stream, read_head(&mut decoder, flags, &payload, number)?);
                }
                DATA if !payload.is_empty() => {
                    let credit = (payload.len() as u32).to_be_bytes();
                    connection.write(WINDOW_UPDATE, 0, 0, &credit)?;
                    unfinished.entry(stream).and_modify(|it| it.body.extend(payload));
                }
                _ => {}
            }
            let ends = matches!(kind, HEADERS | DATA) && flags & END_STREAM != 0;
            if !ends || stream > last_stream {
                continue;
            }
            let request = unfinished.remove(&stream).ok_or_else(|| invalid("no such stream"))?;
            let step = (server.site)(&request);
            if let Some(Fault::GoawayBefore) = step.fault() {
                last_stream = stream.saturating_sub(2);
            }
            scope.spawn(move || {
                let (mut reply, head_only) = (Reply(connection, stream), request.method == "HEAD");
                let fault = step.play(&mut reply, head_only, |delay| server.sleep(delay))?;
                fault.map_or(Ok(()), |fault| connection.fail(server, stream, fault))
            });
        }
    })
}

fn read_head(decoder: &mut Decoder, flags: u8, block: &[u8], number: u64) -> io::Result<Request> {
    if flags & (END_HEADERS | PADDED) != END_HEADERS {
        return Err(invalid("the mock takes no padding and no CONTINUATION"));
    }
    let block = block.get(if flags & PRIORITY == 0 { 0 } else { 5 }..).unwrap_or_default();
    let mut request = Request { connection: number, ..Request::default() };
    for (name, value) in decoder.decode(block).map_err(invalid)? {
        let value = String::from_utf8_lossy(&value).into_owned();
        match &*String::from_utf8_lossy(&name) {
            ":method" => request.method = value,
            ":path" => request.target = value,
            ":authority" => request.headers.push(("host".into(), value)),
            ":scheme" => {}
            name => request.headers.push((name.into(), value)),
        }
    }
    Ok(request)
}

impl Frame {
    fn read(input: &mut impl Read) -> io::Result<Self> {
        let mut head = [0; 9];
        input.read_exact(&mut head)?;
        let [high, middle, low, kind, flags, stream @ ..] = head;
        let mut payload = vec![0; u32::from_be_bytes([0, high, middle, low]) as usize];
        input.read_exact(&mut payload)?;
        Ok(Self { kind, flags, stream: u32::from_be_bytes(stream), payload })
    }
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

impl Connection<'_> {
    fn write(&self, kind: u8, flags: u8, stream: u32, payload: &[u8]) -> io::Result<()> {
        let _turn = self.encoder.lock().unwrap();
        { self.socket }.write_all(&frame(kind, flags, stream, payload))
    }

    fn fail(&self, server: &Shared, stream: u32, fault: Fault) -> io::Result<()> {
        let reset = |code: u32| self.write(RST_STREAM, 0, stream, &code.to_be_bytes());
        let go_away = |last: u32| self.write(GOAWAY, 0, 0, &[last.to_be_bytes(), [0; 4]].concat());
        // Half a close, so that what the client has yet to read is not lost to a TCP reset.
        let close = || self.socket.shutdown(Shutdown::Write);
        match fault {
            Fault::Hang => Ok(()),
            Fault::Drop => close(),
            Fault::Die => server.stop(),
            Fault::ProtocolError => reset(0x1),
            Fault::InternalError => reset(0x2),
            Fault::RefusedStream => reset(0x7),
            Fault::Cancel => reset(0x8),
            Fault::GoawayBefore => go_away(stream.saturating_sub(2)),
            Fault::GoawayAfter => go_away(stream).and_then(|()| close()),
        }
    }
}

/// The reply on one stream.
struct Reply<'a>(&'a Connection<'a>, u32);

impl Sink for Reply<'_> {
    fn head(&mut self, status: u16, headers: &[(String, String)]) -> io::Result<()> {
        let mut fields = vec![(":status".to_string(), status.to_string())];
        fields.extend(headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone())));
        fields.retain(|(name, _)| name != "transfer-encoding");
        let mut encoder = self.0.encoder.lock().unwrap();
        let block = encoder.encode(fields.iter().map(|it| (it.0.as_bytes(), it.1.as_bytes())));
        { self.0.socket }.write_all(&frame(HEADERS, END_HEADERS, self.1, &block))
    }

    fn data(&mut self, bytes: &[u8]) -> io::Result<()> {
        bytes.chunks(MAX_FRAME).try_for_each(|piece| self.0.write(DATA, 0, self.1, piece))
    }

    fn end(&mut self) -> io::Result<()> {
        self.0.write(DATA, END_STREAM, self.1, &[])
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
