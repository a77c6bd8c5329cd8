package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
)

// remark writes Reprise's own words, each line marked so that it is not taken for the guest's.
func remark(text string) {
	for line := range strings.Lines(strings.TrimRight(text, "\n") + "\n") {
		fmt.Fprint(os.Stderr, "reprise: ", line)
	}
}

func addJSONFlag(cmd *cobra.Command, usage string) *bool {
	return cmd.Flags().Bool("json", false, usage)
}

func printJSON[R any](value R) error { return operation.NewEncoder(os.Stdout).Encode(value) }

// printer returns a function that prints a value as JSON, or else as describe has it.
func printer[R any](asJSON bool, describe func(R) string) func(R) error {
	if asJSON {
		return printJSON
	}
	return func(value R) error {
		_, err := fmt.Print(describe(value))
		return err
	}
}

// keep returns a function that stores a value.
func keep[R any](place *R) func(R) error {
	return func(value R) error {
		*place = value
		return nil
	}
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
