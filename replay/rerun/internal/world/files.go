//go:build linux && amd64

package world

import (
	"io"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
	"github.com/reprise-faas/reprise/replay/rerun/internal/upstream"
)

const (
	authorityFile = "/dev/reprise-authority.pem"
	nameServer    = "127.0.0.53"
)

var (
	// standIns keep name resolution within the sandbox, whatever the machine or the image says.
	standIns = map[string]string{
		"/etc/resolv.conf":   "nameserver " + nameServer + "\n",
		"/etc/hosts":         "127.0.0.1 localhost\n::1 localhost\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
	}
	certificates = regexp.MustCompile(`(?i)\.(pem|crt|cer|cert)$|(^|/)(ca|cacerts?|ca-bundle)$`)
	libraries    = regexp.MustCompile(`\.(so|node)(\.[0-9.]+)?$`)
)

// trust has the program trust the upstream's certificates. The lists that it opens get their authority too.
func (w *World) trust() error {
	for _, variable := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"} {
		file := faas.Lookup(w.setting.Environ, variable)
		if _, err := os.Stat(file); err != nil || !certificates.MatchString(file) {
			w.setting.Environ = append(slices.DeleteFunc(w.setting.Environ, func(v string) bool { return strings.HasPrefix(v, variable+"=") }),
				variable+"="+authorityFile)
		}
	}
	return os.WriteFile(authorityFile, w.upstream.Authority(), 0o644)
}

// files are those of the current stretch.
type files struct {
	live    map[string][][]byte
	outputs map[string]output // by absolute path
}

type output struct {
	given string
	skip  int64 // what it had before it was appended to
}

// begin also puts back what the recorded code read and is missing here, such as a secret. What is missing from the
// working folder has been removed by the change.
func (f *files) begin(reads []script.File, dir string, startup bool) {
	f.live, f.outputs = map[string][][]byte{}, map[string]output{}
	for _, file := range reads {
		switch _, err := os.Lstat(file.Path); {
		case script.IsChance(file.Path), script.IsLive(file.Path) && !startup: // a runtime sizes itself by the machine that it is on
			f.live[file.Path] = append(f.live[file.Path], file.Content)
		case err == nil || script.IsLive(file.Path) || strings.HasPrefix(file.Path, dir+"/"):
		case os.MkdirAll(path.Dir(file.Path), 0o755) == nil:
			_ = os.WriteFile(file.Path, file.Content, 0o644) // or else the program will miss it
		}
	}
}

func (w *World) open(p *process, n name, flags uint32) answer {
	const spareChance = 1 << 20
	f, given := &w.files, n.given
	give := func(content []byte) answer { return answer{content: append([]byte{}, content...), flags: flags} }
	switch {
	case flags&(unix.O_DIRECTORY|unix.O_PATH) != 0:
	case flags&unix.O_ACCMODE != unix.O_RDONLY:
		f.opened(n, flags)
	case standIns[given] != "":
		return give([]byte(standIns[given]))
	case len(f.live[given]) > 0:
		content := f.live[given][0]
		if script.IsChance(given) {
			content = slices.Concat(content, w.tapes.draw(p.runtime().Kind, given, script.Thread{}, spareChance))
		}
		if len(f.live[given]) > 1 || script.IsChance(given) {
			f.live[given] = f.live[given][1:]
		}
		return give(content)
	case libraries.MatchString(given):
		p.remapped = true
	case certificates.MatchString(given) && given != authorityFile:
		if content, _ := readFile(n.absolute(), 0); upstream.IsTrustStore(content) {
			return give(slices.Concat(content, []byte("\n"), w.upstream.Authority()))
		}
	}
	return goOn
}

func (f *files) opened(n name, flags uint32) {
	const most = 1 << 16
	if flags&script.Writes == 0 || !script.IsOutput(n.given) || f.outputs == nil || len(f.outputs) == most {
		return
	}
	where, o := n.absolute(), output{given: n.given}
	if _, known := f.outputs[where]; known && flags&unix.O_TRUNC == 0 {
		return
	} else if info, err := os.Stat(where); err == nil && flags&unix.O_TRUNC == 0 {
		o.skip = info.Size()
	}
	f.outputs[where] = o
}

func (f *files) renamed(from, to name) {
	if o, known := f.outputs[from.absolute()]; known && script.IsOutput(to.given) {
		f.outputs[to.absolute()] = output{to.given, o.skip}
	}
}

// written returns the outputs that still exist.
func (f *files) written() (written []script.File) {
	for _, where := range slices.Sorted(maps.Keys(f.outputs)) {
		if content, ok := readFile(where, f.outputs[where].skip); ok {
			file := script.File{Path: f.outputs[where].given, Unknown: len(content) > script.MaxFile}
			if !file.Unknown {
				file.Content = content
			}
			written = append(written, file)
		}
	}
	return written
}

// readFile reads a regular file, up to one byte more than may be kept.
func readFile(name string, skip int64) ([]byte, bool) {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	content, err := io.ReadAll(io.NewSectionReader(file, skip, script.MaxFile+1))
	return content, err == nil
}
