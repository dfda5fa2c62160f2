//! One case in play: its servers, what reaches them, and what the player reports.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

use serde_json::Value;
use socket2::Socket;

use super::table::Case;
use crate::programs::{Nginx, Untrusted, eventually};
use crate::request::Request;
use crate::script::{Arrival, Script};
use crate::server::{Server, reserve_port};
use crate::step::Step;

/// The path that warms a connection.
pub(super) const WARM: &str = "/warm";
/// Long enough that, as a rule, calls which start together take a connection each.
const WARM_MS: u64 = 100;
/// Stands before a path at the second origin.
const OTHER: &str = "other";

pub(super) struct Stage {
    pub name: String,
    pub case: Case,
    pub own: Server,
    pub nginx: Option<Nginx>,
    pub record: Arc<Mutex<Record>>,
    _others: (Server, Socket, Option<Untrusted>),
}

#[derive(Default)]
pub(super) struct Record {
    scripts: HashMap<String, Script>,
    pub warm_connection: u64,
    pub visits: Vec<Visit>,
    pub reports: Vec<Report>,
}

pub(super) struct Visit {
    pub is_foreign: bool,
    pub arrival: Arrival,
    pub answer: Step,
}

pub(super) struct Report {
    pub facts: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Visit {
    /// As a case's `arrivals` has it.
    pub fn label(&self) -> String {
        let origin = if self.is_foreign { OTHER } else { "" };
        format!("{} {origin}{}", self.arrival.method, self.arrival.target)
    }
}

impl Stage {
    pub fn set(name: &str, case: &Value) -> io::Result<Self> {
        let (record, started) = (Arc::<Mutex<Record>>::default(), Instant::now());
        let origin = |is_foreign| {
            let record = Arc::clone(&record);
            Server::start(move |request| {
                record.lock().unwrap().answer(request, is_foreign, started.elapsed())
            })
        };
        let (own, other, (closed, closed_address)) =
            (origin(false)?, origin(true)?, reserve_port()?);

        let mut text = case.to_string();
        let nginx = text.contains("{nginx}").then(Nginx::start).transpose()?;
        let untrusted = text.contains("{untrusted}").then(Untrusted::start).transpose()?;
        for (word, url) in [
            ("{own}", Some(own.url())),
            ("{other}", Some(other.url())),
            ("{closed}", Some(format!("http://{closed_address}"))),
            ("{ftp}", Some(format!("ftp://{closed_address}"))),
            ("{nginx}", nginx.as_ref().map(Nginx::http2_url)),
            ("{untrusted}", untrusted.as_ref().map(|it| it.url.clone())),
        ] {
            text = text.replace(word, &url.unwrap_or_default());
        }
        let case: Case = serde_json::from_str(&text)?;

        for (path, steps) in &case.replies {
            let script = Script { steps: steps.clone(), ..Script::default() };
            record.lock().unwrap().scripts.insert(path.clone(), script);
        }
        let _others = (other, closed, untrusted);
        Ok(Self { name: name.into(), case, own, nginx, record, _others })
    }

    pub fn report(&self, request: &Request) {
        let report = Report { facts: request.query().collect(), body: request.body.clone() };
        self.record.lock().unwrap().reports.push(report);
    }

    /// Returns once the call has arrived and, as a rule, has had any reply that it is to get.
    pub fn await_arrival(&self) {
        eventually(|| !self.record.lock().unwrap().visits.is_empty());
        thread::sleep(Duration::from_millis(200));
    }
}

impl Record {
    fn answer(&mut self, request: &Request, is_foreign: bool, now: Duration) -> Step {
        if request.path() == WARM {
            self.warm_connection = request.connection;
            let mut step = Step::text(200, "warm");
            step.delay_ms = WARM_MS;
            return step;
        }
        let path = format!("{}{}", if is_foreign { OTHER } else { "" }, request.path());
        let answer = match self.scripts.get_mut(&path) {
            Some(script) => script.answer(request, now),
            None => Step::text(200, format!("the body of {path}")),
        };
        let arrival = Arrival::new(request, &answer, now);
        self.visits.push(Visit { is_foreign, arrival, answer: answer.clone() });
        answer
    }
}
