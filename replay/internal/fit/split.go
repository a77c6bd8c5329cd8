package fit

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

const (
	// A class that is smaller may be some outliers that happen to be alike. One that a flag makes may be of any size.
	leastBelowThreshold, leastInCategory = 4, 2
	maxCategories                        = 12
	// thresholds is how many are tried for a number at first. The best is then looked at more closely.
	thresholds = 6
)

// A Test asks whether an input has a value, where nil is for none; or whether it is less than one.
type Test struct {
	Name  string
	Value any
	Less  bool
}

// Holds reports whether inputs pass it.
func (t Test) Holds(inputs map[string]any) bool {
	if t.Less {
		number, _ := inputs[t.Name].(float64)
		return number < t.Value.(float64)
	}
	return inputs[t.Name] == t.Value
}

// String returns it in Python.
func (t Test) String() string { return t.spell("", " is ", " < ", " == ") }

func (t Test) opposite() string { return t.spell("not ", " is not ", " >= ", " != ") }

func (t Test) spell(flag, absent, less, equal string) string {
	switch {
	case t.Value == true:
		return flag + t.Name
	case t.Value == nil:
		return t.Name + absent + "None"
	case t.Less:
		return t.Name + less + Literal(t.Value)
	}
	return t.Name + equal + Literal(t.Value)
}

type split struct {
	test    Test
	yes, no *Tree
	margin  float64 // its evidence, less its price
	gain    float64 // in loss, or 0 if it is not worth making
}

func (o Options) bestSplit(t *Tree) *split {
	best, tried := &split{margin: math.Inf(-1)}, 0
	try := func(test Test) float64 {
		s := o.try(t, test)
		if tried++; s.margin > best.margin {
			best = s
		}
		return s.margin
	}
	for _, name := range names(t.Samples) {
		for _, test := range categories(t.Samples, name) {
			try(test)
		}
		for cuts := cutsOf(t.Samples, name); len(cuts) > 0; {
			stride, at, most := (len(cuts)+thresholds-1)/thresholds, 0, math.Inf(-1)
			for i := stride / 2; i < len(cuts); i += stride {
				if margin := try(Test{name, cuts[i], true}); margin > most {
					at, most = i, margin
				}
			}
			if cuts = cuts[max(at-stride+1, 0):min(at+stride, len(cuts))]; stride == 1 || most < 0 {
				break
			}
		}
	}
	if best.margin <= o.luck(tried) {
		return &split{}
	}
	var before, after []float64
	for _, side := range []*Tree{best.yes, best.no} {
		for _, s := range side.Samples {
			before, after = append(before, t.Formula.At(s.Inputs)), append(after, side.Formula.At(s.Inputs))
		}
	}
	if o.differs(before, after) {
		best.gain = t.merit.loss - best.yes.merit.loss - best.no.merit.loss
	}
	return best
}

func (o Options) try(t *Tree, test Test) *split {
	var yes, no []Sample
	for _, s := range t.Samples {
		if test.Holds(s.Inputs) {
			yes = append(yes, s)
		} else {
			no = append(no, s)
		}
	}
	// One value that costs otherwise says nothing of those beside it.
	if test.Less && len(valuesOf(yes, test.Name)) > 1 && len(valuesOf(no, test.Name)) == 1 {
		yes, no = no, yes
	}
	if test.Less && len(valuesOf(yes, test.Name)) == 1 && len(valuesOf(no, test.Name)) > 1 {
		test = Test{Name: test.Name, Value: yes[0].Inputs[test.Name]}
	}
	s := &split{test: test, yes: o.leaf(yes), no: o.leaf(no)}
	both := s.yes.merit.plus(s.no.merit).plus(merit{freedoms: 1})
	price := max(both.price-t.merit.price, 0) + o.doubt(test.Name)
	if _, isNumber := test.Value.(float64); isNumber {
		price += math.Log(float64(len(t.Samples)))
	} else if test.Value == nil {
		price++ // a mode that the fields go with reads better
	}
	s.margin = o.evidence(len(t.Samples), t.merit, both) - price
	return s
}

// categories returns the tests for the commonest values of an input, unless those are numbers of many sizes.
func categories(samples []Sample, name string) (tests []Test) {
	counts := valuesOf(samples, name)
	values := slices.SortedFunc(maps.Keys(counts), func(a, b any) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(Literal(a), Literal(b)))
	})
	for _, value := range values {
		_, isNumber := value.(float64)
		isCommon := min(counts[value], len(samples)-counts[value]) >= leastInCategory
		if len(values) > 1 && value != false && (isCommon || value == true) && (!isNumber || len(values) > 2 && len(values) <= 4) && len(tests) < maxCategories {
			tests = append(tests, Test{Name: name, Value: value})
		}
	}
	// Of two values, the rarer makes the better test.
	if len(values) == 2 && len(tests) == 2 {
		return tests[1:]
	}
	return tests
}

// cutsOf returns a round number between each two that an input has, if it always is one.
func cutsOf(samples []Sample, name string) (cuts []float64) {
	var numbers []float64
	for _, s := range samples {
		number, ok := s.Inputs[name].(float64)
		if numbers = append(numbers, number); !ok {
			return nil
		}
	}
	slices.Sort(numbers)
	for i := leastBelowThreshold; i <= len(numbers)-leastBelowThreshold; i++ {
		if low, high := numbers[i-1], numbers[i]; low < high {
			cut := high
			for digits := 6; digits > 0; digits-- {
				if rounder := round((low+high)/2, digits); rounder > low && rounder <= high {
					cut = rounder
				}
			}
			cuts = append(cuts, cut)
		}
	}
	return cuts
}
