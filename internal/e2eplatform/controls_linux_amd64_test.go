package e2eplatform

import (
	"testing"
	"time"
)

// controlDelay is the time within which a control is promised to take effect.
const controlDelay = 5 * time.Second

func TestControls(t *testing.T) {
	p := up(t)
	p.do("POST", "/system/namespace/other", nil).want(201)
	p.deploy("four", bareImage(t), object{"labels": object{"com.openfaas.scale.min": "4"}})
	p.deploy("fresh", watchdogImage(t), with(annotated("granularity", "function"), "envVars", watchdogs["classic"]))
	p.deploy("apart", bareImage(t), object{"namespace": "other"})

	// Each step makes 4 calls of each function. They are counted at the end, when all are listed.
	steps := []struct {
		name     string
		commands [][]string
		recorded [3]int
	}{
		{"function", [][]string{{"pause", "fresh"}, {"sample", "50%", "four"}}, [3]int{2, 0, 4}},
		{"namespace", [][]string{{"resume", "--all"}, {"sample", "default", "four"}, {"pause", "--namespace", "other"}}, [3]int{4, 4, 0}},
		{"all", [][]string{{"pause", "--all"}, {"resume", "four"}}, [3]int{0, 0, 0}},
		{"none", [][]string{{"resume", "--all"}}, [3]int{4, 4, 4}},
	}
	processes, last := map[string]bool{}, []response{}
	for _, step := range steps {
		for _, command := range step.commands {
			p.reprise(command...)
		}
		time.Sleep(controlDelay)
		last = nil
		for range 4 {
			four := p.call("four/" + step.name)
			processes[four.sight().Self] = true
			last = append(last, four, p.call("fresh/"+step.name).want(200), p.call("apart.other/"+step.name).want(200))
		}
	}
	for _, r := range last {
		p.replays(r)
	}
	for _, step := range steps {
		count := func(flags ...string) int { return len(p.ls(append(flags, "--path", "/"+step.name)...)) }
		if got := [3]int{count("--function", "four"), count("--function", "fresh"), count("--namespace", "other")}; got != step.recorded {
			t.Errorf("%s: %v calls are recorded, want %v", step.name, got, step.recorded)
		}
	}
	if len(processes) != 4 {
		t.Errorf("%d processes have served, so some were restarted", len(processes))
	}
	wantTexts(t, p.reprise("ls", "--gaps"), "paused")
	type usage struct{ Calls, StoredBytes, Supervisors, CPUNs int }
	if costs := decodeLines[usage](t, p.reprise("usage", "--json")); len(costs) != 2 ||
		costs[0].Supervisors != 5 || costs[1].Calls != 8 || costs[1].StoredBytes == 0 || costs[1].CPUNs == 0 {
		t.Errorf("the costs are %+v", costs)
	}
}

func TestACrashLoopEndsWithoutTheStub(t *testing.T) {
	p := up(t)
	for _, granularity := range granularities {
		p.deploy(granularity, bareImage(t), with(annotated("granularity", granularity), "envVars", object{"ALLERGIC": "1"}))
		if p.call(granularity).sight().Recorded {
			t.Error("it is recorded")
		}
		wantTexts(t, p.reprise("controls"), granularity+".default", "starts without the stub")

		p.deploy(granularity, bareImage(t), annotated("granularity", granularity))
		p.replays(p.call(granularity))
		if rules := p.reprise("controls"); rules != "" {
			t.Errorf("a new version has these rules:\n%s", rules)
		}
	}
}
