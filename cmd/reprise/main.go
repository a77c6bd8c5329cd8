// Command reprise records programs, and replays them exactly.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	datahome "github.com/reprise-faas/reprise/internal/home"
	"github.com/reprise-faas/reprise/recorder"
)

// statusFailed tells Reprise's own failure from any status of a guest that it passes on.
const statusFailed = 125

// exitStatus ends the program with a status, and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	root := &cobra.Command{
		Use:           "reprise",
		Short:         "Record programs, and replay them exactly",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(usageError)
	root.AddCommand(recordCommand(), buildCommand(), replayCommand(), lsCommand(), showCommand(), exportCommand(), importCommand(), pinCommand(), keysCommand(), verifyCommand(), gcCommand(), eraseCommand(), doctorCommand())

	isHelper, err := recorder.RunHelper()
	if !isHelper {
		err = root.Execute()
	}
	var status exitStatus
	if err != nil && !errors.As(err, &status) {
		remark(err.Error())
		status = statusFailed
	}
	os.Exit(int(status))
}

// remark writes Reprise's own words, each line marked so that it is not taken for the guest's.
func remark(text string) {
	for line := range strings.Lines(strings.TrimRight(text, "\n") + "\n") {
		fmt.Fprint(os.Stderr, "reprise: ", line)
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// home returns the data folder, or "" if the user has none.
func home() string { return datahome.Dir() }
