package settings

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Size is a flag such as 512MiB. As for container limits, every unit is a power of 1024.
type Size int64

func (s *Size) Type() string   { return "size" }
func (s *Size) String() string { return fmt.Sprintf("%dMiB", *s>>20) }

func (s *Size) Set(text string) error {
	parts := regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([kmgt])(?:i?b?)$`).FindStringSubmatch(strings.ToLower(text))
	if parts == nil {
		return errors.New("write a size with its unit, such as 512MiB or 8GiB")
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // too large gives infinity
	size := number * float64(int64(1)<<(10*(1+strings.Index("kmgt", parts[2]))))
	if size < 1<<20 || size > 1<<50 {
		return errors.New("the size must be between 1MiB and 1024TiB")
	}
	*s = Size(size)
	return nil
}
