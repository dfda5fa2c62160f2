//! From keys to the one thread that a process has for each store.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::task::{Wake, Waker};

use super::health::Changes;
use super::replica::Replica;
use super::store::Store;
use super::worker::{Errand, Worker};
use super::{FleetError, TIMEOUT};
use crate::client::share::{Fleet, WeakRetrier};
use crate::driver::{now, seed};
use crate::{Now, Retrier};

/// The thread ends when the last key that has this is dropped.
type Link = Arc<Sender<Errand>>;

/// By URL and process id, since a forked child has no threads.
type Links = Vec<((String, u32), Weak<Sender<Errand>>)>;

/// One driver's name in one store.
pub(super) struct Name {
    text: String,
    link: Link,
    pub changes: Changes,
    /// How many of its keys' errands are under way.
    pub errands: AtomicUsize,
    own_seat: OnceLock<Weak<Seat>>,
}

/// One key's place in its fleet.
pub(super) struct Seat {
    pub id: u64,
    pub name: Arc<Name>,
    pub key: WeakRetrier,
    /// Only the thread locks it.
    pub replica: Mutex<Replica>,
}

/// What a driver holds of its fleet.
pub(in crate::driver) struct Member {
    name: Arc<Name>,
    /// Keeps the key until the last of its news has gone.
    _key: Retrier,
}

impl Member {
    pub(super) fn join(retrier: &Retrier, url: &str, name: &str) -> Result<Self, FleetError> {
        let (link, changes, own_seat) = (link(url, name)?, Changes::default(), OnceLock::new());
        let name = Arc::new(Name { text: name.into(), link, changes, errands: 0.into(), own_seat });
        retrier.join(name.clone());
        Ok(Self { name, _key: retrier.clone() })
    }

    pub(super) fn changes(&self) -> &Changes {
        &self.name.changes
    }

    pub(super) fn catch_up(&self) {
        let (done, wait) = mpsc::channel();
        if let Some(seat) = self.name.own_seat.get().and_then(Weak::upgrade) {
            seat.send_errand(Some(done));
            // It ends when the errand is dropped.
            let _ = wait.recv_timeout(TIMEOUT);
        }
    }
}

/// A program that ends on a refusal must still pause the others.
impl Drop for Member {
    fn drop(&mut self) {
        if self.name.errands.load(Ordering::SeqCst) > 0 {
            self.catch_up();
        }
    }
}

impl Fleet for Name {
    fn bell(self: Arc<Self>, key: WeakRetrier, labels: &[u64]) -> Waker {
        let id = seed();
        let replica = Mutex::new(Replica::new(id, &self.text, labels));
        let seat = Arc::new(Seat { id, name: self.clone(), key, replica });
        // The driver's own key joins first.
        self.own_seat.get_or_init(|| Arc::downgrade(&seat));
        seat.into()
    }

    fn now(&self) -> Now {
        now()
    }
}

impl Seat {
    fn send_errand(self: Arc<Self>, waiter: Option<Sender<()>>) {
        let link = self.name.link.clone();
        if let Some(errand) = Errand::new(self, waiter) {
            // If the thread is gone, calls go on once they have lost patience.
            drop(link.send(errand));
        }
    }
}

impl Wake for Seat {
    fn wake(self: Arc<Self>) {
        self.send_errand(None);
    }
}

fn link(url: &str, name: &str) -> Result<Link, FleetError> {
    static LINKS: Mutex<Links> = Mutex::new(Vec::new());
    let address = (url.to_owned(), std::process::id());
    let mut links = LINKS.lock().unwrap_or_else(PoisonError::into_inner);
    links.retain(|(_, link)| link.strong_count() > 0);
    if let Some(link) = links.iter().filter(|it| it.0 == address).find_map(|it| it.1.upgrade()) {
        return Ok(link);
    }
    let store = Store::open(url, name)?;
    let (errands, inbox) = mpsc::channel();
    let thread = std::thread::Builder::new().name("redial-fleet".into());
    thread.spawn(move || Worker::new(store).serve(&inbox)).map_err(FleetError::Thread)?;
    let link = Arc::new(errands);
    links.push((address, Arc::downgrade(&link)));
    Ok(link)
}
