package shim

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/recorder"
)

// A bundle is a container's folder, with its specification.
type bundle struct {
	dir string
	specs.Spec
	text []byte
}

func (b *bundle) specPath() string { return filepath.Join(b.dir, "config.json") }

func readBundle(dir string) (b *bundle, err error) {
	b = &bundle{dir: dir}
	if b.text, err = os.ReadFile(b.specPath()); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(b.text, &b.Spec); err != nil {
		return nil, err
	} else if b.Process == nil {
		return nil, errors.New("the container has no process")
	}
	return b, nil
}

// save writes back the command, the environment and the new mounts. The rest stays as it was, since
// containerd may know of members that this program does not.
func (b *bundle) save() error {
	var old struct {
		Process json.RawMessage
		Mounts  []any
	}
	if err := json.Unmarshal(b.text, &old); err != nil {
		return err
	}
	for _, m := range b.Mounts[len(old.Mounts):] {
		old.Mounts = append(old.Mounts, m)
	}
	process, err := patch(old.Process, map[string]any{"args": b.Process.Args, "env": b.Process.Env})
	if err != nil {
		return err
	}
	text, err := patch(b.text, map[string]any{"process": process, "mounts": old.Mounts})
	if err != nil {
		return err
	}
	return os.WriteFile(b.specPath(), text, 0o644)
}

// patch replaces some members of a JSON object.
func patch(object []byte, changes map[string]any) (json.RawMessage, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	for name, value := range members {
		if _, changed := changes[name]; !changed {
			changes[name] = value
		}
	}
	return json.Marshal(changes)
}

// launchExec has a process that is added to a container start through the launcher.
func launchExec(spec []byte) ([]byte, error) {
	var process specs.Process
	if err := json.Unmarshal(spec, &process); err != nil {
		return nil, err
	}
	return patch(spec, map[string]any{"args": slices.Insert(process.Args, 0, recorder.Launcher)})
}

func (b *bundle) mount(source, destination string) {
	b.Mounts = append(b.Mounts, specs.Mount{
		Type: "bind", Source: source, Destination: destination, Options: []string{"bind", "ro", "nosuid", "nodev", "exec"},
	})
}

func (b *bundle) setenv(name, value string) {
	others := slices.DeleteFunc(b.Process.Env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
	b.Process.Env = append(others, name+"="+value)
}

// usesSystemd knows systemd's form of a cgroup's path, SLICE:PREFIX:NAME.
func (b *bundle) usesSystemd() bool {
	return b.Linux != nil && strings.Count(b.Linux.CgroupsPath, ":") == 2
}

// secrets returns the values of the function's secrets, so that reports can mask them.
func (b *bundle) secrets() (values []string) {
	for _, m := range b.Mounts {
		if !strings.HasPrefix(m.Destination+"/", faas.SecretsDir+"/") {
			continue
		}
		paths := []string{m.Source}
		files, _ := os.ReadDir(m.Source) // it may be one file
		for _, file := range files {
			paths = append(paths, filepath.Join(m.Source, file.Name()))
		}
		for _, path := range paths {
			if value := readSecret(path); value != "" {
				values = append(values, value)
			}
		}
	}
	return values
}

// readSecret returns "" for one that is too long to turn up whole in a report.
func readSecret(path string) string {
	const longest = 4 << 10
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > longest {
		return ""
	}
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, longest))
	return string(bytes.TrimSpace(text))
}
