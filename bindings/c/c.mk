# The C library, and what the C, Go and Swift suites share.

PREFIX ?= /usr/local
LIBDIR ?= $(abspath $(PREFIX))/lib
INCLUDEDIR ?= $(abspath $(PREFIX))/include

TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
STAGE := $(TARGET)/stage
MOCK := $(TARGET)/debug/redial-mock
REDIAL := $(TARGET)/debug/redial

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
SONAME := libredial.so.$(shell sed -n 's/^.define REDIAL_ABI_VERSION //p' include/redial.h)
# What Rust's standard library needs. SwiftPM refuses -pthread and -rpath in a .pc file.
SYSTEM_LIBS := -lpthread -ldl -lm
C_STATIC := $(TARGET)/release/libredial.a
C_SHARED := $(TARGET)/release/libredial.so

.PHONY: lib install stage mock cli header need-c test-c lint-c bench-c

lib: $(C_STATIC)

# One run makes both libraries. They are files to make, so that `sudo make install` needs no cargo.
$(C_STATIC): Cargo.toml Cargo.lock $(wildcard policies/*.json) \
		$(shell find src -name '*.rs' -not -path 'src/bin/*' -not -path 'src/sim/*')
	$(CARGO) rustc --locked --release --target-dir $(TARGET) --lib --features capi \
		--crate-type staticlib,cdylib -- -C link-arg=-Wl,-soname,$(SONAME)
	touch $@

# $(call write-pc,NAME,LIBS)
write-pc = sed -e 's|@NAME@|$(1)|; s|@LIBS@|$(2)|; s|@SYSTEM_LIBS@|$(SYSTEM_LIBS)|; s|@VERSION@|$(VERSION)|' \
	-e 's|@PREFIX@|$(abspath $(PREFIX))|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	bindings/c/redial.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/$(1).pc"

# A linker given -lredial prefers the shared library, so the static one has a second name and .pc file.
install: $(C_STATIC)
	$(if $(word 2,$(PREFIX))$(word 2,$(LIBDIR))$(word 2,$(INCLUDEDIR)),$(error pkg-config's flags can't hold a path with a space: choose another PREFIX))
	install -d "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	install -m 644 include/redial.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 $(C_STATIC) "$(DESTDIR)$(LIBDIR)"
	install -m 755 $(C_SHARED) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libredial.so"
	ln -sf libredial.a "$(DESTDIR)$(LIBDIR)/libredial-static.a"
	$(call write-pc,redial-static,-lredial-static $(SYSTEM_LIBS))
	$(call write-pc,redial,-lredial)
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/redial.pc" "$(DESTDIR)$(LIBDIR)/pkgconfig/redial-static.pc"

# An installed copy in $(STAGE), for the suites.
stage: $(STAGE)/lib/pkgconfig/redial.pc

$(STAGE)/lib/pkgconfig/redial.pc: $(C_STATIC) include/redial.h bindings/c/redial.pc.in bindings/c/c.mk
	$(MAKE) -s install DESTDIR= PREFIX=$(STAGE) LIBDIR=$(STAGE)/lib INCLUDEDIR=$(STAGE)/include

mock:
	$(CARGO) build --locked --target-dir $(TARGET) -p redial-mock

cli:
	$(CARGO) build --locked --target-dir $(TARGET) --features cli --bin redial

CBINDGEN = cbindgen --quiet --config src/capi/cbindgen.toml src/capi/mod.rs

header:
	$(CBINDGEN) --output include/redial.h

need-c: need-rust
	@for tool in $(CC) $(CXX) pkg-config valgrind; do command -v $$tool >/dev/null || missing=1; done; \
	[ -z "$$missing" ] && pkg-config --atleast-version=7.85 libcurl || { \
		echo "The C suite needs C and C++ compilers, pkg-config, valgrind and libcurl 7.85 or later:"; \
		echo "    apt-get install build-essential pkg-config valgrind libcurl4-openssl-dev"; exit 1; }

test-c: need-c stage mock
	bindings/c/tests/run.sh $(STAGE) $(MOCK)

bench-c: stage
	$(CC) -std=c99 -O2 -pedantic -Wall -Wextra -Werror -o $(TARGET)/bench-c bindings/c/bench.c \
		$$(PKG_CONFIG_PATH=$(STAGE)/lib/pkgconfig pkg-config --cflags --libs redial-static)
	@$(TARGET)/bench-c

lint-c:
	shellcheck bindings/c/tests/run.sh
	@command -v cbindgen >/dev/null || { echo "lint-c needs cbindgen: cargo install cbindgen --version 0.29.4"; exit 1; }
	@$(CBINDGEN) | diff -u include/redial.h - || { echo "include/redial.h is stale: run make header"; exit 1; }
