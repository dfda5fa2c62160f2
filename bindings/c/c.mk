# The C library, and what the C, Go and Swift suites share.

PREFIX ?= /usr/local
LIBDIR ?= $(abspath $(PREFIX))/lib
INCLUDEDIR ?= $(abspath $(PREFIX))/include
# A target triple to cross-build for. That gives the static library alone, which needs no linker.
RUST_TARGET ?=
SHARED ?= $(if $(RUST_TARGET),no,yes)
WITH_CURL ?= $(if $(RUST_TARGET),no,$(shell pkg-config --atleast-version=7.85 libcurl 2>/dev/null && echo yes))
CFLAGS ?= -O2

VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
ABI_VERSION := $(shell sed -n 's/^.define REDIAL_ABI_VERSION //p' include/redial.h)
PLATFORM := $(or $(RUST_TARGET),$(shell uname -s))

# SYSTEM_LIBS are what Rust's standard library needs. SwiftPM refuses -pthread and -rpath in a .pc file.
archive = lib$(1).a
ifneq ($(findstring apple,$(PLATFORM))$(findstring Darwin,$(PLATFORM)),)
SYSTEM_LIBS := -liconv
SHARED_NAME := libredial.dylib
SONAME := libredial.$(ABI_VERSION).dylib
SHARED_FLAGS := -C link-arg=-Wl,-headerpad_max_install_names
NAME_INSTALLED = install_name_tool -id "$(LIBDIR)/$(SONAME)" "$(DESTDIR)$(LIBDIR)/$(SONAME)"
else ifneq ($(findstring windows,$(PLATFORM)),)
SYSTEM_LIBS := -lkernel32 -lntdll -luserenv -lws2_32 -ldbghelp
archive = $(if $(findstring msvc,$(PLATFORM)),$(1).lib,lib$(1).a)
else
SYSTEM_LIBS := -lpthread -ldl -lm
SHARED_NAME := libredial.so
SONAME := libredial.so.$(ABI_VERSION)
SHARED_FLAGS := -C link-arg=-Wl,-soname,$(SONAME)
endif

