//! Which redirects are followed, and what one that is not comes to.

use redial::redirect::{MAX_HOPS, follow, is_harmless};
use redial::{CallOptions, Policy, Reply};

use crate::verdict;

const HERE: &str = "https://api.example.com/a";

fn hop(status: u16, method: &str, idempotent: bool, to: &str, hops: u32) -> &'static str {
    match follow(status, method, idempotent, HERE, to, hops).map(|it| (it.as_get, it.other_origin))
    {
        None => "no",
        Some((false, false)) => "same",
        Some((true, false)) => "get",
        Some((false, true)) => "away",
        Some((true, true)) => "get away",
    }
}

#[test]
fn by_status_method_and_origin() {
    for (status, method, idempotent, at_home, abroad) in [
        (301, "GET", true, "same", "away"),
        (302, "PUT", true, "no", "no"),
        (302, "POST", false, "no", "no"),
        (302, "GET", false, "no", "no"),
        (303, "POST", false, "get", "get away"),
        (303, "HEAD", true, "same", "away"),
        (307, "POST", false, "same", "no"),
        (308, "GET", true, "same", "away"),
        (300, "GET", true, "no", "no"),
        (304, "GET", true, "no", "no"),
    ] {
        let hops =
            [HERE, "https://other.example.com/"].map(|to| hop(status, method, idempotent, to, 0));
        assert_eq!(hops, [at_home, abroad], "{status} to a {method}");
    }
    assert_eq!(hop(302, "GET", false, HERE, 1), "same", "the GET after a 303");
    assert_eq!(
        [MAX_HOPS - 1, MAX_HOPS].map(|hops| hop(307, "GET", true, HERE, hops)),
        ["same", "no"]
    );
}

#[test]
fn what_counts_as_the_same_origin() {
    for (to, expected) in [
        ("HTTPS://API.example.com:443?x", "same"),
        ("https://user:pass@api.example.com:/b", "same"),
        ("https://api.example.com:8443/", "away"),
        ("https://api.example.com.other.test/", "away"),
        ("https://api.example.com@other.test/", "away"),
        ("https://other.test#@api.example.com/", "away"),
        ("https://other.test\\@api.example.com/", "no"),
        ("https://a@other.test@api.example.com/", "no"),
        ("https://api.example.com:99999/", "no"),
        ("http://api.example.com/", "no"),
        ("file:///a", "no"),
        ("/b", "no"),
    ] {
        assert_eq!(hop(302, "GET", true, to, 0), expected, "{to}");
    }
    assert!(follow(301, "GET", true, "http://a/", "https://a/", 0).unwrap().other_origin);
}

#[test]
fn no_credential_is_harmless() {
    assert!(is_harmless("Range") && is_harmless("user-agent"));
    for name in
        ["authorization", "cookie", "x-expand-api-key", "referer", "host", "idempotency-key"]
    {
        assert!(!is_harmless(name), "{name}");
    }
}

#[test]
fn one_that_is_not_followed_is_no_success() {
    for name in Policy::builtin_names() {
        let judge = |idempotent, status| {
            let options = CallOptions::new().idempotent(idempotent);
            let reply = Reply::response(status, &[("location", "/b")], b"");
            verdict(&Policy::builtin(name).unwrap(), options, reply)
        };
        let unknown = "outcome_unknown?";
        let statuses = [301, 302, 303, 304, 307, 308];
        let expected = |moved| [moved, moved, "done", "done", "rejected", "rejected"];
        assert_eq!(statuses.map(|status| judge(false, status)), expected(unknown), "{name}");
        assert_eq!(statuses.map(|status| judge(true, status)), expected("rejected"), "{name}");
    }
}
