package store

import (
	"cmp"
	"slices"
	"sort"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/catalog"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A standing is why something is kept. Its times are those of links, in Unix nanoseconds.
type standing struct {
	newest    int64
	failed    int64 // of the newest failure; 0 if there is none
	protected bool
}

// A unit is a set of parts that expire together. It stands at least as high as any unit that needs it,
// so whatever is kept can be replayed.
type unit struct {
	standing
	needs []*unit

	parts  chain.Set
	size   int64
	common []chain.Object

	packs chain.Set // that it refers to
	files []chain.FileName
}

func (u *unit) raise(s standing) {
	higher := standing{max(u.newest, s.newest), max(u.failed, s.failed), u.protected || s.protected}
	if higher != u.standing {
		u.standing = higher
		u.raiseNeeds()
	}
}

func (u *unit) raiseNeeds() {
	for _, needed := range u.needs {
		needed.raise(u.standing)
	}
}

func (u *unit) add(p *chain.Part) {
	u.parts.Add(p.Number)
	if p.Object.Common {
		u.common = append(u.common, p.Object)
	} else {
		u.size += p.Size
	}
}

// A stretch is a log's segments from one opening to the next. One whose keyframe was not completed
// needs the one before, and they are one chapter.
type stretch struct {
	*unit
	first, next uint64 // events
	opening     parts.Opening
	keyframe    uint32
}

type surveyedLog struct {
	stretches []*stretch
	ended     bool
	firstEnd  uint64           // the last event of the calls in its first catalog, or 0
	spanning  map[[2]int]*unit // the catalogs whose calls run from one stretch to another
}

// A sharedPart is a pack or a file. It joins the unit that stands highest of those that refer to it.
type sharedPart struct {
	number     uint64
	size, time int64
	log        uint32
}

// A survey divides the standing parts of a recording into units.
type survey struct {
	root     *unit // the manifest, and whatever else lasts as long as the recording
	units    []*unit
	chapters []*unit // those of them with which a chapter begins

	logs      map[uint32]*surveyedLog
	keyframes map[uint32]*unit
	complete  map[uint32]bool
	forkedIn  map[uint32]*stretch // by the child's log
	packs     map[uint64]sharedPart
	files     map[chain.FileName][]*unit // one for each part, until it joins another

	testimony *unit   // the latest
	witnessed []*unit // those that need it
}

func newSurvey() *survey {
	root := &unit{}
	return &survey{
		root: root, units: []*unit{root}, logs: map[uint32]*surveyedLog{}, keyframes: map[uint32]*unit{},
		complete: map[uint32]bool{}, forkedIn: map[uint32]*stretch{}, packs: map[uint64]sharedPart{},
		files: map[chain.FileName][]*unit{},
	}
}

func (s *survey) newUnit() *unit {
	u := &unit{needs: []*unit{s.root}}
	s.units = append(s.units, u)
	return u
}

func (s *survey) log(id uint32) *surveyedLog {
	if s.logs[id] == nil {
		s.logs[id] = &surveyedLog{}
	}
	return s.logs[id]
}

func (s *survey) visit(l *chain.Link, list []chain.Part) error {
	now, payer := l.Time.UnixNano(), s.root
	var touched []*unit
	for i := range list {
		switch p := &list[i]; p.Kind {
		case chain.Manifest:
			s.root.add(p)
			s.root.newest = now
		case chain.Pack:
			s.packs[p.Pack] = sharedPart{p.Number, p.Size, now, p.Log}
		case chain.File:
			u := &unit{}
			u.add(p)
			s.files[p.File] = append(s.files[p.File], u)
		case chain.Segment:
			payer = s.addSegment(p)
			payer.newest, touched = max(payer.newest, now), append(touched, payer)
		}
	}
	// A catalog may come before the segments that its calls are in.
	for i := range list {
		if p := &list[i]; p.Kind == chain.Catalog {
			summary, err := catalog.DecodeSummary(p.Summary)
			if err != nil {
				return err
			}
			if log := s.log(p.Log); log.firstEnd == 0 && len(summary.Logs) > 0 {
				log.firstEnd = summary.Logs[0].Calls.Last
			}
			payer = s.unitOfCalls(s.log(p.Log), summary)
			payer.add(p)
			touched = append(touched, payer)
			if payer.newest = max(payer.newest, now); summary.Failed > 0 {
				payer.failed = max(payer.failed, now)
			}
		}
	}
	s.addTestimonies(list, touched, now)
	if len(list) > 0 {
		payer.size += l.Size
	}
	return nil
}

func (s *survey) addSegment(p *chain.Part) (u *unit) {
	segment := p.Segment
	if id := segment.Keyframe; id != 0 {
		if s.keyframes[id] == nil {
			s.keyframes[id] = s.newUnit()
		}
		u, s.complete[id] = s.keyframes[id], segment.Last
	} else {
		log := s.log(p.Log)
		if n := len(log.stretches); n == 0 || segment.Opening != parts.Continues || log.stretches[n-1].next != segment.First {
			log.stretches = append(log.stretches, &stretch{s.newUnit(), segment.First, 0, segment.Opening, segment.Names})
		}
		last := log.stretches[len(log.stretches)-1]
		u, last.next, log.ended = last.unit, segment.First+segment.Count, segment.Last
		for _, child := range segment.Children {
			s.forkedIn[child.Log] = last
		}
	}
	u.add(p)
	for _, pack := range segment.Packs {
		u.packs.Add(pack)
	}
	for _, name := range segment.Files {
		if i, found := slices.BinarySearchFunc(u.files, name, func(f chain.FileName, name string) int {
			return cmp.Compare(string(f[:]), name)
		}); !found {
			u.files = slices.Insert(u.files, i, chain.FileName([]byte(name)))
		}
	}
	return u
}

// unitOfCalls returns the unit for a catalog. Calls that span stretches keep them all, but are not
// kept by them: else a busy server's chapters would all hang together.
func (s *survey) unitOfCalls(log *surveyedLog, summary catalog.Summary) *unit {
	n := len(log.stretches)
	if n == 0 {
		return s.newUnit()
	}
	span := [2]int{n - 1, n - 1}
	if len(summary.Logs) > 0 {
		for i, event := range [2]uint64{summary.Logs[0].Calls.First, summary.Logs[0].Calls.Last} {
			span[i] = max(0, sort.Search(n, func(i int) bool { return log.stretches[i].first > event })-1)
		}
	}
	if span[0] >= span[1] {
		return log.stretches[span[0]].unit
	}
	if log.spanning[span] == nil {
		if log.spanning == nil {
			log.spanning = map[[2]int]*unit{}
		}
		u := s.newUnit()
		for _, st := range log.stretches[span[0] : span[1]+1] {
			u.needs = append(u.needs, st.unit)
		}
		log.spanning[span] = u
	}
	return log.spanning[span]
}
