package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/replay/export"
)

func exportCommand() *cobra.Command {
	var q operation.Replayed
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
	where := addTargetFlags(cmd)
	path := cmd.Flags().StringP("output", "o", "", "the `file` to write")
	asJSON := addJSONFlag(cmd, "describe the file in JSON")
	addMemoryFlag(cmd, &q)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *path == "" || *path == "-" {
			return usageError(cmd, errors.New("name the file to write with -o"))
		}
		if err := checkReplaceable(*path); err != nil {
			return err
		}
		q.Named = where.named(args[0])
		e, err := writeExport(where, q, *path)
		if err != nil {
			return err
		}
		remark(fmt.Sprintf("wrote %s, %.1f MB. It is not encrypted, and holds the function's memory with any secrets in it", e.File, float64(e.Size)/1e6))
		if e.OtherCalls > 0 {
			remark("it holds other callers' data: the process had served or was serving " + counted(e.OtherCalls, "other call"))
		}
		return printer(*asJSON, func(operation.Exported) string { return "" })(e)
	}
	return cmd
}

// checkReplaceable lets an export take the place only of an empty file, or of another export.
func checkReplaceable(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode().IsRegular() && info.Size() == 0 {
		return nil
	} else if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || !isExported(path, info.Size()) {
		return fmt.Errorf("%s exists, and is not an exported file: name a new one, or remove it", path)
	}
	return nil
}

func isExported(path string, size int64) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	file, err := export.Open(f, size, path)
	return err == nil && file.Recording.Close() == nil
}

// writeExport leaves either a whole file, which only its owner can read, or none.
func writeExport(where *targetFlags, q operation.Replayed, path string) (e operation.Exported, err error) {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.part")
	if err != nil {
		return e, err
	}
	defer os.Remove(f.Name())
	where.streams.Stdout = f
	err = run(where, operation.Export, q, keep(&e))
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		e.File, err = path, os.Rename(f.Name(), path)
	}
	return e, err
}
