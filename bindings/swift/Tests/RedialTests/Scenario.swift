// The format of docs/scenarios.md, and a player for it.

import Foundation
import Redial

struct Scenario: Decodable {
    let name: String
    let seed: UInt64?
    let start: Date?
    let calls: [CallScript]
}

struct CallScript: Decodable {
    let atMs, everyMs, deadlineMs, attemptTimeoutMs, maxQueueMs, cancelAfterMs: Millis?
    let `repeat`, maxAttempts, priority, cost: Int?
    let idempotent: Bool?
    let method, path, scope, key, requestBody: String?
    let replies: [ReplyScript]

    func options(under policy: Policy) -> CallOptions {
        let options = CallOptions(
            idempotent: idempotent, maxAttempts: maxAttempts, deadline: deadlineMs?.duration,
            attemptTimeout: attemptTimeoutMs?.duration, priority: priority ?? 0, cost: cost, key: key, scope: scope,
            maxQueue: maxQueueMs?.duration)
        if method == nil, path == nil { return options }
        return options.describing(
            method: method ?? "GET", url: path ?? "/", body: Data((requestBody ?? "").utf8), under: policy)
    }

    var starts: [Duration] {
        (0..<(`repeat` ?? 1)).map { (atMs?.duration ?? .zero) + (everyMs?.duration ?? .zero) * $0 }
    }

    /// The last reply repeats.
    func reply(to attempt: Int) -> ReplyScript { replies[min(attempt, replies.count) - 1] }
}

struct ReplyScript: Decodable {
    let afterMs: Millis?
    let status, redirected: Int?
    let headers: [[String]]?
    let body, bodyHex, failure: String?

    var reply: Reply {
        guard let status else { return .failure(Failure.allCases.first { $0.description == failure }!) }
        let digits = (bodyHex ?? "").map { UInt8($0.hexDigitValue!) }
        let bytes = stride(from: 0, to: digits.count, by: 2).map { digits[$0] << 4 | digits[$0 + 1] }
        let headers = Headers((headers ?? []).map { (key: $0[0], value: $0[1]) })
        return .response(status: status, headers: headers, body: Data(bytes + (body ?? "").utf8))
    }
}

/// A time in a file. Two are equal if they are the same nanosecond, as far as a double can tell.
struct Millis: Decodable, Equatable {
    let duration: Duration

    init(_ duration: Duration) { self.duration = duration }

    init(from decoder: any Decoder) throws {
        let (whole, fraction) = modf(try Double(from: decoder))
        duration = .milliseconds(Int64(whole)) + .nanoseconds(Int64((fraction * 1e6).rounded()))
    }

    static func == (left: Millis, right: Millis) -> Bool {
        let (small, large) = (min(left.duration, right.duration), max(left.duration, right.duration))
        return large - small <= large / 1_000_000_000_000_000
    }
}

/// A line of `redial replay --json`.
struct Replay: Decodable {
    let name: String
    let calls: [CallRecord]
}

struct CallRecord: Decodable, Equatable {
    struct Send: Decodable, Equatable { let atMs, timeoutMs: Millis }

    var end = ""
    var endMs, retryInMs: Millis?
    var status: Int?
    var tag: String?
    var mayHaveRun = false
    var sends: [Send] = []
}

extension Scenario {
    func play(under policy: Policy) throws -> [CallRecord] {
        let retrier = Retrier(policy: policy, seed: seed ?? 1)
        let origin = start.map { Now(monotonic: .zero, unix: .seconds(Int64($0.timeIntervalSince1970))) } ?? noon
        let woken = Log<Int>()
        let players = calls.flatMap { script in script.starts.map { Player(script, start: $0) } }

        var schedule = Schedule(starts: players.map(\.start))
        for (index, player) in players.enumerated() {
            schedule.add(.poll, at: player.start, for: index)
            if let after = player.script.cancelAfterMs { schedule.add(.cancel, at: player.start + after.duration, for: index) }
        }
        while let (time, turn, index) = schedule.next() {
            let next = try players[index].take(turn, on: retrier, now: origin + time) { woken.append(index) }
            if let (after, turn) = next { schedule.add(turn, at: time + after, for: index) }
            for index in woken.take() where players[index].isWaiting { schedule.add(.poll, at: time, for: index) }
        }
        return players.map(\.record)
    }
}

/// In the order in which they happen at one instant.
private enum Turn: Comparable { case reply, cancel, poll }

private struct Schedule {
    let starts: [Duration]
    /// Sorted so that the last entry is the next.
    private var entries: [(at: Duration, turn: Turn, start: Duration, index: Int)] = []
    /// A call has one pending poll, the earliest.
    private var polls: [Int: Duration] = [:]

    init(starts: [Duration]) { self.starts = starts }

    mutating func add(_ turn: Turn, at time: Duration, for index: Int) {
        if turn == .poll {
            if let pending = polls[index], pending <= time { return }
            polls[index] = time
        }
        let entry = (time, turn, starts[index], index)
        entries.insert(entry, at: entries.lastIndex { $0 >= entry }.map { $0 + 1 } ?? 0)
    }

    mutating func next() -> (Duration, Turn, Int)? {
        while let (time, turn, _, index) = entries.popLast() {
            if turn == .poll {
                guard polls[index] == time else { continue }
                polls[index] = nil
            }
            return (time, turn, index)
        }
        return nil
    }
}

private final class Player {
    let script: CallScript
    let start: Duration
    var record = CallRecord()
    var isWaiting = false
    private var call: Call?

    init(_ script: CallScript, start: Duration) { (self.script, self.start) = (script, start) }

    /// Returns the call's next turn, and how soon it comes.
    func take(
        _ turn: Turn, on retrier: Retrier, now: Now, onWake: @escaping @Sendable () -> Void
    ) throws -> (Duration, Turn)? {
        guard record.end.isEmpty else { return nil }
        let call = call ?? retrier.call(script.options(under: retrier.policy), now: now, onWake: onWake)
        (self.call, isWaiting) = (call, false)
        switch turn {
        case .reply:
            let reply = script.reply(to: call.attempts)
            if let status = reply.redirected { try call.redirected(status: status) }
            try call.handle(reply.reply, attempt: call.attempts, now: now)
            return (.zero, .poll)
        case .cancel: call.cancel(now: now)
        case .poll: break
        }
        switch call.poll(now: now) {
        case .send(let attempt, let timeout, _):
            record.sends.append(CallRecord.Send(atMs: Millis(now.monotonic), timeoutMs: Millis(timeout)))
            let after = script.reply(to: attempt).afterMs?.duration ?? .zero
            return after <= timeout ? (after, .reply) : (timeout, .poll)
        case .wait(let delay, _), .inFlight(_, _, _, let delay):
            isWaiting = true
            return (delay, .poll)
        case .done:
            record.end = "done"
        case .stop(let stop):
            (record.end, record.mayHaveRun) = (stop.reason.description, stop.mayHaveRun)
            record.retryInMs = stop.retryIn.map(Millis.init)
        }
        (record.endMs, record.status, record.tag) = (Millis(now.monotonic), call.status, call.tag)
        self.call = nil
        return nil
    }
}
