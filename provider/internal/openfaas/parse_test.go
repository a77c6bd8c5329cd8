package openfaas

import (
	"path/filepath"
	"strings"
	"testing"
)

// In these, -1 is a refusal.
var (
	memories = map[string]int64{
		"": 0, "128Mi": 128 << 20, "128M": 128e6, "128m": 128e6, "1.5Gi": 3 << 29, "256MiB": 256 << 20, "1 GB": 1e9, "129e6": 129e6,
		"lots": -1, "-1": -1, "Mi": -1, "1i": -1, "NaN": -1, "1e400": -1, "b": -1,
	}
	cpus = map[string]float64{"": 0, "2": 2, "0.5": 0.5, "250m": 0.25, "1k": -1, "m": -1, "Inf": -1}
)

func TestQuantities(t *testing.T) {
	for text, want := range memories {
		if got, err := ParseMemory(text); (err != nil) != (want < 0) || got != max(want, 0) {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
	for text, want := range cpus {
		if got, err := ParseCPUs(text); (err != nil) != (want < 0) || got != max(want, 0) {
			t.Errorf("%q gives %v, %v", text, got, err)
		}
	}
}

func FuzzQuantities(f *testing.F) {
	for text := range memories {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		bytes, _ := ParseMemory(text)
		if cpus, _ := ParseCPUs(text); bytes < 0 || !(cpus >= 0) {
			t.Errorf("%q gives %d and %v", text, bytes, cpus)
		}
	})
}

// Names become paths.
func FuzzNames(f *testing.F) {
	for _, text := range []string{"a", "a.b", "a.b.c", "..", "a/../b", "a\x00b", "a.."} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var accepted []string
		if name := ParseName(text, ""); name.Check() == nil {
			accepted = append(accepted, name.Function, name.Namespace)
		}
		if CheckSecretName(text) == nil {
			accepted = append(accepted, text)
		}
		for _, name := range accepted {
			if !filepath.IsLocal(name) || strings.ContainsAny(name, "/\x00") || name[0] == '.' {
				t.Errorf("%q is accepted", name)
			}
		}
	})
}
