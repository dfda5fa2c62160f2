//! The retry budget, which keeps retries from multiplying an outage.

use crate::base::time::Tick;
use crate::policy::BudgetSettings;

/// Tokens are counted in millionths, so that ten tenths make a whole one.
const TOKEN: u64 = 1_000_000;

/// The default is full.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Budget {
    spent: u64,
    /// Since when the next token has been on its way.
    pub refilling_since: Tick,
}

impl Budget {
    pub(crate) fn restored(spent: f64, refilling_since: Tick, policy: BudgetSettings) -> Self {
        Self { spent: millionths(spent.min(policy.retries.into())), refilling_since }
    }

    pub(crate) fn spent(&self) -> f64 {
        self.spent as f64 / TOKEN as f64
    }

    /// Takes a token for a retry, if there is one. It may borrow against the successes of so many
    /// calls `in_flight`, apart from those that may be retries themselves.
    pub(crate) fn take(&mut self, in_flight: u32, policy: BudgetSettings, now: Tick) -> bool {
        self.refill(policy, now);
        let first_attempts = u64::from(in_flight).saturating_sub(self.spent / TOKEN);
        let credit = first_attempts * millionths(policy.per_success.min(1.0));
        let is_affordable = self.spent + TOKEN <= u64::from(policy.retries) * TOKEN + credit;
        self.spent += u64::from(is_affordable) * TOKEN;
        is_affordable
    }

    /// Credits a call that ended done, whose last retry may have taken a token.
    pub(crate) fn reward(&mut self, took_token: bool, policy: BudgetSettings) {
        let reward = millionths(policy.per_success) + u64::from(took_token) * TOKEN;
        self.spent = self.spent.saturating_sub(reward);
    }

    pub(crate) fn refill(&mut self, policy: BudgetSettings, now: Tick) {
        if self.spent > 0 {
            let tokens = now.saturating_sub(self.refilling_since) / policy.refill;
            self.spent = self.spent.saturating_sub(tokens.saturating_mul(TOKEN));
            self.refilling_since += tokens * policy.refill;
        }
        if self.spent == 0 {
            self.refilling_since = now;
        }
    }
}

fn millionths(tokens: f64) -> u64 {
    (tokens * TOKEN as f64 + 0.5) as u64
}
