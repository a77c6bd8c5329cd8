package rules

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
)

// A trait is an act without what differs from one ordinary call to the next. The zero trait is of no interest.
type trait struct {
	kind conduct.Kind
	what string
}

// These kinds are only those of traits.
const (
	shellKind   conduct.Kind = "shell"
	plantedKind conduct.Kind = "planted"
)

// Libraries and runtimes read these when they see fit.
var (
	routineFolders = []string{"/usr/", "/lib/", "/lib64/", "/sys/", "/etc/ssl/", "/etc/pki/", "/etc/fonts/", "/proc/sys/", "/.reprise"}
	routineFiles   = []string{
		"/etc/ld.so.cache", "/etc/hosts", "/etc/resolv.conf", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf", "/etc/services",
		"/etc/protocols", "/etc/localtime", "/etc/mime.types", "/proc/meminfo", "/proc/cpuinfo", "/proc/stat", "/proc/filesystems",
		"/proc/*/stat", "/proc/*/statm", "/proc/*/status", "/proc/*/maps", "/proc/*/cgroup", "/proc/*/mountinfo", "/proc/*/mounts",
	}
	harmlessDevices  = []string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/stdout", "/dev/stderr"}
	temporaryFolders = []string{"/tmp/", "/var/tmp/", "/dev/shm/"}

	numbered = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[^/]*\d[^/]*|\b(thread-)?self\b`) })
)

func traitOf(a *conduct.Act) trait {
	switch a.Kind {
	case conduct.Run:
		if conduct.IsShell(a) {
			return trait{shellKind, programOf(a.Subject)}
		}
		return trait{a.Kind, programOf(a.Subject)}
	case conduct.Peer:
		return trait{a.Kind, a.Peer()}
	case conduct.Lookup, conduct.Secret, conduct.Listen, conduct.Privilege:
		return trait{a.Kind, a.Subject}
	case conduct.Read:
		return readingOf(a)
	case conduct.Write, conduct.Remove, conduct.Rename, conduct.Link:
		if !slices.Contains(harmlessDevices, a.Subject) && !isBytecode(a.Subject) {
			return trait{conduct.Write, folderOf(a.Subject)}
		}
	case conduct.Chmod:
		return trait{a.Kind, folderOf(a.Subject)}
	case conduct.ObjectRead, conduct.ObjectWrite:
		bucket, _, _ := strings.Cut(strings.TrimPrefix(a.Subject, "s3://"), "/")
		return trait{a.Kind, bucket}
	case conduct.Gap:
		if conduct.IsOwnDoing(a) {
			return trait{a.Kind, a.Subject}
		}
	}
	return trait{}
}

// isBytecode knows the files that Python writes as it imports, and then loads.
func isBytecode(file string) bool { return strings.Contains(file, "/__pycache__/") }

func hasAnyPrefix(text string, prefixes []string) (string, bool) {
	for _, prefix := range prefixes {
		if strings.HasPrefix(text, prefix) {
			return prefix, true
		}
	}
	return "", false
}

func programOf(file string) string {
	if folder, ok := hasAnyPrefix(file, temporaryFolders); ok {
		return folder + withoutNumbers(path.Base(file))
	}
	return file
}

func withoutNumbers(text string) string {
	if !strings.ContainsAny(text, "0123456789") && !strings.Contains(text, "self") {
		return text
	}
	return numbered().ReplaceAllString(text, "*")
}

// folderOf keeps the first levels, as those below are often named for a caller or by chance.
func folderOf(file string) string {
	const levels = 3
	if folder, ok := hasAnyPrefix(file, temporaryFolders); ok {
		return folder
	}
	end := 0
	for range levels + 1 {
		end += strings.IndexByte(file[end:], '/') + 1
	}
	return withoutNumbers(file[:end])
}

// readingOf tells apart the system's files, of which any one may be what an intruder wants.
func readingOf(a *conduct.Act) trait {
	file := a.Subject
	if _, ok := hasAnyPrefix(file, routineFolders); ok || slices.Contains(harmlessDevices, file) || strings.Contains(file, "/node_modules/") ||
		strings.Contains(file, "-packages/") || path.Base(file) == "package.json" || slices.Contains(routineFiles, file) {
		return trait{}
	}
	if _, ok := hasAnyPrefix(file, []string{"/etc/", "/proc/", "/dev/"}); !ok || strings.HasPrefix(file, "/dev/shm/") {
		return trait{a.Kind, folderOf(file)}
	} else if file = withoutNumbers(file); slices.Contains(routineFiles, file) {
		return trait{}
	}
	return trait{a.Kind, file}
}
