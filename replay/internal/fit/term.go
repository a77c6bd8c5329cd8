package fit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A factor is a function of one input.
type factor struct {
	name  string
	power int
	log   bool    // it is multiplied by the logarithm
	base  float64 // if not 0, it is this to the power of the input instead
}

// A term is a product. The empty one is 1.
type term []factor

func (t term) at(inputs map[string]any) float64 {
	product := 1.0
	for _, f := range t {
		x, _ := inputs[f.name].(float64)
		if f.base != 0 {
			product *= math.Pow(f.base, x)
		} else if product *= math.Pow(x, float64(f.power)); f.log {
			product *= math.Log2(1 + x)
		}
	}
	return product
}

// A Formula is a sum of terms, none of which is negative. So it stays sensible beyond what it was fitted to.
type Formula struct {
	terms        []term
	coefficients []float64
}

// At returns its value. An input that is not there counts as 0.
func (f Formula) At(inputs map[string]any) (sum float64) {
	for i, t := range f.terms {
		sum += f.coefficients[i] * t.at(inputs)
	}
	return sum
}

// Names lists the inputs that it uses.
func (f Formula) Names() (names []string) {
	for _, t := range f.terms {
		for _, each := range t {
			names = append(names, each.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Scaled returns it multiplied, and rounded to the digits that are shown.
func (f Formula) Scaled(by float64) Formula {
	scaled := Formula{terms: f.terms}
	for _, c := range f.coefficients {
		scaled.coefficients = append(scaled.coefficients, round(c*by, 4))
	}
	return scaled
}

// Plus returns it with an input added as it is.
func (f Formula) Plus(name string) Formula {
	return Formula{append(slices.Clone(f.terms), term{{name: name, power: 1}}), append(slices.Clone(f.coefficients), 1)}
}

func round(x float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64)
	return rounded
}

// String returns it in Python, with the term that grows fastest first.
func (f Formula) String() string {
	order := make([]int, len(f.terms))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(f.terms[b].degree(), f.terms[a].degree()) })
	var sum []string
	for _, i := range order {
		product := []string{Literal(f.coefficients[i])}
		for _, each := range f.terms[i] {
			product = append(product, each.String())
		}
		sum = append(sum, strings.TrimPrefix(strings.Join(product, " * "), "1 * "))
	}
	return cmp.Or(strings.Join(sum, " + "), "0")
}

func (t term) degree() (degree float64) {
	for _, f := range t {
		if degree += float64(f.power) + 10*f.base; f.log {
			degree += 0.5
		}
	}
	return degree
}

func (f factor) String() string {
	switch {
	case f.base != 0:
		return Literal(f.base) + "**" + f.name
	case f.log && f.power == 0:
		return "log2(1 + " + f.name + ")"
	case f.log:
		return f.name + " * log2(1 + " + f.name + ")"
	case f.power == 1:
		return f.name
	}
	return fmt.Sprint(f.name, "**", f.power)
}

// Literal returns an input's value in Python.
func Literal(value any) string {
	switch v := value.(type) {
	case string:
		return strconv.QuoteToASCII(v)
	case bool:
		return map[bool]string{true: "True", false: "False"}[v]
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1e15 {
			return strconv.FormatFloat(v, 'f', -1, 64)
		}
		return strconv.FormatFloat(v, 'g', -1, 64)
	}
	return "None"
}

// maxCombined is how many inputs are tried in products with each other.
const maxCombined = 4

// candidates returns the terms that are worth trying, the simplest first.
func candidates(samples []Sample, names []string) (all []term) {
	for _, shape := range []factor{{power: 1}, {power: 2}, {power: 3}, {power: 1, log: true}, {log: true}} {
		for _, shape.name = range names {
			all = append(all, term{shape})
		}
	}
	for _, name := range names {
		if base := growth(samples, name); base > 1.1 {
			all = append(all, term{{name: name, base: round(base, 4)}})
		}
	}
	names = slices.Clone(names)
	if len(names) > maxCombined {
		slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(correlation(samples, b), correlation(samples, a)) })
		names = names[:maxCombined]
	}
	to := func(name string, power int) factor { return factor{name: name, power: power} }
	for i, x := range names {
		for j, y := range names[i+1:] {
			all = append(all, term{to(x, 1), to(y, 1)}, term{to(x, 2), to(y, 1)}, term{to(x, 1), to(y, 2)})
			for _, z := range names[i+j+2:] {
				all = append(all, term{to(x, 1), to(y, 1), to(z, 1)})
			}
		}
	}
	return all
}

// line returns the slope of the best line through some points, and how well they lie on it.
func line(samples []Sample, x func(Sample) float64) (slope, correlation float64) {
	var n, sx, sy, sxx, sxy, syy float64
	for _, s := range samples {
		x, y := x(s), math.Log(s.Cost)
		n, sx, sy, sxx, sxy, syy = n+1, sx+x, sy+y, sxx+x*x, sxy+x*y, syy+y*y
	}
	covariance, spread := n*sxy-sx*sy, n*sxx-sx*sx
	if !(spread > 1e-9 && n*syy > sy*sy) {
		return 0, 0
	}
	return covariance / spread, covariance / math.Sqrt(spread*(n*syy-sy*sy))
}

func correlation(samples []Sample, name string) float64 {
	_, r := line(samples, func(s Sample) float64 { return math.Log1p(s.number(name)) })
	return r
}

// growth returns by what factor the dearest calls grow with each unit of a small input, or 0.
func growth(samples []Sample, name string) float64 {
	const largest = 64
	sorted := slices.SortedFunc(slices.Values(samples), func(a, b Sample) int { return cmp.Compare(b.number(name), a.number(name)) })
	if len(sorted) < 6 || sorted[0].number(name) > largest {
		return 0
	}
	slope, _ := line(sorted[:len(sorted)/3+1], func(s Sample) float64 { return s.number(name) })
	if slope*sorted[0].number(name) > largest {
		return 0
	}
	return math.Exp(slope)
}
