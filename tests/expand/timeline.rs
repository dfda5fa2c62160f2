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

fn ms(ms: u64) -> Duration {
    Duration::from_millis(ms)
}

/// The epoch is not the clock's origin, so that the two can't be confused.
fn at(since_epoch: u64) -> Now {
    Now::from_nanos(0, 0) + ms(7_000 + since_epoch)
}

type Events<'a> = &'a [(u64, CaptureEvent)];

fn after(mut timeline: Timeline, events: Events<'_>) -> Timeline {
    events.iter().for_each(|&(stamp, event)| timeline.handle(event, at(stamp)));
    timeline
}

fn synchronous(events: Events<'_>) -> Timeline {
    after(Timeline::synchronous(CaptureTimes::default(), at(0)), events)
}

fn batched(events: Events<'_>) -> Timeline {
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
fn a_fetch_expires_at_150_seconds_and_times_out_at_155_whatever_its_workers_do() {
    let workers = [(10_000, WorkerStarted), (90_000, WorkerLost), (149_000, WorkerStarted)];
    for mut timeline in [synchronous(&[]), synchronous(&workers)] {
        assert_eq!(timeline.poll(at(149_999)), Capturing { delay: ms(1) });
        assert_eq!(timeline.poll(at(150_000)), Classifying { delay: ms(5_000) });
        assert_eq!(timeline.poll(at(154_999)), Classifying { delay: ms(1) });
        assert_eq!(timeout(timeline.poll(at(155_000))).status(), 504);
        assert_eq!(status(after(timeline, &[(155_000, Result)])), 504, "it has been issued");
    }
    assert_eq!(batched(&workers).poll(at(149_999)), Capturing { delay: ms(1) });
    assert_eq!(timeout(batched(&workers).poll(at(150_000))).status(), 504);
}

#[test]
fn a_timeout_carries_the_configured_time_and_only_a_529_carries_retry_after() {
    for (event, status, tag, retry_after) in [
        (ClassifiedQueueOnly, 529, "FetchCapacityTimeout", Some(ms(5_000))),
        (ClassifiedOther, 504, "FetchCaptureTimeout", None),
        (ClassificationFailed, 504, "FetchCaptureTimeout", None),
    ] {
        let timeout = timeout(synchronous(&[(150_000, event)]).poll(at(150_000)));
        assert_eq!((timeout.status(), timeout.tag()), (status, tag));
        assert_eq!((timeout.timeout_ms(), timeout.retry_after()), (150_000, retry_after));
        let body: Value = serde_json::from_str(&timeout.body("a\"b")).unwrap();
        assert_eq!(body, json!({"_tag": tag, "url": "a\"b", "timeoutMs": 150_000}));

        // A classification is ignored before expiry, and for a batched item.
        let mut early = synchronous(&[(149_999, event)]);
        assert_eq!(early.poll(at(150_000)), Classifying { delay: ms(5_000) });
        assert_eq!(batched(&[(151_000, event)]).poll(at(86_400_000)), Pending);
    }
}

#[test]
fn a_result_wins_until_the_timeout_is_issued_and_nothing_counts_after_155_seconds() {
    for stamp in [0, 149_999, 150_000, 155_000] {
        let mut timeline = synchronous(&[(0, WorkerStarted), (stamp, WorkerLost), (stamp, Result)]);
        assert_eq!(timeline.poll(at(200_000)), Done, "{stamp}");
    }
    assert_eq!(status(synchronous(&[(151_000, ClassifiedOther), (151_000, Result)])), 504);
    assert_eq!(status(synchronous(&[(155_000, ClassifiedQueueOnly), (155_000, Result)])), 529);
    for event in EVENTS {
        assert_eq!(status(synchronous(&[(155_001, event)])), 504, "{event:?}");
    }
}

#[test]
fn queue_only_gives_529_unless_a_worker_started_before_150_seconds_even_if_reported_late() {
    for (start, expected) in [(150_000, 529), (149_999, 504), (1, 504)] {
        for mut timeline in [synchronous(&[]), batched(&[])] {
            timeline.poll(at(151_000));
            let events =
                [(start, WorkerStarted), (start, WorkerLost), (151_000, ClassifiedQueueOnly)];
            assert_eq!(status(after(timeline, &events)), expected);
        }
    }
}

#[test]
fn a_batched_item_gives_529_only_if_its_first_child_starts_after_expiry() {
    for stamp in [150_000, 155_001, 3_600_000] {
        assert_eq!(status(batched(&[(stamp, WorkerStarted), (stamp, Result)])), 529);
    }
    assert_eq!(status(batched(&[(150_000, Result)])), 504);
    let started = (149_999, WorkerStarted);
    assert_eq!(batched(&[started, (149_999, Result)]).poll(at(150_000)), Done);
    for event in EVENTS {
        assert_eq!(status(batched(&[started, (149_999, WorkerLost), (150_000, event)])), 504);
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
