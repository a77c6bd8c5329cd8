package testimony

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

const version = 1

// Append adds the stored form. It keeps times in whole microseconds.
func (t *Testimony) Append(b []byte) []byte {
	b = appendNumbers(append(b, version), t.From.Microseconds(), t.Until.Microseconds(), int64(t.Lost), int64(t.Key))
	b = appendText(b, t.Absent)
	last := Sighting{Time: t.From}
	for _, s := range t.Sightings {
		b = appendNumbers(b, int64(s.Kind), s.Time.Microseconds()-last.Time.Microseconds(),
			int64(s.Process)-int64(last.Process), int64(s.Thread)-int64(s.Process), int64(s.Parent))
		if last = s; s.Kind == Calls {
			b = appendNumbers(b, int64(s.Tally.Count), int64(s.Tally.Sum), int64(s.Tally.Hash))
		} else {
			b = appendText(appendText(appendNumbers(b, int64(s.Call), s.Value), s.Subject), s.Detail)
		}
	}
	return b
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(appendNumbers(b, int64(len(text))), text...)
}

// Decode undoes Append.
func Decode(b []byte) (*Testimony, error) {
	if len(b) > 0 && b[0] > version {
		return nil, fmt.Errorf("the witness's testimony is %w, version %d; upgrade reprise", recording.ErrNewerFormat, b[0])
	}
	d := decoder{rest: b[min(len(b), 1):], failed: len(b) == 0 || b[0] != version}
	t := &Testimony{From: d.time(), Until: d.time(), Lost: uint64(d.number()), Key: d.word(), Absent: d.text()}
	for last := (Sighting{Time: t.From}); len(d.rest) > 0 && !d.failed; {
		kind := d.number()
		s := Sighting{Kind: Kind(kind), Time: last.Time + d.time(), Process: last.Process + d.word()}
		if s.Thread, s.Parent = s.Process+d.word(), d.word(); s.Kind == Calls {
			s.Tally = Tally{d.word(), Code(d.word()), Code(d.word())}
		} else {
			s.Call, s.Value, s.Subject, s.Detail = d.word(), d.number(), d.text(), d.text()
		}
		d.failed = d.failed || kind < 1 || kind > int64(lastKind)
		t.Sightings, last = append(t.Sightings, s), s
	}
	if d.failed {
		return nil, errors.Join(errors.New("the witness's testimony is malformed"), recording.ErrCorrupt)
	}
	return t, nil
}

// A decoder gives zeros once it has failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if d.failed = d.failed || size <= 0; d.failed {
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

func (d *decoder) word() uint32 { return uint32(d.number()) }

func (d *decoder) time() time.Duration {
	const longest = 1 << 52 // 140 years, in microseconds
	n := d.number()
	d.failed = d.failed || n > longest || n < -longest
	return time.Duration(n) * time.Microsecond
}

func (d *decoder) text() string {
	size := d.number()
	if d.failed = d.failed || size < 0 || size > int64(len(d.rest)); d.failed {
		return ""
	}
	text := string(d.rest[:size])
	d.rest = d.rest[size:]
	return text
}
