//go:build linux && amd64

package player

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
)

const (
	// cachedName has a version, the log, and the event before which the keyframe was taken.
	cachedName = "keyframe1-%d-%d"
	// maxCached bounds a keyframe, which is held in memory. A larger one would hardly save time.
	maxCached = 512 << 20
)

// keyframeCache is a session's use of Options.Cache. A cached keyframe is a stream of frames, as in
// a folder, that holds its pages itself.
type keyframeCache struct {
	since   time.Time     // when the replay was last at a cached keyframe, or began
	cost    time.Duration // of the last capture
	writing sync.WaitGroup
}

// cachedBetween lists the events after one, and up to another, that have a keyframe; the last first.
func (s *session) cachedBetween(log uint32, after, upTo uint64) (events []uint64) {
	if s.options.Cache == nil {
		return nil
	}
	names, _ := s.options.Cache.Names()
	for _, name := range names {
		var id uint32
		var event uint64
		if _, err := fmt.Sscanf(name, cachedName, &id, &event); err == nil && id == log && after < event && event <= upTo {
			events = append(events, event)
		}
	}
	slices.Sort(events)
	slices.Reverse(events)
	return events
}

// resume returns a process that stands before an event, from the keyframe that is cached for it.
func (s *session) resume(log uint32, event uint64) (*process, error) {
	name := fmt.Sprintf(cachedName, log, event)
	data, err := s.options.Cache.Get(name)
	if err != nil {
		return nil, err
	}
	defer data.Close()
	p, err := openProcess(s, log, event, nil)
	if err != nil {
		return nil, err
	}
	keyframe, err := recording.New(recording.Manifest{}, &cachedMedium{stream: frames.NewReader(data)}).OpenKeyframe(0)
	if err == nil {
		err = p.load(keyframe, name)
	}
	if err = errors.Join(err, p.sync()); err != nil {
		p.close()
		s.options.Remark(fmt.Sprintf("the cached keyframe before event %d:%d is passed over: %v", log, event, err))
		return nil, err
	}
	s.cache.since = time.Now()
	return p, nil
}

// cacheIfDue keeps the process's state, if it has taken long enough to get there. Only a failure of
// the replay itself is an error.
func (p *process) cacheIfDue(spacing time.Duration) error {
	c, cache := &p.session.cache, p.session.options.Cache
	if cache == nil || p.guest == nil || time.Since(c.since) < spacing {
		return nil
	}
	if err := p.sync(); err != nil {
		return err
	}
	began, sink := time.Now(), &cachedSink{}
	sink.stream = frames.NewWriter(&sink.data)
	keyframe := recording.NewWriter(sink).AppendLog(p.id)
	if name := fmt.Sprintf(cachedName, p.id, p.index); p.capture(keyframe.Append) == nil && keyframe.Close() == nil {
		c.writing.Wait()
		c.writing.Go(func() { _ = cache.Put(name, sink.data.Bytes()) })
	}
	c.since, c.cost = time.Now(), time.Since(began)
	return p.sync()
}

// cachedSink takes one log, which refers to no pack. Nothing else of a Sink is called.
type cachedSink struct {
	parts.Sink
	stream *frames.Writer
	data   bytes.Buffer
}

func (s *cachedSink) Progress() parts.Progress { return parts.Progress{} }

func (s *cachedSink) AddSegment(segment *parts.Segment, events []byte) error {
	switch {
	case s.data.Len() > maxCached:
		return errors.New("the keyframe is too large to keep")
	case segment.Last:
		return s.stream.Finish(events)
	}
	return s.stream.Write(events)
}

// cachedMedium gives one keyframe, and is its Stream. Nothing else of a Medium is called.
type cachedMedium struct {
	parts.Medium
	stream *frames.Reader
}

func (m *cachedMedium) OpenKeyframe(uint32) (parts.Stream, error) { return m, nil }
func (m *cachedMedium) Name() string                              { return "a cached keyframe" }
func (m *cachedMedium) Close() error                              { return nil }

func (m *cachedMedium) Next() (uint64, []byte, error) {
	events, err := m.stream.Next()
	return 0, events, err
}
