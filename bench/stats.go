package main

import (
	"math/rand/v2"
	"slices"
)

const (
	confidence = 0.95
	resamples  = 2000
)

// samples holds one figure per arm and round.
type samples [armCount][]float64

// An estimate is a figure with its confidence interval.
type estimate struct {
	value, low, high float64
}

func mean(values []float64) float64 {
	var sum float64
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func median(values []float64) float64 {
	return quantile(values, 0.5)
}

// quantile interpolates between the two values nearest to the fraction q of the way up.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}

// bootstrap estimates a statistic of two series whose values are paired by round. It draws whole
// rounds, so that what both arms suffered in a round does not widen the interval.
func bootstrap(values, baseline []float64, statistic func(values, baseline []float64) float64) estimate {
	random := rand.New(rand.NewPCG(1, 2)) // the same samples always give the same interval
	drawnValues := make([]float64, len(values))
	drawnBaseline := make([]float64, len(values))
	outcomes := make([]float64, resamples)
	for i := range outcomes {
		for j := range values {
			round := random.IntN(len(values))
			drawnValues[j], drawnBaseline[j] = values[round], baseline[round]
		}
		outcomes[i] = statistic(drawnValues, drawnBaseline)
	}
	const tail = (1 - confidence) / 2
	return estimate{statistic(values, baseline), quantile(outcomes, tail), quantile(outcomes, 1-tail)}
}

// A relation says how a value stands to its baseline.
type relation int

const (
	ratio relation = iota
	excess
)

func (r relation) of(value, baseline float64) float64 {
	if r == ratio {
		return value / baseline
	}
	return value - baseline
}

// typically relates the series round by round and takes the median, which ignores rare rounds.
func (r relation) typically(values, baseline []float64) float64 {
	related := make([]float64, len(values))
	for i := range values {
		related[i] = r.of(values[i], baseline[i])
	}
	return median(related)
}

// overall relates the series' means, in which a rare, costly round counts in full.
func (r relation) overall(values, baseline []float64) float64 {
	return r.of(mean(values), mean(baseline))
}
