package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/reprise-faas/reprise/internal/access"
	"github.com/reprise-faas/reprise/internal/message"
	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

// Replay is `reprise replay`. A recorded command's status, unless it is 0, is given as an ExitStatus.
var Replay = &Operation[ReplayQuery, *ReplayReport]{Route{
	Name: "replay", Method: http.MethodPost, Path: "/invocations/{ref}/replay", Role: access.Reveal, Load: Heavy, Shape: Bytes,
	Summary: "Run a call again, and give its response's body; or a whole recording, and give its stdout.",
}, replayReference}

// A ReplayQuery names what to replay, and says what to give of it.
type ReplayQuery struct {
	Replayed
	From    time.Duration `query:"from" doc:"For a recording: start each process at its first keyframe after this time."`
	Include bool          `query:"include" doc:"For a call: give the response's head too."`
	Verbose bool          `query:"verbose" doc:"Remark on how much was replayed."`
	JSON    bool          `query:"json" doc:"Give one JSON object that holds all output."`
}

// A ReplayReport holds the output of a replay. A whole recording's has only Status, and the members from Stdout on.
type ReplayReport struct {
	ID        string            `json:"id,omitempty"`
	Status    int               `json:"status"`
	Outcome   recording.Outcome `json:"outcome,omitempty"`
	Head      *HeldOutput       `json:"head,omitempty"`
	Body      *HeldOutput       `json:"body,omitempty"`
	Unseen    *int64            `json:"unseen,omitempty"`
	Stdout    *HeldOutput       `json:"stdout"`
	Stderr    *HeldOutput       `json:"stderr"`
	Events    uint64            `json:"events"`
	Processes int               `json:"processes"`
	Jumps     uint64            `json:"jumps"`
}

// A replayer sends each stream on, or holds it for the report.
type replayer struct {
	*session
	ReplayQuery
	report  ReplayReport
	holders []*holder
}

func replayReference(s *session, q ReplayQuery, yield func(*ReplayReport) error) error {
	if !platform.Supported {
		return platform.Unsupported("replay")
	}
	ref, err := s.open(q.Replayed)
	r := &replayer{session: s, ReplayQuery: q}
	switch {
	case err != nil:
	case ref.Invocation == nil && q.Include:
		err = Errorf(Invalid, "--include is for an invocation, and this is a whole recording")
	case ref.Invocation == nil:
		err = r.recording(ref)
	case q.From != 0:
		err = Errorf(Invalid, "--from is for a whole recording, and this is an invocation")
	default:
		err = r.invocation(ref)
	}
	if err == nil && q.JSON {
		for _, h := range r.holders {
			h.finish()
		}
		err = yield(&r.report)
	}
	if err == nil && ref.Invocation == nil && r.report.Status != 0 {
		err = ExitStatus(r.report.Status)
	}
	return err
}

func (r *replayer) output(stream io.Writer, member **HeldOutput) io.Writer {
	if !r.JSON {
		return stream
	}
	h := &holder{digest: sha256.New()}
	*member, r.holders = &h.HeldOutput, append(r.holders, h)
	return h
}

func (r *replayer) count(result replay.Result) {
	r.report.Events, r.report.Processes, r.report.Jumps = result.Events, result.Processes, result.Jumps
	if r.Verbose {
		r.Remark(fmt.Sprintf("exact; events: %d, processes: %d, stretches jumped over: %d", result.Events, result.Processes, result.Jumps))
	}
}

func (r *replayer) recording(ref *reference) error {
	o := ref.options
	o.From, o.Stdout, o.Stderr = r.From, r.output(r.Stdout, &r.report.Stdout), r.output(r.Stderr, &r.report.Stderr)
	result, err := replay.Run(ref.Recording, o)
	if r.report.Status = result.Status; err == nil {
		r.count(result)
	}
	return err
}

func (r *replayer) invocation(ref *reference) error {
	inv, o := ref.Invocation, ref.options
	r.report = ReplayReport{ID: inv.ID.String(), Status: inv.Status, Outcome: inv.Outcome, Unseen: &inv.Response.Unseen}
	o.Stdout, o.Stderr = r.output(r.Stderr, &r.report.Stdout), r.output(r.Stderr, &r.report.Stderr)
	head := io.Discard
	if r.Include {
		head = r.output(r.Stdout, &r.report.Head)
	}
	response := message.Split(func(h []byte) error { _, err := head.Write(h); return err }, r.output(r.Stdout, &r.report.Body))
	o.Response = response
	result, err := replay.Invocation(ref.Recording, inv, o)
	// Chunks that lack what sendfile sent cannot be told apart.
	if bodyErr := response.Close(); err == nil && (inv.Response.Unseen == 0 || !errors.Is(bodyErr, message.ErrChunks)) {
		err = bodyErr
	}
	if err != nil {
		return err
	}
	if r.count(result); inv.Response.Unseen > 0 {
		r.Remark(fmt.Sprintf("the response is not whole: %d bytes went from a file straight to the caller, as with sendfile, "+
			"and cannot be recomputed", inv.Response.Unseen))
	}
	if !r.JSON {
		r.Remark(describeReplay(inv))
	}
	return nil
}

func describeReplay(inv *recording.Invocation) string {
	text := fmt.Sprintf("replayed %s: status %d, outcome %s", inv.ID, inv.Status, printable.Text(string(inv.Outcome)))
	if inv.Status == 0 {
		text = fmt.Sprintf("replayed %s: no response, outcome %s", inv.ID, printable.Text(string(inv.Outcome)))
	}
	if inv.Detail != "" {
		text += " (" + printable.Text(inv.Detail) + ")"
	}
	switch inv.Outcome {
	case recording.OutcomeRunning:
		text += "; it has not ended, and was replayed as far as it is stored"
	case recording.OutcomeCrash, recording.OutcomeKilled, recording.OutcomeUnknown:
		text += "; it was replayed to its last event"
	}
	return text
}

// A HeldOutput is a stream as JSON: its size, its SHA-256, and its start as text or in base64.
type HeldOutput struct {
	Binary []byte  `json:"base64,omitempty"`
	Cut    bool    `json:"cut"`
	SHA256 string  `json:"sha256"`
	Size   int64   `json:"size"`
	Text   *string `json:"text,omitempty"`
}

type holder struct {
	HeldOutput
	digest hash.Hash
}

func (h *holder) Write(p []byte) (int, error) {
	const most = 16 << 20
	h.Binary, h.Size = append(h.Binary, p[:min(len(p), most-len(h.Binary))]...), h.Size+int64(len(p))
	return h.digest.Write(p)
}

func (h *holder) finish() {
	h.SHA256, h.Cut = hex.EncodeToString(h.digest.Sum(nil)), h.Size > int64(len(h.Binary))
	if utf8.Valid(h.Binary) {
		h.Text, h.Binary = new(string(h.Binary)), nil
	}
}
