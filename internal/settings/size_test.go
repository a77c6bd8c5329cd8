package settings

import "testing"

// sizes has 0 for text that is refused.
var sizes = map[string]Size{
	"512MiB": 512 << 20, "8GiB": 8 << 30, "8g": 8 << 30, "8 GB": 8 << 30, "1.5Gi": 3 << 29,
	"1024k": 1 << 20, "1024TiB": 1 << 50,

	"": 0, "4096": 0, "GiB": 0, "-1GiB": 0, "1e3MiB": 0, "1.GiB": 0, "1PiB": 0, "1GiB\n": 0,
	"0GiB": 0, "1023KiB": 0, "1025TiB": 0, "99999999999999999999999T": 0,
}

func TestSize(t *testing.T) {
	for text, want := range sizes {
		var got Size
		if err := got.Set(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
}

func FuzzSize(f *testing.F) {
	for text := range sizes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size, again Size
		if size.Set(text) != nil {
			return
		}
		if size < 1<<20 || size > 1<<50 {
			t.Errorf("%q gives %d", text, size)
		}
		if err := again.Set(size.String()); err != nil || again>>20 != size>>20 {
			t.Errorf("%q is shown as %v, which gives %d, %v", text, &size, again, err)
		}
	})
}
