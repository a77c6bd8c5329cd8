package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func near(a, b float64) bool {
	return math.Abs(a-b) < 1e-9
}

func TestQuantile(t *testing.T) {
	values := []float64{40, 10, 30, 20}
	for q, want := range map[float64]float64{0: 10, 0.25: 17.5, 0.5: 25, 1: 40} {
		if got := quantile(values, q); !near(got, want) {
			t.Errorf("quantile %v = %v, want %v", q, got, want)
		}
	}
	if !slices.Equal(values, []float64{40, 10, 30, 20}) {
		t.Errorf("the rounds lost their order: %v", values)
	}
	if got := median([]float64{7}); got != 7 {
		t.Errorf("median of one value = %v, want 7", got)
	}
}

func TestOnlyOverallCountsARareBatch(t *testing.T) {
	baseline := []float64{100, 100, 100, 100}
	values := []float64{110, 110, 510, 110}
	for name, test := range map[string]struct{ got, want float64 }{
		"typical ratio":  {ratio.typically(values, baseline), 1.1},
		"overall ratio":  {ratio.overall(values, baseline), 2.1},
		"typical excess": {excess.typically(values, baseline), 10},
		"overall excess": {excess.overall(values, baseline), 110},
	} {
		if !near(test.got, test.want) {
			t.Errorf("%s = %v, want %v", name, test.got, test.want)
		}
	}
}

func TestBootstrapCancelsNoiseThatARoundShares(t *testing.T) {
	baseline := []float64{100, 900, 250, 4000, 30}
	var values []float64
	for _, v := range baseline {
		values = append(values, 1.5*v)
	}
	e := bootstrap(values, baseline, ratio.overall)
	if !near(e.value, 1.5) || !near(e.low, 1.5) || !near(e.high, 1.5) {
		t.Errorf("got %+v, want 1.5 with no spread", e)
	}
}

// For a mean of normal values, theory gives the interval: 1.96 standard errors each way.
func TestBootstrapAgreesWithTheStandardError(t *testing.T) {
	const rounds, added, deviation = 400, 100, 20
	random := rand.New(rand.NewPCG(3, 4))
	values := make([]float64, rounds)
	for i := range values {
		values[i] = added + deviation*random.NormFloat64()
	}
	e := bootstrap(values, make([]float64, rounds), excess.overall)
	if e.low > added || e.high < added {
		t.Errorf("%+v leaves out the true value %v", e, added)
	}
	want := 2 * 1.96 * deviation / math.Sqrt(rounds)
	if width := e.high - e.low; math.Abs(width/want-1) > 0.1 {
		t.Errorf("the interval is %.2f wide, want about %.2f", width, want)
	}
}

func TestP99PoolsTheDrawnRounds(t *testing.T) {
	calm, rough := slices.Repeat([]float64{1}, 100), append(slices.Repeat([]float64{2}, 97), 70, 80, 90)
	p := newPool([][]float64{calm, rough})
	for want, drawn := range map[float64][]int{1: {0, 0}, 70: {0, 1}, 80: {1, 1}} {
		if got := p.p99(drawn); got != want {
			t.Errorf("rounds %v have a p99 of %v, want %v", drawn, got, want)
		}
	}
}
