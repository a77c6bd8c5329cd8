package operation

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/audit"
)

// Audit is `reprise audit`.
var Audit = &Operation[AuditQuery, *audit.Report]{Route{
	Name: "audit", Method: http.MethodGet, Path: "/audit", Role: access.Reveal, Load: Heavy,
	Summary: "Tell what a call touched and where that came from, or run rules over the calls of a period.",
}, func(s *session, q AuditQuery, yield func(*audit.Report) error) error {
	report, _, err := s.audit(q)
	return yieldAll([]*audit.Report{report}, err, yield)
}}

// Evidence is `reprise audit --bundle`. It writes the file to Stdout.
var Evidence = &Operation[AuditQuery, *audit.Report]{Route{
	Name: "evidence", Method: http.MethodGet, Path: "/evidence", Role: access.Reveal, Load: Heavy, Shape: Bytes,
	Summary: "Give an audit's report and its recordings, still sealed, as a signed file that the public key verifies.",
}, bundleEvidence}

// An AuditQuery names a call, a recording or a period.
type AuditQuery struct {
	Place
	Ref      string    `query:"ref" doc:"An invocation's id or a unique prefix of one, an X-Call-Id, or a recording's id. Without it, the period is audited."`
	Function string    `query:"function" doc:"Audit only this function's calls."`
	Since    time.Time `query:"since" doc:"The start of the period. With a ref, it widens the search for files that earlier calls wrote."`
	Until    time.Time `query:"until" doc:"Its end."`
	Rules    []string  `query:"rule" doc:"A rule of your own, as a JSON object with id, level, message and when."`
	NoReplay bool      `query:"noReplay" doc:"Run no recorded code, and do without stacks and the search for secrets."`
	Reveal   bool      `query:"reveal" doc:"Do not mask secrets."`
	Memory   int64     `query:"memory" doc:"The most bytes that a replay may use. By default the service's limit."`
}

func (q AuditQuery) check() error {
	own, err := q.rules()
	switch {
	case err != nil:
		return err
	case q.Ref != "" && q.Function != "":
		return errors.New("name either a call or a function")
	case !q.Until.IsZero() && q.Until.Before(q.Since):
		return errors.New("the period ends before it begins")
	}
	return cmp.Or(audit.CheckRules(own), q.Place.check())
}

func (q AuditQuery) rules() ([]audit.Rule, error) {
	own := make([]audit.Rule, len(q.Rules))
	for i, text := range q.Rules {
		own[i].Level = "warning"
		decoder := json.NewDecoder(bytes.NewReader([]byte(text)))
		if decoder.DisallowUnknownFields(); decoder.Decode(&own[i]) != nil {
			return nil, fmt.Errorf("rule %d is no JSON object with id, level, message and when", i+1)
		}
	}
	return own, nil
}

// audit also returns the store, unless the REF is a path.
func (s *session) audit(q AuditQuery) (*audit.Report, *store.Store, error) {
	own, _ := q.rules() // which check has read
	o := audit.Options{Since: q.Since, Until: q.Until, Rules: own, NoReplay: q.NoReplay, Reveal: q.Reveal, Remark: s.Remark}
	var open *store.Store
	o.Replay = func(id uuid.UUID, r *recording.Recording) (replay.Options, func()) {
		options := replay.Options{MaxMemory: cmp.Or(q.Memory, s.MaxMemory)}
		if open == nil {
			return options, func() {}
		}
		resolver := objects.NewResolver(r, s.Objects)
		options.Objects, options.Cache = resolver, storeCache{open, id}
		return options, func() { _ = resolver.Close() }
	}
	if q.Memory < 0 || s.MaxMemory > 0 && q.Memory > s.MaxMemory {
		return nil, nil, Errorf(Invalid, "a replay here may use at most %d MiB", s.MaxMemory>>20)
	} else if q.Ref == "" {
		var report *audit.Report
		var err error
		if open, err = s.enter(q.Place); err == nil {
			report, err = audit.Period(s.ctx, open, q.Function, o)
		}
		return report, open, err
	}
	ref, err := s.open(Replayed{Named{q.Place, q.Ref}, q.Memory})
	if err != nil {
		return nil, nil, err
	}
	open = ref.store
	report, err := s.auditReference(ref, q.Ref, o)
	return report, open, err
}

func (s *session) auditReference(ref *reference, word string, o audit.Options) (*audit.Report, error) {
	if ref.store == nil {
		return audit.Loose(s.ctx, ref.Recording, ref.Invocation, o)
	} else if ref.Invocation != nil {
		return audit.Call(s.ctx, ref.store, ref.Invocation, o)
	}
	info, err := ref.store.FindRecording(s.ctx, word)
	if err != nil {
		return nil, err
	}
	return audit.Stored(s.ctx, ref.store, info, o)
}

func bundleEvidence(s *session, q AuditQuery, yield func(*audit.Report) error) error {
	if s.Own && IsPath(q.Ref) {
		return Errorf(Invalid, "a bundle is made of a store's signed recordings, and %s is in none", q.Ref)
	}
	report, open, err := s.audit(q)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	encoder := NewEncoder(&text)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	out := bufio.NewWriterSize(s.Stdout, 64<<10)
	papers := map[string][]byte{"report.json": text.Bytes(), "report.txt": []byte(report.Text())}
	if _, err := open.WriteBundle(s.ctx, out, report.Recordings, papers); err != nil {
		return err
	}
	return yieldAll([]*audit.Report{report}, out.Flush(), yield)
}