HAS_SHARED := $(filter yes,$(SHARED))
HAS_CURL := $(filter yes,$(WITH_CURL))
C_OUT := $(TARGET)$(RUST_TARGET:%=/%)/release
C_STATIC := $(C_OUT)/$(call archive,redial)
C_SHARED := $(TARGET)/shared/$(SHARED_NAME)
C_DRIVER := $(C_OUT)/libredial-curl.a
C_BUILT := $(C_STATIC) $(if $(HAS_SHARED),$(C_SHARED)) $(if $(HAS_CURL),$(C_DRIVER))
C_SOURCES := Cargo.toml Cargo.lock $(wildcard policies/*.json) \
	$(shell find src -name '*.rs' -not -path 'src/bin/*' -not -path 'src/sim/*')
BUILD_CAPI = $(CARGO) rustc --locked --target-dir $(TARGET) $(RUST_TARGET:%=--target %) --lib --features capi
C_TEMPLATES := $(wildcard bindings/c/*.in)

.PHONY: lib install stage header need-c test-c lint-c bench-c check-c-projects check-cross

lib: $(C_BUILT)

# They are files to make, so that `sudo make install` needs no cargo.
$(C_STATIC): $(C_SOURCES)
	$(BUILD_CAPI) --release --crate-type staticlib
	touch $@

$(TARGET)/shared/libredial.%: $(C_SOURCES)
	$(BUILD_CAPI) --profile shared --crate-type cdylib -- $(SHARED_FLAGS)
	touch $@

$(C_OUT)/redial-curl/%.o: bindings/c/curl/%.c bindings/c/curl/internal.h $(wildcard include/*.h)
	@mkdir -p $(@D)
	$(CC) -std=c11 -fPIC -Iinclude $$(pkg-config --cflags libcurl) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<

$(C_DRIVER): $(patsubst bindings/c/curl/%.c,$(C_OUT)/redial-curl/%.o,$(wildcard bindings/c/curl/*.c))
	rm -f $@
	$(AR) rcs $@ $^

# $(call fill-in,TEMPLATE,FILE,NAME,LIBS,REQUIRES) writes FILE in LIBDIR.
fill-in = sed -e 's|@NAME@|$(3)|; s|@LIBS@|$(4)|; s|@REQUIRES@|$(5)|; s|@SYSTEM_LIBS@|$(SYSTEM_LIBS)|' \
	-e 's|@VERSION@|$(VERSION)|; s|@STATIC@|$(notdir $(C_STATIC))|; s|@SHARED@|$(if $(HAS_SHARED),$(SONAME))|' \
	-e 's|@PREFIX@|$(abspath $(PREFIX))|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
	bindings/c/$(1).in > "$(DESTDIR)$(LIBDIR)/$(2)" && chmod 644 "$(DESTDIR)$(LIBDIR)/$(2)"
write-pc = $(call fill-in,redial.pc,pkgconfig/$(1).pc,$(1),$(2),$(3))
write-cmake = $(call fill-in,$(1),cmake/redial/$(1))

# A linker given -lredial prefers the shared library, so the static one has a second name and .pc file.
install: $(C_BUILT)
	$(if $(word 2,$(PREFIX))$(word 2,$(LIBDIR))$(word 2,$(INCLUDEDIR)),$(error pkg-config's flags can't hold a path with a space: choose another PREFIX))
	install -d "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig" "$(DESTDIR)$(LIBDIR)/cmake/redial"
	install -m 644 include/redial.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 $(C_STATIC) "$(DESTDIR)$(LIBDIR)"
	ln -sf $(notdir $(C_STATIC)) "$(DESTDIR)$(LIBDIR)/$(call archive,redial-static)"
	@$(call write-pc,redial-static,-lredial-static $(SYSTEM_LIBS))
	@$(call write-pc,redial,$(if $(HAS_SHARED),-lredial,-lredial-static $(SYSTEM_LIBS)))
	@$(call write-cmake,redial-config.cmake)
	@$(call write-cmake,redial-config-version.cmake)
ifneq ($(HAS_SHARED),)
	install -m 755 $(C_SHARED) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/$(SHARED_NAME)"
	$(NAME_INSTALLED)
endif
ifneq ($(HAS_CURL),)
	install -m 644 include/redial_curl.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 $(C_DRIVER) "$(DESTDIR)$(LIBDIR)"
	@$(call write-pc,redial-curl,-lredial-curl -lpthread,redial libcurl)
else ifeq ($(WITH_CURL),)
	@echo "The libcurl drivers are left out, since pkg-config finds no libcurl 7.85 or later."
endif

# An installed copy in $(STAGE), for the suites.
stage: $(STAGE)/lib/pkgconfig/redial.pc

$(STAGE)/lib/pkgconfig/redial.pc: $(C_BUILT) include/redial.h $(C_TEMPLATES) bindings/c/c.mk
	$(MAKE) -s install DESTDIR= PREFIX=$(STAGE) LIBDIR=$(STAGE)/lib INCLUDEDIR=$(STAGE)/include

CBINDGEN = cbindgen --quiet --config src/capi/cbindgen.toml src/capi/mod.rs

header:
	$(CBINDGEN) --output include/redial.h

need-c: need-rust
	@for tool in $(CC) $(CXX) pkg-config valgrind; do command -v $$tool >/dev/null || missing=1; done; \
	[ -z "$$missing" ] && [ -n "$(HAS_CURL)" ] || { \
		echo "The C suite needs C and C++ compilers, pkg-config, valgrind and libcurl 7.85 or later:"; \
		echo "    apt-get install build-essential pkg-config valgrind libcurl4-openssl-dev nginx-light"; exit 1; }

test-c: need-c stage mock
	bindings/c/tests/abi.sh $(STAGE)
	bindings/c/tests/curl.sh $(STAGE) $(MOCK)

# Needs CMake.
check-c-projects: need-c stage mock
	bindings/c/tests/projects.sh $(STAGE) $(MOCK)

# CROSS_BIN may name the directory of a Rust that has these targets.
check-cross:
	PATH="$(CROSS_BIN:%=%:)$$PATH" bindings/c/tests/cross.sh aarch64-apple-darwin x86_64-pc-windows-msvc

# $(call c-bench,NAME,PACKAGE,MORE_SOURCES)
c-bench = $(CC) -std=c11 -O2 -pedantic -Wall -Wextra -Werror -D_POSIX_C_SOURCE=200809L -o $(TARGET)/bench-c-$(1) \
	bindings/c/benches/$(1).c $(3) $$(PKG_CONFIG_PATH=$(STAGE)/lib/pkgconfig:$$PKG_CONFIG_PATH pkg-config --cflags --libs $(2))

bench-c: stage mock
	$(call c-bench,call,redial-static)
	$(call c-bench,sockets,redial-curl,bindings/c/tests/mock.c)
	@$(TARGET)/bench-c-call
	@LD_LIBRARY_PATH=$(STAGE)/lib:$$LD_LIBRARY_PATH $(TARGET)/bench-c-sockets $(MOCK)

lint-c:
	shellcheck -x bindings/c/tests/*.sh
	@command -v cbindgen >/dev/null || { echo "lint-c needs cbindgen: cargo install cbindgen --version 0.29.4"; exit 1; }
	@$(CBINDGEN) | diff -u include/redial.h - || { echo "include/redial.h is stale: run make header"; exit 1; }
