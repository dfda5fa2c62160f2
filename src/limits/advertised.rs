//! The limits that a server advertises, and which routes each of them holds.

use smallvec::{SmallVec, smallvec};

use super::counter::{Answered, Counter, UNEVEN};
use super::{Load, MANY_ROUTES, Wait, never_fits};
use crate::base::stop::Cause;
use crate::base::time::Tick;
use crate::base::wait::WaitReason;
use crate::decide::{Path, Pattern};
use crate::reply::advertised::Advertised;

const MAX_COUNTERS: usize = 8;

/// The limits that the replies of some routes carry.
#[derive(Debug)]
pub(crate) struct AdvertisedLimits {
    pub id: u32,
    /// Once there are [`MANY_ROUTES`] this is empty, and the limits hold all that `pattern` fits.
    routes: SmallVec<[u32; MANY_ROUTES]>,
    pattern: Pattern,
    pub counters: Vec<Counter>,
    /// How many replies have carried them, and the route of the last.
    pub replies: u32,
    last_route: u32,
    /// All that has been sent.
    sent: Load,
    /// The latest send, and its cost.
    latest: (Tick, u64),
}

/// Which limits a send was counted in, and all that the server will surely have seen with it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    limits: u32,
    total: Load,
}

impl AdvertisedLimits {
    /// For the route of `path`, or with none for every call.
    pub(crate) fn new(id: u32, path: Option<&Path>) -> Self {
        Self {
            id,
            routes: path.map_or(smallvec![], |path| smallvec![path.route]),
            pattern: path.map(Pattern::exactly).unwrap_or_default(),
            counters: Vec::new(),
            replies: 0,
            last_route: 0,
            sent: Load::default(),
            latest: (0, 0),
        }
    }

    pub(crate) fn is_wide(&self) -> bool {
        self.routes.is_empty()
    }

    pub(crate) fn covers(&self, path: &Path) -> bool {
        if self.is_wide() { self.pattern.fits(path) } else { self.routes.contains(&path.route) }
    }

    pub(crate) fn add_route(&mut self, path: &Path) {
        self.pattern = self.pattern.join(Pattern::exactly(path));
        if !self.is_wide() && !self.routes.contains(&path.route) {
            self.routes.push(path.route);
            if self.routes.len() == MANY_ROUTES {
                self.routes.clear();
            }
        }
    }

    /// The last route stays, since its replies say what the limits are.
    pub(crate) fn remove_route(&mut self, path: &Path) {
        if self.routes.len() > 1 {
            self.routes.retain(|route| *route != path.route);
        }
    }

    /// Whether a reply names only counters that are not among these.
    pub(crate) fn is_named_otherwise(&self, adverts: &[Advertised]) -> bool {
        let mut named = adverts.iter().filter(|advert| advert.is_named).peekable();
        named.peek().is_some() && named.all(|advert| self.counter(advert).is_none())
    }

    /// Whether a reply to a send on `path` can be about these limits. Routes often have limits that
    /// look alike, so it must also show that the other routes' sends were counted.
    pub(crate) fn agree_with(&self, adverts: &[Advertised], path: &Path, send: &Answered) -> bool {
        let is_member = self.covers(path);
        let agrees = |advert| self.counter(advert).map(|it| it.agrees(advert, send, is_member));
        is_member && (self.last_route == path.route || self.routes[..] == [path.route])
            || adverts.iter().find_map(agrees) == Some(true)
    }

    fn counter(&self, advert: &Advertised) -> Option<&Counter> {
        self.counters.iter().find(|counter| counter.id == advert.id)
    }

    /// Brings every counter up to the present, and forgets those that are out of date.
    pub(crate) fn refill(&mut self, now: Tick) {
        self.counters.retain_mut(|counter| {
            counter.refill(now);
            counter.is_current(now)
        });
    }

    /// The stop of a call whose `cost` is more than a whole limit.
    pub(crate) fn stop(&self, cost: u64, now: Tick) -> Option<Cause> {
        let never_fit = self.counters.iter().any(|counter| counter.never_fits(cost, now));
        never_fit.then(|| never_fits(WaitReason::Advertised))
    }

    /// The wait for the call `own`, as the last of `load`. Where `is_busy`, other sends may overtake
    /// it, and a margin is kept for them.
    pub(crate) fn wait(&self, own: Load, load: Load, is_busy: bool, now: Tick) -> Option<Wait> {
        let longest = |load| self.counters.iter().map(|it| it.wait(own, load, is_busy, now)).max();
        let wait = Wait::about(longest(load)?, WaitReason::Advertised)?;
        Some(Wait { least: longest(own)?, ..wait })
    }

    pub(crate) fn take(&mut self, load: Load, now: Tick) -> Tally {
        let (before, cost) = std::mem::replace(&mut self.latest, (now, load.cost));
        let overtaken = Load { calls: 0, cost: if now - before < UNEVEN { cost } else { 0 } };
        self.sent = self.sent + load;
        self.counters.iter_mut().for_each(|counter| counter.take(load));
        Tally { limits: self.id, total: self.sent - overtaken }
    }

    /// Takes a reply. For a send that these limits did not count, `send.since` is the best guess.
    pub(crate) fn record(
        &mut self,
        adverts: &[Advertised],
        path: &Path,
        mut send: Answered,
        tally: Tally,
        now: Tick,
    ) {
        (self.replies, self.last_route) = (self.replies.saturating_add(1), path.route);
        if tally.limits == self.id {
            send.since = self.sent - tally.total;
        }
        for advert in adverts.iter().filter(|advert| Counter::can_follow(advert)) {
            if self.counter(advert).is_none() && self.counters.len() < MAX_COUNTERS {
                self.counters.push(Counter::new(advert));
            }
        }
        self.counters.retain_mut(|counter| {
            counter.refill(now);
            let advert = adverts.iter().find(|it| it.id == counter.id && Counter::can_follow(it));
            advert.inspect(|advert| counter.record(advert, &send, self.sent - send.since, now));
            advert.is_some() || send.is_refused || !counter.is_old_news(now)
        });
    }
}
