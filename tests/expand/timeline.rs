//! The capture timeline, rule by rule and to the millisecond.

use std::time::Duration;

use quickcheck::{Gen, QuickCheck};
use redial::Now;
use redial::expand::CaptureEvent::{self, *};
use redial::expand::CaptureState::{self, *};
use redial::expand::{CaptureTimeout, CaptureTimes, Timeline};
use serde_json::{Value, json};

const EVENTS: [CaptureEvent; 6] =
    [WorkerStarted, WorkerLost, Result, ClassifiedQueueOnly, ClassifiedOther, ClassificationFailed];
const CLASSIFICATIONS: [CaptureEvent; 3] =
    [ClassifiedQueueOnly, ClassifiedOther, ClassificationFailed];

fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// The epoch is not the clock's origin, so that the two can't be confused.
fn at(since_epoch: u64) -> Now {
    Now::from_nanos(0, 0) + ms(7_000 + since_epoch)
}

fn after(mut timeline: Timeline, events: &[(u64, CaptureEvent)]) -> Timeline {
    events.iter().for_each(|&(stamp, event)| timeline.handle(event, at(stamp)));
    timeline
}

fn synchronous(events: &[(u64, CaptureEvent)]) -> Timeline {
    after(Timeline::synchronous(CaptureTimes::default(), at(0)), events)
}

fn batched(events: &[(u64, CaptureEvent)]) -> Timeline {
    after(Timeline::batched(CaptureTimes::default(), at(0)), events)
}

#[track_caller]
fn timeout(state: CaptureState) -> CaptureTimeout {
    let TimedOut(timeout) = state else { panic!("not timed out: {state:?}") };
    timeout
}

/// The status at the time of the last event.
#[track_caller]
fn status(mut timeline: Timeline) -> u16 {
    timeout(timeline.poll(at(0))).status()
}

#[test]
fn starts_losses_and_reassignments_never_move_the_epoch() {
    let events = [(10_000, WorkerStarted), (90_000, WorkerLost), (149_000, WorkerStarted)];
    for mut timeline in [synchronous(&events), batched(&events)] {
        assert_eq!(timeline.poll(at(149_999)), Capturing { delay: ms(1) });
    }
    assert_eq!(synchronous(&events).poll(at(154_999)), Classifying { delay: ms(1) });
    assert_eq!(timeout(synchronous(&events).poll(at(155_000))).status(), 504);
    assert_eq!(timeout(batched(&events).poll(at(150_000))).status(), 504);
}

#[test]
fn a_timeout_carries_the_configured_time_and_only_a_529_carries_retry_after() {
    let capacity = timeout(synchronous(&[(153_000, ClassifiedQueueOnly)]).poll(at(153_000)));
    let capture = timeout(synchronous(&[(140_000, WorkerStarted)]).poll(at(170_000)));
    for (timeout, status, tag, retry_after) in [
        (capacity, 529, "FetchCapacityTimeout", Some(ms(5_000))),
        (capture, 504, "FetchCaptureTimeout", None),
    ] {
        assert_eq!((timeout.status(), timeout.tag()), (status, tag));
        assert_eq!((timeout.timeout_ms(), timeout.retry_after()), (150_000, retry_after));
        let body: Value = serde_json::from_str(&timeout.body("a\"b")).unwrap();
        assert_eq!(body, json!({"_tag": tag, "url": "a\"b", "timeoutMs": 150_000}));
    }
}

#[test]
fn the_instant_of_150_seconds_is_already_expiry() {
    let mut timeline = synchronous(&[]);
    assert_eq!(timeline.poll(at(0)), Capturing { delay: ms(150_000) });
    assert_eq!(timeline.poll(at(149_999)), Capturing { delay: ms(1) });
    assert_eq!(timeline.poll(at(150_000)), Classifying { delay: ms(5_000) });
}

#[test]
fn an_event_stamped_exactly_155_seconds_still_counts() {
    assert_eq!(synchronous(&[(155_000, WorkerLost), (155_000, Result)]).poll(at(155_000)), Done);
    assert_eq!(status(synchronous(&[(155_000, ClassifiedQueueOnly)])), 529);
}

#[test]
fn a_result_wins_until_the_timeout_is_issued() {
    for stamp in [0, 149_999, 150_000, 154_999] {
        let mut timeline = synchronous(&[(0, WorkerStarted)]);
        timeline.poll(at(stamp));
        assert_eq!(after(timeline, &[(stamp, Result)]).poll(at(200_000)), Done, "{stamp}");
    }
    assert_eq!(status(synchronous(&[(151_000, ClassifiedOther), (151_000, Result)])), 504);
    assert_eq!(status(synchronous(&[(151_000, ClassifiedQueueOnly), (151_001, Result)])), 529);

    let mut issued = synchronous(&[]);
    issued.poll(at(155_000));
    assert_eq!(status(after(issued, &[(155_000, Result)])), 504);
}

