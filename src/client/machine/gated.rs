//! Polling a call that must also pass an outer gate before each send.

use super::Machine;
use crate::Retrier;
use crate::base::step::Step;
use crate::base::time::Now;
use crate::limits::Obstacle;

impl Machine<&Retrier> {
    /// Like [`poll`](Self::poll), but in place of a send it keeps the call's place, and says how
    /// many calls are ahead of it. Then poll to take the send, or [`defer`](Self::defer) it.
    pub(crate) fn poll_ready(&mut self, now: Now) -> Result<usize, Step> {
        let now = now.advance(&mut self.clock);
        if let Some(step) = self.settled_step(now) {
            return Err(step);
        }
        self.admit(now, false).map_err(|refusal| self.refused(refusal))?;
        Ok(self.retrier.lock().queue.ahead_of(&self.waiter.place, self.clock))
    }

    /// Treats the gate's obstacle like one of the key's own.
    pub(crate) fn defer(&mut self, obstacle: Obstacle, now: Now) -> Step {
        let now = now.advance(&mut self.clock);
        self.settled_step(now).unwrap_or_else(|| {
            let policy = self.retrier.policy().settings();
            let refusal = self.retrier.lock().refuse(
                policy,
                &self.terms,
                &mut self.waiter,
                obstacle,
                now.tick,
            );
            self.refused(refusal)
        })
    }
}
