//! Many members, many names, and callers that are slow to use what they are granted.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use crate::server::{Server, distant};
use redial::driver::{Failed, now};
use redial::{CallOptions, Step};

use crate::stalls::apart_from_stalls;
use crate::{Member, wait_until};

/// How many of `total` sends each member makes, when all have 16 threads that call without end.
fn shares<const N: usize>(policy: &str, round_trips_ms: [u64; N], total: usize) -> [u64; N] {
    let server = Server::start();
    let member = |ms| Member::new(&distant(&server, Duration::from_millis(ms)), policy);
    let members = round_trips_ms.map(member);
    let (sent, cancel) = (AtomicUsize::new(0), redial::driver::Cancel::new());
    let send = |_| {
        if sent.fetch_add(1, Ordering::SeqCst) >= total {
            cancel.cancel();
        }
        Ok::<_, Failed<()>>((200, (), ""))
    };
    thread::scope(|scope| {
        for member in members.iter().cycle().take(16 * N) {
            scope.spawn(|| {
                while member.driver.run_until(&cancel, CallOptions::new(), send).is_ok() {}
            });
        }
    });
    members.iter().for_each(|member| assert_eq!(member.said(), [""; 0]));
    members.map(|member| member.driver.usage().sends)
}

#[test]
fn the_farthest_member_gets_its_share() {
    for limit in
        [r#""requests": 20, "per_ms": 400"#, r#""requests": 50, "per_ms": 1000, "burst": 10"#]
    {
        apart_from_stalls(|| {
            let shares = shares(&format!(r#"{{"rate_limit": {{{limit}}}}}"#), [0, 0, 0, 80], 200);
            assert!(shares[3] >= 30, "{limit}: {shares:?}");
        });
    }
}

#[test]
fn a_grant_that_is_not_used_in_time_is_void_and_goes_back() {
    apart_from_stalls(|| {
        const POLICY: &str = r#"{"rate_limit": {"requests": 5, "per_ms": 3600000}}"#;
        let server = Server::start();
        let [dawdler, other] = [(); 2].map(|()| Member::new(&server.url(), POLICY));
        let retrier = dawdler.driver.retrier();
        let mut calls = [(); 5].map(|()| retrier.call(CallOptions::new(), now()));
        for call in &mut calls {
            call.poll(now());
            call.wake_with(std::task::Waker::noop());
        }
        // One may have been polled just as an earlier one's grant came.
        let sent = calls.iter().filter(|call| call.attempts() > 0).count();
        let mut others = 0;
        wait_until(|| {
            others += other.count_successes(CallOptions::new());
            sent + others == 5
        });
        for _ in 0..20 {
            assert!(calls.iter_mut().all(|call| !matches!(call.poll(now()), Step::Send { .. })));
            thread::sleep(Duration::from_millis(5));
        }
        assert_eq!(other.driver.usage().month_count, 5);
    });
}

#[test]
fn a_thousand_names_share_one_connection() {
    apart_from_stalls(|| {
        let server = Server::start();
        let members: Vec<_> =
            (0..1000).map(|name| Member::named(&server.url(), &name.to_string(), "{}")).collect();
        members.iter().for_each(|member| member.succeed().unwrap());
        assert!(
            members
                .iter()
                .all(|member| member.driver.usage().month_count == 1 && member.said().is_empty())
        );

        let mut store = server.connect();
        let mut clients = || {
            redis::cmd("CLIENT").arg("LIST").query::<String>(&mut store).unwrap().lines().count()
        };
        assert_eq!(clients(), 2);
        drop(members);
        wait_until(|| clients() == 1);
    });
}
