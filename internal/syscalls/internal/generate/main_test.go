package main

import (
	"os"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	const root = "../../../../"
	for path, want := range map[string]string{
		"recorder/internal/stub/c/calls_table.inc": cTable(),
		"docs/syscalls.md":                         coveragePage(),
	} {
		got, err := os.ReadFile(root + path)
		if err != nil {
			t.Fatal(err)
		}
		if string(got) != want {
			t.Errorf("%s is stale: run go generate ./internal/syscalls", path)
		}
	}
}
