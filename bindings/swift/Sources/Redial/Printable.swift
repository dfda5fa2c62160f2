import CRedial

/// Makes a server's text safe for a terminal or a log. Control characters are escaped, and text past
/// 500 characters is cut.
public func printable(_ serverText: String) -> String {
    takeText { redial_printable(serverText, serverText.utf8.count, &$0) } ?? ""
}

/// A value that holds a server's text. `print`, `debugPrint` and `dump` show only its `description`,
/// which is safe to log.
public protocol SafeToLog: CustomStringConvertible, CustomDebugStringConvertible, CustomReflectable {}

extension SafeToLog {
    public var debugDescription: String { description }
    public var customMirror: Mirror { Mirror(self, children: []) }
}
