//go:build linux && amd64

package player

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

const socket = 5

// replies is counter's call, as one that sends its byte on the socket.
func replies(digit byte) event {
	e := counts(digit)
	e.Effects[0].Offset = socket
	return e
}

func receives(descriptor uint64, text string) event {
	return changes(
		effect{Op: recording.Write, Addr: dataAt + 16, Data: []byte(text)},
		effect{Op: recording.Received, Addr: dataAt + 16, Size: uint64(len(text)), Offset: descriptor})
}

// served is the call in the events of serves, which begin with number 3.
var served = recording.Invocation{
	Log: 1, LastEvent: 11,
	Request:  recording.Span{Descriptor: socket, First: 5, Last: 7, Skip: 4, Size: 7},
	Response: recording.Span{Descriptor: socket, First: 8, Last: 11, Skip: 1, Size: 2},
}

func serves(child ...event) []event {
	return append(child, replies('1'), replies('2'),
		receives(socket, "old req"), receives(socket+1, "other"), receives(socket, "uest next"),
		replies('3'), replies('4'), counts('5'), replies('6'), replies('9'))
}

type callOutcome struct {
	outcome
	request, response string
}

func (s *script) open() *recording.Recording {
	must(s.t, s.Close())
	r, err := recording.Open(s.dir)
	must(s.t, err)
	s.t.Cleanup(func() { r.Close() })
	return r
}

func replayCall(r *recording.Recording, inv recording.Invocation, o Options) (got callOutcome) {
	var stdout, request, response strings.Builder
	o.Stdout, o.Request, o.Response = &stdout, &request, &response
	o.Remark = func(text string) { got.remarks = append(got.remarks, text) }
	got.Result, got.err = Invocation(r, &inv, o)
	got.stdout, got.request, got.response = stdout.String(), request.String(), response.String()
	return got
}

func (o callOutcome) wantServed(t *testing.T) {
	t.Helper()
	if o.wantExact(t, "3456"); o.request != "request" || o.response != "46" || o.Events != 7 {
		t.Errorf("got %+v", o)
	}
}

func TestInvocation(t *testing.T) {
	s := newScript(t)
	s.log(1, s.boot(counter, serves()...)...)
	r := s.open()
	replayCall(r, served, Options{}).wantServed(t)

	for phrase, change := range map[string]func(*recording.Invocation){
		"at event 1:12":         func(inv *recording.Invocation) { inv.LastEvent++ },
		"the disk was full":     func(inv *recording.Invocation) { inv.Missing = "the disk was full" },
		"and 3 of its response": func(inv *recording.Invocation) { inv.Response.Size += 3 },
		"names no events":       func(inv *recording.Invocation) { inv.LastEvent = 1 },
	} {
		inv := served
		change(&inv)
		wantError[error](t, replayCall(r, inv, Options{}).outcome, phrase)
	}
}

func TestInvocationInAGrandchild(t *testing.T) {
	s, forked := newScript(t), []event{{Kind: recording.Forked}, threadStart(thread)}
	s.log(1, s.boot(counter, event{Kind: recording.Child, Number: 9}, event{Kind: recording.Child, Number: 2}, counts('7'))...)
	s.log(2, append(forked, event{Kind: recording.Child, Number: 3})...)
	s.log(3, serves(forked...)...)
	inv := served
	inv.Log = 3
	replayCall(s.open(), inv, Options{}).wantServed(t)
}

func TestInvocationBeginsAtTheLastCompleteKeyframe(t *testing.T) {
	s := newScript(t)
	s.keyframe(2, s.boot(counter, changes(effect{Op: recording.Write, Addr: dataAt, Data: []byte("2")}))...)
	s.log(1, append([]event{{Kind: recording.Gap}, {Kind: recording.Keyframe, Number: 2}, changes(), {Kind: recording.Keyframe, Number: 3}}, serves()[2:]...)...)
	replayCall(s.open(), served, Options{}).wantServed(t)
}

