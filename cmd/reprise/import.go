package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/export"
)

func importCommand() *cobra.Command {
	var o export.ImportOptions
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Put an exported invocation into the store",
		Long: `Put an exported invocation into the store, under its own id, and print that id.

Nothing is added if the store has the invocation. It expires as any call does, unless it is pinned.`,
		Example: "  reprise import failure.reprise",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError(cmd, errors.New("name one file that `reprise export` wrote"))
			}
			return nil
		},
	}
	stored := addStoreFlags(cmd)
	stored.writes = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var ref reference
		defer ref.Close()
		if err := ref.openExported(args[0]); err != nil {
			return err
		}
		if err := ref.openStore(stored); err != nil {
			return err
		}
		imported, err := ref.file.Import(cmd.Context(), ref.store, o)
		if err != nil {
			return err
		}
		return printImported(ref.Invocation, imported, asJSON)
	}
	cmd.Flags().BoolVar(&o.Pin, "pin", false, "keep it whatever the retention")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func pinCommand() *cobra.Command {
	var asJSON bool
	o := replay.Options{MaxMemory: replay.DefaultMaxMemory}
	cmd := &cobra.Command{
		Use:   "pin REF",
		Short: "Keep an invocation for good",
		Long: `Keep an invocation for good, and print its id.

It is copied, with the bytes of the objects that it read, into a recording of its own that does
not expire. So it replays after retention has passed, and after those versions are deleted.
` + "`reprise erase` removes it.\n\n" + referenceHelp,
		Example: "  reprise pin 019b54e2-7c1a",
		Args:    oneReference,
	}
	stored := addStoreFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ref, options, err := openForExport(cmd.Context(), stored, args[0], o)
		if err != nil {
			return err
		}
		defer ref.Close()
		if err := ref.openStore(stored); err != nil {
			return err
		}
		imported, report, err := export.Pin(cmd.Context(), ref.store, ref.Recording, ref.Invocation, options)
		if err != nil {
			return err
		}
		remarkOnCopy(report)
		return printImported(ref.Invocation, imported, asJSON)
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	addMemoryFlag(cmd, &o)
	return cmd
}

func printImported(inv *recording.Invocation, i export.Imported, asJSON bool) error {
	switch {
	case i.Unsent != nil:
		remark(i.Unsent.Error())
	case i.Known && i.Pinned:
		remark("it was pinned already")
	case i.Known:
		remark("the store had it already")
	}
	if !asJSON {
		_, err := fmt.Println(inv.ID)
		return err
	}
	return newEncoder(os.Stdout).Encode(struct {
		ID        string `json:"id"`
		Recording string `json:"recording"`
		Pinned    bool   `json:"pinned"`
		Added     bool   `json:"added"`
	}{inv.ID.String(), i.Recording.String(), i.Pinned, !i.Known})
}
