package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/export"
)

func exportCommand() *cobra.Command {
	var (
		path   string
		asJSON bool
		o      = replay.Options{MaxMemory: replay.DefaultMaxMemory}
	)
	cmd := &cobra.Command{
		Use:   "export REF -o FILE",
		Short: "Write one invocation as a file that replays anywhere",
		Long: `Write one invocation as a file that replays anywhere, with no store, keys or network.

The file holds the function's program and memory, and the bytes of the objects that the
call read. It is not encrypted.

` + referenceHelp,
		Example: "  reprise export 019b54e2-7c1a -o failure.reprise\n  reprise replay ./failure.reprise",
		Args:    oneReference,
	}
	stored := addStoreFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if path == "" || path == "-" {
			return usageError(cmd, errors.New("name the file to write with -o"))
		}
		if err := checkReplaceable(path); err != nil {
			return err
		}
		ref, options, err := openForExport(cmd.Context(), stored, args[0], o)
		if err != nil {
			return err
		}
		defer ref.Close()
		report, err := writeExport(path, ref, options)
		if err != nil {
			return err
		}
		remark(fmt.Sprintf("wrote %s, %.1f MB. It is not encrypted, and holds the function's memory with any secrets in it", path, float64(report.Size)/1e6))
		if report.OtherCalls > 0 {
			remark(fmt.Sprintf("it holds other callers' data: the process had served or was serving %s", otherCalls(report.OtherCalls)))
		}
		if remarkOnCopy(report); asJSON {
			return newEncoder(os.Stdout).Encode(struct {
				ID         string `json:"id"`
				File       string `json:"file"`
				Size       int64  `json:"size"`
				OtherCalls int    `json:"otherCalls"`
				Verified   bool   `json:"verified"`
			}{ref.Invocation.ID.String(), path, report.Size, report.OtherCalls, report.Unverified == nil})
		}
		return nil
	}
	cmd.Flags().StringVarP(&path, "output", "o", "", "the `file` to write")
	cmd.Flags().BoolVar(&asJSON, "json", false, "describe the file in JSON")
	addMemoryFlag(cmd, &o)
	return cmd
}

func otherCalls(count int) string {
	if count == 1 {
		return "1 other call"
	}
	return fmt.Sprint(count, " other calls")
}

func remarkOnCopy(report export.Report) {
	if report.Long {
		remark("it begins at the recorder's last keyframe, and holds every request since then verbatim")
	}
	if report.Unverified != nil {
		remark("it could not be replayed here: " + report.Unverified.Error())
	}
}

func openForExport(ctx context.Context, stored *storeFlags, word string, o replay.Options) (*reference, export.Options, error) {
	ref, err := openReference(ctx, stored, word)
	if err != nil {
		return nil, export.Options{}, err
	}
	options := export.Options{Replay: ref.options(o)}
	if ref.Invocation == nil {
		err = fmt.Errorf("%s is a whole recording: name one invocation, as `reprise ls` lists them", word)
	} else if ref.store != nil {
		options.OtherCalls, err = export.OtherCalls(ctx, ref.store, ref.Recording, ref.Invocation)
	}
	if err != nil {
		ref.Close()
		return nil, options, err
	}
	return ref, options, nil
}

// checkReplaceable lets an export take the place only of an empty file, or of another export.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	} else if err != nil {
		return err
	}
	var old reference
	defer old.Close()
	if !info.Mode().IsRegular() || old.openExported(path) != nil {
		return fmt.Errorf("%s exists, and is not an exported file: name a new one, or remove it", path)
	}
	return nil
}

// writeExport leaves either a whole file, which only its owner can read, or none.
func writeExport(path string, ref *reference, o export.Options) (export.Report, error) {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if err != nil {
		return export.Report{}, err
	}
	defer os.Remove(f.Name())
	report, err := export.Write(f, ref.Recording, ref.Invocation, o)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	return report, err
}
