// Package redial decides when to send an HTTP request again, when to wait and when to stop.
//
// Most programs make one [Retrier] for each API key, and send through [NewClient] or a [Transport]:
//
//	retrier, err := redial.NewRetrier(redial.HTTPPolicy())
//	...
//	resp, err := redial.NewClient(retrier).Do(req)
//
// A call that ends without an answer gives a [*Stop]. It is in the client's error or, if the last
// attempt brought a response, [CheckResponse] returns it. Package expand reads the Expand API's
// typed errors from it.
//
// Other HTTP clients drive a [Call], and one that has its own loop asks [Policy.Decide]. Both take
// the time from you: pass [time.Now], or the times of a fake clock that is within a century of it.
//
// Every decision is made by redial's core, which is written in Rust. Goroutines may share a Policy,
// a Retrier, a Call and a Transport. The first three hold memory of the core's, which Close frees
// at once and the garbage collector frees otherwise.
package redial
