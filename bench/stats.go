package main

import (
	"cmp"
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

// resample estimates a statistic of some rounds. It draws whole rounds, so that what both arms
// suffered in one does not widen the interval.
func resample(rounds int, statistic func(drawn []int) float64) estimate {
	random := rand.New(rand.NewPCG(1, 2)) // the same samples always give the same interval
	drawn := make([]int, rounds)
	for i := range drawn {
		drawn[i] = i
	}
	value, outcomes := statistic(drawn), make([]float64, resamples)
	for i := range outcomes {
		for j := range drawn {
			drawn[j] = random.IntN(rounds)
		}
		outcomes[i] = statistic(drawn)
	}
	const tail = (1 - confidence) / 2
	return estimate{value, quantile(outcomes, tail), quantile(outcomes, 1-tail)}
}

// bootstrap estimates a statistic of two series whose values are paired by round.
func bootstrap(values, baseline []float64, statistic func(values, baseline []float64) float64) estimate {
	drawnValues, drawnBaseline := make([]float64, len(values)), make([]float64, len(values))
	return resample(len(values), func(drawn []int) float64 {
		for i, round := range drawn {
			drawnValues[i], drawnBaseline[i] = values[round], baseline[round]
		}
		return statistic(drawnValues, drawnBaseline)
	})
}

// A pool has all of an arm's latencies, the slowest first, so that a resample need not sort them again.
type pool struct {
	sizes   []int // of the rounds
	entries []pooled
}

type pooled struct {
	latency float64
	round   int
}

func newPool(rounds [][]float64) (p pool) {
	for round, latencies := range rounds {
		p.sizes = append(p.sizes, len(latencies))
		for _, latency := range latencies {
			p.entries = append(p.entries, pooled{latency, round})
		}
	}
	slices.SortFunc(p.entries, func(a, b pooled) int { return cmp.Compare(b.latency, a.latency) })
	return p
}

// p99 is the least latency that no more than 1% of those in the drawn rounds exceed.
func (p pool) p99(drawn []int) float64 {
	weights, total := make([]int, len(p.sizes)), 0
	for _, round := range drawn {
		weights[round]++
		total += p.sizes[round]
	}
	for i, above := 0, total/100; ; i++ {
		if above -= weights[p.entries[i].round]; above < 0 {
			return p.entries[i].latency
		}
	}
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
