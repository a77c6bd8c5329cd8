package chain

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

var (
	someID     = uuid.UUID{1}
	someTime   = time.Unix(1_700_000_000, 5).UTC()
	someObject = Object{Hash: Hash{2}, Size: 100, Links: 3}
	someParts  = []Part{
		{Number: 7, Kind: Manifest, Object: someObject, Size: 10},
		{Number: 8, Kind: Segment, Log: 2, Object: someObject, Offset: 10, Size: 20, Segment: &parts.Segment{
			Log: 2, First: 5, Count: 6, Start: 7, End: 8, Last: true, Opening: parts.AtKeyframe, Names: 9,
			Children: []parts.Child{{Log: 3, Event: 6}}, Packs: []uint64{4, 400}, Files: []string{"0123456789abcdef"},
		}},
		{Number: 9, Kind: Pack, Log: 2, Pack: 400, Object: someObject, Offset: 30, Size: 30},
		{Number: 10, Kind: Catalog, Log: 2, Summary: []byte("summary"), Object: someObject, Offset: 60, Size: 40},
		{Number: 11, Kind: File, File: FileName{4}, Object: Object{Hash: Hash{5}, Size: 6, Common: true}, Size: 6},
	}
	someLinks = []Link{
		{Recording: someID, Time: someTime, Header: &Header{"f", someTime, true, uuid.UUID{6}}},
		{Recording: someID, Sequence: 4, Previous: Hash{7}, Time: someTime, Closed: true, FirstPart: 7, Parts: someParts},
	}
	someTombstone = Tombstone{
		Recording: someID, Reason: Erased, Time: someTime, Next: 9, Head: Hash{8}, Erasures: []Hash{{9}},
		Parts: Set{{0, 1}, {9, 9}}, Holes: []Hole{{Range{2, 3}, Hash{10}, Hash{11}}},
		Invocations: []uuid.UUID{{12}}, Cuts: []Cut{{2, 8}, {3, 0}}, Replacements: []Part{someParts[1], someParts[3]},
	}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newKeys() *keyring.Ring { return must(keyring.Parse(must(keyring.Generate("n")), "n", "a test")) }

func TestSignedRoundTrip(t *testing.T) {
	keys := newKeys()
	for _, l := range someLinks {
		stored := must(l.Sign(keys))
		if got, err := ParseLink(keys, someID, stored); err != nil || !reflect.DeepEqual(*got, l) {
			t.Errorf("got %+v, %v; want %+v", got, err, l)
		}
		if _, err := ParseLink(keys, uuid.UUID{2}, stored); !errors.Is(err, ErrDamaged) {
			t.Errorf("in another recording: %v", err)
		}
		if _, err := ParseTombstone(keys, someID, stored); !errors.Is(err, ErrDamaged) {
			t.Errorf("as a tombstone: %v", err)
		}
	}
	want := someTombstone
	if got, err := ParseTombstone(keys, someID, must(want.Sign(keys))); err != nil || !reflect.DeepEqual(*got, want) {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

type codable[T any] interface {
	*T
	encode(*encoder)
	decode(*decoder)
}

// fuzz checks that whatever decodes does so to a value that can be stored again.
func fuzz[T any, P codable[T]](f *testing.F, seeds ...T) {
	for _, seed := range seeds {
		var e encoder
		P(&seed).encode(&e)
		f.Add([]byte(e))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, second T
		d := decoder{rest: data}
		if P(&first).decode(&d); d.finish() != nil {
			return
		}
		var e encoder
		P(&first).encode(&e)
		d = decoder{rest: e}
		if P(&second).decode(&d); d.finish() != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v became %+v: %v", first, second, d.err)
		}
	})
}

func FuzzLink(f *testing.F)      { fuzz(f, someLinks...) }
func FuzzTombstone(f *testing.F) { fuzz(f, someTombstone) }

func TestApply(t *testing.T) {
	replacement := someParts[3]
	replacement.Object.Hash = Hash{99}
	ts := Tombstones{
		{Parts: Set{{9, 9}}, Next: 5, Cuts: []Cut{{2, 8}}, Replacements: []Part{someParts[3]}},
		{Replacements: []Part{replacement}},
	}
	for sequence, want := range map[uint64][]Part{
		4: {someParts[0], someParts[1], replacement, someParts[4]},
		5: {someParts[0], someParts[4]}, // which the author of the cut had not seen
	} {
		if got := ts.Apply(&Link{Sequence: sequence, Parts: someParts}).Parts; !reflect.DeepEqual(got, want) {
			t.Errorf("link %d: got %+v; want %+v", sequence, got, want)
		}
	}
}

func TestSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sets [2]Set
		numbers := rapid.SliceOf(rapid.Uint64Range(0, 30)).Draw(t, "numbers")
		for i, n := range numbers {
			sets[i%2].Add(n)
		}
		union := Union(sets[:]...)
		for n := range uint64(32) {
			if want := slices.Contains(numbers, n); union.Has(n) != want || (sets[0].Has(n) || sets[1].Has(n)) != want {
				t.Fatalf("%v and %v make %v, and are wrong about %d", sets[0], sets[1], union, n)
			}
		}
		for i := 1; i < len(union); i++ {
			if union[i].First <= union[i-1].Last+1 {
				t.Fatalf("the ranges of %v touch", union)
			}
		}
	})
}

func TestLinks(t *testing.T) {
	const count, spooled = 30, 20
	r := &Reader{Layout: "n", Keys: newKeys(), Backend: must(blob.Open(t.TempDir())), Spool: must(blob.Open(t.TempDir()))}
	check := func(err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	put := func(l *Link) {
		place, stored := r.Backend, must(l.Sign(r.Keys))
		if l.Sequence >= spooled {
			place = r.Spool
		}
		check(place.Put(t.Context(), r.Layout.Link(someID, l.Sequence), bytes.NewReader(stored), l.Size))
	}
	var links []*Link
	for at := (Position{}); at.Sequence < count; at = links[at.Sequence].After() {
		links = append(links, &Link{Recording: someID, Sequence: at.Sequence, Previous: at.Previous, Header: &Header{}})
		put(links[at.Sequence])
	}
	want := func(at Position, ts Tombstones, n int, wantErr error) {
		t.Helper()
		got, gotErr := 0, error(nil)
		for _, err := range r.Links(t.Context(), someID, at, ts) {
			if gotErr = err; err == nil {
				got++
			}
		}
		if got != n || !errors.Is(gotErr, wantErr) {
			t.Errorf("got %d links, %v; want %d, %v", got, gotErr, n, wantErr)
		}
	}
	want(Position{}, nil, count, nil)
	want(links[count-2].After(), nil, 1, nil)

	check(r.Backend.Delete(t.Context(), r.Layout.Link(someID, 6)))
	want(Position{}, nil, 6, ErrDamaged)
	holed := Tombstones{{Holes: []Hole{{Range{5, 7}, links[4].Hash, links[7].Hash}}}}
	want(Position{}, holed, count-3, nil)
	want(links[5].After(), holed, count-8, nil)

	links[10].Time = someTime
	put(links[10])
	want(Position{}, holed, 8, ErrDamaged)
}
