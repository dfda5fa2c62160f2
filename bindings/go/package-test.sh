#!/bin/bash
# Writes the package into a new SDK, and uses it as the SDK's author and its users would.
# `make test-go-package` sets the environment.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# With -trimpath, the build cache serves from one temporary directory to the next.
export CGO_ENABLED=0 GOFLAGS="-trimpath -buildvcs=false"

fail() {
	echo "package-test: $*" >&2
	exit 1
}
write_package() { make -s -C "$REDIAL_CHECKOUT" go-package "$@"; }

mkdir "$work/sdk" "$work/app" "$work/root"
cd "$work/sdk"
printf 'module example.com/sdk\n\ngo 1.24\n' >go.mod

echo "== The suite and the scenarios"
write_package OUT="$work/sdk/redial" WITH_TESTS=1
go vet ./...
go test -count=1 ./...
CGO_ENABLED=1 go test -race -count=1 ./...

echo "== A second run replaces the first, and only that"
echo "package redial" >redial/ours.go
write_package OUT="$work/sdk/redial"
[ -e redial/ours.go ] || fail "it removed a file of the SDK's"
[ ! -e redial/call_test.go ] || fail "it left a file of the first run"
mkdir taken && echo "package taken" >taken/call.go
if write_package OUT="$work/sdk/taken" 2>"$work/error"; then fail "it overwrote a file of the SDK's"; fi
grep -q "call.go is in the way" "$work/error" || fail "$(cat "$work/error")"
rm -r taken

echo "== A module that imports the SDK"
# The SDK is the first program of docs/go.md.
awk '/^package main/ { on = 1 } /^```/ { if (on) exit } on' "$REDIAL_CHECKOUT/docs/go.md" |
	sed 's|^package main|package sdk|; s|^func main|func Run|; s|"redial|"example.com/sdk/redial|' >sdk.go
cd "$work/app"
printf 'package main\n\nimport "example.com/sdk"\n\nfunc main() { sdk.Run() }\n' >main.go
printf 'module app\n\ngo 1.24\n\nreplace example.com/sdk => ../sdk\n' >go.mod
GOPROXY=off go mod tidy
[ "$(go list -m all | wc -l)" -eq 2 ] || fail "the package needs another module"
go build -o "$work/root/app"

coproc mock { "$REDIAL_MOCK"; }
read -r url <&"${mock[0]}"
as_root=()
[ "$(id -u)" -eq 0 ] || as_root=(unshare --map-root-user)
EXPAND_URL=$url EXPAND_API_KEY=test-key "${as_root[@]}" chroot "$work/root" /app | tee "$work/output"
[ "$(grep -cFx -f "$work/output" "$REDIAL_CHECKOUT/docs/go.md")" -eq 3 ] || fail "that is not what the docs show"

for target in darwin/arm64 windows/amd64 linux/arm; do
	echo "== $target"
	GOOS=${target%/*} GOARCH=${target#*/} go build -o "$work/other"
done
