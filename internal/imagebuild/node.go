package imagebuild

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const oldestNode = 18

// addNodeRuntime returns the path of node itself: the one in PATH may be a version manager's script.
func addNodeRuntime(ctx context.Context, l *layer) (string, error) {
	if _, err := exec.LookPath("node"); err != nil {
		return "", fmt.Errorf("this machine has no node to copy: install Node.js %d or later", oldestNode)
	}
	const describe = `JSON.stringify({path: process.execPath, version: parseInt(process.versions.node), shared: !!process.config.variables.node_shared})`
	described, err := output(nodeCommand(ctx, "--print", describe))
	if err != nil {
		return "", err
	}
	var node struct {
		Path    string
		Version int
		Shared  bool
	}
	if err := json.Unmarshal(described, &node); err != nil {
		return "", fmt.Errorf("node in PATH does not say where it is: %w", err)
	}
	if node.Version < oldestNode {
		return "", fmt.Errorf("%s is Node.js %d: install %d or later", node.Path, node.Version, oldestNode)
	}
	l.mirror(node.Path, nil)
	if !slices.Contains([]string{"/usr/bin/node", "/usr/local/bin/node"}, node.Path) {
		l.put("/usr/local/bin/node", entry{link: node.Path})
	}
	if node.Shared { // Debian's build reads these built-in modules from files
		for _, module := range []string{"acorn", "acorn-walk", "cjs-module-lexer", "minimatch", "undici"} {
			l.mirror("/usr/share/nodejs/"+module, nil)
		}
	}
	return node.Path, nil
}

func nodeCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "node", args...)
	cmd.Env = append(os.Environ(), "NODE_OPTIONS=")
	return cmd
}

func (b *build) addNode(ctx context.Context) error {
	node, err := addNodeRuntime(ctx, b.runtime)
	if err != nil {
		return err
	}
	if err := b.checkDependencies(); err != nil {
		return err
	}
	for _, handler := range []string{"handler.js", "handler.mjs", "handler.cjs"} {
		if e := b.code.entries[path.Join(functionDir, handler)]; e.source != "" {
			if _, err := output(nodeCommand(ctx, "--check", e.source)); err != nil {
				complaint, _, _ := strings.Cut(err.Error(), "\n    at ")
				return errors.New(complaint)
			}
		}
	}
	modules := filepath.Join(b.dir, "node_modules")
	if _, err := os.Stat(modules); err == nil {
		b.packages.copy(functionDir+"/node_modules", modules, func(relative string) bool { return relative == ".cache" })
	}
	b.code.write(appHome+"/index.js", templateFile("node/index.js"))
	b.addRestoreHook("node/reseed.js", "node/reseed.node")
	b.image.Entrypoint = []string{node, appHome + "/index.js"}
	b.image.Env = append(b.image.Env, "NODE_ENV=production")
	return nil
}

// checkDependencies finds what package.json lists and node_modules lacks, which would only show at a call.
func (b *build) checkDependencies() error {
	shown := filepath.Join(b.shown, "package.json")
	text, err := readManifest(filepath.Join(b.dir, "package.json"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var manifest struct{ Dependencies, OptionalDependencies map[string]string }
	var syntax *json.SyntaxError
	if err := json.Unmarshal([]byte(text), &manifest); errors.As(err, &syntax) {
		return fmt.Errorf("%s:%d is not JSON: %w", shown, 1+strings.Count(text[:syntax.Offset], "\n"), err)
	} else if err != nil {
		return fmt.Errorf(`%s must be an object, with dependencies such as {"name": "^1.0.0"}`, shown)
	}
	var missing []string
	for _, name := range slices.Sorted(maps.Keys(manifest.Dependencies)) {
		_, optional := manifest.OptionalDependencies[name]
		if _, err := os.Stat(filepath.Join(b.dir, "node_modules", name, "package.json")); err != nil && !optional {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s needs %s, which the node_modules beside it lacks: run `npm install --prefix %s`", shown, strings.Join(missing, ", "), ShellWord(b.shown))
	}
	return nil
}
