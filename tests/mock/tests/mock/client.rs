//! A client that shows every byte.

use std::io::Write;
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use redial_mock::API_KEY;

/// All that the mock answers to these requests on one connection.
pub fn exchange(url: &str, requests: &str) -> String {
    let mut stream = TcpStream::connect(url.trim().trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(requests.as_bytes()).unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    std::io::read_to_string(stream).unwrap()
}

/// The status, head and body of the answer to one request with the API's key.
pub fn ask(url: &str, line: &str, body: impl ToString) -> (u16, String, String) {
    let body = body.to_string();
    let headers = format!("x-expand-api-key: {API_KEY}\r\ncontent-length: {}", body.len());
    let answer = exchange(url, &format!("{line} HTTP/1.1\r\n{headers}\r\n\r\n{body}"));
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), head.into(), body.into())
}