#[test]
fn a_classification_counts_from_150_seconds() {
    for event in CLASSIFICATIONS {
        let mut early = synchronous(&[(149_999, event)]);
        assert_eq!(early.poll(at(150_000)), Classifying { delay: ms(5_000) });
        assert!(matches!(synchronous(&[(150_000, event)]).poll(at(150_000)), TimedOut(_)));
    }
}

#[test]
fn queue_only_gives_529_unless_a_worker_ever_started_before_150_seconds() {
    let classified = (151_000, ClassifiedQueueOnly);
    assert_eq!(status(synchronous(&[classified])), 529);
    assert_eq!(status(synchronous(&[(150_000, WorkerStarted), classified])), 529);
    assert_eq!(status(synchronous(&[(149_999, WorkerStarted), classified])), 504);
    assert_eq!(status(synchronous(&[(1, WorkerStarted), (2, WorkerLost), classified])), 504);
}

#[test]
fn any_other_answer_or_a_failed_classification_gives_504() {
    assert_eq!(status(synchronous(&[(150_000, ClassifiedOther)])), 504);
    assert_eq!(status(synchronous(&[(150_000, ClassificationFailed)])), 504);
}

#[test]
fn the_instant_of_155_seconds_gives_504_before_any_later_event() {
    assert_eq!(synchronous(&[]).poll(at(154_999)), Classifying { delay: ms(1) });
    assert_eq!(timeout(synchronous(&[]).poll(at(155_000))).status(), 504);
    for event in EVENTS {
        assert_eq!(status(synchronous(&[(155_001, event)])), 504, "{event:?}");
    }
}

#[test]
fn a_batched_item_runs_from_its_dispatch_and_has_no_classification() {
    let mut late = Timeline::batched(CaptureTimes::default(), at(60_000));
    assert_eq!(late.poll(at(209_999)), Capturing { delay: ms(1) });
    for event in CLASSIFICATIONS {
        assert_eq!(batched(&[(151_000, event)]).poll(at(151_000)), Pending);
    }
}

#[test]
fn a_child_that_first_starts_after_expiry_gives_529() {
    for stamp in [150_000, 155_001, 3_600_000] {
        assert_eq!(status(batched(&[(stamp, WorkerStarted), (stamp, Result)])), 529);
    }
}

#[test]
fn once_a_child_has_started_expiry_gives_504_whatever_follows() {
    let started = (149_999, WorkerStarted);
    assert_eq!(batched(&[started, (149_999, Result)]).poll(at(150_000)), Done);
    assert_eq!(timeout(batched(&[started]).poll(at(150_000))).status(), 504);
    for event in EVENTS {
        assert_eq!(status(batched(&[started, (149_999, WorkerLost), (150_000, event)])), 504);
    }
}

#[test]
fn while_no_child_has_started_the_item_is_pending() {
    let mut timeline = batched(&[]);
    for now in [150_000, 155_000, 86_400_000] {
        assert_eq!(timeline.poll(at(now)), Pending);
    }
}

#[test]
fn a_late_result_is_no_proof_of_a_queue_only_timeout() {
    assert_eq!(status(batched(&[(150_000, Result)])), 504);
}

#[test]
fn a_start_that_is_reported_late_counts_by_its_stamp() {
    for mut timeline in [synchronous(&[]), batched(&[])] {
        timeline.poll(at(151_000));
        let events = [(149_999, WorkerStarted), (151_000, ClassifiedQueueOnly)];
        assert_eq!(status(after(timeline, &events)), 504);
    }
}

#[test]
fn the_times_are_configurable() {
    let times = CaptureTimes { work: ms(300), classification: ms(10) };
    let mut timeline = Timeline::synchronous(times, at(0));
    assert_eq!(timeline.poll(at(300)), Classifying { delay: ms(10) });
    assert_eq!(timeout(timeline.poll(at(310))).timeout_ms(), 300);

    let endless = CaptureTimes { work: Duration::MAX, classification: Duration::MAX };
    let last = Now::from_nanos(u64::MAX, 0);
    assert!(matches!(Timeline::synchronous(endless, last).poll(last), Capturing { .. }));
}

#[test]
fn in_any_order_an_end_is_final_and_a_529_means_no_start_in_time() {
    fn holds(is_batched: bool, inputs: Vec<(u8, u8)>) -> bool {
        let mut timeline = if is_batched { batched(&[]) } else { synchronous(&[]) };
        let (mut end, mut started) = (None, false);
        inputs.into_iter().all(|(event, stamp)| {
            let event = EVENTS[usize::from(event) % EVENTS.len()];
            let stamp = 145_000 + u64::from(stamp % 12) * 1_000;
            started |= end.is_none() && event == WorkerStarted && stamp < 150_000;
            timeline.handle(event, at(stamp));
            match timeline.poll(at(stamp)) {
                TimedOut(timeout) if started && timeout.status() == 529 => false,
                state @ (Done | TimedOut(_)) => *end.get_or_insert(state) == state,
                _ => end.is_none(),
            }
        })
    }
    let mut check = QuickCheck::new().rng(Gen::from_size_and_seed(12, 1)).tests(2_000);
    check.quickcheck(holds as fn(_, _) -> _);
}
