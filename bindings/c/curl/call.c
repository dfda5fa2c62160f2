// One call, from its start to its `on_end`: does what the core says, and tells it what came.

#include <string.h>

#include "internal.h"

// A timeout takes effect only after libcurl has had another turn. If the loop was held up, what the
// call waits for may be lying in the socket.
#define LAST_LOOK_NS (10 * MILLISECOND)

static uint64_t earlier(uint64_t a, uint64_t b) { return a < b ? a : b; }

static void tell_hook(const struct use *use) {
    if (use->request.hook) use->request.hook(&use->step, use->core, use->request.hook_data);
}

static void end(redial_curl_call *call) {
    redial_curl_multi *multi = call->multi;
    struct use *use = &call->use;
    redial_call_free(use->core);
    rdc_pass_wakes(multi);
    curl_free(use->attempt.location);
    use->phase = PHASE_FREE;
    rdc_agenda_remove(call);
    if (use->on_end) use->on_end(&use->response, use->data);
    redial_curl_response_free(&use->response);
    call->next_free = multi->free_calls;
    multi->free_calls = call;
}

static void refuse(redial_curl_call *call, const char *flaw) {
    call->use.response.error = CURLE_BAD_FUNCTION_ARGUMENT;
    call->use.response.message = flaw;
    end(call);
}

// The call is done or has stopped, and no more of its response will come.
static void finish(redial_curl_call *call) {
    struct use *use = &call->use;
    redial_curl_response *response = &use->response;
    response->charge = use->step.charge;
    response->has_charge = use->step.has_charge;
    if (use->step.kind == REDIAL_STEP_STOP) redial_call_stop(use->core, &response->stop);
    if (response->stop) {
        response->message = response->stop->message;
        if (response->status && response->stop->forbids_retry) rdc_forbid_retry(&response->headers);
    } else if (response->error && !response->message) {
        response->message = curl_easy_strerror(response->error);
    }
    tell_hook(use);
    end(call);
}

static void send_request(redial_curl_call *call) {
    struct use *use = &call->use;
    use->phase = PHASE_SENDING;
    use->last_look_ns = 0;
    rdc_start_transfer(call);
    rdc_schedule(call, use->transfer.handle && !use->is_cancelled ? use->attempt.ends_ns : 0);
}

// Does what the latest step says, when no transfer is running.
static void obey(redial_curl_call *call, uint64_t polled_ns) {
    struct use *use = &call->use;
    const redial_step *step = &use->step;
    if (use->fault) {
        refuse(call, redial_result_message(use->fault));
    } else if (step->kind == REDIAL_STEP_SEND) {
        curl_free(use->attempt.location);
        use->attempt = (attempt){
            .is_idempotent = step->idempotent,
            .ends_ns = after(polled_ns, step->timeout_ns),
            .body_idle_ns = step->body_idle_ns,
        };
        tell_hook(use);
        send_request(call);
    } else if (step->kind == REDIAL_STEP_WAIT) {
        // A wake that came while the last response was still being read was not kept.
        bool polls_again = use->phase == PHASE_RETRYING;
        use->phase = PHASE_WAITING;
        rdc_schedule(call, polls_again ? 0 : after(polled_ns, step->delay_ns));
        if (step->is_new) tell_hook(use);
    } else {
        finish(call);
    }
}

static void poll_core(redial_curl_call *call) {
    struct use *use = &call->use;
    redial_now now = redial_clock_now();
    if (use->is_cancelled) redial_call_cancel(use->core, now);
    if (!use->fault) use->fault = redial_call_poll(use->core, now, &use->step);
    obey(call, now.monotonic_ns);
}

// libcurl would send a line break as it is, and so let a value add headers of its own.
static const char *flaw_of(const redial_curl_call *call) {
    const redial_curl_request *request = &call->use.request;
    if (!request->url) return "the request has no URL";
    if (request->body_len && !request->body && !request->read) {
        return "the request has a body_len but no body";
    }
    if (strpbrk(rdc_method(call), " \r\n")) return "the method holds a space or a line break";
    for (const struct curl_slist *header = request->headers; header; header = header->next) {
        if (strpbrk(header->data, "\r\n")) return "a header holds a line break";
    }
    return NULL;
}

