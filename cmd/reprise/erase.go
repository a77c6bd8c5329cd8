package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

// othersShown is how many of the calls that an erasure costs are named, unless in JSON.
const othersShown = 20

func eraseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "erase REF",
		Short: "Destroy a call's data",
		Long: `Destroy a call's data in the store, in pinned and imported copies, and in this machine's spool,
index and cache. REF is the call's id or a unique prefix of it, or an X-Call-Id, for all its attempts.

Data can linger in a process's memory, so all that the process recorded from that call on is
destroyed too. That costs the calls that overlapped or followed it there; earlier ones still replay.
On a terminal, erase says what it would cost, and asks first.`,
		Example: "  reprise erase --dry-run 0199f3c2",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) != 1 || args[0] == "":
				return usageError(cmd, errors.New("name one call, such as an id from `reprise ls`"))
			case isPath(args[0]):
				return errors.New("erase works on calls in the store; to destroy a folder or an exported file, delete it")
			}
			return nil
		},
	}
	flags := addStoreFlags(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "say what it would cost, and change nothing")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	asJSON := cmd.Flags().Bool("json", false, "print JSON Lines, one for each attempt")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := flags.open()
		if err != nil {
			return err
		}
		defer s.Close()
		calls, err := attempts(cmd.Context(), s, args[0])
		if err != nil {
			return err
		}
		if !*dryRun && !*yes && isTerminal(os.Stdin) {
			if err := confirmErasure(cmd.Context(), s, calls); err != nil {
				return err
			}
		}
		return erase(cmd.Context(), s, calls, *dryRun, func(e *store.Erasure) error {
			if *asJSON {
				return newEncoder(os.Stdout).Encode(e)
			}
			_, err := fmt.Print(describeErasure(e))
			return err
		})
	}
	return cmd
}

// attempts returns the calls that a REF names, the oldest first.
func attempts(ctx context.Context, s *store.Store, ref string) (calls []*recording.Invocation, err error) {
	for call, err := range s.List(ctx, store.Filter{Ref: ref}) {
		if err != nil {
			return nil, err
		} else if call.CallID != ref {
			break
		}
		calls = append(calls, call)
	}
	if slices.Reverse(calls); len(calls) > 0 {
		return calls, nil
	}
	call, err := s.Find(ctx, ref)
	return []*recording.Invocation{call}, err
}

func erase(ctx context.Context, s *store.Store, calls []*recording.Invocation, dryRun bool, report func(*store.Erasure) error) error {
	running := false
	for _, call := range calls {
		e, err := s.Erase(ctx, call, store.EraseOptions{DryRun: dryRun})
		if err == nil {
			running, err = running || e.Running, report(e)
		}
		if err != nil {
			return err
		}
	}
	if running {
		remark("the process may still be running, with the data in its memory: restart it.\n" +
			"After an erasure its further calls are not listed, and gc destroys what it records.")
	}
	return nil
}

func confirmErasure(ctx context.Context, s *store.Store, calls []*recording.Invocation) error {
	err := erase(ctx, s, calls, true, func(e *store.Erasure) error {
		remark(describeErasure(e))
		return nil
	})
	if err != nil {
		return err
	}
	fmt.Fprint(os.Stderr, "reprise: this cannot be undone. Erase? [y/N] ")
	answer, _ := bufio.NewReader(os.Stdin).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("nothing was erased")
	}
	return nil
}

func describeErasure(e *store.Erasure) string {
	erased, costs := "erased", "that cost"
	if e.DryRun {
		erased, costs = "would erase", "that would cost"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s %s from %s\n", erased, e.Invocation, counted(len(e.Recordings), "recording"))
	if len(e.Others) == 0 {
		return text.String() + costs + " no other call\n"
	}
	fmt.Fprintf(&text, "%s %s, whose process may have held its data:\n", costs, counted(len(e.Others), "other call"))
	for _, id := range e.Others[:min(len(e.Others), othersShown)] {
		fmt.Fprintf(&text, "  %s\n", id)
	}
	if more := len(e.Others) - othersShown; more > 0 {
		fmt.Fprintf(&text, "  and %d more; --json lists them all\n", more)
	}
	return text.String()
}

// isTerminal takes any character device for one, except the null device.
func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	if err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return false
	}
	null, err := os.Stat(os.DevNull)
	return err != nil || !os.SameFile(info, null)
}
