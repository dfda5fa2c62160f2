//! The retry budget, which keeps retries from multiplying an outage.

use crate::base::time::Tick;
use crate::policy::BudgetSettings;

/// Tokens are counted in millionths, so that ten tenths make a whole one.
const TOKEN: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    settings: BudgetSettings,
    per_success: u64,
    spent: u64,
    /// Since when the next token has been on its way.
    pub refilling_since: Tick,
}

impl Budget {
    pub(crate) fn new(settings: BudgetSettings) -> Self {
        Self {
            settings,
            per_success: millionths(settings.per_success),
            spent: 0,
            refilling_since: 0,
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.spent == 0
    }

    pub(crate) fn tokens(&mut self, now: Tick) -> f64 {
        self.refill(now);
        (self.capacity() - self.spent) as f64 / TOKEN as f64
    }

    /// Takes a token for a retry, if there is one.
    pub(crate) fn take(&mut self, now: Tick) -> bool {
        self.refill(now);
        let affordable = self.spent + TOKEN <= self.capacity();
        if affordable {
            self.spent += TOKEN;
        }
        affordable
    }

    /// Credits a call that ended done, whose last retry may have taken a token.
    pub(crate) fn reward(&mut self, took_token: bool) {
        self.spent = self.spent.saturating_sub(self.per_success + u64::from(took_token) * TOKEN);
    }

    pub(crate) fn spent_tokens(&self) -> f64 {
        self.spent as f64 / TOKEN as f64
    }

    pub(crate) fn set_spent_tokens(&mut self, tokens: f64) {
        self.spent = millionths(tokens).min(self.capacity());
    }

    fn capacity(&self) -> u64 {
        u64::from(self.settings.retries) * TOKEN
    }

    fn refill(&mut self, now: Tick) {
        if !self.is_full() {
            let tokens = now.saturating_sub(self.refilling_since) / self.settings.refill;
            self.spent = self.spent.saturating_sub(tokens.saturating_mul(TOKEN));
            self.refilling_since += tokens * self.settings.refill;
        }
        if self.is_full() {
            self.refilling_since = now;
        }
    }
}

fn millionths(tokens: f64) -> u64 {
    (tokens * TOKEN as f64).round() as u64
}
