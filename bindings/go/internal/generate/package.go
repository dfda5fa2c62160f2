package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/format"
	"go/version"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	translator = "github.com/ncruces/wasm2go@v0.4.22"
	leastGo    = "1.24"
	// manifest lists the files that were written, which are the only ones that a later run replaces.
	manifest = "redial.files"
)

// A tree holds files by their path, with slashes.
type tree map[string][]byte

// writePackage writes a copy of the binding that needs neither cgo nor any other module.
func writePackage(h *header, wasm, dir string, tests bool) error {
	importPath, err := importPathOf(dir)
	if err != nil {
		return err
	}
	files := tree{}
	if files["internal/abi/wasm_gen.go"], err = h.wasmBackend().formatted(); err != nil {
		return err
	}
	if err := errors.Join(files.addBinding(importPath, tests), files.addCore(wasm), files.addLicences()); err != nil {
		return err
	}
	if err := files.replace(dir); err != nil {
		return err
	}
	fmt.Printf("wrote %s: import %q\n", dir, importPath)
	return nil
}

// importPathOf asks the module that dir is in. dir need not exist yet.
func importPathOf(dir string) (string, error) {
	root := dir
	for ; !exists(filepath.Join(root, "go.mod")); root = filepath.Dir(root) {
		if root == filepath.Dir(root) {
			return "", fmt.Errorf("%s is in no Go module: no directory above it has a go.mod", dir)
		}
	}
	text, err := goCommand("mod", "edit", "-json", filepath.Join(root, "go.mod"))
	var mod struct {
		Module struct{ Path string }
		Go     string
	}
	if err := cmp.Or(err, json.Unmarshal(text, &mod)); err != nil {
		return "", err
	}
	if version.Compare("go"+mod.Go, "go"+leastGo) < 0 {
		return "", fmt.Errorf("the package needs Go %s: run `go get go@%[1]s` in %s", leastGo, root)
	}
	inside, err := filepath.Rel(root, dir)
	return path.Join(mod.Module.Path, filepath.ToSlash(inside)), err
}

var (
	ownImports = regexp.MustCompile(`(?m)^\t(\w+ )?"redial(/[^"]*)?"$`)
	// Where the wasm backend has no core beside it, its file is left out of the build.
	wasmOnly = []byte("//go:build ignore\n\n")
)

func (t tree) addBinding(importPath string, tests bool) error {
	dirs := []string{".", "expand", "internal/abi"}
	if tests {
		dirs = append(dirs, "internal/mock")
	}
	for _, dir := range dirs {
		names, _ := fs.Glob(os.DirFS("."), path.Join(dir, "*.go"))
		for _, name := range names {
			if strings.Contains(path.Base(name), "cgo") || strings.HasSuffix(name, "_test.go") && !tests {
				continue
			}
			code, err := os.ReadFile(name)
			if err != nil {
				return err
			}
			code = bytes.ReplaceAll(code, []byte("\r\n"), []byte("\n"))
			code = ownImports.ReplaceAllFunc(bytes.TrimPrefix(code, wasmOnly), func(line []byte) []byte {
				return bytes.Replace(line, []byte("redial"), []byte(importPath), 1)
			})
			if t[name], err = format.Source(append([]byte(notice), code...)); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return nil
}

func (t tree) addCore(wasm string) error {
	dir, err := os.MkdirTemp("", "redial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := goCommand("run", translator, "-embed", "-unsafe", "-pkg", "core", "-o", filepath.Join(dir, "core.go"), wasm); err != nil {
		return err
	}
	// The underscore keeps ./... from matching it, and so the SDK's linters from reading it.
	return t.add("internal/_core", dir, "core.go", "core.dat")
}

func (t tree) addLicences() error { return t.add(".", checkout, "LICENSE-MIT", "LICENSE-APACHE") }

func (t tree) add(to, from string, names ...string) (err error) {
	for _, name := range names {
		if t[path.Join(to, name)], err = os.ReadFile(filepath.Join(from, name)); err != nil {
			return err
		}
	}
	return nil
}

// replace puts the tree in dir in place of an earlier one, and touches no other file.
func (t tree) replace(dir string) error {
	listing, _ := os.ReadFile(filepath.Join(dir, manifest))
	earlier, names := strings.Fields(string(listing)), slices.Sorted(maps.Keys(t))
	for _, name := range names {
		if exists(filepath.Join(dir, name)) && !slices.Contains(earlier, name) {
			return fmt.Errorf("%s is in the way, and redial did not write it: choose another directory", filepath.Join(dir, name))
		}
	}
	for _, name := range earlier {
		if filepath.IsLocal(name) {
			os.Remove(filepath.Join(dir, name))
		}
	}
	t[manifest] = []byte(strings.Join(names, "\n") + "\n")
	for _, name := range append([]string{manifest}, names...) {
		file := filepath.Join(dir, name)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, t[name], 0o666)); err != nil {
			return err
		}
	}
	return nil
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func goCommand(args ...string) ([]byte, error) {
	command := exec.Command("go", args...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w", command, err)
	}
	return output, nil
}
