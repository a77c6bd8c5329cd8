package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/doctor"
)

func doctorCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine can record and replay",
		Long: `Try each feature of the kernel and the CPU that Reprise uses, and name the remedy
for any that is missing. The status is 1 if recording or replay cannot work.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var status exitStatus
			for _, check := range doctor.Run(cmd.Context()) {
				if check.Status == doctor.Missing && check.Needed != "" {
					status = 1
				}
				if !asJSON {
					printCheck(check)
				} else if err := newEncoder(os.Stdout).Encode(check); err != nil {
					return err
				}
			}
			return status
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON Lines")
	return cmd
}

func printCheck(c doctor.Check) {
	fmt.Printf("%-8s %s: %s\n", c.Status, c.Name, c.Detail)
	if c.Status == doctor.OK {
		return
	}
	need := "optional"
	if c.Needed != "" {
		need = "needed for " + c.Needed
	}
	fmt.Printf("%-8s %s; remedy: %s\n", "", need, c.Remedy)
}
