//! One call's way through the gate.

use super::{Answer, Job};
use crate::client::Machine;
use crate::decide::Ruling;
use crate::limits::Receipt;
use crate::{Now, Retrier, Step};

#[derive(Default)]
pub(in crate::driver) struct Passage {
    /// The store's answer to the call's question, until the next poll uses it.
    answer: Option<Answer>,
    /// Of the attempt in flight.
    receipt: Option<Receipt>,
    /// What the store must hear before the call goes on.
    pub news: Option<Job>,
}

impl Passage {
    /// The call's next step, or what to put to the store first.
    pub(in crate::driver) fn poll(
        &mut self,
        call: &mut Machine<&Retrier>,
        now: Now,
    ) -> Result<Step, Job> {
        if let Some(news) = self.news.take() {
            return Err(news);
        }
        self.receipt = Some(match self.answer.take() {
            None | Some(Answer::Noted | Answer::Seen { .. }) => {
                return call.poll_ready(now).map_or_else(Ok, |ahead| Err(Job::Ask { ahead }));
            }
            Some(Answer::Refused(obstacle)) => return Ok(call.defer(obstacle, now)),
            Some(Answer::Granted(receipt)) => receipt,
            Some(Answer::Unshared) => Receipt { sent: now, probe: None },
        });
        Ok(call.poll(now))
    }

    pub(in crate::driver) fn hear(&mut self, job: Job, answer: Answer) {
        self.answer = matches!(job, Job::Ask { .. }).then_some(answer);
    }

    pub(in crate::driver) fn settle(&mut self, ruling: Ruling) {
        let receipt = self.receipt.take().filter(|receipt| receipt.changes_standing(&ruling));
        self.news = receipt.map(|receipt| Job::Settle(receipt, ruling));
    }
}
