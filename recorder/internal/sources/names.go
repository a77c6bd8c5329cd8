// Package sources gathers the user's own source files for a recording, so that a debugger needs no others.
//
// No folder is ever listed. A file counts because a guest opened it or its bytecode (names.go), because
// such a file names it for its source map (sourcemap.go), or because a program says that it was compiled
// from it (program.go). All those names come from the guest, and are looked up with its rights (root.go).
//
// Files are stored in archives (library.go). A process pays for each archive that it names and not for
// each file, and later processes name the archives that the first has filled.
package sources

import (
	"bytes"
	"path"
	"slices"
	"strings"
)

var (
	scriptEndings = []string{".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"}
	openedEndings = append([]string{".py", ".pyc"}, scriptEndings...)

	// What lies in these folders is installed, and not the user's own.
	pythonLibraries = []string{"/site-packages/", "/dist-packages/", "/lib/python2.", "/lib/python3.", "/lib64/python3.", "/lib/pypy"}
	nodeLibraries   = []string{"/node_modules/", "/usr/share/nodejs/"}
)

// MayBeCode is a quick test of a path that a guest opens.
func MayBeCode(opened []byte) bool {
	dot := bytes.LastIndexByte(opened, '.')
	return dot >= 0 && slices.ContainsFunc(openedEndings, func(ending string) bool { return string(opened[dot:]) == ending })
}

// Behind returns the user's source file, if any, that a guest loads by opening an absolute path.
func Behind(opened string) (source string, ok bool) {
	folder, name := path.Split(opened)
	switch path.Ext(name) {
	case ".py":
		return opened, !isIn(opened, pythonLibraries)
	case ".pyc": // such as __pycache__/module.cpython-311.opt-1.pyc
		parent, cached := strings.CutSuffix(folder, "/__pycache__/")
		module, _, _ := strings.Cut(name, ".")
		return parent + "/" + module + ".py", cached && !isIn(opened, pythonLibraries)
	}
	return opened, hasEnding(name, scriptEndings) && !isIn(opened, nodeLibraries)
}

func hasEnding(name string, endings []string) bool { return slices.Contains(endings, path.Ext(name)) }

func isIn(name string, folders []string) bool {
	name = path.Clean(name)
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.Contains(name, folder) })
}
