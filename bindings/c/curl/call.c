// One call, from its start to its `on_end`: tells the core what has happened, and does what it says.

#include <string.h>

#include "internal.h"

// A timeout takes effect only after libcurl has had another turn. If the loop was held up, what the
// call waits for may be lying in the socket.
#define GRACE_NS (10 * MILLISECOND)
// A request that is on its way sooner than this has not been held up, and earns no more time.
#define PROMPT_NS (100 * MILLISECOND)

static uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

static uint64_t after(uint64_t start, uint64_t length) { return start + earlier(length, NEVER - start); }

// Unless a callback has just given the call something to do.
static void sleep_until(redial_curl_call *call, uint64_t due_ns) {
    bool has_work = call->has_received || call->is_resumed || call->is_cancelled;
    rdc_schedule(call, has_work ? AT_ONCE : due_ns);
}

// If not, the call sleeps until that may be so.
static bool has_passed(redial_curl_call *call, uint64_t limit_ns, uint64_t now) {
    if (now >= limit_ns) {
        if (call->grace_ends_ns <= limit_ns) call->grace_ends_ns = now + GRACE_NS;
        limit_ns = call->grace_ends_ns;
    }
    if (now < limit_ns) sleep_until(call, limit_ns);
    return now >= limit_ns;
}

static void tell_hook(const redial_curl_call *call) {
    if (call->request.hook) call->request.hook(&call->step, call->core, call->request.hook_data);
}

// ---- The end

static void end(redial_curl_call *call) {
    redial_call_free(call->core);
    rdc_pass_wakes(call->multi);
    curl_free(call->https_url);
    curl_free(call->hop_url);
    curl_free(call->transfer.location);
    call->has_ended = true;
    rdc_remove_call(call);
    if (call->on_end) call->on_end(&call->response, call->data);
    redial_curl_response_free(&call->response);
    rdc_recycle_call(call);
}

static void end_as_invalid(redial_curl_call *call, const char *flaw) {
    rdc_end_transfer(call, CURLE_BAD_FUNCTION_ARGUMENT);
    call->response.message = flaw;
    end(call);
}

// The call is done or has stopped, and no more of its response will come.
static void finish(redial_curl_call *call) {
    redial_curl_response *response = &call->response;
    response->charge = call->step.charge;
    response->has_charge = call->step.has_charge;
    if (call->step.kind == REDIAL_STEP_STOP) redial_call_stop(call->core, &response->stop);
    if (response->stop) {
        response->message = response->stop->message;
        if (response->status && response->stop->forbids_retry) rdc_forbid_retry(&response->headers);
    } else if (response->error && !response->message) {
        response->message = curl_easy_strerror(response->error);
    }
    tell_hook(call);
    end(call);
}

// ---- The rest of the last response's body

// Under a cap on calls in flight, a body counts only while it is being read.
static void update_slot(redial_curl_call *call) {
    bool needs_slot = call->step.holds_slot && call->transfer.handle && !call->is_paused;
    if (needs_slot == call->holds_slot) return;
    redial_call_reading(call->core, call->holds_slot = needs_slot, redial_clock_now());
    rdc_pass_wakes(call->multi);
}

static void resume(redial_curl_call *call) {
    call->is_paused = false;
    if (!rdc_write_unwritten_bytes(call)) rdc_end_transfer(call, CURLE_WRITE_ERROR);
    if (call->is_paused || !call->transfer.handle) return;
    CURLcode error = curl_easy_pause(call->transfer.handle->easy, CURLPAUSE_CONT);
    if (error) rdc_end_transfer(call, error);
}

static uint64_t silence_limit_ns(const redial_curl_call *call) {
    if (call->step.kind == REDIAL_STEP_STOP) {
        return earlier(call->received_ns + REDIAL_MAX_BODY_WAIT_NS, call->attempt_ends_ns);
    }
    return call->is_paused ? NEVER : after(call->received_ns, call->body_idle_ns);
}

static void read_rest(redial_curl_call *call, uint64_t now) {
    update_slot(call);
    if (call->transfer.handle) {
        if (!has_passed(call, silence_limit_ns(call), now)) return;
        rdc_end_transfer(call, CURLE_OPERATION_TIMEDOUT);
        if (call->step.kind == REDIAL_STEP_DONE) {
            call->response.message = "the body was silent for longer than the policy's body_idle_ms";
        }
    }
    if (rdc_has_unwritten_bytes(call)) {
        if (!call->is_cancelled) {
            sleep_until(call, NEVER);
            return;
        }
        call->response.error = CURLE_ABORTED_BY_CALLBACK;
    }
    finish(call);
}

// ---- The core's steps

static void send_request(redial_curl_call *call, uint64_t now) {
    call->attempt_ends_ns = after(now, call->step.timeout_ns);
    rdc_start_transfer(call, now);
    sleep_until(call, call->transfer.handle ? call->attempt_ends_ns : AT_ONCE);
}

