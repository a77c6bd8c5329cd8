//go:build linux && amd64

package e2e

import (
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
)

func TestPython(t *testing.T) {
	t.Parallel()
	checkAll(t, python, e2etest.Command{}, []scenario{
		{name: "chance", status: 3, chance: true},
		{name: "threads", chance: true},
		{name: "spin", chance: true},
		{name: "children", chance: true},
		{name: "wal", chance: true},
	})
}

func TestNode(t *testing.T) {
	t.Parallel()
	checkAll(t, node, e2etest.Command{}, []scenario{
		{name: "chance", status: 3, chance: true},
		{name: "spin", oneOf: preemptions},
	})
}

func TestGo(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]fixture{"plain": golang(), "stripped": golang("-ldflags=-s -w")} {
		t.Run(name, func(t *testing.T) {
			checkAll(t, f, e2etest.Command{}, []scenario{
				{name: "chance", status: 3, chance: true},
				{name: "collect", chance: true, oneOf: preemptions},
				{name: "crash", status: 2},
			})
		})
	}
}