static bool append_text(redial_curl_buffer *buffer, const char *text) {
    return rdc_append(buffer, text, strlen(text));
}

static bool copy_url_and_headers(redial_curl_call *call) {
    const redial_curl_request *request = &call->use.request;
    redial_curl_buffer *lines = &call->multi->lines;
    call->url.len = lines->len = 0;
    // For a URL with no scheme libcurl would guess http, and send the API key in the clear.
    bool has_scheme = strncmp(request->url + strcspn(request->url, ":/?#"), ":/", 2) == 0;
    bool fits = append_text(&call->url, has_scheme ? "" : "https://") &&
                append_text(&call->url, request->url);
    for (const struct curl_slist *header = request->headers; header; header = header->next) {
        fits = fits && append_text(lines, header->data) && append_text(lines, "\n");
    }
    return fits;
}

static void start(redial_curl_call *call) {
    struct use *use = &call->use;
    const char *flaw = flaw_of(call);
    if (!flaw && !copy_url_and_headers(call)) flaw = "the URL and the headers don't fit in memory";
    if (flaw) {
        refuse(call, flaw);
        return;
    }
    redial_options options = use->request.options;
    options.size = sizeof options;
    options.token = call->token;
    if (!rdc_can_send_again(call, 0)) {
        options.flags |= REDIAL_OPTION_MAX_ATTEMPTS;
        options.max_attempts = 1;
    }
    use->step.size = sizeof use->step;
    redial_now now = redial_clock_now();
    if (use->is_cancelled) {
        use->fault = redial_call_new(call->multi->retrier, &options, now, &use->core);
        poll_core(call);
        return;
    }
    const char *method = rdc_method(call);
    const redial_curl_buffer *lines = &call->multi->lines;
    size_t body_len = use->request.read ? 0 : use->request.body_len;
    use->fault = redial_call_start(call->multi->retrier, &options, method, strlen(method),
                                   call->url.data, call->url.len, lines->data, lines->len,
                                   use->request.body, body_len, now, &use->core, &use->step);
    obey(call, now.monotonic_ns);
}

// When the running transfer has taken too long.
static uint64_t limit_ns(const struct use *use) {
    const transfer *t = &use->transfer;
    if (use->phase == PHASE_SENDING) return use->attempt.ends_ns;
    if (use->step.kind == REDIAL_STEP_DONE) {
        return use->is_paused ? NEVER : after(t->heard_ns, use->attempt.body_idle_ns);
    }
    uint64_t since = use->phase == PHASE_JUDGING ? t->head_ns : t->heard_ns;
    return earlier(since + REDIAL_MAX_BODY_WAIT_NS, use->attempt.ends_ns);
}

// If not, it schedules the call for when that may be so.
static bool has_run_out(redial_curl_call *call, uint64_t now) {
    struct use *use = &call->use;
    uint64_t limit = limit_ns(use);
    if (now >= limit) {
        if (use->last_look_ns <= limit) use->last_look_ns = now + LAST_LOOK_NS;
        limit = use->last_look_ns;
    }
    if (now < limit) rdc_schedule(call, limit);
    return now >= limit;
}

void rdc_judge(redial_curl_call *call, bool more, redial_now now) {
    struct use *use = &call->use;
    const redial_curl_response *response = &use->response;
    use->fault = redial_call_respond(use->core, use->step.attempt, response->status,
                                     response->headers.data, response->headers.len,
                                     response->body.data, response->body.len, more, now,
                                     &use->step);
    if (use->fault || !use->step.needs_body) {
        bool is_last = use->step.kind == REDIAL_STEP_DONE || use->step.kind == REDIAL_STEP_STOP;
        use->phase = is_last && !use->fault ? PHASE_READING : PHASE_RETRYING;
        rdc_set_reading(call, true);
    }
    if (use->step.woken) rdc_pass_wakes(call->multi);
    rdc_schedule(call, 0);
}

