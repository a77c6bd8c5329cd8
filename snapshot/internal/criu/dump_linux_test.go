package criu

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func FuzzParseMounts(f *testing.F) {
	f.Add("/tmp")
	f.Add("/a - b\\040\n\t")
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`) // as the kernel does
	f.Fuzz(func(t *testing.T, text string) {
		parseMounts(text)
		path := "/" + text
		got := parseMounts(fmt.Sprintf("2 1 0:5 / %s ro,nosuid shared:1 - tmpfs none rw\n3 1 0:6 / / rw - overlay none rw\n", escaped.Replace(path)))
		if want := []Mount{{path, "tmpfs", false}, {"/", "overlay", true}}; !slices.Equal(got, want) {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestExplainFindsTheCause(t *testing.T) {
	const log = "Error (criu/util.c:1): rlimit: Can't setup RLIMIT_NOFILE for self\nError (criu/sk-inet.c:2): the cause\nError (criu/cr-dump.c:3): Dumping FAILED.\n"
	if got := explain(log, errors.New("status 1")).Error(); got != "CRIU says: the cause" {
		t.Error(got)
	}
}
