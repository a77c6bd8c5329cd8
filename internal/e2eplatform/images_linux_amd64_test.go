package e2eplatform

import (
	"path/filepath"
	"sync"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/internal/imagebuild"
	"github.com/reprise-faas/reprise/internal/watchdogtest"
)

var images sync.Map

// probeImage returns an archive with testdata/probe and a watchdog, which runs a command as an ordinary user.
func probeImage(t *testing.T, command ...string) string {
	t.Helper()
	probe := e2etest.Go(t, "testdata/probe", "-ldflags=-s -w")
	path := filepath.Join(filepath.Dir(probe), filepath.Base(command[len(command)-1])+"-"+filepath.Base(command[0])+".tar")
	image := imagebuild.Image{
		Name: "probe-" + filepath.Base(command[0]), Cmd: command, User: imagebuild.AppUser, Programs: []string{"/bin/sh", "/bin/cat"},
		Files: map[string]string{"/usr/bin/probe": probe, "/usr/bin/fwatchdog": watchdogtest.Binary(t)},
		Texts: map[string]string{"/entry": "#!/bin/sh\nexport PREPARED=yes\nexec \"$@\"\n"},
	}
	write, _ := images.LoadOrStore(path, sync.OnceValue(func() error { return image.Write(path) }))
	must(t, write.(func() error)())
	return path
}

func bareImage(t *testing.T) string     { return probeImage(t, "probe") }
func watchdogImage(t *testing.T) string { return probeImage(t, "/entry", "fwatchdog") }

// The variables that make the watchdog each kind.
var watchdogs = map[string]object{
	"http":      {"mode": "http", "fprocess": "probe", "upstream_url": "http://127.0.0.1:5000"},
	"streaming": {"mode": "streaming", "fprocess": "probe"},
	"classic":   {"fprocess": "probe", "combine_output": "false"},
}

func annotated(pairs ...string) object {
	annotations := object{}
	for i := 0; i < len(pairs); i += 2 {
		annotations["com.reprise."+pairs[i]] = pairs[i+1]
	}
	return object{"annotations": annotations}
}

func with(o object, key string, value any) object {
	o[key] = value
	return o
}