void rdc_on_head(redial_curl_call *call) {
    struct use *use = &call->use;
    redial_now now = redial_clock_now();
    use->transfer.head_ns = use->transfer.heard_ns = now.monotonic_ns;
    if (rdc_follow(call)) {
        use->phase = PHASE_REDIRECTING;
        rdc_schedule(call, 0);
    } else {
        use->phase = PHASE_JUDGING;
        rdc_judge(call, true, now);
    }
}

// The transfer has ended with no response.
static void fail(redial_curl_call *call) {
    struct use *use = &call->use;
    redial_now now = redial_clock_now();
    if (use->transfer.is_refused && use->attempt.resends < REDIAL_MAX_RESENDS &&
        rdc_can_send_again(call, 0) && now.monotonic_ns < use->attempt.ends_ns) {
        use->attempt.resends++;
        send_request(call);
        return;
    }
    use->fault = redial_call_handle_failure(use->core, use->step.attempt, rdc_failure(call), now);
    poll_core(call);
}

static void resume(redial_curl_call *call) {
    struct use *use = &call->use;
    use->is_resumed = false;
    if (!use->is_paused) return;
    rdc_set_reading(call, true);
    use->transfer.heard_ns = now_ns();
    if (!use->transfer.handle) return;
    CURLcode error = curl_easy_pause(use->transfer.handle->easy, CURLPAUSE_CONT);
    if (error) rdc_end_transfer(call, error);
}

// Ends the transfer if it should not go on, and says whether it is over.
static bool is_over(redial_curl_call *call, uint64_t now) {
    struct use *use = &call->use;
    if (use->transfer.is_finished && use->transfer.handle) rdc_end_transfer(call, use->transfer.result);
    if (use->is_resumed) resume(call);
    if (!use->is_cancelled && !rdc_write_held(call)) rdc_end_transfer(call, CURLE_WRITE_ERROR);
    if (use->is_cancelled) {
        bool is_cut = use->transfer.handle || use->response.error || rdc_holds_bytes(call);
        if (is_cut) rdc_end_transfer(call, CURLE_ABORTED_BY_CALLBACK);
        return true;
    }
    if (use->is_resumed) return false;
    if (!use->transfer.handle) {
        if (rdc_holds_bytes(call)) rdc_schedule(call, NEVER);
        return !rdc_holds_bytes(call);
    }
    if (use->phase == PHASE_REDIRECTING || use->phase == PHASE_RETRYING) {
        rdc_end_transfer(call, CURLE_PARTIAL_FILE);
        return true;
    }
    if (!has_run_out(call, now)) return false;
    if (use->phase == PHASE_JUDGING) return true;
    rdc_end_transfer(call, CURLE_OPERATION_TIMEDOUT);
    if (use->step.kind == REDIAL_STEP_DONE) {
        use->response.message = "the body was silent for longer than the policy's body_idle_ms";
    }
    return true;
}

// Leaves the call ended, or scheduled anew. No timeout runs out while `now` is 0.
void rdc_tend(redial_curl_call *call, uint64_t now) {
    struct use *use = &call->use;
    if (use->phase == PHASE_NEW) {
        start(call);
    } else if (use->phase == PHASE_WAITING) {
        poll_core(call);
    } else if (!is_over(call, now)) {
        return;
    } else if (use->phase == PHASE_JUDGING) {
        rdc_judge(call, false, redial_clock_now());
    } else if (use->phase == PHASE_READING) {
        finish(call);
    } else if (use->is_cancelled) {
        poll_core(call);
    } else if (use->phase == PHASE_SENDING) {
        fail(call);
    } else if (use->phase == PHASE_REDIRECTING) {
        send_request(call);
    } else {
        obey(call, now_ns());
    }
}
