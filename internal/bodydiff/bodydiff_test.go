package bodydiff

import (
	"bytes"
	"compress/gzip"
	"slices"
	"strings"
	"testing"
)

func TestCompare(t *testing.T) {
	for _, c := range []struct {
		before, after string
		want          []Difference
	}{
		{`{"a":1,"b":"\u00e9"}`, ` {"b":"é", "a":1.0}`, nil},
		{`{"a":[1,{"x y":2}],"b":null}`, `{"a":[1,{"x y":3},4]}`, []Difference{{`$.a[1]["x y"]`, "2", "3"}, {"$.a[2]", "", "4"}, {"$.b", "null", ""}}},
		{`9007199254740993`, `9007199254740992`, []Difference{{"$", "9007199254740993", "9007199254740992"}}},
		{`{"a":1}`, `{"a":[1]}`, []Difference{{"$.a", "1", "[1]"}}},
		{`{"a":"1"}`, `{"a":1}`, []Difference{{"$.a", `"1"`, "1"}}},
		{"a\nb\nc\nd\n", "a\nB\nc\nD\n", []Difference{{"line 2", "b", "B"}, {"line 4", "d", "D"}}},
		{"a\nc\n", "a\nb\nc\n", []Difference{{"line 2", "", "b\n"}}},
		{"a", "a\n", []Difference{{"line 1", "a", "a\n"}}},
	} {
		if got := Compare([]byte(c.before), []byte(c.after)); !slices.Equal(got, c.want) {
			t.Errorf("%q against %q gives %q, want %q", c.before, c.after, got, c.want)
		}
	}
	if got := Compare([]byte("\"\xff\""), []byte("\"\xfe\"")); len(got) != 1 || !strings.Contains(got[0].Before, "3 bytes") {
		t.Errorf("binary bodies give %q", got)
	}
}

func TestDecode(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write([]byte("text"))
	_ = w.Close()
	if got := Decode("GZIP", packed.Bytes()); string(got) != "text" {
		t.Errorf("got %q", got)
	}
	if got := Decode("gzip", []byte("plain")); string(got) != "plain" {
		t.Errorf("what is not compressed became %q", got)
	}
}

func TestAbridgedKeepsWhereTheyPart(t *testing.T) {
	long := strings.Repeat("x", 500)
	d := Difference{Before: long + "a" + long, After: long + "b" + long}.Abridged(30)
	if !strings.Contains(d.Before, "a") || !strings.Contains(d.After, "b") || len(d.Before) > 40 {
		t.Errorf("got %q", d)
	}
}

func FuzzCompare(f *testing.F) {
	f.Add([]byte(`{"a":[1,2]}`), []byte(`{"a":{"b":1e400}}`))
	f.Add([]byte("a\nb"), []byte("a\n\nb"))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		there, back := Compare(a, b), Compare(b, a)
		if len(there) != len(back) {
			t.Fatalf("%d differences one way, and %d the other", len(there), len(back))
		}
		_, isJSON := parse(a)
		if !isJSON && len(there) == 0 && !bytes.Equal(a, b) {
			t.Fatal("no difference was found")
		}
		for _, d := range there {
			if d.Abridged(8); d.Before == d.After {
				t.Fatalf("%q is no difference", d)
			}
		}
	})
}
