package cache

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/replay/internal/distillate"
)

// A Model is a hierarchy of caches, as a user describes it. What is left out is as Usual has it.
type Model struct {
	L1i      string `query:"l1i" doc:"SIZE,WAYS of the first cache for instructions, such as 32K,8."`
	L1d      string `query:"l1d" doc:"The same for data."`
	L2       string `query:"l2" doc:"The same for the second level."`
	L3       string `query:"l3" doc:"The same for the third."`
	Line     int    `query:"line" doc:"The size of a line, in bytes."`
	Prefetch bool   `query:"prefetch" doc:"A miss in L1d also brings in the next line."`
	Warm     bool   `query:"warm" doc:"The caches begin as the same call would leave them, and not empty."`
}

// Usual returns the model that is used unless a user says otherwise.
func Usual() Model {
	c := distillate.Usual()
	shape := func(level int) string { return fmt.Sprint(formatSize(c.Shapes[level].Size), ",", c.Shapes[level].Ways) }
	return Model{L1i: shape(distillate.L1i), L1d: shape(distillate.L1d), L2: shape(distillate.L2), L3: shape(distillate.L3), Line: c.Line}
}

// Check refuses a model that cannot be built.
func (m Model) Check() error {
	_, err := m.config()
	return err
}

func (m Model) config() (distillate.Config, error) {
	c := distillate.Usual()
	c.Line, c.Prefetch = cmp.Or(m.Line, c.Line), m.Prefetch
	for level, text := range []string{m.L1i, m.L1d, m.L2, m.L3} {
		if text != "" && !parseShape(&c.Shapes[level], text) {
			return c, fmt.Errorf("%s is %.40q: write its size and its ways, as in 32K,8 or 1.25M,20", distillate.CacheNames[level], text)
		}
	}
	return c, c.Check()
}

// parseShape leaves the ways as they are, if none are given. Units are powers of 1024.
func parseShape(s *distillate.Shape, text string) bool {
	syntax := regexp.MustCompile(`^(\d{1,12}(?:\.\d+)?) ?(?:([kmg])i?)?b?(?: ?[,:] ?(\d{1,4}))?$`)
	parts := syntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return false
	}
	size, _ := strconv.ParseFloat(parts[1], 64)
	if parts[2] != "" {
		size *= float64(int(1) << (10 * (1 + strings.Index("kmg", parts[2]))))
	}
	if s.Size = int64(min(size, 1<<50)); parts[3] != "" {
		s.Ways, _ = strconv.Atoi(parts[3])
	}
	return true
}

func formatSize(size int64) string {
	for i, unit := range []string{"G", "M", "K"} {
		if shift := 30 - 10*i; size >= 1<<shift && size%(1<<shift) == 0 {
			return fmt.Sprint(size>>shift, unit)
		}
	}
	return fmt.Sprint(size)
}

// A secret is named by where it comes from. With no origin, it may come from any that has names.
type secret struct{ origin, name string }

func (s secret) isFrom(origin string) bool { return s.origin == origin || s.origin == "" }

// CheckSecrets refuses names that can mean none.
func CheckSecrets(names []string) error {
	_, err := parseSecrets(names)
	return err
}

func parseSecrets(names []string) (secrets []secret, err error) {
	for _, text := range names {
		origin, name, hasOrigin := strings.Cut(strings.TrimSpace(text), ":")
		switch name = strings.TrimSpace(name); {
		case !hasOrigin && origin != "":
			secrets = append(secrets, secret{"", origin})
		case name != "" && strings.Contains(" env header field file symbol ", " "+strings.ToLower(origin)+" "):
			secrets = append(secrets, secret{strings.ToLower(origin), name})
		default:
			return nil, fmt.Errorf("%.40q names no secret: write NAME, or env:NAME, header:NAME, field:NAME, file:PATH or symbol:NAME", text)
		}
	}
	return secrets, nil
}
