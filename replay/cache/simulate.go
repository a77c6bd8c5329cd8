//go:build linux && amd64

package cache

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/reprise-faas/reprise/replay/internal/distillate"
	"github.com/reprise-faas/reprise/replay/internal/image"
	"github.com/reprise-faas/reprise/replay/internal/stage"
	"github.com/reprise-faas/reprise/replay/internal/timeline"
)

const mostSites = 5

func distil(ctx context.Context, t Target, begin func() error, project distillate.Projector) error {
	st, err := stage.Open(ctx, t)
	if err != nil {
		return err
	}
	defer st.Close()
	if err = begin(); err == nil {
		_, err = sweep(st, "distilling", project)
	}
	return err
}

func sweep(st *stage.Stage, task string, project distillate.Projector) (*timeline.Sweep, error) {
	s, err := st.Sweep()
	if err != nil {
		return nil, err
	}
	s.Progress = stage.Progress(st.Options.Remark, task)
	return s, distillate.Distil(s, len(st.Events), project)
}

func simulate(ctx context.Context, t Target, config distillate.Config, warm bool, r *Report) error {
	st, err := stage.Open(ctx, t)
	if err != nil {
		return err
	}
	defer st.Close()
	h, footprint := distillate.NewHierarchy(config), distillate.NewFootprint(config.Line)
	if warm {
		s, err := sweep(st, "warming the caches", h.Project)
		if err != nil {
			return err
		}
		s.Close()
		h.Tallies, h.Instructions, h.Writes = [distillate.Caches]distillate.Tally{}, 0, 0
	}
	missed := map[uint64]*Site{}
	h.Missed = func(pc uint64, deepest int) {
		site := missed[pc]
		if site == nil {
			site = new(Site)
			missed[pc] = site
		}
		for _, count := range []*uint64{&site.L1d, &site.L2, &site.L3}[:deepest] {
			*count++
		}
	}
	s, err := sweep(st, "simulating", func(records []distillate.Record) error {
		return cmp.Or(h.Project(records), footprint.Project(records))
	})
	if err != nil {
		return err
	}
	for i, tally := range h.Tallies {
		r.Levels = append(r.Levels, Level{distillate.CacheNames[i], config.Shapes[i], tally})
	}
	r.Instructions, r.Writes = h.Instructions, h.Writes
	r.Footprint, r.Sites = &Footprint{LineSize: config.Line}, worstSites(st.Library.Space(s.Guest()), missed)
	r.Footprint.Code, r.Footprint.Data, r.Footprint.Written = footprint.Lines()
	return nil
}

func worstSites(space *image.Space, missed map[uint64]*Site) []Site {
	sums := map[Place]Site{}
	for pc, site := range missed {
		place := placeOf(space, pc)
		sum := sums[place]
		sums[place] = Site{place, sum.L1d + site.L1d, sum.L2 + site.L2, sum.L3 + site.L3}
	}
	// A miss at each level costs some four times one at the level before.
	cost := func(s Site) uint64 { return s.L1d + 4*s.L2 + 16*s.L3 }
	sites := slices.SortedFunc(maps.Values(sums), func(a, b Site) int {
		return cmp.Or(cmp.Compare(cost(b), cost(a)), cmp.Compare(a.String(), b.String()))
	})
	return sites[:min(len(sites), mostSites)]
}

func placeOf(space *image.Space, pc uint64) Place {
	m := space.ModuleAt(pc)
	if m == nil {
		return Place{Function: "generated code"}
	}
	file, line := m.LineAt(pc)
	return Place{m.NameAt(pc), file, line}
}
