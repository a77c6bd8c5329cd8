// Package fit finds a short program that gives a cost from inputs: a tree of tests, with a formula at each leaf.
//
// A test or a term is added only if it does two things. It must explain more than luck would, by a likelihood
// ratio against the price of its parameters and of having been the best of many. And it must change some
// prediction by the resolution, which is the smallest difference that the user cares about.
package fit

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
)

// A Sample is a call. An input is a float64, a string or a bool, and may be absent.
type Sample struct {
	Inputs map[string]any
	Cost   float64 // above 0
}

func (s Sample) number(name string) float64 {
	number, _ := s.Inputs[name].(float64)
	return number
}

// Options say how much detail is wanted.
type Options struct {
	Resolution float64 // as a share of the cost
	MaxClasses int
	Constant   bool // formulas use no input
	// Doubted, unless nil, says which inputs are to lose against others that explain as much.
	Doubted func(name string) bool
	// Ordinal, unless nil, says which numbers may be tested, but are no sizes that a cost could grow with.
	Ordinal func(name string) bool
}

// A merit is how well a model fits, and how complex it is.
type merit struct {
	loss     float64
	price    float64 // the evidence that it needs
	freedoms int     // about how many samples it could match, whatever they were
}

func (m merit) plus(other merit) merit {
	return merit{m.loss + other.loss, m.price + other.price, m.freedoms + other.freedoms}
}

// evidence is twice the log of the likelihood ratio of two fits, if errors follow Laplace's distribution.
// What lies far below the resolution is none, and nor are the samples that a model was free to match.
func (o Options) evidence(samples int, simple, rich merit) float64 {
	spread := func(m merit) float64 { return m.loss/float64(max(samples-m.freedoms, 1)) + max(o.Resolution/20, 1e-5) }
	return 2 * float64(max(samples-rich.freedoms, 0)) * math.Log(spread(simple)/spread(rich))
}

// luck is the evidence that the best of some useless choices would have.
func (o Options) luck(choices int) float64 { return 2 * math.Log(float64(max(choices, 1))) }

func (o Options) doubt(name string) float64 {
	if o.Doubted != nil && o.Doubted(name) {
		return 4
	}
	return 0
}

func (o Options) differs(a, b []float64) bool {
	for i := range a {
		if math.Abs(a[i]-b[i]) >= o.Resolution*min(a[i], b[i]) {
			return true
		}
	}
	return false
}

// A Tree is a class of inputs. It has a test and two subclasses, or else only its formula.
type Tree struct {
	Test    Test
	Yes, No *Tree
	Formula Formula
	Samples []Sample

	merit merit
	split *split // the best there is, once that has been looked for
}

// Fit takes at least one sample.
func Fit(samples []Sample, o Options) *Tree {
	root := o.leaf(samples)
	for leaves := []*Tree{root}; len(leaves) < o.MaxClasses; {
		for _, leaf := range leaves {
			if leaf.split == nil {
				leaf.split = o.bestSplit(leaf)
			}
		}
		t := slices.MaxFunc(leaves, func(a, b *Tree) int { return cmp.Compare(a.split.gain, b.split.gain) })
		if t.split.gain <= 0 {
			break
		}
		t.Test, t.Yes, t.No = t.split.test, t.split.yes, t.split.no
		leaves = append(slices.DeleteFunc(leaves, func(leaf *Tree) bool { return leaf == t }), t.Yes, t.No)
	}
	return root
}

func (o Options) leaf(samples []Sample) *Tree {
	var sizes []string
	for _, name := range names(samples) {
		if !o.Constant && (o.Ordinal == nil || !o.Ordinal(name)) && isSize(samples, name) {
			sizes = append(sizes, name)
		}
	}
	r := newRegression(samples, candidates(samples, sizes), o)
	best := r.best()
	return &Tree{Formula: r.formula(best), Samples: samples, merit: r.merit(best)}
}

// isSize reports whether an input is always a number that is not negative, and varies enough to show a law. One
// that hardly does, as the length of a key, could only stand in for something else.
func isSize(samples []Sample, name string) bool {
	const leastSpread = 1.25
	least, greatest := math.Inf(1), 0.0
	for _, s := range samples {
		number, isNumber := s.Inputs[name].(float64)
		if least, greatest = min(least, number), max(greatest, number); !isNumber {
			return false
		}
	}
	return least >= 0 && greatest > leastSpread*least
}

func names(samples []Sample) []string {
	all := map[string]any{}
	for _, s := range samples {
		maps.Copy(all, s.Inputs)
	}
	return slices.Sorted(maps.Keys(all))
}

// valuesOf counts those of an input. nil is for where it is absent.
func valuesOf(samples []Sample, name string) map[any]int {
	counts := map[any]int{}
	for _, s := range samples {
		counts[s.Inputs[name]]++
	}
	return counts
}

// Leaf returns the class of some inputs.
func (t *Tree) Leaf(inputs map[string]any) *Tree {
	for t.Yes != nil {
		if t.Test.Holds(inputs) {
			t = t.Yes
		} else {
			t = t.No
		}
	}
	return t
}

// At returns the cost of some inputs.
func (t *Tree) At(inputs map[string]any) float64 { return t.Leaf(inputs).Formula.At(inputs) }

// A Class is a leaf, and the conditions in Python that lead there.
type Class struct {
	*Tree
	Conditions []string
}

// Classes lists the leaves.
func (t *Tree) Classes(conditions ...string) []Class {
	if t.Yes == nil {
		return []Class{{t, slices.Clone(conditions)}}
	}
	return append(t.Yes.Classes(append(conditions, t.Test.String())...), t.No.Classes(append(conditions, t.Test.opposite())...)...)
}

// All yields t and every class within it.
func (t *Tree) All() iter.Seq[*Tree] {
	return func(yield func(*Tree) bool) {
		for queue := []*Tree{t}; len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			if queue[0].Yes != nil {
				queue = append(queue, queue[0].Yes, queue[0].No)
			}
		}
	}
}

// Ranges says between what numbers some inputs lie among samples.
func Ranges(samples []Sample, names []string) string {
	var ranges []string
	for _, name := range names {
		least, greatest := math.Inf(1), math.Inf(-1)
		for _, s := range samples {
			if number, isNumber := s.Inputs[name].(float64); isNumber {
				least, greatest = min(least, number), max(greatest, number)
			}
		}
		if least <= greatest {
			ranges = append(ranges, name+" from "+Literal(round(least, 9))+" to "+Literal(round(greatest, 9)))
		}
	}
	return strings.Join(ranges, ", ")
}

// Quantile returns the value that a share of some do not exceed. It sorts them.
func Quantile(values []float64, share float64) float64 {
	slices.Sort(values)
	place := share * float64(len(values)-1)
	below := int(place)
	return values[below] + (place-float64(below))*(values[min(below+1, len(values)-1)]-values[below])
}
