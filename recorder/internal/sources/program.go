package sources

import (
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
)

// maxProgramNames bounds the bytes of a program's list.
const maxProgramNames = 512 << 10

var (
	goEndings = []string{".go", ".s"}
	// A program can name any file, with #line or //line. Only what looks like code is taken.
	compiledEndings = append([]string{
		".c", ".h", ".cc", ".cpp", ".cxx", ".c++", ".C", ".hh", ".hpp", ".hxx", ".h++", ".inc", ".inl", ".ipp", ".tcc", ".def", ".S", ".y", ".l",
	}, goEndings...)

	compiledLibraries = []string{"/usr/include/", "/usr/lib/", "/usr/src/debug/", "/pkg/mod/", "/vendor/"}
)

// OfProgram picks what may be the user's own from the files that a program names. A relative name is
// that of a Go program which was built with -trimpath.
func OfProgram(names iter.Seq[string]) []string {
	own, size := map[string]bool{}, 0
	var goRoot string
	for name := range names {
		if root, ok := strings.CutSuffix(name, "/src/runtime/proc.go"); ok {
			goRoot = root + "/src/"
		}
		if !own[name] && size+len(name) <= maxProgramNames && mayBeOwn(name) {
			own[name], size = true, size+len(name)
		}
	}
	maps.DeleteFunc(own, func(name string, _ bool) bool { return goRoot != "" && strings.HasPrefix(name, goRoot) })
	return slices.Sorted(maps.Keys(own))
}

func mayBeOwn(name string) bool {
	switch name = path.Clean(name); {
	case !path.IsAbs(name):
		return hasEnding(name, goEndings) && !strings.HasPrefix(name, "../")
	case strings.HasPrefix(name, "/usr/") && !strings.HasPrefix(name, "/usr/src/"): // where many images build
		return false
	case hasEnding(name, goEndings) && strings.Contains(name, "@v"): // a module cache can be anywhere
		return false
	}
	return hasEnding(name, compiledEndings) && !isIn(name, compiledLibraries)
}
