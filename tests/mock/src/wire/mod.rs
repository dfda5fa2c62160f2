//! Runs the table of wire cases for a player in any language. See `tests/wire/README.md`.

mod judge;
mod orders;
mod stage;
mod table;

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use self::stage::Stage;
use crate::request::Request;
use crate::step::Step;

#[derive(Default)]
pub(crate) struct Referee {
    started: AtomicU64,
    /// The cases that await their verdict, by serial number.
    playing: Mutex<HashMap<String, Arc<Stage>>>,
}

impl Referee {
    /// `path` is what follows `/wire/`.
    pub fn answer(&self, request: &Request, path: &str) -> io::Result<Step> {
        let lines = match (request.method.as_str(), &path.split('/').collect::<Vec<_>>()[..]) {
            ("GET", [driver]) => table::load(driver)?.into_keys().collect(),
            ("POST", [driver, name]) => self.start(driver, name, &request.origin())?,
            // A warm-up shows in the connection that the call arrives on.
            ("POST", ["play", _, "warmed"]) => Vec::new(),
            ("POST", ["play", number, "report"]) => {
                self.stage(number)?.report(request);
                Vec::new()
            }
            ("GET", ["play", number, "arrived"]) => {
                self.stage(number)?.await_arrival();
                Vec::new()
            }
            ("GET", ["play", number, "verdict"]) => {
                let verdict = judge::judge(&*self.stage(number)?);
                let _ended = self.playing.lock().unwrap().remove(*number);
                return Ok(verdict.map_or_else(|it| Step::text(417, it), |()| Step::default()));
            }
            _ => return Err(not_found("route", path)),
        };
        Ok(Step::text(200, lines.into_iter().map(|line| line + "\n").collect::<String>()))
    }

    fn start(&self, driver: &str, name: &str, origin: &str) -> io::Result<Vec<String>> {
        let case = table::load(driver)?.remove(name).ok_or_else(|| not_found("case", name))?;
        let stage = Stage::set(name, &case)?;
        let number = self.started.fetch_add(1, Ordering::Relaxed).to_string();
        let orders = orders::orders(&stage, &format!("{origin}/wire/play/{number}"));
        self.playing.lock().unwrap().insert(number, Arc::new(stage));
        Ok(orders)
    }

    fn stage(&self, number: &str) -> io::Result<Arc<Stage>> {
        self.playing.lock().unwrap().get(number).cloned().ok_or_else(|| not_found("play", number))
    }
}

fn not_found(what: &str, name: &str) -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, format!("the wire table has no {what} {name:?}"))
}
