package operation

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// DefaultLimit is how many rows a list has, unless a query says.
const DefaultLimit = 50

// ListCalls is `reprise ls`.
var ListCalls = &Operation[CallsQuery, *Call]{Route{
	Name: "listInvocations", Method: http.MethodGet, Path: "/invocations", Role: access.List, Load: Looks, Shape: Lines,
	Summary: "List calls, the newest first. The parameters reveal, path and grep need the role reveal.",
}, listCalls}

// ListGaps is `reprise ls --gaps`.
var ListGaps = &Operation[Period, recording.Interruption]{Route{
	Name: "listGaps", Method: http.MethodGet, Path: "/gaps", Role: access.List, Load: Looks, Shape: Lines,
	Summary: "List the gaps in which calls were not recorded.",
}, listGaps}

// ListRecordings is `reprise ls --recordings`.
var ListRecordings = &Operation[RecordingsQuery, *Recording]{Route{
	Name: "listRecordings", Method: http.MethodGet, Path: "/recordings", Role: access.List, Load: Looks, Shape: Lines,
	Summary: "List recordings. The parameter reveal needs the role reveal.",
}, listRecordings}

// A Period is what all lists select by.
type Period struct {
	Place
	Function string        `query:"function" doc:"Only those of this function."`
	Since    time.Time     `query:"since" doc:"Only those from this time on."`
	Until    time.Time     `query:"until" doc:"Only those up to this time."`
	Around   time.Time     `query:"around" doc:"Those nearest to this time."`
	Window   time.Duration `query:"window" doc:"Only those within this much of around."`
	Limit    *int          `query:"limit" doc:"At most this many: 50 by default, and all for 0."`
}

func (p Period) check() error {
	switch {
	case p.Limit != nil && *p.Limit < 0:
		return errors.New("--limit is a number of rows, or 0 for all")
	case !p.Until.IsZero() && p.Since.After(p.Until):
		return errors.New("--since is later than --until")
	case p.Window > 0 && (p.Around.IsZero() || !p.Since.IsZero() || !p.Until.IsZero()):
		return errors.New("choose either a window in --around, or --since and --until")
	}
	return p.Place.check()
}

// filter takes Around for a moment, if what is listed are stretches of time.
func (p Period) filter(stretches bool) store.Filter {
	f := store.Filter{Function: p.Function, Since: p.Since, Until: p.Until, Around: p.Around, Limit: DefaultLimit, Explain: true}
	if p.Limit != nil {
		f.Limit = *p.Limit
	}
	if p.Window > 0 || stretches && !p.Around.IsZero() {
		f.Since, f.Until = p.Around.Add(-p.Window), p.Around.Add(p.Window)
	}
	return f
}

// A RecordingsQuery selects recordings.
type RecordingsQuery struct {
	Period
	Ref    string `query:"ref" doc:"Only those whose id begins with this, or for calls those with this X-Call-Id."`
	Reveal bool   `query:"reveal" doc:"Do not mask secrets."`
}

func (q RecordingsQuery) role() access.Role { return revealIf(q.Reveal) }

// A CallsQuery selects invocations.
type CallsQuery struct {
	RecordingsQuery
	Failed     bool          `query:"failed" doc:"Only errors, crashes, timeouts and kills."`
	Statuses   []string      `query:"status" doc:"Only these statuses or classes, such as 404,5xx."`
	Path       string        `query:"path" doc:"Only those whose path begins with this, or matches it if it has a *."`
	SlowerThan time.Duration `query:"slowerThan" doc:"Only those that took longer."`
	Grep       *string       `query:"grep" doc:"Only those with a log line that matches this regular expression."`
	CallID     string        `query:"callId" doc:"Only those with this X-Call-Id."`
	Trace      string        `query:"trace" doc:"Only those with this trace id, or that of this traceparent."`
	Parent     string        `query:"parent" doc:"Only those that the call with this id has made."`
}

// role counts the filters that see unmasked text, with which a secret can be guessed a letter at a time.
func (q CallsQuery) role() access.Role { return revealIf(q.Reveal || q.Path != "" || q.Grep != nil) }

func revealIf(needed bool) access.Role {
	if needed {
		return access.Reveal
	}
	return access.List
}

func (q CallsQuery) check() error {
	_, err := q.filter()
	return errors.Join(err, q.Period.check())
}

func (q CallsQuery) filter() (f store.Filter, err error) {
	f = q.Period.filter(false)
	f.Ref, f.Failed, f.Path, f.SlowerThan, f.CallID, f.Trace = q.Ref, q.Failed, q.Path, q.SlowerThan, q.CallID, q.Trace
	if q.Parent != "" {
		if f.Parent, err = uuid.Parse(q.Parent); err != nil {
			return f, errors.New("--parent takes a call's whole id")
		}
	}
	if q.Grep != nil {
		if f.Grep, err = regexp.Compile(*q.Grep); err != nil {
			return f, fmt.Errorf("--grep: %w", err)
		}
	}
	if len(q.Statuses) > 0 {
		f.Statuses, err = parseStatuses(strings.Join(q.Statuses, ","))
	}
	return f, err
}

