package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/message"
	"github.com/reprise-faas/reprise/internal/platform"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/internal/settings"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

type replayFlags struct {
	options                  replay.Options
	include, verbose, asJSON bool
}

func replayCommand() *cobra.Command {
	f := replayFlags{options: replay.Options{Remark: remark, MaxMemory: replay.DefaultMaxMemory}}
	cmd := &cobra.Command{
		Use:   "replay REF",
		Short: "Run an invocation or a recording again",
		Long: `Run an invocation or a recording again, in a sandbox with no network, files or privileges.

An invocation gives its response's body on stdout, what the function printed meanwhile
on stderr, and status 0. A recording gives its command's stdout, stderr and exit status.
All are computed afresh. The status is 125 if the replay diverged, or the recording is
incomplete or damaged.

` + referenceHelp,
		Example: "  reprise replay 019b54e2-7c1a\n  reprise replay ./failure",
		Args:    oneReference,
	}
	stored := addStoreFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !platform.Supported {
			return platform.Unsupported("replay")
		}
		ref, err := openReference(cmd.Context(), stored, args[0])
		if err != nil {
			return err
		}
		defer ref.Close()
		switch {
		case ref.Invocation == nil && f.include:
			return usageError(cmd, errors.New("--include is for an invocation, and this is a whole recording"))
		case ref.Invocation == nil:
			return f.replayRecording(ref)
		case f.options.From != 0:
			return usageError(cmd, errors.New("--from is for a whole recording, and this is an invocation"))
		}
		return f.replayInvocation(ref)
	}
	flags := cmd.Flags()
	addMemoryFlag(cmd, &f.options)
	flags.DurationVar(&f.options.From, "from", 0, "start each process at its first keyframe after this `time` in the recording")
	flags.BoolVarP(&f.include, "include", "i", false, "print the response's head before its body")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "say how much was replayed")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object that holds the output")
	return cmd
}

func addMemoryFlag(cmd *cobra.Command, o *replay.Options) {
	cmd.Flags().Var((*settings.Size)(&o.MaxMemory), "memory", "the most memory that the replay may use")
}

// replayReport is what --json prints of any replay.
type replayReport struct {
	Stdout    *heldOutput `json:"stdout"`
	Stderr    *heldOutput `json:"stderr"`
	Events    uint64      `json:"events"`
	Processes int         `json:"processes"`
	Jumps     uint64      `json:"jumps"`
}

func (f *replayFlags) report(o *replay.Options, stdout *os.File) (report replayReport) {
	if o.Stdout, o.Stderr = stdout, os.Stderr; f.asJSON {
		report.Stdout, report.Stderr = newHeldOutput(), newHeldOutput()
		o.Stdout, o.Stderr = report.Stdout, report.Stderr
	}
	return report
}

func (f *replayFlags) count(report *replayReport, r replay.Result) {
	report.Events, report.Processes, report.Jumps = r.Events, r.Processes, r.Jumps
	if f.verbose {
		remark(fmt.Sprintf("exact; events: %d, processes: %d, stretches jumped over: %d", r.Events, r.Processes, r.Jumps))
	}
}

func (f *replayFlags) replayRecording(ref *reference) error {
	o := ref.options(f.options)
	report := f.report(&o, os.Stdout)
	result, err := replay.Run(ref.Recording, o)
	if err != nil {
		return err
	}
	if f.count(&report, result); f.asJSON {
		err = newEncoder(os.Stdout).Encode(struct {
			Status int `json:"status"`
			replayReport
		}{result.Status, report})
	}
	return cmp.Or[error](err, exitStatus(result.Status))
}

func (f *replayFlags) replayInvocation(ref *reference) error {
	inv, o := ref.Invocation, ref.options(f.options)
	report := struct {
		ID      string            `json:"id"`
		Status  int               `json:"status"`
		Outcome recording.Outcome `json:"outcome"`
		Head    *heldOutput       `json:"head,omitempty"`
		Body    *heldOutput       `json:"body"`
		Unseen  int64             `json:"unseen"`
		replayReport
	}{ID: inv.ID.String(), Status: inv.Status, Outcome: inv.Outcome, Unseen: inv.Response.Unseen, replayReport: f.report(&o, os.Stderr)}

	var head, body io.Writer = io.Discard, os.Stdout
	if f.asJSON {
		report.Body = newHeldOutput()
		body = report.Body
	}
	if f.include && f.asJSON {
		report.Head = newHeldOutput()
		head = report.Head
	} else if f.include {
		head = os.Stdout
	}
	response := message.Split(func(h []byte) error { _, err := head.Write(h); return err }, body)
	o.Response = response
	result, err := replay.Invocation(ref.Recording, inv, o)
	// Chunks that lack what sendfile sent cannot be told apart.
	if bodyErr := response.Close(); err == nil && (inv.Response.Unseen == 0 || !errors.Is(bodyErr, message.ErrChunks)) {
		err = bodyErr
	}
	if err != nil {
		return err
	}
	if f.count(&report.replayReport, result); inv.Response.Unseen > 0 {
		remark(fmt.Sprintf("the response is not whole: %d bytes went from a file straight to the caller, as with sendfile, "+
			"and cannot be recomputed", inv.Response.Unseen))
	}
	if f.asJSON {
		return newEncoder(os.Stdout).Encode(report)
	}
	remark(describeReplay(inv))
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

// heldOutput is a stream as JSON: its size, its SHA-256, and its start as text or in base64.
type heldOutput struct {
	start  []byte
	size   int64
	digest hash.Hash
}

func newHeldOutput() *heldOutput { return &heldOutput{digest: sha256.New()} }

func (h *heldOutput) Write(p []byte) (int, error) {
	const most = 16 << 20
	h.start, h.size = append(h.start, p[:min(len(p), most-len(h.start))]...), h.size+int64(len(p))
	return h.digest.Write(p)
}

func (h *heldOutput) MarshalJSON() ([]byte, error) {
	members := map[string]any{"size": h.size, "sha256": hex.EncodeToString(h.digest.Sum(nil)), "cut": h.size > int64(len(h.start))}
	if utf8.Valid(h.start) {
		members["text"] = string(h.start)
	} else {
		members["base64"] = h.start
	}
	var text bytes.Buffer
	err := newEncoder(&text).Encode(members)
	return text.Bytes(), err
}
