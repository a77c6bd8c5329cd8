package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/show"
	"github.com/reprise-faas/reprise/recording"
)

func showCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "show REF",
		Short: "Print a recording's events, as strace would",
		Long: `Print a recording's events, as strace would.

Each line has the log and the event's number in it, the thread, the seconds since
the recording started, and the event. A call ends with the seconds that it took.`,
		Example: "  reprise show ./failure | grep -v clock_gettime",
		Args:    oneReference,
	}
	stored := addStoreFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ref, err := openReference(cmd.Context(), stored, args[0])
		if err != nil {
			return err
		}
		defer ref.Close()
		out := bufio.NewWriter(os.Stdout)
		return errors.Join(printEvents(out, ref.Recording, asJSON), out.Flush())
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	return cmd
}

func printEvents(out io.Writer, r *recording.Recording, asJSON bool) error {
	encoder := newEncoder(out)
	for line, err := range show.Lines(r) {
		switch {
		case err != nil:
		case asJSON:
			err = encoder.Encode(line)
		default:
			_, err = fmt.Fprintln(out, line)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func newEncoder(out io.Writer) *json.Encoder {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder
}
