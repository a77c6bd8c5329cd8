package operation

import (
	"bytes"
	"errors"
	"io"
	"net/url"
	"reflect"
	"strings"
	"testing"
)

func answer(result error) []byte {
	var wire bytes.Buffer
	sender := NewSender(&wire)
	s := sender.Streams(nil)
	_, _ = io.WriteString(s.Stdout, "out")
	s.Remark("remark")
	_, _ = sender.Value(7), sender.End(result)
	return wire.Bytes()
}

func receive(wire []byte) (seen string, err error) {
	var text strings.Builder
	err = Receive(bytes.NewReader(wire), Streams{Stdout: &text, Stderr: &text, Remark: func(r string) { text.WriteString(r) }}, func(value io.Reader) error {
		_, err := io.Copy(&text, value)
		return err
	})
	return text.String(), err
}

func TestAnAnswerThatIsCutIsNeverTakenForWhole(t *testing.T) {
	wire := answer(ExitStatus(3))
	if seen, err := receive(wire); seen != "outremark7\n" || !errors.Is(err, ExitStatus(3)) {
		t.Errorf("got %q, %v", seen, err)
	}
	wire = answer(nil)
	for size := range len(wire) - 1 { // the last byte is a newline
		if _, err := receive(wire[:size]); err == nil {
			t.Errorf("%d of %d bytes pass", size, len(wire))
		}
	}
}

func FuzzReceive(f *testing.F) {
	f.Add(answer(Errorf(Busy, "later")))
	f.Fuzz(func(t *testing.T, wire []byte) {
		if seen, _ := receive(wire); len(seen) > len(wire) {
			t.Errorf("%d bytes give %d", len(wire), len(seen))
		}
	})
}

func FuzzQuery(f *testing.F) {
	f.Add("namespace=a&status=5xx&status=404&limit=0&grep=&slowerThan=1.5s&failed=1&ref=a%2Fb")
	f.Add("dryrun=true")
	f.Fuzz(func(t *testing.T, text string) {
		var first, second CallsQuery
		values, err := url.ParseQuery(text)
		if err != nil || decodeQuery(values, &first) != nil || !first.Since.IsZero() || !first.Until.IsZero() || !first.Around.IsZero() {
			return
		}
		values, _ = url.ParseQuery(strings.TrimPrefix(encodeQuery("", first), "?"))
		if err := decodeQuery(values, &second); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v comes back as %+v: %v", first, second, err)
		}
	})
}
