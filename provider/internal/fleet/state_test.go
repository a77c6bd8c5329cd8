package fleet

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/provider/internal/openfaas"
	"github.com/reprise-faas/reprise/provider/internal/sandbox"
)

func TestAFileThatCannotBeReadCostsOnlyItsFunction(t *testing.T) {
	dir := t.TempDir()
	before := open(t, dir, nil)
	contents := map[string]string{"damaged": "{", "newer": `{"format": 99}`}
	deploy(t, before, "whole", 2)
	for name, text := range contents {
		must(t, os.WriteFile(before.functionPath(openfaas.ParseName(name, "")), []byte(text), 0o600))
	}
	after := open(t, dir, nil)
	if all := after.Functions(""); len(all) != 1 || all[0].Status(false).Replicas != 2 {
		t.Errorf("the functions are %v", all)
	}
	for name, want := range contents {
		if got, _ := os.ReadFile(after.functionPath(openfaas.ParseName(name, ""))); string(got) != want {
			t.Errorf("%s now has %q", name, got)
		}
	}
}

func planOf(image []string, annotations map[string]string) (*plan, error) {
	return newPlan(openfaas.FunctionDeployment{Settings: openfaas.Settings{Image: "i", Annotations: annotations}},
		sandbox.Image{Digest: "d", Args: []string{"program"}, Env: image})
}

func TestPlans(t *testing.T) {
	type settings = map[string]string
	fresh := settings{"com.reprise.granularity": "function"}
	for name, c := range map[string]struct {
		image       []string
		annotations settings
		concurrency int
		patience    time.Duration
	}{
		"bare":               {nil, nil, defaultConcurrency, defaultTimeout},
		"own limits":         {[]string{"fprocess=cat", "max_inflight=50", "exec_timeout=10"}, nil, 50, 10*time.Second + slack},
		"above max_inflight": {[]string{"max_inflight=2"}, settings{"com.reprise.concurrency": "9", "com.reprise.timeout": "5m"}, 2, 5 * time.Minute},
		"fresh server":       {nil, fresh, 1, defaultTimeout + slack},
		"fresh command":      {[]string{"fprocess=cat"}, fresh, defaultConcurrency, defaultTimeout + slack},
	} {
		if p, err := planOf(c.image, c.annotations); err != nil || p.concurrency != c.concurrency || p.patience != c.patience {
			t.Errorf("%s: %+v, %v", name, p, err)
		}
	}
	for name, value := range (settings{
		"com.reprise.concurrency": "0", "com.reprise.queue": "many", "com.reprise.timeout": "-1s", "com.reprise.quantum": "25h", "com.openfaas.scale.min": "101",
	}) {
		if _, err := planOf(nil, settings{name: value}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%s gives %v", name, value, err)
		}
	}
}
