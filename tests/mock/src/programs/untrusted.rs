//! A TLS server whose certificate nobody trusts. The `openssl` command keeps TLS out of the build.

use std::io;

use super::Program;

const SCRIPT: &str = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj /CN=localhost -keyout key.pem -out certificate.pem &&
    exec openssl s_server -accept 127.0.0.1:0 -key key.pem -cert certificate.pem -no_dhe -www";

pub(crate) struct Untrusted {
    pub url: String,
    _program: Program,
}

impl Untrusted {
    pub fn start() -> io::Result<Self> {
        let program = Program::start(SCRIPT, &[])?;
        let address = || {
            let output = program.read("output");
            Some(output.split_once("ACCEPT ")?.1.split_once('\n')?.0.to_string())
        };
        program.wait_until(|| address().is_some())?;
        Ok(Self { url: format!("https://{}", address().unwrap_or_default()), _program: program })
    }
}
