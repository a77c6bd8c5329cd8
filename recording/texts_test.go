package recording

import (
	"errors"
	"fmt"
	"reflect"
	"testing"
)

func appendText(archive []byte, path string, text []byte) []byte {
	return append(AppendTextHead(archive, path, len(text)), text...)
}

func TestArchivesBeyondTheLimitsAreCorrupt(t *testing.T) {
	var many []byte
	for i := range MaxTexts + 1 {
		many = appendText(many, fmt.Sprint(i), nil)
	}
	for name, archive := range map[string][]byte{
		"cut short": AppendTextHead(nil, "/a", 1),
		"too large": appendText(nil, "/a", make([]byte, MaxTextSize+1)),
		"too many":  many,
	} {
		if err := ReadTexts(map[string][]byte{}, archive); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzReadTexts(f *testing.F) {
	f.Add(appendText(appendText(nil, "/a.py", []byte("print(1)\n")), "/empty.py", nil))
	f.Fuzz(func(t *testing.T, archive []byte) {
		first, second := map[string][]byte{}, map[string][]byte{}
		if ReadTexts(first, archive) != nil {
			return
		}
		var again []byte
		for path, text := range first {
			again = appendText(again, path, text)
		}
		if err := ReadTexts(second, again); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%q is read again as %q, %v", first, second, err)
		}
	})
}
