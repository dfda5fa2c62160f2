// The installed header, so that it matches the installed library.
#if __has_include(<redial.h>)
#include <redial.h>
#else
#error "redial's C library was not found. Run `make install PREFIX=DIR` in its checkout, and add DIR/lib/pkgconfig to PKG_CONFIG_PATH. On a Mac, run bindings/swift/build-xcframework instead, and then `swift package purge-cache`."
#endif
