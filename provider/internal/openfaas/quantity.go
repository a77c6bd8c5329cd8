package openfaas

import (
	"fmt"
	"strconv"
	"strings"
)

// ParseMemory reads a number of bytes, such as 128Mi. "" is 0. As for Docker, 128m is megabytes: in
// Kubernetes' thousandths of a byte it would be of no use.
func ParseMemory(text string) (int64, error) {
	bytes, ok := parseQuantity(strings.NewReplacer("kb", "k", "mb", "m", "gb", "g", "tb", "t", "ib", "i").Replace(strings.ToLower(text)), map[string]float64{
		"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 1 << 10, "mi": 1 << 20, "gi": 1 << 30, "ti": 1 << 40,
	})
	if !ok || bytes > 1<<50 {
		return 0, fmt.Errorf("%.40q is not an amount of memory, such as 128Mi or 1G", text)
	}
	return int64(bytes), nil
}

// ParseCPUs reads a number of CPUs, such as 0.5 or 500m. "" is 0.
func ParseCPUs(text string) (float64, error) {
	cpus, ok := parseQuantity(text, map[string]float64{"": 1, "m": 1e-3})
	if !ok || cpus > 1<<16 {
		return 0, fmt.Errorf("%.40q is not a number of CPUs, such as 2, 0.5 or 500m", text)
	}
	return cpus, nil
}

func parseQuantity(text string, units map[string]float64) (quantity float64, ok bool) {
	if text = strings.TrimSpace(text); text == "" {
		return 0, true
	}
	digits := strings.TrimRight(text, "kmgti")
	number, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	unit, known := units[text[len(digits):]]
	return number * unit, err == nil && known && number >= 0
}
