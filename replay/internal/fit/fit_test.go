package fit

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
)

type inputs = map[string]any

// draw gives calls with sizes up to a limit, a mode, and an id that means nothing.
func draw(random *rand.Rand, count int, largest float64, noise float64, cost func(n, m float64, mode string) float64) (samples []Sample) {
	for range count {
		n, m, mode := math.Ceil(largest*random.Float64()), math.Ceil(largest*random.Float64()), []string{"a", "b", "c"}[random.IntN(3)]
		factor := math.Exp(noise * random.NormFloat64())
		if noise > 0 && random.IntN(20) == 0 {
			factor *= 5
		}
		samples = append(samples, Sample{inputs{"n": n, "m": m, "mode": mode, "id": float64(random.IntN(1e6))}, factor * cost(n, m, mode)})
	}
	return samples
}

func describe(t *Tree) string {
	var text []string
	for _, c := range t.Classes() {
		text = append(text, strings.Join(c.Conditions, " and ")+": "+c.Formula.Scaled(1).String())
	}
	return strings.Join(text, "; ")
}

func TestLawsAreFoundAndHoldBeyondWhatWasSeen(t *testing.T) {
	for name, c := range map[string]struct {
		cost    func(n, m float64, mode string) float64
		classes int
	}{
		"constant": {func(_, _ float64, _ string) float64 { return 5000 }, 1},
		"cubic":    {func(n, _ float64, _ string) float64 { return 700*n*n*n + 9000*n*n + 1e6 }, 1},
		"product":  {func(n, m float64, _ string) float64 { return 3*n*m + 100 }, 1},
		"sorting":  {func(n, _ float64, _ string) float64 { return 40*n*math.Log2(1+n) + 100 }, 1},
		"modes": {func(n, m float64, mode string) float64 {
			return map[string]float64{"a": 10 * n * n, "b": 500 * m, "c": 0}[mode] + 1000
		}, 3},
		"threshold": {func(n, _ float64, _ string) float64 { return 100*n + 500 + 4000*math.Floor(min(n/20, 1)) }, 2},
	} {
		for noise, tolerance := range map[float64]float64{0: 0.02, 0.05: 0.08} {
			for seed := range uint64(3) {
				random := rand.New(rand.NewPCG(seed, 1))
				tree := Fit(draw(random, 150, 50, noise, c.cost), Options{Resolution: 0.02, MaxClasses: 8})
				var mean float64
				for _, s := range draw(random, 200, 100, 0, c.cost) {
					mean += math.Abs(tree.At(s.Inputs)/s.Cost-1) / 200
				}
				if mean > tolerance || len(tree.Classes()) != c.classes || strings.Contains(describe(tree), "id") {
					t.Errorf("%s, noise %v, seed %d: error %.3f of %s", name, noise, seed, mean, describe(tree))
				}
			}
		}
	}
}

func TestExponentialLawIsFound(t *testing.T) {
	law := func(n, _ float64, _ string) float64 { return 300*math.Pow(1.618, n) + 1e5 }
	tree := Fit(draw(rand.New(rand.NewPCG(1, 1)), 60, 28, 0, law), Options{Resolution: 0.02, MaxClasses: 8})
	if got, want := tree.At(inputs{"n": 32.0}), law(32, 0, ""); math.Abs(got/want-1) > 0.05 {
		t.Errorf("%s gives %v, want %v", describe(tree), got, want)
	}
}

func TestResolutionTradesLengthForDetail(t *testing.T) {
	samples := draw(rand.New(rand.NewPCG(1, 1)), 90, 50, 0, func(_, _ float64, mode string) float64 {
		return map[string]float64{"a": 100, "b": 104, "c": 150}[mode]
	})
	for resolution, want := range map[float64]int{0.01: 3, 0.1: 2, 1.5: 1} {
		if tree := Fit(samples, Options{Resolution: resolution, MaxClasses: 8}); len(tree.Classes()) != want {
			t.Errorf("resolution %v gives %s, want %d classes", resolution, describe(tree), want)
		}
	}
}

func TestInputThatMerelyCorrelatesLoses(t *testing.T) {
	samples := draw(rand.New(rand.NewPCG(1, 1)), 60, 50, 0.02, func(n, _ float64, _ string) float64 { return 100*n + 50 })
	for _, s := range samples {
		s.Inputs["bytes"] = 7 * s.number("n")
	}
	tree := Fit(samples, Options{Resolution: 0.02, MaxClasses: 8, Doubted: func(name string) bool { return name == "bytes" }})
	if strings.Contains(describe(tree), "bytes") {
		t.Error(describe(tree))
	}
}

func TestOneOddValueDoesNotSpeakForItsNeighbours(t *testing.T) {
	var samples []Sample
	for i := range 36 {
		n := float64(int(200) << (i % 6))
		samples = append(samples, Sample{inputs{"n": n, "key_length": 13 + float64(i%6/3)}, 10*n + 300*math.Floor(200/n)})
	}
	tree := Fit(samples, Options{Resolution: 0.02, MaxClasses: 8})
	if got := tree.At(inputs{"n": 250.0}); math.Abs(got/2500-1) > 0.01 || strings.Contains(describe(tree), "key_length") {
		t.Errorf("%s gives %v for 250", describe(tree), got)
	}
}
