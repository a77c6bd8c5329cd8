package trace

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// A behaviour is all the calls that look alike in the index. Replaying them would tell more, and cost more.
type behaviour struct {
	traits  []string
	anomaly string                  // why they are one
	calls   []*recording.Invocation // by duration
	stands  int                     // for how many calls, once it is picked
}

// Beside its share of the calls, a trait counts this much for being there at all.
const rarityWeight = 0.05

// traitsOf lists what sets a call apart. Sizes count by their order of magnitude.
func traitsOf(inv *recording.Invocation) []string {
	path, query, _ := strings.Cut(inv.Target, "?")
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if strings.ContainsAny(part, "0123456789") {
			parts[i] = "*"
		}
	}
	traits := []string{
		"route " + inv.Method + " " + strings.Join(parts, "/"), fmt.Sprint("status ", inv.Status, inv.Outcome),
		fmt.Sprint("duration ", bits.Len64(uint64(inv.Duration))), fmt.Sprint("events ", bits.Len64(inv.LastEvent-inv.Request.First)/2),
		fmt.Sprint("request ", bits.Len64(uint64(inv.Request.Size))/3), fmt.Sprint("response ", bits.Len64(uint64(inv.Response.Size))/3),
		"replica " + inv.Recording.String(),
	}
	values, _ := url.ParseQuery(query) // what is well formed in it
	for name := range values {
		traits = append(traits, "parameter "+name)
	}
	for _, m := range inv.Timeline {
		traits = append(traits, "moment "+string(m.Kind))
	}
	slices.Sort(traits)
	return slices.Compact(traits)
}

func byDuration(a, b *recording.Invocation) int { return cmp.Compare(a.Duration, b.Duration) }

// slowFrom returns the duration above which a call is an outlier: Tukey's far fence on a scale of logarithms,
// but from 2 to 10 times the upper quartile.
func slowFrom(sorted []*recording.Invocation) time.Duration {
	low, high := float64(max(sorted[len(sorted)/4].Duration, 1)), float64(sorted[(len(sorted)-1)*3/4].Duration)
	spread := high / low
	return time.Duration(min(high*min(max(spread*spread*spread, 2), 10), math.MaxInt64/2))
}

func behaviours(all []*recording.Invocation) (found []*behaviour) {
	all = slices.SortedStableFunc(slices.Values(all), byDuration)
	slow, byTraits := slowFrom(all), map[string]*behaviour{}
	for _, inv := range all {
		b := &behaviour{traits: traitsOf(inv)}
		if inv.Outcome.Failed() {
			b.anomaly = fmt.Sprintf("failed: %s, status %d", inv.Outcome, inv.Status)
		} else if inv.Duration > slow {
			b.anomaly = "slow"
		}
		key := strings.Join(b.traits, "\n") + b.anomaly
		if byTraits[key] == nil {
			byTraits[key], found = b, append(found, b)
		}
		byTraits[key].calls = append(byTraits[key].calls, inv)
	}
	return found
}

// pick takes the slowest of each kind of anomaly, even beyond its limit. Then it takes whatever shows most
// that has not been shown. At least one is ordinary, if any is.
func pick(all []*recording.Invocation, most int) (picked []*behaviour) {
	found, worth, worst := behaviours(all), map[string]float64{}, map[string]*behaviour{}
	for _, b := range found {
		for _, trait := range b.traits {
			worth[trait] = cmp.Or(worth[trait], rarityWeight) + float64(len(b.calls))/float64(len(all))
		}
		if other := worst[b.anomaly]; b.anomaly != "" && (other == nil || b.example().Duration > other.example().Duration) {
			worst[b.anomaly] = b
		}
	}
	take := func(b *behaviour) {
		picked = append(picked, b)
		for _, trait := range b.traits {
			delete(worth, trait)
		}
	}
	news := func(b *behaviour) (sum float64) {
		for _, trait := range b.traits {
			sum += worth[trait]
		}
		return sum
	}
	byNews := func(a, b *behaviour) int {
		return cmp.Or(cmp.Compare(news(a), news(b)), cmp.Compare(len(a.calls), len(b.calls)))
	}
	if ordinary := slices.DeleteFunc(slices.Clone(found), func(b *behaviour) bool { return b.anomaly != "" }); len(ordinary) > 0 {
		take(slices.MaxFunc(ordinary, byNews))
	}
	for _, anomaly := range slices.Sorted(maps.Keys(worst)) {
		take(worst[anomaly])
	}
	for len(picked) < most && len(worth) > 0 {
		take(slices.MaxFunc(found, byNews))
	}
	for _, b := range found {
		slices.MinFunc(picked, func(x, y *behaviour) int { return cmp.Compare(b.distance(x), b.distance(y)) }).stands += len(b.calls)
	}
	return picked
}

// example is the call to trace: the worst of an anomaly, and otherwise the median.
func (b *behaviour) example() *recording.Invocation {
	if b.anomaly != "" {
		return b.calls[len(b.calls)-1]
	}
	return b.calls[len(b.calls)/2]
}

// distance says how badly another would stand for b.
func (b *behaviour) distance(other *behaviour) float64 {
	const perDoubling, forAnomaly = 2, 100
	d := perDoubling * math.Abs(math.Log2(float64(b.example().Duration+1)/float64(other.example().Duration+1)))
	for _, trait := range b.traits {
		if _, shared := slices.BinarySearch(other.traits, trait); !shared {
			d++
		}
	}
	if b.anomaly != other.anomaly {
		d += forAnomaly
	}
	if b == other {
		return -1
	}
	return d
}
