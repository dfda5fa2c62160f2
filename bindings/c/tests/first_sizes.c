// Built against the first release's header. Each struct is alone on the heap, where valgrind sees a
// byte that is read or written past its first size.

#include "check.h"

#define NEW(type, name)                                                                            \
    type *name = calloc(1, sizeof(type));                                                          \
    name->size = sizeof(type)

int main(void) {
    NEW(redial_options, options);
    NEW(redial_step, step);
    NEW(redial_usage, usage);
    NEW(redial_situation, situation);
    NEW(redial_decision, decision);

    OK(redial_options_for_request(options, TEXT("GET"), NULL, 0));
    CHECK(options->flags == REDIAL_OPTION_IDEMPOTENT && options->size == sizeof *options);

    redial_retrier *retrier = retrier_of("{}");
    redial_call *call = call_on(retrier, options);
    OK(redial_call_poll(call, at(0), step));
    OK(redial_retrier_usage(retrier, at(0), usage));
    CHECK(step->kind == REDIAL_STEP_SEND && usage->sends == 1);

    redial_policy *policy = policy_of("{}");
    situation->attempt = 1;
    OK(redial_decide_failure(policy, options, situation, REDIAL_FAILURE_INTERRUPTED, decision, NULL));
    CHECK(decision->kind == REDIAL_STEP_WAIT && decision->may_have_run);

    redial_policy_free(policy);
    redial_call_free(call);
    redial_retrier_free(retrier);
    free(options), free(step), free(usage), free(situation), free(decision);
}
