//go:build linux && amd64

package compat

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

// debianNodeModules is searched by Debian's build of Node.js alone, unless NODE_PATH names it.
const debianNodeModules = "/usr/share/nodejs"

func fixture(t *testing.T, name string) string {
	return filepath.Join(e2etest.Root(t), "internal", "compat", "testdata", name)
}

// needInterpreter returns one that deploy/setup.sh installs.
func needInterpreter(t *testing.T, folder, program string) string {
	t.Helper()
	return e2etest.Need(t, filepath.Join(e2etest.Root(t), ".tools", folder, "bin", program))
}

func needPythonModules(t *testing.T, modules ...string) {
	t.Helper()
	list := strings.Join(modules, ", ")
	if exec.Command(e2etest.Python, "-B", "-c", "import "+list).Run() != nil {
		e2etest.Lacks(t, e2etest.Python+" with "+list)
	}
}

func needExpress(t *testing.T, node string) {
	t.Helper()
	if exec.Command(node, "-e", "require.resolve(process.argv[1])", debianNodeModules+"/express").Run() != nil {
		e2etest.Lacks(t, "Debian's node-express")
	}
}
