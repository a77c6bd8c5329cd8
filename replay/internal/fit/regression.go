package fit

import (
	"cmp"
	"math"
	"slices"
)

const (
	maxTerms = 5
	// finalists is how many terms are fitted in full, of those that one round of least squares finds best.
	finalists = 4
	rounds    = 15
)

// A regression fits a formula to samples so that the sum of |log(predicted/actual)| is least. That gives
// the median, minds small calls as much as large ones, and is not moved by a few outliers.
type regression struct {
	Options
	costs   []float64
	terms   []term      // the constant first
	columns [][]float64 // their values, by term and sample
}

// A solution uses some of a regression's terms.
type solution struct {
	chosen       []int
	coefficients []float64
	predicted    []float64
	loss         float64
}

func newRegression(samples []Sample, terms []term, o Options) *regression {
	r := &regression{Options: o, terms: append([]term{nil}, terms...)}
	for _, s := range samples {
		r.costs = append(r.costs, s.Cost)
	}
	for _, t := range r.terms {
		column := make([]float64, len(samples))
		for i, s := range samples {
			column[i] = t.at(s.Inputs)
		}
		r.columns = append(r.columns, column)
	}
	return r
}

// best adds terms while they matter, and takes out those that later ones have made needless.
func (r *regression) best() solution {
	best := r.polish([]int{0})
	for range 2 * maxTerms {
		next, found := r.extend(best)
		if !found || !r.isBetter(next, best, r.luck(len(r.terms))) {
			break
		}
		best = r.prune(next)
	}
	return best
}

func (r *regression) extend(s solution) (best solution, found bool) {
	var trials []solution
	if len(s.chosen) >= min(maxTerms, len(r.costs)-1) {
		return best, false
	}
	weights := r.weights(s, len(s.chosen) > 1)
	for i := 1; i < len(r.terms); i++ {
		if !slices.Contains(s.chosen, i) {
			// The constant may have been dropped for a term that did its work badly.
			trials = append(trials, r.solve(slices.Compact(slices.Concat([]int{0}, s.chosen, []int{i})), weights))
		}
	}
	byScore := func(a, b solution) int { return cmp.Compare(r.score(a), r.score(b)) }
	slices.SortStableFunc(trials, byScore)
	trials = trials[:min(len(trials), finalists)]
	for i := range trials {
		trials[i] = r.polish(trials[i].chosen)
	}
	if len(trials) == 0 {
		return best, false
	}
	return slices.MinFunc(trials, byScore), true
}

func (r *regression) prune(s solution) solution {
	for i := 0; i < len(s.chosen) && len(s.chosen) > 1; i++ {
		// Without its constant, a formula would say that a small call costs nothing.
		if s.chosen[i] == 0 {
			continue
		} else if without := r.polish(slices.Delete(slices.Clone(s.chosen), i, i+1)); !r.isBetter(s, without, 0) {
			s, i = without, -1
		}
	}
	return s
}

func (r *regression) isBetter(a, b solution, luck float64) bool {
	rich, simple := r.merit(a), r.merit(b)
	return r.evidence(len(r.costs), simple, rich) > max(rich.price-simple.price+luck, 1) && r.differs(a.predicted, b.predicted)
}

// score is lower for the better of two solutions.
func (r *regression) score(s solution) float64 {
	m := r.merit(s)
	return m.price - r.evidence(len(r.costs), merit{loss: float64(len(r.costs))}, m)
}

// merit has a higher price for a logarithm or a product, as one of those fits a little noise in any power.
func (r *regression) merit(s solution) merit {
	m := merit{loss: s.loss}
	for _, i := range s.chosen {
		m.price, m.freedoms = m.price+math.Log(float64(len(r.costs))), m.freedoms+1+min(i, 1)
		for _, f := range r.terms[i] {
			if m.price += r.doubt(f.name); f.log || f.base != 0 || len(r.terms[i]) > 1 {
				m.price += 2
			}
		}
	}
	return m
}

// polish makes least squares give least deviations, by weighing each sample by its last one.
func (r *regression) polish(chosen []int) solution {
	best := r.solve(chosen, r.weights(solution{}, false))
	for s, i := best, 0; i < rounds; i++ {
		if s = r.solve(chosen, r.weights(s, true)); s.loss < best.loss {
			best = s
		}
	}
	return best
}

func (r *regression) weights(s solution, robust bool) []float64 {
	const leastDeviation = 1e-3
	weights := make([]float64, len(r.costs))
	for i, cost := range r.costs {
		if weights[i] = 1 / (cost * cost); robust && s.predicted[i] > 0 {
			weights[i] = 1 / (s.predicted[i] * max(math.Abs(cost-s.predicted[i]), leastDeviation*cost))
		}
	}
	return weights
}

// solve drops terms until none has a negative coefficient.
func (r *regression) solve(chosen []int, weights []float64) solution {
	s := solution{chosen: slices.Clone(chosen), predicted: make([]float64, len(r.costs))}
	for len(s.chosen) > 0 {
		s.coefficients = r.leastSquares(s.chosen, weights)
		worst := slices.IndexFunc(s.coefficients, func(c float64) bool { return !(c > 0) || math.IsInf(c, 0) })
		if worst < 0 {
			break
		}
		s.chosen, s.coefficients = slices.Delete(s.chosen, worst, worst+1), nil
	}
	for k, c := range s.coefficients {
		for i, x := range r.columns[s.chosen[k]] {
			s.predicted[i] += c * x
		}
	}
	for i, cost := range r.costs {
		s.loss += deviation(s.predicted[i], cost)
	}
	return s
}

func deviation(predicted, actual float64) float64 {
	return math.Abs(math.Log(max(predicted/actual, 1e-6)))
}

// leastSquares solves the normal equations by elimination. A term that the others add up to gets 0.
func (r *regression) leastSquares(chosen []int, weights []float64) []float64 {
	k := len(chosen)
	dot := func(a, b []float64) (sum float64) {
		for i, w := range weights {
			sum += w * a[i] * b[i]
		}
		return sum
	}
	var rows [maxTerms + 2][maxTerms + 3]float64
	var diagonal [maxTerms + 2]float64
	for i, a := range chosen {
		for j, b := range chosen[:i+1] {
			rows[i][j] = dot(r.columns[a], r.columns[b])
			rows[j][i] = rows[i][j]
		}
		rows[i][k], diagonal[i] = dot(r.columns[a], r.costs), rows[i][i]
	}
	coefficients := make([]float64, k)
	for i := range k {
		if !(rows[i][i] > 1e-11*diagonal[i]) {
			for j := range coefficients {
				coefficients[j] = 1
			}
			coefficients[i] = 0
			return coefficients
		}
		for j := range k {
			for ratio, c := rows[j][i]/rows[i][i], i; j != i && c <= k; c++ {
				rows[j][c] -= ratio * rows[i][c]
			}
		}
	}
	for i := range k {
		coefficients[i] = rows[i][k] / rows[i][i]
	}
	return coefficients
}

func (r *regression) formula(s solution) Formula {
	f := Formula{coefficients: s.coefficients}
	for _, i := range s.chosen {
		f.terms = append(f.terms, r.terms[i])
	}
	return f
}
