package audit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/audit/internal/lineage"
	"github.com/reprise-faas/reprise/replay/audit/internal/rules"
)

// An inquiry is one audit.
type inquiry struct {
	Options
	ctx   context.Context
	store *store.Store // nil for a loose recording
	own   []*rules.Compiled

	// The rules run on the wanted episodes, and all acts are told of those that are detailed.
	wanted, detailed func(*conduct.Episode) bool

	functions []*function
	files     map[*conduct.Source]*file
	sketches  []*conduct.Episode // calls of which only the timeline has been read
	calls     int
	room      int // for acts
	doubts    map[string]int
	remarked  time.Time
}

// A function is what has been read of one.
type function struct {
	conduct.Function
	name         string
	since, until time.Time // zero for no bound
	files        []*file
}

// A file is the account of one recording, and the way to that.
type file struct {
	*conduct.Account
	open opener
}

type opener func() (r *recording.Recording, done func(), err error)

func newInquiry(ctx context.Context, s *store.Store, o Options) (*inquiry, error) {
	own, err := rules.Compile(o.Rules)
	return &inquiry{
		Options: o, ctx: ctx, store: s, own: own, room: maxActs, remarked: time.Now(),
		files: map[*conduct.Source]*file{}, doubts: map[string]int{}, detailed: func(*conduct.Episode) bool { return false },
	}, err
}

func (in *inquiry) newFunction(name string) *function {
	in.functions = append(in.functions, &function{name: name})
	return in.functions[len(in.functions)-1]
}

func (in *inquiry) progress(format string, args ...any) {
	const interval = 10 * time.Second
	if in.Remark != nil && time.Since(in.remarked) > interval {
		in.remarked = time.Now()
		in.Remark(plain(fmt.Sprintf(format, args...)))
	}
}

func (in *inquiry) read(f *function, source *conduct.Source, open opener) error {
	r, done, err := open()
	if err != nil {
		in.doubts[fmt.Sprintf("recording %s cannot be read: %v", source.ID, err)]++
		return in.ctx.Err()
	}
	defer done()
	f.Room = in.room
	account, err := f.Read(in.ctx, source, r)
	if in.room = f.Room; err == nil {
		in.files[source] = &file{account, open}
		f.files = append(f.files, in.files[source])
	}
	return err
}

// episodes returns the oldest first.
func (f *function) episodes() (all []*conduct.Episode) {
	for _, file := range f.files {
		all = append(all, file.Episodes...)
	}
	slices.SortStableFunc(all, func(a, b *conduct.Episode) int { return a.Started.Compare(b.Started) })
	return all
}

// episodes returns all that are known, each once.
func (in *inquiry) episodes() (all []*conduct.Episode) {
	for _, f := range in.functions {
		all = append(all, f.episodes()...)
	}
	read := map[[16]byte]bool{}
	for i := 0; i < len(all) && len(in.sketches) > 0; i++ {
		if call := all[i].Call; call != nil {
			read[call.ID] = true
		}
	}
	for _, sketch := range in.sketches {
		if !read[sketch.Call.ID] {
			all = append(all, sketch)
		}
	}
	return all
}

// replaying opens a recording for use, which runs its code.
func (in *inquiry) replaying(f *file, use func(*recording.Recording, replay.Options) error) error {
	r, done, err := f.open()
	if err != nil {
		return err
	}
	defer done()
	var o replay.Options
	if in.Replay != nil {
		o, done = in.Replay(f.ID, r)
		defer done()
	}
	return use(r, o)
}

func (in *inquiry) listen(f *function, wanted func(*conduct.Episode) bool) error {
	for _, file := range f.files {
		if !slices.ContainsFunc(file.Episodes, wanted) {
			continue
		}
		err := in.replaying(file, func(r *recording.Recording, o replay.Options) error {
			return file.Listen(in.ctx, r, o, wanted, func(e *conduct.Episode) {
				if e.Call != nil {
					in.progress("replaying call %s of %s, to search what it sent; --no-replay does without", e.Call.ID, f.name)
				}
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// findLeaks also replays the first few calls that reach the same places, to see if they have always sent the same.
func (in *inquiry) findLeaks(f *function) error {
	const sample = 10
	if err := in.listen(f, in.wanted); err != nil {
		return err
	}
	episodes, places, chosen := f.episodes(), map[string]int{}, map[*conduct.Episode]bool{}
	for _, e := range episodes {
		for _, a := range e.Acts {
			if a.Kind == conduct.Leak && len(places) < 100 {
				places[a.Detail] = sample
			}
		}
	}
	for _, e := range episodes {
		for place, left := range places {
			if left > 0 && rules.Reaches(e, place) {
				places[place], chosen[e] = left-1, !in.wanted(e)
			}
		}
	}
	return in.listen(f, func(e *conduct.Episode) bool { return chosen[e] })
}

// conclude runs the rules, and completes a report.
func (in *inquiry) conclude(r *Report) (*Report, error) {
	var findings []rules.Finding
	links, judges := lineage.Find(in.episodes()), map[string]*rules.Judge{}
	for _, f := range in.functions {
		if !in.NoReplay {
			if err := in.findLeaks(f); err != nil {
				return nil, err
			}
		}
		judges[f.name] = rules.NewJudge(f.episodes())
		found, err := judges[f.name].Findings(links, in.own, in.wanted)
		if err != nil {
			return nil, fmt.Errorf("%s", plain(err.Error()))
		}
		findings = append(findings, found...)
	}
	w := in.newWriter(r, judges)
	w.write(findings, links)
	r.Coverage = in.coverage()
	for _, doubt := range slices.Sorted(maps.Keys(in.doubts)) {
		r.Coverage.Doubts = append(r.Coverage.Doubts, Doubt{w.text(doubt), in.doubts[doubt]})
	}
	return r, in.ctx.Err()
}

func (in *inquiry) coverage() (c Coverage) {
	for _, f := range in.functions {
		known, wanted := 0, false
		for _, file := range f.files {
			for doubt, count := range file.Doubts {
				in.doubts[doubt] += count
			}
			c.Lost += file.Lost
			for _, e := range file.Episodes {
				if e.Call != nil {
					known++
				}
				if in.wanted(e) {
					wanted = in.count(&c, e) || wanted
				}
			}
		}
		if c.Known += known; wanted && known < rules.FewCalls {
			in.doubts[fmt.Sprintf("%s has fewer than %d calls here, which is too few to tell what is usual", f.name, rules.FewCalls)]++
		}
	}
	return c
}

// count reports whether the episode is a call.
func (in *inquiry) count(c *Coverage, e *conduct.Episode) bool {
	if e.Call == nil {
		return false
	}
	if c.Calls++; e.Witnessed {
		c.Witnessed++
	}
	if e.Call.Missing != "" {
		in.doubts["a call is not recorded whole: "+e.Call.Missing]++
	} else if e.Heard {
		c.Replayed++
	}
	return true
}
