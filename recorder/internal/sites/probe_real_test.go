package sites

import (
	"runtime"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86/objdumptest"
)

// BenchmarkFirstProbe measures what a guest waits for. With "settled", the
// answer depends on a search of the whole file.
func BenchmarkFirstProbe(b *testing.B) {
	for name, path := range map[string]string{
		"python3": objdumptest.Executable(b, "python3"), "libcrypto": objdumptest.Library(b, "libcrypto.so.3"),
		"go": objdumptest.Executable(b, "go"), "node": objdumptest.Executable(b, "node"),
	} {
		f := open(b, path)
		functions := newPlanner(b, f.image).tracer.functions
		sample := functions[len(functions)/2].start
		if name == "python3" {
			sample = f.extent(b, "_PyEval_EvalFrameDefault").start
		}
		for _, mode := range []string{"new", "asked", "settled"} {
			b.Run(name+"/"+mode, func(b *testing.B) {
				var p *Planner
				before := liveHeap()
				for b.Loop() {
					p = newPlanner(b, f.image)
					if mode != "new" {
						p.Probes(uint64(sample))
					}
					if mode == "settled" {
						p.tracer.settleFunction(&function{span: span{sample, sample + 256}})
					}
				}
				b.ReportMetric((liveHeap()-before)/1e6, "MB-retained")
				runtime.KeepAlive(p)
			})
		}
	}
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func newPlanner(t testing.TB, image []byte) *Planner {
	t.Helper()
	p, err := NewPlanner(image)
	if err != nil {
		t.Fatal(err)
	}
	return p
}
