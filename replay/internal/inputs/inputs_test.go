package inputs

import (
	"math"
	"regexp"
	"testing"

	"github.com/reprise-faas/reprise/internal/report"
)

func ofRequest(target, contentType, body string) Set {
	return OfCall(&report.Report{Method: "POST", Target: target, Request: &report.Message{
		Headers: []report.Header{{Name: "content-type", Value: contentType}}, Body: report.Body{Size: int64(len(body)), Text: body},
	}}, 3)
}

func TestFieldsAreNamed(t *testing.T) {
	for _, c := range []struct {
		target, contentType, body string
		want                      Set
	}{
		{"/orders/17/pay?n=5&mode=fast&tag=a&tag=b", "", "", Set{"path": "/orders/*/pay", "path_2": 17.0, "n": 5.0, "mode": "fast", "tag_count": 2.0}},
		{"/?class=1&2nd=2&page-size=3&cold_start=4&token=***", "", "", Set{"class_": 1.0, "field_2nd": 2.0, "page_size": 3.0, "cold_start_": 4.0, ColdStart: false, "token": nil, "token_length": nil}},
		{"/?n=1", "", "\ufeff" + `{"n": "2", "items": [1, 2, 3], "page": {"full": true}}` + "\r\n", Set{"n": 1.0, "n_": 2.0, "items_length": 3.0, "page_full": true}},
		{"/", "application/x-www-form-urlencoded; charset=UTF-8", "n=1e3&text=a+b", Set{"n": 1000.0, "text_length": 3.0}},
		{"/", "application/x-www-form-urlencoded", " 42\n", Set{"body": 42.0, "body_bytes": 4.0}},
		{"/?n=NaN&m=0x10", "", "", Set{"n": "NaN", "m": "0x10"}},
	} {
		got := ofRequest(c.target, c.contentType, c.body)
		for name, want := range c.want {
			if got[name] != want {
				t.Errorf("%s %q: %s is %v, want %v", c.target, c.body, name, got[name], want)
			}
		}
	}
}

func FuzzNamesSuitPython(f *testing.F) {
	f.Add("/a/1?if=1&é=2&=3", `{"a b": {"": [1]}, "x": 1e400}`)
	identifier := regexp.MustCompile(`^[A-Za-z_]\w*$`)
	f.Fuzz(func(t *testing.T, target, body string) {
		set := ofRequest(target, "application/x-www-form-urlencoded", body)
		for name, value := range set {
			if number, _ := value.(float64); !identifier.MatchString(name) || name == "if" || math.IsNaN(number) || math.IsInf(number, 0) || len(set) > maxFields {
				t.Fatalf("%q is %v, among %d", name, value, len(set))
			}
		}
	})
}
