//go:build linux && amd64

package runtimes

import (
	"slices"
	"strings"
)

const (
	v8Refill = "_ZN2v88internal10MathRandom11RefillCacheEPNS0_7IsolateEm"

	// NodeEntropy is the Source behind all of the module crypto's random values.
	NodeEntropy = "entropy"
	// NodeUUIDCache is how much of that crypto.randomUUID draws ahead.
	NodeUUIDCache = 128 * 16
)

var (
	nodeOrigins = []string{"_ZN4node11performance25performance_process_startE", "_ZN4node11performance10timeOriginE"}
	nodeEntropy = []string{"_ZN4node6crypto6CSPRNGEPvm", "_ZN7ncrypto6CSPRNGEPvm"}
)

func isNodeSymbol(name string) bool {
	return name == v8Refill || slices.Contains(nodeOrigins, name) || slices.Contains(nodeEntropy, name) || nodeReaderOf(name) != ""
}

// nodeReaderOf gives one name to all the functions behind one of JavaScript's, as V8 picks among them.
func nodeReaderOf(symbol string) string {
	if rest, ok := strings.CutPrefix(symbol, "_ZN4node7process11BindingData"); ok &&
		(strings.Contains(rest, "Number") || strings.Contains(rest, "BigInt") || strings.Contains(rest, "Hrtime")) {
		return "hrtime"
	} else if strings.HasPrefix(symbol, "_ZN4node11performance") && strings.Contains(symbol, "PerformanceNow") {
		return "performance.now"
	}
	return ""
}

func (p *Process) nodeReader(at Frame) string {
	return p.nameOfCaller(at, func(function uint64) string {
		for name, s := range p.home.symbols() {
			if p.home.bias+s.Value == function {
				return nodeReaderOf(name)
			}
		}
		return ""
	})
}

func (p *Process) nodeSources() (sources []Source) {
	if addr, size := p.symbol(nodeEntropy...); size > 0 {
		sources = append(sources, Source{NodeEntropy, addr, addr + size, Bytes})
	}
	addr, size := p.symbol(v8Refill)
	return append(sources, Source{"refill", addr, addr + size, Seed})
}