// parseStatuses takes a list of statuses and classes. 0 stands for a call that got none.
func parseStatuses(text string) (statuses []int, err error) {
	var named [1000]bool
	for item := range strings.SplitSeq(strings.ToLower(text), ",") {
		item = strings.TrimSpace(item)
		digits := strings.TrimRight(item, "x")
		wild := len(item) - len(digits)
		first, err := strconv.ParseUint(digits+strings.Repeat("0", wild), 10, 16)
		if item != "0" && (err != nil || len(item) != 3 || first < 100) {
			return nil, fmt.Errorf("%.40q is not a status, such as 404 or 5xx", item)
		}
		for i := range [...]int{1, 10, 100}[wild] {
			if status := int(first) + i; !named[status] {
				named[status], statuses = true, append(statuses, status)
			}
		}
	}
	return statuses, nil
}

// A Call is a row of the list of invocations.
type Call struct {
	ID          uuid.UUID         `json:"id"`
	CallID      string            `json:"callId"`
	Function    string            `json:"function"`
	Status      int               `json:"status"`
	Outcome     recording.Outcome `json:"outcome"`
	Detail      string            `json:"detail,omitempty"`
	Recorded    bool              `json:"recorded"`
	Missing     string            `json:"missing"`
	Method      string            `json:"method"`
	Path        string            `json:"path"`
	Traceparent string            `json:"traceparent"`
	Started     time.Time         `json:"started"`
	Duration    time.Duration     `json:"durationNs"`
	Recording   uuid.UUID         `json:"recording"`
	Parent      uuid.UUID         `json:"parent,omitzero"`
	Lines       []string          `json:"lines,omitempty"` // that Grep matches
}

// orEmpty turns the reason why nothing is found into a remark.
func (s *session) orEmpty(err error) error {
	if CodeOf(err) == NotFound {
		s.Remark(err.Error())
		return nil
	}
	return err
}

func listCalls(s *session, q CallsQuery, yield func(*Call) error) error {
	filter, err := q.filter()
	if err != nil {
		return err
	}
	open, err := s.enter(s.locate(q.Place, q.Ref))
	if err != nil {
		return s.orEmpty(err)
	}
	maskers := map[uuid.UUID]*mask.Masker{}
	for c, err := range open.List(s.ctx, filter) {
		if err != nil {
			return s.orEmpty(err)
		}
		masker, ok := maskers[c.Recording]
		if !ok {
			manifest, _ := open.Manifest(s.ctx, c.Recording) // without it, secrets are still known by their names
			masker = newMasker(q.Reveal, manifest.Secrets...)
			maskers[c.Recording] = masker
		}
		row := &Call{
			c.ID, c.CallID, c.Function, c.Status, c.Outcome, c.Detail, c.Missing == "", c.Missing,
			c.Method, masker.Target(c.Target), c.Traceparent, c.Started, c.Duration, c.Recording, c.Parent, nil,
		}
		for _, line := range c.Timeline {
			row.Lines = append(row.Lines, masker.Text(line.Text))
		}
		if err := yield(row); err != nil {
			return err
		}
	}
	return nil
}

// newMasker returns nil, which hides nothing, to reveal.
func newMasker(reveal bool, secrets ...string) *mask.Masker {
	if reveal {
		return nil
	}
	return mask.New(secrets...)
}

func listGaps(s *session, q Period, yield func(recording.Interruption) error) error {
	open, err := s.enter(q.Place)
	if err != nil {
		return s.orEmpty(err)
	}
	gaps, err := open.Interruptions(s.ctx, q.filter(true))
	return yieldAll(gaps, s.orEmpty(err), yield)
}

// A Recording is a row of the list of recordings.
type Recording struct {
	ID       uuid.UUID `json:"id"`
	Function string    `json:"function"`
	Command  []string  `json:"command"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	Died     bool      `json:"died,omitempty"`
	Pinned   bool      `json:"pinned,omitempty"`
	Calls    int       `json:"calls"`
}

func listRecordings(s *session, q RecordingsQuery, yield func(*Recording) error) error {
	open, err := s.enter(s.locate(q.Place, q.Ref))
	if err != nil {
		return s.orEmpty(err)
	}
	filter := q.filter(true)
	filter.Ref = q.Ref
	infos, err := open.Recordings(s.ctx, filter)
	return yieldAll(infos, s.orEmpty(err), func(r *store.RecordingInfo) error {
		row := &Recording{r.ID, r.Function, nil, r.Started, r.Ended, r.Died, r.Pinned, r.Calls}
		if r.Manifest != nil {
			row.Command = maskCommand(newMasker(q.Reveal, r.Manifest.Secrets...), r.Manifest.Command)
		}
		return yield(row)
	})
}

// maskCommand takes an argument that follows a flag for that flag's value.
func maskCommand(m *mask.Masker, command []string) []string {
	masked := make([]string, len(command))
	for i, arg := range command {
		masked[i] = m.Text(arg)
		if i > 0 && strings.HasPrefix(command[i-1], "-") && !strings.Contains(command[i-1], "=") && !strings.HasPrefix(arg, "-") {
			if probe := command[i-1] + "=value"; m.Text(probe) != probe {
				masked[i] = mask.Mark
			}
		}
	}
	return masked
}
