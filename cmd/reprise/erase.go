package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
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
			case operation.IsPath(args[0]):
				return errors.New("erase works on calls in the store; to destroy a folder or an exported file, delete it")
			}
			return nil
		},
	}
	where := addTargetFlags(cmd)
	var q operation.EraseQuery
	cmd.Flags().BoolVar(&q.DryRun, "dry-run", false, "say what it would cost, and change nothing")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask")
	asJSON := addJSONFlag(cmd, "print JSON Lines, one for each attempt")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if q.Named = where.named(args[0]); !q.DryRun && !*yes && isTerminal(os.Stdin) {
			if err := confirmErasure(where, q); err != nil {
				return err
			}
		}
		return run(where, operation.Erase, q, printer(*asJSON, describeErasure))
	}
	return cmd
}

func confirmErasure(where *targetFlags, q operation.EraseQuery) error {
	q.DryRun = true
	err := run(where, operation.Erase, q, func(e *store.Erasure) error {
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
