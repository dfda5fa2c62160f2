//! The slots that attempts hold while the server may be at work on them.
//!
//! Every slot has an end, so a call that is forgotten can't keep one for ever.

use smallvec::SmallVec;

use super::Wait;
use crate::base::time::{MILLISECOND, NEVER, Nanos, SECOND, Tick};
use crate::base::wait::WaitReason;
use crate::decide::Demand;

/// Ended slots are looked for no more often than this, since that visits every slot.
const SWEEP: Nanos = 100 * MILLISECOND;

/// Names a slot until it is freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Slot {
    index: u32,
    serial: u32,
}

/// The scope and the route that count a slot among their calls in flight.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    pub scope: u64,
    pub route: u32,
}

impl From<&Demand> for Owner {
    #[inline]
    fn from(demand: &Demand) -> Self {
        Self { scope: demand.scope, route: demand.path.route }
    }
}

#[derive(Clone, Copy, Debug)]
enum Entry {
    Taken { serial: u32, owner: Owner, until: Tick },
    Free { next: u32 },
}

#[derive(Debug)]
pub(crate) struct Flights {
    entries: SmallVec<[Entry; 2]>,
    /// The first of the chain of free entries, which ends at the length.
    free: u32,
    taken: u32,
    serial: u32,
    /// No slot ends before this.
    pub sweep_at: Tick,
    /// A running mean of the time for which a success holds its slot.
    usual: Option<Nanos>,
}

impl Default for Flights {
    fn default() -> Self {
        Self {
            entries: SmallVec::new(),
            free: 0,
            taken: 0,
            serial: 0,
            sweep_at: NEVER,
            usual: None,
        }
    }
}

impl Flights {
    pub(crate) fn count(&self) -> u32 {
        self.taken
    }

    #[inline]
    pub(crate) fn take(&mut self, owner: Owner, until: Tick) -> Slot {
        self.serial = self.serial.wrapping_add(1);
        let slot = Slot { index: self.free, serial: self.serial };
        let entry = Entry::Taken { serial: slot.serial, owner, until };
        match self.entries.get_mut(slot.index as usize) {
            Some(reused @ &mut Entry::Free { next }) => (*reused, self.free) = (entry, next),
            _ => {
                self.entries.push(entry);
                self.free += 1;
            }
        }
        self.taken += 1;
        self.sweep_at = self.sweep_at.min(until);
        slot
    }

    /// Moves a slot's end. False if it has already ended.
    pub(crate) fn keep_until(&mut self, slot: Slot, end: Tick) -> bool {
        match self.entries.get_mut(slot.index as usize) {
            Some(Entry::Taken { serial, until, .. }) if *serial == slot.serial => {
                (*until, self.sweep_at) = (end, self.sweep_at.min(end));
                true
            }
            _ => false,
        }
    }

    /// False if the slot has already ended.
    #[inline]
    pub(crate) fn free(&mut self, slot: Slot) -> bool {
        match self.entries.get_mut(slot.index as usize) {
            Some(entry @ &mut Entry::Taken { serial, .. }) if serial == slot.serial => {
                (*entry, self.free) = (Entry::Free { next: self.free }, slot.index);
                self.taken -= 1;
            }
            _ => return false,
        }
        if self.taken == 0 {
            self.sweep_at = NEVER;
            if self.entries.spilled() {
                (self.entries, self.free) = (SmallVec::new(), 0);
            }
        }
        true
    }

    /// Frees the slots that have ended, and names the owner of each.
    pub(crate) fn sweep(&mut self, now: Tick, mut ended: impl FnMut(Owner)) {
        if now < self.sweep_at {
            return;
        }
        let mut next = NEVER;
        for index in 0..self.entries.len() {
            match self.entries.get(index) {
                Some(&Entry::Taken { serial, owner, until }) if until <= now => {
                    self.free(Slot { index: index as u32, serial });
                    ended(owner);
                }
                Some(&Entry::Taken { until, .. }) => next = next.min(until),
                _ => {}
            }
        }
        self.sweep_at = next.max(now + SWEEP);
    }

    pub(crate) fn note_success(&mut self, took: Nanos) {
        self.usual = Some(self.usual.map_or(took, |usual| usual - usual / 8 + took / 8));
    }

    /// The wait until `wanted` slots, those in use included, have had their turn under `cap`.
    pub(crate) fn wait(
        &self,
        wanted: u64,
        cap: u32,
        reason: WaitReason,
        now: Tick,
    ) -> Option<Wait> {
        let excess = wanted.checked_sub(cap.into()).filter(|&excess| excess > 0)?;
        let expected = self.usual.unwrap_or(SECOND).saturating_mul(excess) / u64::from(cap.max(1));
        Wait::for_reply(expected, self.sweep_at.saturating_sub(now), reason)
    }
}
