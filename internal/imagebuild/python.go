package imagebuild

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

var (
	//go:embed python/interpreter.py
	interpreterScript string
	//go:embed python/packages.py
	packagesScript string
	//go:embed python/bytecode.py
	bytecodeScript string
)

// A python is an interpreter of this machine.
type python struct {
	command string // as found; it may be a wrapper script, or see a virtual environment's packages

	Executable string   // the real one
	Version    string   // such as 3.11
	Libraries  []string // the standard library's folders
}

// findPython prefers the function's virtual environment, then the active one, then the distribution's.
func findPython(ctx context.Context, dir string) (*python, error) {
	p := &python{command: "/usr/bin/python3"}
	if _, err := os.Stat(p.command); err != nil {
		p.command = "python3"
	}
	for _, env := range []string{os.Getenv("VIRTUAL_ENV"), filepath.Join(dir, "venv"), filepath.Join(dir, ".venv")} {
		if dir != "" && filepath.IsAbs(env) && isVirtualEnv(env) {
			p.command = filepath.Join(env, "bin", "python3")
		}
	}
	if _, err := exec.LookPath(p.command); err != nil && filepath.IsAbs(p.command) {
		return nil, fmt.Errorf("%s does not run: make its virtual environment again, or remove that", p.command)
	} else if err != nil {
		return nil, errors.New("this machine has no Python to copy: install python3")
	}
	return p, p.ask(ctx, interpreterScript, nil, p)
}

func isVirtualEnv(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "pyvenv.cfg"))
	return err == nil
}

// ask runs one of our scripts, which reads and writes JSON.
func (p *python) ask(ctx context.Context, script string, question, answer any) error {
	input, err := json.Marshal(question)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, p.command, "-B", "-W", "ignore", "-c", script)
	cmd.Dir = "/" // -c imports from the working folder
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "PYTHON") && !strings.HasPrefix(variable, "PYTHONPATH=") && !strings.HasPrefix(variable, "PYTHONUSERBASE=")
	})
	cmd.Env = append(cmd.Env, "PYTHONHASHSEED=0") // the order of a set is in the bytecode
	cmd.Stdin = bytes.NewReader(input)
	result, err := output(cmd)
	if err != nil {
		return err
	}
	return json.Unmarshal(result, answer)
}

// notNeeded passes over the parts of the standard library that are for building, testing or a screen.
func notNeeded(relative string) bool {
	name := path.Base(relative)
	top := []string{"site-packages", "dist-packages", "test", "idlelib", "tkinter", "turtledemo", "ensurepip", "sitecustomize.py"}
	return name == "__pycache__" || slices.Contains(top, relative) || strings.HasPrefix(relative, "config-") ||
		strings.HasSuffix(name, ".so") && (strings.HasPrefix(name, "_tkinter") || strings.HasPrefix(name, "_test"))
}

func (p *python) addRuntime(ctx context.Context, l *layer) {
	l.mirror(p.Executable, nil)
	l.put(path.Join(path.Dir(p.Executable), "python3"), entry{link: path.Base(p.Executable)})
	if path.Dir(p.Executable) != "/usr/bin" {
		l.put("/usr/local/bin/python3", entry{link: p.Executable})
	}
	for _, dir := range p.Libraries {
		l.mirror(dir, notNeeded)
	}
	p.compileLater(ctx, l, true)
}

// compileLater gives each module its bytecode, which a function cannot write and would otherwise compile at
// every start. Installed modules mostly have some already.
func (p *python) compileLater(ctx context.Context, l *layer, installed bool) {
	l.finish = func(l *layer) error {
		sources := map[string]string{}
		for name, e := range l.entries {
			if e.source != "" && path.Ext(name) == ".py" {
				sources[name] = e.source
			}
		}
		if len(sources) == 0 {
			return nil
		}
		var compiled map[string][]byte
		err := p.ask(ctx, bytecodeScript, map[string]any{"sources": sources, "time": fileTime, "installed": installed}, &compiled)
		for name, bytecode := range compiled {
			l.put(name, entry{text: string(bytecode)})
		}
		return err
	}
}

func (b *build) addPython(ctx context.Context) error {
	p, err := findPython(ctx, b.dir)
	if err != nil {
		return err
	}
	var required []requirement
	if _, err := os.Stat(filepath.Join(b.dir, "requirements.txt")); err == nil {
		if required, err = readRequirements(b.dir, b.shown); err != nil {
			return err
		}
	}
	var found struct {
		Missing []string
		Mirror  []string          // files that the distribution installed
		Copy    map[string]string // by path below site-packages
	}
	if err := p.ask(ctx, packagesScript, map[string]any{"folder": b.dir, "shown": b.shown, "requirements": required}, &found); err != nil {
		return err
	}
	if len(found.Missing) > 0 {
		return fmt.Errorf("%s\n%s", strings.Join(found.Missing, "\n"), b.pythonRemedy(p))
	}
	for _, name := range found.Mirror {
		b.packages.mirror(name, nil)
	}
	for _, name := range slices.Sorted(maps.Keys(found.Copy)) {
		b.packages.copy(path.Join(appHome, ".local/lib/python"+p.Version, "site-packages", name), found.Copy[name], nil)
	}
	p.addRuntime(ctx, b.runtime)
	p.compileLater(ctx, b.packages, true)
	p.compileLater(ctx, b.code, false)
	b.code.write(appHome+"/index.py", templateFile("python/index.py"))
	b.addRestoreHook("python/reseed.py")
	b.image.Entrypoint = []string{p.Executable, appHome + "/index.py"}
	b.image.Env = append(b.image.Env, "PYTHONUSERBASE="+appHome+"/.local", "PYTHONDONTWRITEBYTECODE=1")
	return nil
}

func (b *build) pythonRemedy(p *python) string {
	install := " -m pip install -r " + ShellWord(filepath.Join(b.shown, "requirements.txt"))
	switch env := filepath.Join(b.shown, ".venv"); {
	case isVirtualEnv(filepath.Dir(filepath.Dir(p.command))):
		return "list the packages in requirements.txt, and run: " + ShellWord(p.command) + install
	case within(b.scratch, b.dir):
		return "install them as the system's packages, or with pip in a virtual environment that is active"
	default:
		return fmt.Sprintf("install them as the system's packages, or list them in requirements.txt and run:\n  python3 -m venv %s && %s%s",
			ShellWord(env), ShellWord(filepath.Join(env, "bin/python3")), install)
	}
}
