package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// commandPatience bounds a command that may read a whole store.
const commandPatience = 15 * time.Minute

// A cost is the time that a whole process took, in nanoseconds.
type cost struct{ wall, cpu float64 }

// run runs a subcommand on both cores, and gives each line of its output to use. Its remarks are
// shown only if it fails.
func (s *store) run(ctx context.Context, use func(line []byte) error, args ...string) (cost, error) {
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	var remarks bytes.Buffer
	cmd := s.command(ctx, s.bench.twoCores(), args...)
	cmd.Stderr = &remarks
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return cost{}, err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return cost{}, err
	}
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 64<<20)
	for err == nil && lines.Scan() {
		err = use(lines.Bytes())
	}
	if err = cmp.Or(err, lines.Err()); err != nil {
		cancel()
	}
	if err = cmp.Or(err, cmd.Wait()); err != nil {
		err = fmt.Errorf("reprise %s: %w\n%s", strings.Join(args, " "), err, bytes.TrimSpace(remarks.Bytes()))
	}
	return cost{float64(time.Since(start)), float64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime())}, err
}

func ignore([]byte) error { return nil }

// decoding turns a user of values into one of JSON lines.
func decoding[T any](use func(T) error) func([]byte) error {
	return func(line []byte) error {
		var value T
		if err := json.Unmarshal(line, &value); err != nil {
			return err
		}
		return use(value)
	}
}

// A listing is what the benchmarks need of a row of "ls --json".
type listing struct {
	ID, CallID, Path, Outcome string
	Status                    int
	Recorded                  bool
	Started                   time.Time
}

// list returns the rows of an ls that has few.
func (s *store) list(ctx context.Context, args ...string) (rows []listing, err error) {
	_, err = s.run(ctx, decoding(func(l listing) error {
		rows = append(rows, l)
		return nil
	}), append([]string{"ls", "--json"}, args...)...)
	return rows, err
}

// gaps returns the reason for each stretch that was not recorded.
func (s *store) gaps(ctx context.Context) (reasons []string, err error) {
	_, err = s.run(ctx, decoding(func(gap struct{ Reason string }) error {
		reasons = append(reasons, gap.Reason)
		return nil
	}), "ls", "--gaps", "--json", "--limit", "0")
	return reasons, err
}

// checkNoGap guards against a recorder that is cheap because it has stopped recording.
func (s *store) checkNoGap(ctx context.Context) error {
	reasons, err := s.gaps(ctx)
	if len(reasons) > 0 {
		return fmt.Errorf("the recording has %d gaps, one because %s", len(reasons), reasons[0])
	}
	return err
}

// newestRecording returns an id.
func (s *store) newestRecording(ctx context.Context) (string, error) {
	rows, err := s.list(ctx, "--recordings", "--limit", "1")
	if len(rows) == 0 {
		return "", cmp.Or(err, errors.New("no recording is listed"))
	}
	return rows[0].ID, err
}

func (s *store) replayWhole(ctx context.Context) ([]byte, error) { return s.replayFrom(ctx, 0) }

// replayFrom replays the newest recording from its first keyframe after a time, or whole.
func (s *store) replayFrom(ctx context.Context, from time.Duration) (output []byte, err error) {
	id, err := s.newestRecording(ctx)
	if err != nil {
		return nil, err
	}
	_, err = s.run(ctx, func(line []byte) error {
		output = append(append(output, line...), '\n')
		return nil
	}, "replay", "--from", from.String(), id)
	return output, err
}

// replayCall replays a call, and checks it against the response that its client got.
func (s *store) replayCall(ctx context.Context, ref string, want responseHash) (cost, error) {
	var report struct{ Body struct{ Text string } }
	c, err := s.run(ctx, func(line []byte) error { return json.Unmarshal(line, &report) }, "replay", "--json", ref)
	if err == nil && hashResponse([]byte(report.Body.Text)) != want {
		err = fmt.Errorf("the replay of %s gives %q, which is not what its client got", ref, report.Body.Text)
	}
	return c, err
}