// `result` is that of the function that gave the step.
static void obey(redial_curl_call *call, redial_result result, uint64_t now) {
    const redial_step *step = &call->step;
    if (result != REDIAL_OK) {
        end_as_invalid(call, redial_result_message(result));
        return;
    }
    if (step->woken) rdc_pass_wakes(call->multi);
    bool is_last = step->kind == REDIAL_STEP_DONE || step->kind == REDIAL_STEP_STOP;
    if (call->transfer.handle && !is_last && step->kind != REDIAL_STEP_READ) rdc_end_transfer(call, CURLE_PARTIAL_FILE);

    switch (step->kind) {
    case REDIAL_STEP_SEND:
        call->body_idle_ns = step->body_idle_ns;
        curl_free(call->hop_url);
        call->hop_url = NULL;
        tell_hook(call);
        send_request(call, now);
        break;
    case REDIAL_STEP_FOLLOW:
        curl_free(call->hop_url);
        call->hop_url = call->transfer.location;
        call->transfer.location = NULL;
        send_request(call, now);
        break;
    case REDIAL_STEP_RESEND:
        send_request(call, now);
        break;
    case REDIAL_STEP_READ:
        sleep_until(call, call->read_ends_ns = after(now, step->delay_ns));
        break;
    case REDIAL_STEP_WAIT:
        sleep_until(call, after(now, step->delay_ns));
        if (step->is_new) tell_hook(call);
        break;
    default:
        update_slot(call);
        if (!rdc_write_unwritten_bytes(call)) rdc_end_transfer(call, CURLE_WRITE_ERROR);
        read_rest(call, now);
    }
}

static void poll_core(redial_curl_call *call, redial_now now) {
    if (call->is_cancelled) redial_call_cancel(call->core, now);
    obey(call, redial_call_poll(call->core, now, &call->step), now.monotonic_ns);
}

static void start(redial_curl_call *call, redial_now now) {
    const char *flaw = rdc_prepare_request(call);
    if (flaw) {
        end_as_invalid(call, flaw);
        return;
    }
    redial_curl_request *request = &call->request;
    request->options.size = sizeof request->options;
    if (request->read && !request->rewind) request->options.flags |= REDIAL_OPTION_ONE_SHOT_BODY;
    call->step.size = sizeof call->step;
    if (call->is_cancelled) {
        // redial_call_start would count a send.
        redial_result result = redial_call_new(call->multi->retrier, &request->options, now, &call->core);
        if (result == REDIAL_OK) poll_core(call, now);
        else end_as_invalid(call, redial_result_message(result));
        return;
    }
    const char *method = rdc_method(request), *url = rdc_url(call);
    const redial_curl_buffer *lines = &call->multi->lines;
    redial_result result = redial_call_start(
        call->multi->retrier, &request->options, method, strlen(method), url, strlen(url), lines->data, lines->len,
        request->body, request->read ? 0 : request->body_len, now, &call->core, &call->step);
    obey(call, result, now.monotonic_ns);
}

// ---- A request that is out

static void report_response(redial_curl_call *call, redial_now now) {
    const redial_curl_response *response = &call->response;
    const char *to = call->transfer.location, *from = to ? rdc_url(call) : NULL;
    redial_result result = redial_call_on_response(
        call->core, response->status, response->headers.data, response->headers.len, response->body.data,
        response->body.len, from, to ? strlen(from) : 0, to, to ? strlen(to) : 0,
        call->transfer.handle ? REDIAL_RESPONSE_MORE : 0, now, &call->step);
    obey(call, result, now.monotonic_ns);
}

// Time in libcurl's queue, and time in which the request's body moves, is not the server's.
static void report_progress(redial_curl_call *call, redial_now now) {
    transfer *t = &call->transfer;
    if (rdc_is_queued(t)) t->moved_ns = now.monotonic_ns;
    else if (t->moved_ns < t->added_ns + PROMPT_NS) return;
    uint64_t left = redial_call_on_progress(call->core, t->moved_ns, now);
    if (left) call->attempt_ends_ns = after(now.monotonic_ns, left);
}

static void await_head(redial_curl_call *call, redial_now now) {
    report_progress(call, now);
    if (call->response.status) {
        report_response(call, now);
    } else if (call->is_cancelled) {
        poll_core(call, now);
    } else if (!call->transfer.handle || has_passed(call, call->attempt_ends_ns, now.monotonic_ns)) {
        if (call->transfer.handle) rdc_end_transfer(call, CURLE_OPERATION_TIMEDOUT);
        redial_result result = call->transfer.is_refused
                                   ? redial_call_on_refusal(call->core, true, now, &call->step)
                                   : redial_call_on_failure(call->core, rdc_failure(call), now, &call->step);
        obey(call, result, now.monotonic_ns);
    }
}

void rdc_run_call(redial_curl_call *call, redial_now now) {
    transfer *t = &call->transfer;
    bool has_received = call->has_received, is_resumed = call->is_resumed && call->is_paused;
    call->has_received = call->is_resumed = false;
    if (has_received || is_resumed) call->received_ns = now.monotonic_ns;
    if (t->handle && t->is_finished) rdc_settle_transfer(call, now.monotonic_ns);
    if (call->is_cancelled && (t->handle || call->response.error == CURLE_WRITE_ERROR)) {
        rdc_end_transfer(call, CURLE_ABORTED_BY_CALLBACK);
    }

    switch (call->step.kind) {
    case 0:
        start(call, now);
        break;
    case REDIAL_STEP_WAIT:
        poll_core(call, now);
        break;
    case REDIAL_STEP_READ:
        if (has_received || !t->handle || has_passed(call, call->read_ends_ns, now.monotonic_ns)) {
            report_response(call, now);
        }
        break;
    case REDIAL_STEP_DONE:
    case REDIAL_STEP_STOP:
        if (is_resumed) resume(call);
        read_rest(call, now.monotonic_ns);
        break;
    default:
        await_head(call, now);
    }
}