// mapCache is not for a session that reads while it writes.
type mapCache map[string][]byte

func (c mapCache) Names() ([]string, error)           { return slices.Collect(maps.Keys(c)), nil }
func (c mapCache) Put(name string, data []byte) error { c[name] = data; return nil }

func (c mapCache) Get(name string) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(c[name])), nil
}

type brokenCache struct{}

func (brokenCache) Names() ([]string, error)          { return []string{"keyframe1-1-4", "junk"}, nil }
func (brokenCache) Get(string) (io.ReadCloser, error) { return nil, errors.New("it is gone") }
func (brokenCache) Put(string, []byte) error          { return errors.New("it is full") }

func TestCacheOnlyCostsTime(t *testing.T) {
	s := newScript(t)
	s.log(1, s.boot(counter, serves()...)...)
	r, cache := s.open(), mapCache{}
	replayCall(r, served, Options{Cache: brokenCache{}, KeyframeSpacing: time.Nanosecond}).wantServed(t)
	replayCall(r, served, Options{Cache: cache, KeyframeSpacing: time.Nanosecond}).wantServed(t)

	const name = "keyframe1-1-5"
	whole := cache[name]
	for damage, data := range map[string][]byte{"none": whole, "cut": whole[:len(whole)-1], "changed": append([]byte{0}, whole[1:]...)} {
		got := replayCall(r, served, Options{Cache: mapCache{name: data}})
		if got.wantServed(t); (len(got.remarks) == 0) != (damage == "none") {
			t.Errorf("%s: %q", damage, got.remarks)
		}
	}
}

func TestKeyframeHoldsWhatCannotBeSeen(t *testing.T) {
	kept, viewed := recording.Source{Kind: recording.Shared, Name: "kept"}, recording.Source{Kind: recording.Shared, Name: "viewed"}
	write := func(addr uint64, text string) effect {
		return effect{Op: recording.Write, Addr: addr, Data: []byte(text)}
	}
	show := func(addr uint64) effect { return effect{Op: recording.Print, Addr: addr, Size: 1, Value: 1} }
	const hidden, shared, view, moved = heapAt, 2 * heapAt, 3 * heapAt, 4 * heapAt
	s := newScript(t)
	s.log(1, s.boot(counter, changes(
		effect{Op: recording.Map, Addr: hidden, Size: 3 * page, Value: readWrite}, write(hidden, "a"), write(hidden+page, "b"), write(hidden+2*page, "c"),
		effect{Op: recording.Keep, Addr: hidden, Size: 1, Offset: 1<<32 + 7, Source: kept},
		effect{Op: recording.Protect, Addr: hidden + page, Size: page},
		effect{Op: recording.Map, Addr: shared, Size: 2 * page, Value: readWrite, Source: viewed}, write(shared, "d"),
		effect{Op: recording.Map, Addr: view, Size: 2 * page, Value: readWrite | recording.PrivateView, Source: viewed}, write(view, "d"),
	), changes(
		effect{Op: recording.Protect, Addr: hidden + page, Size: page, Value: readWrite},
		effect{Op: recording.Remap, Addr: hidden, Size: 3 * page, Offset: moved, Value: 4 * page}, show(moved+page), show(moved+2*page),
		effect{Op: recording.Copy, Addr: dataAt, Size: 1, Offset: 1<<32 + 7, Source: kept}, show(dataAt),
		write(shared, "e"), write(shared+page, "f"), show(view), show(view+page),
	))...)
	r, cache := s.open(), mapCache{}
	for range 2 {
		got := replayCall(r, recording.Invocation{Log: 1, Request: recording.Span{First: 4}, LastEvent: 4}, Options{Cache: cache, KeyframeSpacing: time.Nanosecond})
		if got.wantExact(t, "bcadf"); len(cache) != 1 || len(got.remarks) != 0 {
			t.Errorf("%d keyframes are cached; %q", len(cache), got.remarks)
		}
	}
}
