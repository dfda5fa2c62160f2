// The Expand API's errors and capture timeline.

#include "../check.h"

static redial_capture capture_at(redial_timeline *timeline, uint64_t ns) {
    redial_capture capture = {.size = sizeof capture};
    OK(redial_timeline_poll(timeline, at(ns), &capture));
    return capture;
}

TEST(an_error_gives_its_tag_fields_and_description) {
    redial_text text;
    OK(redial_expand_tag(502, TEXT("\xef\xbb\xbf{\"_tag\": \"Cut\", \"mess"), &text));
    CHECK(HOLDS(text, "Cut"));
    redial_text_free(&text);
    OK(redial_expand_tag(502, TEXT("<html>"), &text));
    CHECK(!text.data);
    OK(redial_expand_tag(200, TEXT("{\"_tag\": \"Fine\"}"), &text));
    CHECK(!text.data);

    OK(redial_expand_fields(TEXT("{\"a\": 1, \"a\": 2, \"b\": 1e999, \"timeoutMs\": 15"), &text));
    CHECK(HOLDS(text, "{\"a\":1,\"b\":null}"));
    redial_text_free(&text);

    OK(redial_expand_message(418, TEXT("{\"_tag\": \"Teapot\", \"message\": \"a\\nb\"}"), &text));
    CHECK(strstr(text.data, "(status 418, Teapot): a\\nb"));
    redial_text_free(&text);
}

TEST(a_queued_fetch_is_classified_as_529) {
    redial_timeline *timeline;
    redial_text body;
    OK(redial_timeline_new(REDIAL_TIMELINE_SYNCHRONOUS, NULL, at(0), &timeline));
    redial_capture capture = capture_at(timeline, SECOND);
    CHECK(capture.state == REDIAL_CAPTURE_CAPTURING && capture.delay_ns == 149 * SECOND);
    capture = capture_at(timeline, 150 * SECOND);
    CHECK(capture.state == REDIAL_CAPTURE_CLASSIFYING && capture.delay_ns == 5 * SECOND);
    OK(redial_timeline_body(timeline, TEXT("u"), &body));
    CHECK(!body.data && !capture.tag.data);

    OK(redial_timeline_handle(timeline, REDIAL_EVENT_CLASSIFIED_QUEUE_ONLY, at(151 * SECOND)));
    capture = capture_at(timeline, 151 * SECOND);
    CHECK(capture.state == REDIAL_CAPTURE_TIMED_OUT && capture.status == 529);
    CHECK(HOLDS(capture.tag, "FetchCapacityTimeout") && capture.timeout_ms == 150000);
    CHECK(capture.has_retry_after && capture.retry_after_ns == 5 * SECOND);
    OK(redial_timeline_body(timeline, TEXT("u"), &body));
    CHECK(strstr(body.data, "\"timeoutMs\":150000") && strstr(body.data, "\"url\":\"u\""));
    redial_text_free(&body);
    redial_timeline_free(timeline);
}

// Where a capture with 1 s of work stands after one event at its expiry.
static redial_capture after(redial_timeline_kind kind, redial_capture_event event) {
    redial_capture_times times = {.size = sizeof times};
    OK(redial_capture_times_default(&times));
    CHECK(times.work_ns == 150 * SECOND && times.classification_ns == 5 * SECOND);
    times.work_ns = SECOND;
    redial_timeline *timeline;
    OK(redial_timeline_new(kind, &times, at(0), &timeline));
    OK(redial_timeline_handle(timeline, event, at(SECOND)));
    redial_capture capture = capture_at(timeline, SECOND);
    redial_timeline_free(timeline);
    return capture;
}

TEST(each_event_reaches_the_timeline) {
    const redial_timeline_kind fetch = REDIAL_TIMELINE_SYNCHRONOUS, item = REDIAL_TIMELINE_BATCHED;
    CHECK(after(fetch, REDIAL_EVENT_RESULT).state == REDIAL_CAPTURE_DONE);
    CHECK(after(fetch, REDIAL_EVENT_CLASSIFIED_OTHER).status == 504);
    redial_capture failed = after(fetch, REDIAL_EVENT_CLASSIFICATION_FAILED);
    CHECK(failed.status == 504 && failed.timeout_ms == 1000 && !failed.has_retry_after);
    CHECK(after(item, REDIAL_EVENT_WORKER_LOST).state == REDIAL_CAPTURE_PENDING);
    CHECK(after(item, REDIAL_EVENT_WORKER_STARTED).status == 529);
}
